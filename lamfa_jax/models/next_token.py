"""The trainer's loss for language models: the next token, on batches divided over devices."""

import dataclasses
import functools
import logging
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from lamfa_jax.data.dataset import Dataset
from lamfa_jax.devices import QUICKLY, Devices, says_out_of_memory
from lamfa_jax.models.batches import Batch, choose_batches
from lamfa_jax.models.checkpoints import Snapshot
from lamfa_jax.models.corpus import Corpus, Text, entropy, maximal_words
from lamfa_jax.models.loss import corpus_loss, loss_of_logits
from lamfa_jax.models.networks import Architecture, init_params, language_model, read_trees
from lamfa_jax.models.recipe import NextTokenPlan, make_optimizer, scale_positions
from lamfa_jax.models.trainer import State, Trainer
from lamfa_jax.teachers.language_model import Params

ROUND_STEPS = 50  # Steps in one jitted call.
CHECK_SHARE = 0.2  # Validation checks read at most this many tokens for each one trained on.
CHECK_POSITIONS = 30_000  # Validation words beyond this many tokens are left out of the checks.
FLOOR_SLACK = 0.01  # Nats per string.
TIE_NATS = 1.5  # Over all the validation words, which matters only when they are few.

_log = logging.getLogger(__name__)
_init_params = jax.jit(init_params, static_argnums=1, compiler_options=QUICKLY)


class NextTokenTrainer(Trainer):
    """Losses are in nats per string. A score is the least validation loss, and its attempt."""

    round_steps, worst_score = ROUND_STEPS, (math.inf, 0)
    plan: NextTokenPlan

    def __init__(
        self, architecture: Architecture, plan: NextTokenPlan, data: Dataset, devices: Devices
    ) -> None:
        # Of a longer word, the network reads `max_len` symbols and predicts one more.
        max_len, parts = data.max_len, (data.train, data.validation)
        train, held = ([word[: max_len + 1] for word in part] for part in parts)
        as_text = functools.partial(Text, symbols=architecture.symbols, max_len=max_len)
        self.architecture, self.plan, self.devices = architecture, plan, devices
        self.model = language_model(architecture)
        self.floor = entropy(train)
        # The true distribution itself lies about K / 2N above the floor of N words, K distinct.
        self._good_enough = self.floor + len(set(train)) / (2 * len(train)) + FLOOR_SLACK
        self._tie = plan.tie + TIE_NATS / len(held or train)
        text = as_text(train)
        width = 1 + min(max(map(len, (*train, *held))), max_len)
        self._train = maximal_words(text, width)
        self._validation, self._checked = None, self._train
        if held:
            held_text = as_text(held)
            self._validation = self._checked = maximal_words(held_text, width)
            if self._validation.tokens.size > CHECK_POSITIONS:
                sample = held[: int(np.searchsorted(held_text.starts, CHECK_POSITIONS))]
                self._checked = maximal_words(as_text(sample), width)
        self._batches = choose_batches(text, width, plan)
        self._distributions = devices.replicate(self._batches.distributions)
        checked = self._checked.tokens.size
        rounds = math.ceil(checked / (CHECK_SHARE * ROUND_STEPS * self._batches.positions))
        self._check_interval = rounds * ROUND_STEPS
        self._parts = 1  # Of a batch, read one after another. Doubled when memory runs out.

    def place(self, array: Any) -> jax.Array:
        return self.devices.replicate(array)

    def initial(self, attempt: int) -> tuple[Params, Any]:
        bits = np.random.SeedSequence([self.plan.seed, attempt]).generate_state(2)
        key = jax.random.wrap_key_data(jnp.asarray(bits), impl="threefry2x32")
        params = scale_positions(jax.device_get(_init_params(key, self.architecture)), self.plan)
        # Our optimisers start from zeros, which JAX would compile for, shape by shape.
        state = jax.eval_shape(make_optimizer(self.plan).init, params)
        zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), state)
        return self.devices.replicate((params, zeros))

    def descend(self, state: State, count: int) -> tuple[Params, Any, float]:
        """Halves what is read at once until it fits in memory. Each step's gradient stays whole."""
        batches = self._batches.draw((self.plan.seed, state.attempt), state.step, ROUND_STEPS)
        while True:
            rows = self.devices.padded(math.ceil(len(batches.tokens) / self._parts))
            try:
                params, optimizer_state, loss = _take_steps(
                    self.devices,
                    self.architecture,
                    dataclasses.replace(self.plan, seed=0),  # Every seed shares one compilation.
                    self._parts,
                    (state.params, state.optimizer_state),
                    self.devices.split(batches.padded(rows * self._parts)),
                    self._distributions,
                    count,
                )
                return params, optimizer_state, float(loss)  # A device's error surfaces here.
            except Exception as error:
                if not says_out_of_memory(error):
                    raise
                if rows <= self.devices.count:
                    raise ValueError(
                        "training ran out of memory even on one row at a time; "
                        "try a smaller model, max_len or batch_size"
                    ) from error
            self._parts *= 2
            _log.warning("out of memory in training; reading a batch in %d parts", self._parts)

    def validate(self, state: State, count: int, loss: float) -> State:
        """Keeps the latest parameters whose validation loss is about the best so far.

        Within an attempt, later ones win ties: they give less probability to illegal steps.
        The paper's recipe keeps the last.
        """
        due = self.plan.recipe != "paper" and state.step % self._check_interval == 0
        if not due and state.step < self.plan.steps:
            return state
        loss = self._loss(state.params, self._checked)
        self.check_finite(loss, state.step)
        least, attempt = state.best_score
        if loss > least + (self._tie if state.attempt == attempt else 0):
            return state
        score = min(loss, least), state.attempt
        return state._replace(best_params=state.params, best_score=score)

    def failed(self, state: State) -> bool:
        return self._loss(state.best_params, self._train) > self._good_enough

    def result(self, state: State, figures: dict[str, Any]) -> Snapshot:
        params, held = state.best_params, self._validation
        losses = {
            "train_loss": self._loss(params, self._train),
            "validation_loss": None if held is None else self._loss(params, held),
            "entropy_floor": self.floor,
        }
        return Snapshot({"figures": losses | figures}, params)

    def _loss(self, params: Params, corpus: Corpus) -> float:
        return corpus_loss(params, self.model, corpus, self.devices)


