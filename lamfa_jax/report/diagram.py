"""What a diagram of a DFA shows: its live states, and one labelled arrow between each pair."""

import dataclasses
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from lamfa_jax.automata.dfa import DFA

LINE_CELLS = 20  # A label wraps at this width.
_RANGE = "–"


@dataclasses.dataclass(frozen=True)
class Arrow:
    """All the edges from one state to another."""

    source: int
    target: int
    symbols: tuple[str, ...]


def visible_states(dfa: DFA) -> list[int]:
    """The start state, even if nothing is accepted, and the live states, breadth-first."""
    states, seen = [0], {0}
    for state in states:
        for target in dict.fromkeys(dfa.delta[state].tolist()):
            if dfa.live[target] and target not in seen:
                seen.add(target)
                states.append(target)
    return states


def arrows_from(dfa: DFA, source: int) -> list[Arrow]:
    """The state's edges to live states, joined by target."""
    row = dfa.delta[source]
    joined: dict[int, list[str]] = {}
    for column in np.flatnonzero(dfa.live[row]).tolist():
        joined.setdefault(int(row[column]), []).append(dfa.symbols[column])
    return [Arrow(source, target, tuple(symbols)) for target, symbols in joined.items()]


def label_items(symbols: Iterable[str]) -> list[str]:
    """The symbols as text, with three or more consecutive letters or digits as a range."""
    runs: list[list[str]] = []
    # Shortest first, so that numbers are in order and no longer symbol splits a range.
    for symbol in sorted(symbols, key=lambda symbol: (len(symbol), symbol)):
        if runs and _follows(runs[-1][-1], symbol):
            runs[-1].append(symbol)
        else:
            runs.append([symbol])
    items: list[str] = []
    for run in runs:
        items += [run[0] + _RANGE + run[-1]] if len(run) > 2 else map(_show, run)
    return items


def wrap(items: Sequence[str]) -> list[list[str]]:
    """Splits a label's items into lines."""
    lines: list[list[str]] = []
    for item in items:
        if lines and cells(", ".join([*lines[-1], item])) <= LINE_CELLS:
            lines[-1].append(item)
        else:
            lines.append([item])
    return lines


def cells(text: str) -> int:
    """The width of the text in a monospace font."""
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def _follows(previous: str, symbol: str) -> bool:
    pair = previous + symbol
    return len(pair) == 2 and pair.isalnum() and ord(symbol) == ord(previous) + 1


def _show(symbol: str) -> str:
    """The symbol as typed, or quoted if it is invisible or would read as a list or a range."""
    looks_quoted = len(symbol) > 1 and symbol[0] == symbol[-1] and symbol[0] in "'\""
    plain = symbol.isprintable() and not looks_quoted and not {" ", ",", _RANGE} & set(symbol)
    return symbol if plain else repr(symbol)
