"""The intended rule, from any of its forms, as a table over the model's own symbols."""

import dataclasses
import functools
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from lamfa_jax.auditing.schema import SchemaRegex, find_schema, schema_regex
from lamfa_jax.automata.compare import differences
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import access_words, reachable
from lamfa_jax.automata.partition import equivalence_classes
from lamfa_jax.automata.pattern import Pattern, compiled, is_wildcard
from lamfa_jax.automata.spelling import spellings
from lamfa_jax.data import edges
from lamfa_jax.results.sources import load_automaton

# A missing file is an error, and not a regex in which "." is any character.
_FILE_NAME = re.compile(r"(?i)[^\\()\[\]*+?|]*\.(csv|tsv|parquet|txt|json|att|dot|gv)(\.gz)?")
_LITERAL = re.compile(r"[^.]|\\\W")


@dataclasses.dataclass(frozen=True, eq=False)
class Rule:
    """A step is a symbol's index, or S for stopping."""

    dfa: DFA
    names: tuple[str, ...]  # Of its states.
    notes: tuple[str, ...] = ()

    @functools.cached_property
    def legal(self) -> np.ndarray:
        """[Q, S + 1] the steps after which a word can still obey the rule."""
        return self.dfa.allowed

    @functools.cached_property
    def classes(self) -> np.ndarray:
        """[Q] one number for the states that no suffix tells apart."""
        return equivalence_classes(self.dfa.delta, self.dfa.accepting)

    @functools.cached_property
    def depth(self) -> int:
        """The symbols that it takes to reach the farthest state."""
        return max(map(len, access_words(self.dfa.delta, self.legal[:, :-1]).values()))

    def of_prefixes(self) -> "Rule":
        """The rule for a stream, which may be cut off anywhere."""
        return dataclasses.replace(self, dfa=dataclasses.replace(self.dfa, accepting=self.dfa.live))


def make_rule(
    intended: Any, symbols: Sequence[str], start: Any, accepting: Any, *, whole: bool = True
) -> Rule:
    """Raises ValueError, naming the cause.

    Args:
      whole: Whether `symbols` are all that the model has, so that any other is a mistake.
    """
    found = _opened(intended, symbols)
    if isinstance(found, list):
        return _of_edges(found, symbols, start, accepting, whole)
    if start is not None or accepting is not None:
        raise ValueError("start and accepting name the states of a table of edges; leave them out")
    if isinstance(found, SchemaRegex):
        rule = _checked(DFA.from_regex(found.pattern, symbols), "the intended schema")
        return dataclasses.replace(rule, notes=found.notes)
    if isinstance(found, str):
        if whole:
            _check_spelling(found, symbols)
        return _checked(DFA.from_regex(found, symbols), f"the intended regex {found!r:.60}")
    steps = found.live[found.delta] & found.live[:, None]
    used = [symbol for symbol, any_ in zip(found.symbols, steps.any(axis=0), strict=True) if any_]
    return _over(found, used, symbols, "the intended automaton", whole)


def as_regex(intended: Any) -> str | SchemaRegex | None:
    """The rule, if it is a regex or a JSON Schema. It needs no model to refuse a bad one."""
    if (schema := find_schema(intended)) is not None:
        return schema_regex(schema)
    if isinstance(intended, re.Pattern) and intended.flags == re.UNICODE:
        return Pattern(intended.pattern).text
    if isinstance(intended, str):
        path = os.path.expanduser(intended)
        # Neither a stray file named "a" nor the folder "." makes a path of a regex.
        saved = os.path.isfile(os.path.join(path, "result.json")) and bool(intended.strip("."))
        file = os.path.isfile(path) and not intended.isalnum()
        if not (saved or file or _FILE_NAME.fullmatch(intended)):
            return Pattern(intended).text
    return None


def _opened(intended: Any, symbols: Sequence[str]) -> str | SchemaRegex | DFA | list[edges.Edge]:
    if isinstance(intended, DFA):
        return intended
    if (regex := as_regex(intended)) is not None:
        return regex
    if isinstance(intended, str | os.PathLike):
        file_ = Path(os.path.expanduser(intended))
        ending = Path(file_.name.lower().removesuffix(".gz")).suffix
        if ending in edges.ENDINGS or (ending in ("", ".txt") and _is_table(file_)):
            return edges.read_edges(file_, symbols)
        return load_automaton(file_).dfa
    if isinstance(intended, Iterable) and not isinstance(intended, bytes):
        return edges.listed_edges(intended, symbols)
    raise ValueError(
        "intended must be a regex, a JSON Schema, a DFA, an automaton's file or a table of edges, "
        f"not {intended!r:.60}"
    )


def _is_table(file: Path) -> bool:
    return file.is_file() and edges.has_edge_header(file)