def step_flops(architecture: Architecture, plan: NextTokenPlan, data: Dataset) -> float:
    """Roughly: six for each weight and token."""
    width, size = architecture.width, 1 + np.mean([min(len(w), data.max_len) for w in data.train])
    layer = (12 if architecture.heads else 8) * width**2
    weights = architecture.layers * layer + width * len(architecture.symbols)
    return 6 * weights * float(plan.tree_prefixes or min(plan.batch_size, len(data.train)) * size)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _take_steps(
    devices: Devices,
    architecture: Architecture,
    plan: NextTokenPlan,
    parts: int,
    start: tuple[Params, Any],
    batches: Batch,
    distributions: Any,
    count: int,
) -> tuple[Params, Any, jax.Array]:
    """Takes a step on each of the first `count` batches, and gives the last loss too."""
    optimizer = make_optimizer(plan)

    def batch_loss(params: Params, batch: Any) -> jax.Array:
        if batch.depths is None:
            logits, _ = language_model(architecture)(params, batch.tokens)
        else:
            logits, _ = read_trees(architecture, params, batch.tokens, batch.depths)
        rows = Corpus(batch.tokens, batch.targets, batch.weights, distributions)
        return loss_of_logits(logits, rows)

    def loss_and_gradients(params: Params, batch: Any) -> tuple[jax.Array, Params]:
        if parts == 1:
            return jax.value_and_grad(batch_loss)(params, batch)
        # A part takes every so-manyth row, so that each device keeps the rows that it has.
        dealt = jax.tree.map(lambda rows: rows.reshape(-1, parts, rows.shape[-1]), batch)

        def add_part(index: jax.Array, total: Any) -> Any:
            part = jax.tree.map(lambda rows: rows[:, index], dealt)
            return jax.tree.map(jnp.add, total, jax.value_and_grad(batch_loss)(params, part))

        nothing = jnp.zeros(()), jax.tree.map(jnp.zeros_like, params)
        return jax.lax.fori_loop(0, parts, add_part, nothing)

    def take_step(index: jax.Array, carry: tuple[Params, Any, jax.Array]) -> Any:
        params, optimizer_state, _ = carry
        batch = jax.tree.map(lambda part: part[:, index], batches)
        loss, gradients = loss_and_gradients(params, batch)
        updates, optimizer_state = optimizer.update(gradients, optimizer_state, params)
        carry = optax.apply_updates(params, updates), optimizer_state, loss
        return jax.lax.with_sharding_constraint(carry, devices.whole)

    return jax.lax.fori_loop(0, count, take_step, (*start, jnp.zeros(())))
