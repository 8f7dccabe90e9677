"""The line that `lamfa check` prints about one sequence, as text or as JSON."""

import json
import math

from lamfa_jax.results.checker import ENDED_EARLY, Fault, Walk

_SHOWN_SYMBOLS = 10
_NO_FAULT = dict.fromkeys(Fault._fields)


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


def _expected(fault: Fault) -> str:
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
    record: dict[str, object] = {"line": walk.line, "group": group, "flagged": fault is not None}
    record |= fault._asdict() if fault else _NO_FAULT | {"line": walk.line}
    record["step_surprisal"] = _nats(fault.step_surprisal if fault else None)
    record["surprisal"] = _nats(walk.surprisal if weighted else None)
    return json.dumps(record)


def _nats(value: float | None) -> float | None:
    """JSON has no infinity."""
    return round(value, 6) if value is not None and math.isfinite(value) else None