def _check_spelling(text: str, symbols: Sequence[str]) -> None:
    """A class may list more than the model has, but a character or a name must be its own."""
    pattern, spelled = Pattern(text), spellings(symbols)
    chars = "".join(set("".join(spelled)))
    unknown = [x for x in pattern.atoms if not (is_wildcard(x) or compiled(x).search(chars))]
    literal = all(map(_LITERAL.fullmatch, pattern.atoms))
    if not unknown and literal and max(map(len, spelled)) > 1:
        words = DFA.from_regex(f"({'|'.join(map(re.escape, spelled))})*")
        unknown = ["".join(x) for x in differences(DFA.from_regex(text), words, 1).only_first]
    if unknown:
        raise ValueError(
            f"the intended regex has {unknown[0]!r:.60}, which the model cannot write: "
            f"a regex spells its symbols as {_some(spelled)}"
        )


def _of_edges(
    rows: Sequence[edges.Edge], symbols: Sequence[str], start: Any, accepting: Any, whole: bool
) -> Rule:
    if not rows:
        raise ValueError("the intended table has no edges")
    states = dict.fromkeys(name for row in rows for name in (row.source, row.target))
    guessed, start = start is None, rows[0].source if start is None else edges.state_of(start)
    several = isinstance(accepting, Iterable) and not isinstance(accepting, str)
    finals = [*map(edges.state_of, accepting if several else [accepting])]
    finals = list(states) if accepting is None else finals
    for kind, name in [("start", start), *(("accepting", final) for final in finals)]:
        if name not in states:
            raise ValueError(f"{kind} names {name!r}, but the table's states are {_some(states)}")
    number = {name: index for index, name in enumerate({start: None} | states)}
    first: dict[tuple[int, str], edges.Edge] = {}
    for row in rows:
        if (other := first.setdefault((number[row.source], row.symbol), row)).target != row.target:
            raise ValueError(
                f"the intended table is nondeterministic: {row.symbol!r} leads from "
                f"{row.source!r} to {other.target!r} ({other.where}) and to {row.target!r} "
                f"({row.where})"
            )
    used = list(dict.fromkeys(row.symbol for row in rows))
    table = {step: number[row.target] for step, row in first.items()}
    dfa = DFA.from_edges(used, table, [number[final] for final in finals])
    if not dfa.num_states:
        raise ValueError(
            f"the intended language is empty: no path leads from {start!r} to an accepting state"
        )
    rule = _over(dfa, used, symbols, "the intended table", whole, list(number))
    reached = set(reachable(dfa.delta))
    apart = [name for name in states if number[name] not in reached]
    unreached = f"no path leads from {start!r} to {_some(apart)}"
    if guessed and 2 * len(apart) >= len(states):
        raise ValueError(
            f"in the intended table, {unreached}: check the header and the states' spelling, "
            "or name the start"
        )
    notes = *rule.notes, *[unreached] * bool(apart), *_lookalikes(states)
    return dataclasses.replace(rule, notes=notes)


def _lookalikes(states: Iterable[str]) -> list[str]:
    """A note on names that may be one state, typed in two ways."""
    groups: dict[str, list[str]] = {}
    for name in states:
        groups.setdefault(name.casefold().rstrip("."), []).append(name)
    alike = [name for names in groups.values() if len(names) > 1 for name in names]
    return [f"these are taken as different states: {_some(alike)}"] * bool(alike)


def _over(
    dfa: DFA,
    used: Sequence[str],
    symbols: Sequence[str],
    title: str,
    whole: bool,
    names: Sequence[str] = (),
) -> Rule:
    """Unlike `DFA.over`, it keeps the user's states and their numbers."""
    known = set(symbols)
    unknown = [symbol for symbol in used if symbol not in known]
    if not whole and (longer := [symbol for symbol in unknown if len(symbol) != 1]):
        raise ValueError(
            f"{title} has {_some(longer)}, but this model is read a character at a time"
        )
    if whole and unknown:
        raise ValueError(
            f"{title} has symbols that the model lacks: {_some(unknown)}. "
            f"The model's are {_some(symbols)}"
        )
    column = {symbol: index for index, symbol in enumerate(dfa.symbols)}
    padded = np.pad(dfa.delta, ((0, 1), (0, 1)), constant_values=len(dfa.delta))
    delta = padded[:, [column.get(symbol, -1) for symbol in symbols]]
    rule = _checked(DFA(tuple(symbols), delta, np.append(dfa.accepting, False)), title, names)
    note = f"the model all but never writes {_some(unknown)}, so those edges are left out"
    return dataclasses.replace(rule, notes=(note,) * bool(unknown))


def _checked(dfa: DFA, title: str, names: Sequence[str] = ()) -> Rule:
    if not dfa.num_states:
        raise ValueError(
            f"{title} has an empty language over the model's symbols, {_some(dfa.symbols)}"
        )
    return Rule(dfa, (*names, *map(str, range(len(names), len(dfa.delta)))))


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    more = f" and {len(listed) - 10:,} more" * (len(listed) > 10)
    return ", ".join(f"{name!r:.40}" for name in listed[:10]) + more
