"""`watch`: extraction, and an audit, at each checkpoint of a training run."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from lamfa_jax.auditing.api import audit
from lamfa_jax.checks import check_count
from lamfa_jax.learners.api import extract_dfa
from lamfa_jax.results.timeline import Moment, Timeline

Checkpoints = Iterable[tuple[int, Any]] | Mapping[int, Any]


def watch(checkpoints: Checkpoints, apply_fn: Callable[..., Any], **options: Any) -> Timeline:
    """Extracts an automaton from each checkpoint, and finds where the language changes.

    Args:
      checkpoints: `(step, params)` pairs with rising steps, or a dict of the same. They are
        read one at a time, so a generator may load them, or train as it goes.
      apply_fn: As for `extract_dfa`.
      **options: Any keywords of `extract_dfa`. Its limits apply to each checkpoint. With
        `intended`, and any other keywords of `audit`, each checkpoint is audited too.

    Raises:
      ValueError: As `extract_dfa` does, naming the step, or if the steps do not rise.
    """
    return Timeline(tuple(moments_of(checkpoints, apply_fn, **options)))


def moments_of(
    checkpoints: Checkpoints, apply_fn: Callable[..., Any], **options: Any
) -> Iterator[Moment]:
    """The moments of `watch`, each as soon as it is ready."""
    previous: Moment | None = None
    of_audit, shared = _split(options)
    options = {name: value for name, value in options.items() if name not in of_audit}
    if isinstance(intended := of_audit.get("intended"), Iterator):
        of_audit["intended"] = list(intended)
    for step, params in _pairs(checkpoints):
        try:
            audited = None if intended is None else audit(params, apply_fn, **of_audit, **shared)
            result = extract_dfa(params, apply_fn, **options)
            change = None if previous is None else result.dfa.difference(previous.dfa)
        except ValueError as error:
            raise ValueError(f"at step {step}: {error}") from error
        previous = Moment(
            step=step,
            num_states=result.dfa.num_states,
            regex=result.regex,
            verdict=result.verdict,
            verdict_reason=result.verdict_reason,
            stop_reason=result.stop_reason,
            fit=result.fit,
            change=change,
            audit=audited and audited.figures(),
            dfa=result.dfa,
        )
        yield previous


def _split(options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords that only `audit` takes, and those that `extract_dfa` takes too."""
    audits, extracts = (inspect.signature(f).parameters for f in (audit, extract_dfa))
    own = {name: x for name, x in options.items() if name in audits and name not in extracts}
    if own.get("intended") is None and (names := [n for n in own if own[n] is not None]):
        raise ValueError(f"{names[0]} is for an audit, and needs intended")
    return own, {name: x for name, x in options.items() if name in audits and name in extracts}


def _pairs(checkpoints: Checkpoints) -> Iterable[tuple[int, Any]]:
    """What is already in memory is checked before any work is spent on it."""
    if not isinstance(checkpoints, Iterable):
        raise ValueError(f"checkpoints must be (step, params) pairs, not {checkpoints!r:.60}")
    pairs = _checked(checkpoints.items() if isinstance(checkpoints, Mapping) else checkpoints)
    return list(pairs) if isinstance(checkpoints, list | tuple | dict) else pairs


def _checked(pairs: Iterable[Any]) -> Iterator[tuple[int, Any]]:
    last = -1
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ValueError(f"each checkpoint must be a pair (step, params), not {pair!r:.60}")
        step, params = pair
        if getattr(step, "shape", None) == ():  # A train state counts its steps in an array.
            step = np.asarray(step).item()
        check_count("a checkpoint's step", step, 0)
        if step <= last:
            raise ValueError(f"the checkpoints' steps must rise, but {step} comes after {last}")
        last = step
        yield step, params
