"""Turns a `TrainConfig` into a plan with no setting left open, and the plan into an optimiser."""

import dataclasses
import math

import jax
import optax

from lamfa_jax.models.config import Preset, TrainConfig

# Part of every checkpoint's name. Raise it whenever the same plan would train differently.
RECIPE_VERSION = 1

WEIGHT_DECAY = 0.01
WARMUP_SHARE = 0.05
PAPER_LEARNING_RATE = 0.001
PAPER_EPOCHS = 500
PAPER_BATCH_SIZE = 64
PAPER_SMALL_BATCH_SIZE = 10  # The paper's batch for its one data set of fewer than 64 strings.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """The fields of `TrainConfig`, filled in."""

    recipe: str
    steps: int
    learning_rate: float
    batch_size: int
    restarts: int
    weight_decay: float
    seed: int
    allow_full_batch: bool  # Whether all the data, if it is small, may stand in for a minibatch.


def make_plan(config: TrainConfig, preset: Preset, num_strings: int) -> Plan:
    """Fills in the defaults for training on `num_strings` strings."""
    if config.recipe == "paper":
        usual = PAPER_BATCH_SIZE if num_strings >= PAPER_BATCH_SIZE else PAPER_SMALL_BATCH_SIZE
        batch_size = config.batch_size or usual
        steps = PAPER_EPOCHS * math.ceil(num_strings / batch_size)
        rate, restarts, decay = PAPER_LEARNING_RATE, 0, 0.0
    else:
        batch_size, steps = config.batch_size or preset.batch_size, preset.steps
        rate, restarts, decay = preset.learning_rate, preset.restarts, WEIGHT_DECAY
    return Plan(
        recipe=config.recipe,
        steps=int(steps if config.steps is None else config.steps),
        learning_rate=float(config.learning_rate or rate),
        batch_size=int(batch_size),
        restarts=int(restarts if config.restarts is None else config.restarts),
        weight_decay=float(decay if config.weight_decay is None else config.weight_decay),
        seed=int(config.seed),
        allow_full_batch=config.recipe != "paper" and config.batch_size is None,
    )


def make_optimizer(plan: Plan) -> optax.GradientTransformation:
    """For a loss in nats per token."""
    steps = max(plan.steps, 1)
    if plan.recipe == "paper":
        schedule = optax.cosine_decay_schedule(plan.learning_rate, steps)
        return optax.chain(optax.add_decayed_weights(plan.weight_decay), optax.sgd(schedule))
    warmup = int(WARMUP_SHARE * steps)
    schedule = optax.warmup_cosine_decay_schedule(0, plan.learning_rate, warmup, steps)
    adamw = optax.adamw(
        schedule,
        b2=0.95,
        weight_decay=plan.weight_decay,
        mask=lambda params: jax.tree.map(lambda leaf: leaf.ndim > 1, params),
    )
    return optax.chain(optax.clip_by_global_norm(1.0), adamw)
