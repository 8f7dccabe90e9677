"""The flags that give an intended rule, which `audit` and `watch` share. Needs no JAX."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from absl import flags

from lamfa_jax.auditing.rule import as_regex, make_rule
from lamfa_jax.cli.flag_groups import Group, refuse_flags


@dataclasses.dataclass(frozen=True)
class _Intended:
    intended: str | None = None
    start: str | None = None
    accepting: str | None = None


INTENDED = Group(
    "The intended rule",
    _Intended,
    {
        "intended": "A regex, a JSON Schema or its file, an automaton's file or folder, or a CSV, "
        "TSV or Parquet table of edges: from, symbol, to.",
        "start": "The table's start state. By default, where its first edge begins.",
        "accepting": "The table's states in which a word may end, with commas between them. "
        "By default all.",
    },
)


def intended_arguments(values: flags.FlagValues, symbols: Sequence[str] | None) -> dict[str, Any]:
    """The keywords of `audit` for the rule, if there is one, checked against any `symbols`."""
    if values.intended is None:
        refuse_flags(values, INTENDED.names, "needs --intended")
        return {}
    finals = values.accepting and [name.strip() for name in values.accepting.split(",")]
    if symbols is None:
        as_regex(values.intended)
    else:
        make_rule(values.intended, symbols, values.start, finals)
    return {"intended": values.intended, "start": values.start, "accepting": finals}
