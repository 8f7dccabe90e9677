"""The line that `lamfa check` prints about one sequence, as text or as JSON."""

import functools
import json
import math
from typing import Any

from lamfa_jax.results.checker import ENDED_EARLY, Violation, Walk

_SHOWN_SYMBOLS = 10
_NO_STEP = (None,) * 5


def as_text(walk: Walk, group: str | None, weighted: bool) -> str:
    """One line for a person."""
    fault = walk.fault
    place = f"line {fault.line if fault else walk.line}"
    if group is not None:
        place += f", group {group!r}"
    total = f"; surprisal {walk.surprisal:.1f}" if weighted else ""
    if fault is None:
        return f"{place}: ok{total}"
    what = fault.reason.replace("_", " ")
    if fault.reason != ENDED_EARLY:
        what += " to the end" if fault.symbol is None else f" {fault.symbol[:60]!r}"
    if weighted and math.isfinite(walk.surprisal):
        total += f" ({fault.step_surprisal:.1f} at this step)"
    return f"{place}, position {fault.position}: {what}; expected {_expected(fault)}{total}"


def _expected(fault: Violation) -> str:
    choices = [repr(symbol) for symbol in fault.expected[:_SHOWN_SYMBOLS]]
    if len(fault.expected) > _SHOWN_SYMBOLS:
        choices.append(f"one of {len(fault.expected) - _SHOWN_SYMBOLS} more")
    if fault.may_end:
        choices.append("the end")
    if len(choices) < 2:
        return choices[0] if choices else "nothing"
    return f"{', '.join(choices[:-1])} or {choices[-1]}"


def as_json(walk: Walk, group: str | None, weighted: bool) -> str:
    """One line of strict JSON in ASCII, with the same keys whether or not it is flagged."""
    fault = walk.fault
    line = fault.line if fault else walk.line
    step = _step_json(fault[2:], fault.reason) if fault else _step_json(_NO_STEP, None)
    name = "null" if group is None else json.dumps(group)
    surprisal = _nats(walk.surprisal if weighted else None)
    return f'{{"line": {line}, "group": {name}, {step}, "surprisal": {surprisal}}}'


@functools.lru_cache(maxsize=1024)
def _step_json(step: tuple[Any, ...], reason: str | None) -> str:
    """Cached, since faults recur and encoding one takes longer than finding it."""
    *place, surprisal = step
    keys = ("position", "symbol", "expected", "may_end")
    record = {"flagged": reason is not None, "reason": reason} | dict(zip(keys, place, strict=True))
    return f'{json.dumps(record)[1:-1]}, "step_surprisal": {_nats(surprisal)}'


def _nats(value: float | None) -> str:
    """JSON has no infinity."""
    return f"{value:.6f}" if value is not None and math.isfinite(value) else "null"
