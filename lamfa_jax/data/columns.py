"""Finds the columns of a CSV file, or the keys of a JSON object, that a reading names."""

import dataclasses
from collections.abc import Sequence

from lamfa_jax.data.lines import LineError
from lamfa_jax.data.reading import Reading

USUAL_LABEL = "label"
_SHOWN = 12


def matching(names: Sequence[str], wanted: str) -> list[str]:
    """The names that are `wanted` or, failing that, differ from it only in case and spaces."""
    exact = [name for name in names if name == wanted]
    return exact or [name for name in names if name.strip().casefold() == wanted.strip().casefold()]


def with_columns(reading: Reading, names: Sequence[str], line: int) -> Reading:
    """The reading with each column spelled as in `names`, and the omitted ones filled in."""
    column, group, label = (
        _find(names, wanted, line) if wanted else None
        for wanted in (reading.column, reading.group_by, reading.label_column)
    )
    usual = [name for name in matching(names, USUAL_LABEL) if name not in (column, group)]
    if reading.label_column is None and usual:
        label = _find(names, USUAL_LABEL, line)
    if column is None:
        others = [name for name in names if name and name not in (group, label, *usual)]
        if len(others) != 1:
            raise LineError(
                line,
                f"name the column to read with --column: there are {_listed(names)}; "
                "if each line is just a sequence, give --format=lines",
            )
        column = others[0]
    if column == group:
        raise LineError(line, f"--column and --group_by both name {column!r}")
    return dataclasses.replace(reading, column=column, group_by=group, label_column=label)


def _find(names: Sequence[str], wanted: str, line: int) -> str:
    found = matching(names, wanted)
    if not found:
        raise LineError(line, f"no column is named {wanted!r}; there are {_listed(names)}")
    if len(found) > 1:
        raise LineError(line, f"{len(found)} columns are named {wanted!r}; rename all but one")
    return found[0]


def _listed(names: Sequence[str]) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:_SHOWN]) or "none"
    return shown + (f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else "")
