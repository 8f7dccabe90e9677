"""Tries a model out before extraction, so that a faulty one fails early and by name."""

import bisect
import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from lamfa_jax.devices import choose_devices, says_out_of_memory
from lamfa_jax.teachers.batching import Batcher
from lamfa_jax.teachers.causality import RANDOMNESS, check_causality
from lamfa_jax.teachers.deadline import Expired, never
from lamfa_jax.teachers.language_model import LanguageModel, TextModel
from lamfa_jax.teachers.outputs import ModelError, headline
from lamfa_jax.teachers.placement import place
from lamfa_jax.teachers.runners import Runner
from lamfa_jax.teachers.sampling import sample_levels
from lamfa_jax.teachers.teacher import NotFiniteError, Teacher
from lamfa_jax.teachers.vocabulary import Framing, resolve_vocabulary

DEFAULT_MAX_LEN = 88
_CHEAPEST_FLOPS, _LOGIT_FLOPS = 400, 30  # Handling a token's output, and each logit of it.
# Flax gives NaN past its table of positions, and so does a model that overflows. Only the first
# can be expected to end most of its words sooner.
_SAMPLES, _MOST_REACHING_NAN = 512, 0.1


def make_teacher(
    params: Any,
    apply_fn: Callable[..., Any],
    symbols: Sequence[str | None] | None,
    framing: Framing,
    max_len: int | None,
    *,
    batch_size: int | None = None,
    mesh: Mesh | None = None,
    expired: Expired = never,
    least_len: int = 0,
) -> Teacher:
    """Checks the model and wraps it. An omitted `max_len` is `least_len` or more, if it fits.

    Once time has `expired`, the checks that are left are skipped.
    """
    if not callable(apply_fn):
        hint = " (params comes first, then apply_fn)" if callable(params) else ""
        raise ValueError(f"apply_fn must be callable, not a {type(apply_fn).__name__}{hint}")
    model = apply_fn if isinstance(apply_fn, LanguageModel) else None
    text, lead = model if isinstance(model, TextModel) else None, framing.lead
    usual = text.max_len if text else DEFAULT_MAX_LEN
    wanted = max(usual, least_len) if max_len is None else max_len
    context = model.context if model else None
    if context is not None:
        wanted = min(wanted, _room(context, lead, max_len))
    runner = place(params, apply_fn, mesh)
    with jax.set_mesh(None):
        shortest = np.array([lead + lead[-1:] * min(wanted, 1)], np.int32)
        with _explained(f"on int32 tokens of shape {list(shortest.shape)}"):
            logits, features = runner.layout(shortest)
        symbols = model.symbols if symbols is None and model else symbols
        vocabulary = resolve_vocabulary(symbols, framing, logits.shape[-1])
        declared = model.flops_per_token if model else None
        flops = runner.flops_per_token(features) if declared is None else declared
        flops += _CHEAPEST_FLOPS + _LOGIT_FLOPS * vocabulary.size

        def up_to(length: int) -> Teacher:
            sizes = (flops, vocabulary.size, len(lead), len(lead) + length, batch_size)
            batcher = Batcher(runner.devices, *sizes, reads_once=bool(text))
            return Teacher(runner, batcher, choose_devices(mesh), framing, vocabulary, length, text)

        if text:  # We spell it out ourselves, causally, and from answers that are kept.
            return up_to(wanted)
        if context is None:
            teacher = _within_context(up_to, wanted, max_len, expired)
        else:
            teacher = up_to(wanted)
        types = [getattr(x, "dtype", "") for x in (logits, *jax.tree.leaves(params))]
        with _explained("on a batch of several rows"):
            check_causality(teacher, any("float16" in str(kind) for kind in types), expired)
        teacher.has_features = features is not None
        if runner.stepper:
            teacher.cache_bytes = _cache_bytes(runner)
    return teacher


def _room(context: int, lead: tuple[int, ...], max_len: int | None, sign: str = "") -> int:
    """The longest word that fits a context, which must be at least an explicit `max_len`."""
    room = context - len(lead)
    if room < (1 if max_len is None else max_len):
        raise ModelError(
            f"the model's context holds {context} tokens{sign}, and the start token and prompt "
            f"take {len(lead)}: "
            + (f"max_len={max_len} does not fit; omit it or " if max_len else "")
            + (f"use at most {room}" if room > 0 else "shorten the prompt")
        )
    return room


