"""The training loop. It sees the training and validation words, and never the true language."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from absl import logging

from lamfa_jax.automata.table import Word
from lamfa_jax.devices import Devices, outside_callers_mesh, says_out_of_memory
from lamfa_jax.models.batches import Batch, choose_batches
from lamfa_jax.models.corpus import Corpus, Text, entropy, maximal_words
from lamfa_jax.models.loss import corpus_loss, loss_of_logits
from lamfa_jax.models.networks import Architecture, init_params, language_model, read_trees
from lamfa_jax.models.recipe import Plan, make_optimizer, scale_positions
from lamfa_jax.teachers.language_model import Params

ROUND_STEPS = 50  # Steps in one jitted call.
CHECK_SHARE = 0.2  # Validation checks read at most this many tokens for each one trained on.
CHECK_POSITIONS = 30_000  # Validation words beyond this many tokens are left out of the checks.
FLOOR_SLACK = 0.01  # Nats per string.
TIE_NATS = 1.5  # Over all the validation words, which matters only when they are few.


class State(NamedTuple):
    """All that training needs in order to go on. Arrays and numbers only."""

    params: Params
    optimizer_state: Any
    best_params: Params
    best_loss: float  # The least validation loss so far.
    best_attempt: int
    attempt: int
    step: int  # Within the attempt.
    finished: bool


class Trainer:
    """Advances a `State` one round at a time. The next state depends on nothing else."""

    @outside_callers_mesh
    def __init__(
        self,
        architecture: Architecture,
        plan: Plan,
        train: Sequence[Word],
        held: Sequence[Word],
        max_len: int,
        devices: Devices,
    ) -> None:
        # Of a longer word, the network reads `max_len` symbols and predicts one more.
        train, held = ([word[: max_len + 1] for word in part] for part in (train, held))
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
        self._validation = self._checked = None
        if held:
            held_text = as_text(held)
            self._validation = self._checked = maximal_words(held_text, width)
            if self._validation.tokens.size > CHECK_POSITIONS:
                sample = held[: int(np.searchsorted(held_text.starts, CHECK_POSITIONS))]
                self._checked = maximal_words(as_text(sample), width)
        self._batches = choose_batches(text, width, plan)
        self._distributions = devices.replicate(self._batches.distributions)
        checked = (self._checked or self._train).tokens.size
        rounds = math.ceil(checked / (CHECK_SHARE * ROUND_STEPS * self._batches.positions))
        self._check_interval = rounds * ROUND_STEPS
        self._parts = 1  # Of a batch, read one after another. Doubled when memory runs out.

    @outside_callers_mesh
    def start(self) -> State:
        """The state before the first step."""
        params, optimizer_state = self._fresh(0)
        return State(params, optimizer_state, params, math.inf, 0, 0, 0, self.plan.steps == 0)

    @outside_callers_mesh
    def advance(self, state: State) -> State:
        """Takes one round of steps, then keeps, restarts or finishes as the losses say."""
        plan = self.plan
        state = self.take_steps(state, min(ROUND_STEPS, plan.steps - state.step))
        if state.step % self._check_interval == 0 or state.step == plan.steps:
            state = self._keep_if_good(state)
        return self._end_attempt(state) if state.step == plan.steps else state

    @outside_callers_mesh
    def take_steps(self, state: State, count: int) -> State:
        """The state after the first `count` steps of its round, with no check of validation."""
        batches = self._batches.draw((self.plan.seed, state.attempt), state.step, ROUND_STEPS)
        params, optimizer_state, loss = self._descend(state, batches, count)
        state = state._replace(
            params=params, optimizer_state=optimizer_state, step=state.step + count
        )
        self._check_finite(loss, state)
        return state

    @outside_callers_mesh
    def train_loss(self, params: Params) -> float:
        """On all the training words, in nats per string."""
        return corpus_loss(params, self.model, self._train, self.devices)

    @outside_callers_mesh
    def validation_loss(self, params: Params) -> float | None:
        """On all the validation words, if there are any."""
        if self._validation is None:
            return None
        return corpus_loss(params, self.model, self._validation, self.devices)

    def placed(self, tree: Any) -> Any:
        """With its arrays copied to every device, as those of a `State` are."""
        replicate = self.devices.replicate
        return jax.tree.map(lambda x: replicate(x) if isinstance(x, jax.Array) else x, tree)

    def _descend(self, state: State, batches: Batch, count: int) -> tuple[Params, Any, float]:
        """Halves what is read at once until it fits in memory. Each step's gradient stays whole."""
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
            logging.warning("out of memory in training; reading a batch in %d parts", self._parts)

    def _fresh(self, attempt: int) -> tuple[Params, Any]:
        bits = np.random.SeedSequence([self.plan.seed, attempt]).generate_state(2)
        key = jax.random.wrap_key_data(jnp.asarray(bits), impl="threefry2x32")
        params = scale_positions(init_params(key, self.architecture), self.plan)
        return self.placed((params, make_optimizer(self.plan).init(params)))

    def _keep_if_good(self, state: State) -> State:
        """Keeps the latest parameters whose validation loss is about the best so far.

        Within an attempt, later ones win ties: they give less probability to illegal steps.
        """
        if self.plan.recipe == "paper" and state.step < self.plan.steps:
            return state
        loss = corpus_loss(state.params, self.model, self._checked or self._train, self.devices)
        self._check_finite(loss, state)
        if loss > state.best_loss + (self._tie if state.attempt == state.best_attempt else 0):
            return state
        return state._replace(
            best_params=state.params,
            best_loss=min(loss, state.best_loss),
            best_attempt=state.attempt,
        )

    def _end_attempt(self, state: State) -> State:
        if (
            state.attempt == self.plan.restarts
            or self.train_loss(state.best_params) <= self._good_enough
        ):
            return state._replace(finished=True)
        params, optimizer_state = self._fresh(state.attempt + 1)
        return state._replace(
            params=params, optimizer_state=optimizer_state, attempt=state.attempt + 1, step=0
        )

    def _check_finite(self, loss: float, state: State) -> None:
        if not math.isfinite(loss):
            raise ValueError(
                f"training diverged: the loss is {loss} by step {state.step}; "
                f"try a learning_rate below {self.plan.learning_rate:g}"
            )


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _take_steps(
    devices: Devices,
    architecture: Architecture,
    plan: Plan,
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
