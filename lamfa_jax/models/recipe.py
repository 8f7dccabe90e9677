"""Turns a `TrainConfig` into a plan with no setting left open, and the plan into an optimiser."""

import dataclasses
import itertools
import math
import operator
from collections.abc import Sequence, Set
from typing import Self

import jax
import optax

from lamfa_jax.automata.table import Word
from lamfa_jax.models.config import Preset, TrainConfig
from lamfa_jax.models.root_logger import root_logger_kept
from lamfa_jax.teachers.language_model import Params

# Part of every checkpoint's name. Raise one whenever the same plan would train differently.
RECIPE_VERSION, ACCEPTOR_RECIPE_VERSION = 2, 1

WARMUP_SHARE = 0.05
# With few strings, a GPT's table of positions learns which lengths happen to occur, and
# forbids the others. Below this many, the table starts and moves smaller in proportion.
STRINGS_FOR_POSITIONS = 4000
# With more than this share of distinct strings, no network comes near the entropy floor
# and every restart would be spent. Half of them go to lengthen a single attempt instead.
SPARSE_SHARE = 0.25
# Fitting a few common strings exactly costs a little validation loss, and rules out
# illegal steps best. On sparse data the same rise means that the network is memorising.
DENSE_TIE = 0.01
SPARSE_TIE = 0.001
TREE_BATCHES = 16  # A prefix tree that fills more batches than this is left for the words.
PAPER_LEARNING_RATE = 0.001
PAPER_EPOCHS = 500
PAPER_BATCH_SIZE = 64
PAPER_SMALL_BATCH_SIZE = 10  # The paper's batch for its one data set of fewer than 64 strings.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """The fields of `TrainConfig`, filled in."""

    steps: int  # At most, in each attempt.
    learning_rate: float
    batch_size: int
    restarts: int
    weight_decay: float
    seed: int

    def overridden(self, config: TrainConfig) -> Self:
        """With what `config` sets. Each keeps its type, as a checkpoint's name tells 1 from 1.0."""
        given = ((name, x) for name, x in vars(config).items() if x is not None)
        ours = {name: type(vars(self)[name])(x) for name, x in given if name in vars(self)}
        return dataclasses.replace(self, **ours)


ACCEPTOR_PLAN = Plan(
    steps=4000, learning_rate=0.02, batch_size=64, restarts=2, weight_decay=0.01, seed=0
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class NextTokenPlan(Plan):
    """A language model's, which also depends on its preset and its words."""

    recipe: str
    position_scale: float  # On the first values and the updates of a GPT's positions.
    tie: float  # Validation losses this close, in nats per string, count as equal.
    allow_full_batch: bool  # Whether all the data, if it is small, may stand in for a minibatch.
    tree_prefixes: int  # In a step on the prefix tree, or 0 to train on the words.
    tempering: float  # On the tree, a prefix weighs as its visits to this power.


def make_plan(config: TrainConfig, preset: Preset, words: Sequence[Word]) -> NextTokenPlan:
    """Fills in the defaults for training on these words."""
    num_strings, distinct = len(words), set(words)
    sparse = len(distinct) > SPARSE_SHARE * num_strings
    own_batches = config.recipe != "paper" and config.batch_size is None
    trees = preset.on_trees if own_batches else None
    if trees and _has_more_prefixes(distinct, TREE_BATCHES * trees.prefixes):
        trees = None
    if config.recipe == "paper":
        usual = PAPER_BATCH_SIZE if num_strings >= PAPER_BATCH_SIZE else PAPER_SMALL_BATCH_SIZE
        batch_size = config.batch_size or usual
        steps = PAPER_EPOCHS * math.ceil(num_strings / batch_size)
        rate, restarts, decay, position_scale = PAPER_LEARNING_RATE, 0, 0.0, 1.0
    else:
        batch_size, defaults = config.batch_size or preset.batch_size, trees or preset
        steps, restarts = defaults.steps, defaults.restarts
        rate, decay = defaults.learning_rate, defaults.weight_decay
        position_scale = min(num_strings / STRINGS_FOR_POSITIONS, 1.0)
        if sparse:
            steps, restarts = steps * (1 + restarts // 2), 0
    return NextTokenPlan(
        recipe=config.recipe,
        steps=steps,
        learning_rate=rate,
        batch_size=int(batch_size),
        restarts=restarts,
        weight_decay=decay,
        seed=0,
        position_scale=position_scale,
        tie=SPARSE_TIE if sparse else DENSE_TIE,
        allow_full_batch=own_batches,
        tree_prefixes=trees.prefixes if trees else 0,
        tempering=trees.tempering if trees else 1.0,
    ).overridden(config)


def _has_more_prefixes(words: Set[Word], limit: int) -> bool:
    count = 1
    for before, word in itertools.pairwise([(), *sorted(words)]):
        shared = itertools.takewhile(bool, map(operator.eq, before, word))
        count += len(word) - sum(shared)
    return count > limit


@root_logger_kept()
def make_optimizer(plan: NextTokenPlan) -> optax.GradientTransformation:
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
    slow_positions = optax.stateless(lambda updates, _: scale_positions(updates, plan))
    return optax.chain(optax.clip_by_global_norm(1.0), adamw, slow_positions)


def scale_positions(params: Params, plan: NextTokenPlan) -> Params:
    """Scales a GPT's table of positions, or an update to it, and leaves the rest."""
    layers = dict(params["params"])
    if "positions" in layers:
        layers["positions"] = {"embedding": plan.position_scale * layers["positions"]["embedding"]}
    return {"params": layers}