def _within_context(
    up_to: Callable[[int], Teacher], wanted: int, max_len: int | None, expired: Expired
) -> Teacher:
    """The teacher of the longest words, up to the `wanted`, that the model reads without fault."""
    tried: dict[int, Teacher] = {}
    faults: dict[int, Exception] = {}

    def fails(length: int) -> bool:
        tried[length] = up_to(length)
        try:
            list(tried[length].read(np.zeros((1, length), int), np.array([length])))
        except Exception as error:
            faults[length] = error
        return length in faults

    def refuses(length: int) -> bool:
        """The same as far as tracing tells, which takes a fraction of a compilation's time."""
        teacher = up_to(length)
        try:
            teacher.runner.rehearse(teacher.batcher.shape(1, teacher.batcher.longest))
        except Exception as error:
            return not says_out_of_memory(error)
        return False

    room, least = wanted, min(wanted, 1)
    if refuses(wanted):
        room = max(bisect.bisect_left(range(wanted), True, lo=least, key=refuses) - 1, least)
    if fails(room):
        if fails(least):
            with _explained("on a batch of int32 tokens"):
                raise faults[least]
        room = bisect.bisect_left(range(room), True, lo=2, key=fails) - 1
    if room == wanted:
        return tried[wanted]
    teacher, lead = tried[room], tried[room].framing.lead
    context = len(lead) + room
    gives_nan = isinstance(faults.get(room + 1), NotFiniteError)
    sign = f"NaN or +inf from position {context} on (counting from 0)"
    _room(context, lead, max_len, f", since it returns {sign}" if gives_nan else "")
    if gives_nan and (share := _share_going_on(teacher, expired)) > _MOST_REACHING_NAN:
        raise ModelError(
            f"the model returns {sign}, which {share:.0%} of its samples reach: check its "
            f"parameters, and for overflow. If its context ends there, pass max_len={room}"
        )
    failure = f"returns {sign}" if gives_nan else "fails on longer rows"
    teacher.notes = (f"the model {failure}, so max_len was lowered to {room}",)
    return teacher


def _share_going_on(teacher: Teacher, expired: Expired) -> float:
    """Of the model's samples, past the teacher's `max_len`."""
    rng, share = np.random.default_rng(0), 0.0
    levels = sample_levels(
        rng, lambda words, _: teacher.read_last(words, expired), _SAMPLES, teacher.max_len
    )
    for level in levels:
        share = float((level.visits - level.ends).sum())
        if expired():
            break
    return share


def _cache_bytes(runner: Runner) -> int:
    """Checks a cache of three rows, and gives the size of one."""
    try:
        leaves = jax.tree.leaves(Runner.init_cache(runner, 3))  # Devices need not divide these.
    except Exception as error:
        raise ModelError(f"init_cache(params, 3) failed ({headline(error)})") from error
    for leaf in leaves:
        if np.shape(leaf)[:1] != (3,):
            raise ModelError(
                f"init_cache(params, 3) holds an array of shape {list(np.shape(leaf))}, but each "
                "must have the batch as its first axis, a position counter too"
            )
    return sum(leaf.nbytes for leaf in leaves) // 3


@contextlib.contextmanager
def _explained(occasion: str) -> Iterator[None]:
    """Turns whatever the model raises into an error that says what to do."""
    try:
        yield
    except ModelError:
        raise
    except Exception as error:
        message = headline(error)
        if says_out_of_memory(error):
            raise ModelError(
                f"the model ran out of memory {occasion} ({message}): "
                "shard its parameters over more devices"
            ) from error
        if re.search(r"(?i)dropout|rng|deterministic", message):
            raise ModelError(f"the model asks for randomness ({message}). {RANDOMNESS}") from error
        raise ModelError(
            f"apply_fn(params, tokens) failed {occasion} ({message}). "
            "It must take exactly these two arguments, and any batch and length"
        ) from error
