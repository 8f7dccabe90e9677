"""Tries a model out before extraction, so that a faulty one fails early and by name."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from absl import logging
from jax.sharding import Mesh

from lamfa_jax.devices import choose_devices, to_host
from lamfa_jax.teachers.batching import Batcher, is_out_of_memory
from lamfa_jax.teachers.characters import TextModel
from lamfa_jax.teachers.language_model import LanguageModel
from lamfa_jax.teachers.outputs import ModelError
from lamfa_jax.teachers.placement import callers_mesh, ways_to_run
from lamfa_jax.teachers.runners import JittedRunner, Runner
from lamfa_jax.teachers.teacher import Teacher
from lamfa_jax.teachers.tracing import Traced
from lamfa_jax.teachers.vocabulary import Framing, resolve_vocabulary

DEFAULT_MAX_LEN = 88
_TRIAL_LENGTH = 8
_TRIAL_ROWS = 16
_CHEAPEST_FLOPS = 400  # Handling a token's output costs about this much, whatever the model.
_RANDOMNESS = (
    "Randomness such as dropout must be off: pass deterministic=True or train=False, "
    "or call .eval()"
)


@dataclasses.dataclass(frozen=True)
class _Trial:
    """What one row of tokens showed."""

    logits: np.ndarray  # [T, V]
    width: int  # Of the features; 0 without them.
    low_precision: bool


def make_teacher(
    params: Any,
    apply_fn: Callable[..., Any],
    symbols: Sequence[str | None] | None,
    framing: Framing,
    max_len: int | None,
    *,
    batch_size: int | None = None,
    mesh: Mesh | None = None,
) -> Teacher:
    """Checks the model and wraps it. An omitted `max_len` is lowered to fit its context."""
    if not callable(apply_fn):
        hint = " (params comes first, then apply_fn)" if callable(params) else ""
        raise ValueError(f"apply_fn must be callable, not a {type(apply_fn).__name__}{hint}")
    runners = ways_to_run(params, apply_fn, mesh, callers_mesh())
    with jax.set_mesh(None):
        for runner in runners:
            try:
                teacher = _checked(runner, params, symbols, framing, max_len, batch_size, mesh)
            except ModelError as error:
                if error.__cause__ is None:  # It ran, so where it ran is not at fault.
                    raise
                failure = error
                continue
            if isinstance(runner, JittedRunner) and not runner.places and teacher.devices.count > 1:
                logging.warning("the model's batches cannot be divided; it chooses its own devices")
            return teacher
    raise failure


def _checked(
    runner: Runner,
    params: Any,
    symbols: Sequence[str | None] | None,
    framing: Framing,
    max_len: int | None,
    batch_size: int | None,
    mesh: Mesh | None,
) -> Teacher:
    model = runner.apply_fn if isinstance(runner.apply_fn, LanguageModel) else None
    jitted = runner if isinstance(runner, JittedRunner) else None
    run = functools.partial(_run, runner)
    lead = framing.lead
    usual = model.max_len if isinstance(model, TextModel) else DEFAULT_MAX_LEN
    wanted = usual if max_len is None else max_len
    if model and model.context is not None:
        context = model.context
        trial = _first_trial(run, lead, min(wanted, _TRIAL_LENGTH, max(context - len(lead), 0)))
    else:
        context, trial = _find_context(run, lead, wanted)
    room = context - len(lead)
    if room < (1 if max_len is None else max_len):
        raise ModelError(
            f"the model's context holds {context} tokens, and the start token and prompt take "
            f"{len(lead)}: "
            + (f"max_len={max_len} does not fit; omit it or " if max_len else "")
            + (f"use at most {room}" if room > 0 else "shorten the prompt")
        )
    _reject_probabilities(trial.logits)
    symbols = model.symbols if symbols is None and model else symbols
    vocabulary = resolve_vocabulary(symbols, framing, trial.logits.shape[-1])
    batcher = Batcher(
        devices=jitted.devices if jitted else None,
        flops_per_token=_cost(params, model, jitted.traced if jitted else None, trial)
        + 30 * vocabulary.size,
        logits_per_token=vocabulary.size,
        batch_size=batch_size,
        reads_once=isinstance(model, TextModel),
    )
    teacher = Teacher(runner, batcher, choose_devices(mesh), framing, vocabulary, min(wanted, room))
    leaves = jax.tree.leaves(params)
    rough = trial.low_precision or any("float16" in str(getattr(x, "dtype", "")) for x in leaves)
    with _explained("on a batch of several rows"):
        _check_behaviour(teacher, tolerance=0.05 if rough else 2e-4)
    if runner.stepper:
        teacher.cache_bytes = _cache_bytes(runner)
    return teacher


def _cache_bytes(runner: Runner) -> int:
    """Checks a cache of three rows, and gives the size of one."""
    try:
        leaves = jax.tree.leaves(Runner.init_cache(runner, 3))  # Devices need not divide these.
    except Exception as error:
        raise ModelError(f"init_cache(params, 3) failed ({_headline(error)})") from error
    for leaf in leaves:
        if np.shape(leaf)[:1] != (3,):
            raise ModelError(
                f"init_cache(params, 3) holds an array of shape {list(np.shape(leaf))}, but each "
                "must have the batch as its first axis, a position counter too"
            )
    return sum(leaf.nbytes for leaf in leaves) // 3


def _run(runner: Runner, row: Any) -> _Trial:
    copies = runner.devices.mesh.size if isinstance(runner, JittedRunner) else 1
    tokens = np.array([row] * copies, np.int32)
    logits, features = runner.outputs(tokens)
    values = np.asarray(to_host(logits)[0], np.float32)
    if np.isnan(values).any() or np.isposinf(values).any():
        raise ModelError(
            f"the model returned NaN or +inf in its logits for the tokens {tokens[0].tolist()}: "
            "check its parameters (training may have diverged), and that it knows these token ids"
        )
    width = 0 if features is None else features.shape[-1]
    return _Trial(values, width, "float16" in str(logits.dtype))


def _first_trial(run: Callable[[Any], _Trial], lead: tuple[int, ...], length: int) -> _Trial:
    with _explained(f"on int32 tokens of shape [1, {len(lead) + length}]"):
        return run([*lead, *[lead[-1]] * length])


@contextlib.contextmanager
def _explained(occasion: str) -> Iterator[None]:
    """Turns whatever the model raises into an error that says what to do."""
    try:
        yield
    except ModelError:
        raise
    except Exception as error:
        message = _headline(error)
        if is_out_of_memory(error):
            raise ModelError(
                f"the model ran out of memory {occasion} ({message}): "
                "shard its parameters over more devices"
            ) from error
        if re.search(r"(?i)dropout|rng|deterministic", message):
            raise ModelError(f"the model asks for randomness ({message}). {_RANDOMNESS}") from error
        raise ModelError(
            f"apply_fn(params, tokens) failed {occasion} ({message}). "
            "It must take exactly these two arguments, and any batch and length"
        ) from error


def _headline(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def _find_context(
    run: Callable[[Any], _Trial], lead: tuple[int, ...], wanted: int
) -> tuple[int, _Trial]:
    """The longest row, up to the one wanted, on which the model neither fails nor gives NaN."""

    def attempt(length: int) -> _Trial | None:
        try:
            return run([*lead, *[lead[-1]] * length])
        except Exception:
            return None

    if trial := attempt(wanted):
        return len(lead) + wanted, trial
    trial = _first_trial(run, lead, min(wanted, 1))
    works, fails = min(wanted, 1), wanted
    while fails - works > 1:
        middle = (works + fails) // 2
        works, fails = (middle, fails) if attempt(middle) else (works, middle)
    return len(lead) + works, trial


def _reject_probabilities(logits: np.ndarray) -> None:
    if logits.shape[-1] > 1 and (logits >= 0).all() and np.allclose(logits.sum(-1), 1, atol=0.01):
        raise ModelError(
            "the model returned probabilities (each row is non-negative and sums to 1), but "
            "logits were expected: leave out the softmax, or return their logarithm"
        )


def _cost(params: Any, model: LanguageModel | None, traced: Traced | None, trial: _Trial) -> float:
    """Work per token. It sizes the budgets for questions, which a clock would make vary."""
    if model and model.flops_per_token is not None:
        flops = model.flops_per_token
    elif traced:
        flops = traced.flops_per_token
    else:
        weights = sum(int(np.prod(getattr(leaf, "shape", ()))) for leaf in jax.tree.leaves(params))
        flops = max(2 * weights, 8 * trial.width**2)
    return _CHEAPEST_FLOPS + flops


def _check_behaviour(teacher: Teacher, tolerance: float) -> None:
    """Requires the same answer to the same prefix, whatever follows it.

    All calls have one shape, since rounding may vary with it.
    """
    length = min(teacher.max_len, _TRIAL_LENGTH)
    pairs = max(1, min(_TRIAL_ROWS, teacher.batch_size(_TRIAL_ROWS, length)) // 2)
    rng = np.random.default_rng(0)
    words = np.tile(rng.integers(teacher.num_symbols, size=(pairs, length)), (2, 1))

    def log_probs(rows: np.ndarray) -> np.ndarray:
        batches = teacher.read(rows, np.full(len(rows), length))
        return np.log(np.concatenate([probs for _, probs in batches]) + 1e-12)

    first = log_probs(words)
    between_calls = np.abs(first - log_probs(words)).max(axis=(1, 2))
    between_rows = np.abs(first[:pairs] - first[pairs:]).max(axis=(1, 2))
    # Rounding touches a few rows, and randomness all of them.
    spread = max(np.median(between_calls), np.median(between_rows))
    if spread > 5 * tolerance:
        raise ModelError(
            f"the model is random: on the same tokens its log-probabilities differ by "
            f"{spread:.2g}. {_RANDOMNESS}"
        )
    kept = np.arange(len(words)) % max(length, 1)
    changed = np.where(np.arange(length) < kept[:, None], words, (words + 1) % teacher.num_symbols)
    shared = np.arange(length + 1) <= kept[:, None]
    leak = (np.abs(first - log_probs(changed)).max(axis=2) * shared).max()
    if leak > tolerance + 4 * between_calls.max():
        raise ModelError(
            f"the model sees later tokens: changing them moved an earlier log-probability by "
            f"{leak:.2g}. Position t may depend on tokens up to t only, so use a causal mask"
        )
