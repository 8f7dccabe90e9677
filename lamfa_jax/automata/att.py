"""Acceptors in AT&T text format, as OpenFst, foma and HFST read and write them."""

import math
import os
import re
from typing import NamedTuple

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import MAX_STATES, reachable
from lamfa_jax.automata.nfa import NFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.subsets import EPSILON
from lamfa_jax.automata.text import read_text

_EPSILONS = ("", "<eps>", "<epsilon>", "@0@", "@_EPSILON_SYMBOL_@", "ε")
_NAMED = {"@_SPACE_@": " ", "@_TAB_@": "\t", "@_COLON_@": ":"}
_NAME_OF = {char: name for name, char in _NAMED.items() if char.isspace()}
_ESCAPE = re.compile(r"@_SPACE_@|@_TAB_@|@_COLON_@|@_U\+((?:10|[0-9A-F])?[0-9A-F]{4})_@")
_WILDCARDS = ("@_IDENTITY_SYMBOL_@", "@_UNKNOWN_SYMBOL_@", "@_DEFAULT_SYMBOL_@")
_FLAG_DIACRITIC = re.compile(r"@[PNRDCUE]\.[^@]+@")
_LINE_BREAK = re.compile(r"\r\n|\r|\n")
_STATE = re.compile(r"[0-9]{1,18}")


class _Line(NamedTuple):
    source: int
    target: int | None  # None on the line of a final state.
    label: str  # Empty if the edge reads nothing.
    possible: bool  # An infinite weight is OpenFst's way to say "never".


def read_att(path: str | os.PathLike[str]) -> DFA:
    """Reads a file for `parse_att`."""
    try:
        return parse_att(read_text(path))
    except ValueError as error:
        raise type(error)(f"{path}: {error}") from None


def parse_att(text: str) -> DFA:
    """The DFA of an acceptor, over its sorted labels and not minimised.

    An edge is `source target label [label] [weight]` and a final state `state [weight]`.
    The first line's state is the start. Finite weights are ignored.
    """
    numbered = enumerate(_LINE_BREAK.split(text.removeprefix("\ufeff")), 1)
    rows = _without_padding({number: _fields(line) for number, line in numbered if line.strip()})
    if not rows:
        raise ValueError("there are no edges and no final states")
    # Only the whole file can tell whether a number in fourth place is a label or a weight.
    edges = [row for row in rows.values() if len(row) > 2 and row[2]]
    widths, digits = set(map(len, edges)), all(x.isdigit() for edge in edges for x in edge[2:4])
    two_labels = 3 not in widths and (5 in widths or digits)
    lines = []
    for number, row in rows.items():
        try:
            lines.append(_parse_line(row, two_labels))
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    return _build(lines)


def to_att(automaton: DFA | PDFA) -> str:
    """The edges on the paths of accepted words, each with its label twice, and the final states.

    A PDFA's weights are the negative logarithms of its hardened probabilities. If it is of an
    endless stream, every state is final at no cost, so a word weighs as a prefix.
    """
    if isinstance(automaton, DFA):
        probs = automaton.allowed
    else:
        probs = automaton.hardened_probs.copy()
        if automaton.stream_length is None:
            probs[:, -1] *= automaton.allowed[:, -1]
        else:
            probs[:, -1] = 1
    labels = [f"{field}\t{field}" for field in map(_field, automaton.symbols)]
    lines = []
    for state in reachable(np.where(probs[:, :-1] > 0, automaton.delta, 0)):
        targets = automaton.delta[state]
        for column in np.flatnonzero(probs[state]).tolist():
            edge = f"\t{targets[column]}\t{labels[column]}" if column < len(labels) else ""
            weight = f"\t{abs(math.log(probs[state, column]))!r}" * isinstance(automaton, PDFA)
            lines.append(f"{state}{edge}{weight}\n")
    return "".join(lines) or "0\tInfinity\n"


def _fields(line: str) -> list[str]:
    """Splits at tabs if they alone separate the fields, so a label may hold spaces or be empty."""
    fields = [field.strip(" ") or field for field in line.lstrip("\t").split("\t")]
    spaced = re.findall(r"[^ \t]+", line)
    if len(spaced) in (4, 5) and spaced[2] == spaced[3] and fields[2:4] != spaced[2:4]:
        return spaced
    if len(fields) > 2 and all(map(_STATE.fullmatch, fields[:2])):
        return fields
    return spaced + [""] * (len(fields) - len(spaced)) * (len(spaced) <= 2)


def _without_padding(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    """Drops the empty fields with which a spreadsheet fills a short row, but no empty label."""
    edge_width = 4 if any(len(row) > 3 and row[2] == row[3] != "" for row in rows.values()) else 3
    all_padded = all(len(row) > 2 for row in rows.values())
    for number, row in rows.items():
        is_edge = len(row) > 2 and _STATE.fullmatch(row[1])
        if is_edge and all_padded and not any(row[2:]):
            raise ValueError(
                f"line {number}: this could be an edge with an empty label, or a final state with "
                "a weight; write the label as <eps>, or remove the tabs that end the line"
            )
        while not row[-1] and len(row) > (edge_width if is_edge else 1):
            row.pop()
    return rows


def _parse_line(fields: list[str], two_labels: bool) -> _Line:
    source = _state(fields[0])
    if len(fields) <= 2:
        return _Line(source, None, "", _possible(fields[1:]))
    if len(fields) > 5:
        raise ValueError(f"expected at most 5 fields, but there are {len(fields)}")
    target, label, rest = _state(fields[1]), _label(fields[2]), fields[3:]
    if len(rest) == 2 or (rest and (two_labels or rest[0] == fields[2] or not _is_number(rest[0]))):
        output = rest.pop(0)
        if _label(output) != label:
            raise ValueError(
                f"the edge reads {fields[2]!r} but writes {output!r}; "
                "project a transducer on one side first, or give a weight a decimal point"
            )
    return _Line(source, target, label, _possible(rest))


def _state(field: str) -> int:
    if not _STATE.fullmatch(field):
        raise ValueError(
            f"expected a state number, not {field[:40]!r}; a line is `source target label` "
            "or a final state, with tabs or spaces between the fields"
        )
    return int(field)


def _label(field: str) -> str:
    if field in _WILDCARDS:
        raise ValueError(f"the wildcard {field} is not supported; list its symbols instead")
    if _FLAG_DIACRITIC.fullmatch(field):
        raise ValueError(
            f"the flag diacritic {field} is not supported; run foma's `eliminate flags` first"
        )
    if field in _EPSILONS:
        return ""
    return _ESCAPE.sub(lambda found: _NAMED.get(found[0]) or chr(int(found[1], 16)), field)


def _field(symbol: str) -> str:
    """The inverse of `_label`: the symbol with no white space, and unlike any special label."""
    # foma and HFST give a meaning to many labels between two @.
    special = "@" if symbol.count("@") > 1 or "@_" in symbol else ""
    chars = [
        _NAME_OF.get(char, char if char.isprintable() and char != special else _code(char))
        for char in symbol
    ]
    if symbol in _EPSILONS:
        chars[0] = _code(symbol[0])
    return "".join(chars)


def _code(char: str) -> str:
    return f"@_U+{ord(char):04X}_@"


def _is_number(field: str) -> bool:
    try:
        return not math.isnan(float(field))
    except ValueError:
        return False


def _possible(weight: list[str]) -> bool:
    if weight and not _is_number(weight[0]):
        raise ValueError(f"expected a weight, not {weight[0][:40]!r}")
    return not weight or float(weight[0]) != math.inf


def _build(lines: list[_Line]) -> DFA:
    states = dict.fromkeys(q for line in lines for q in line[:2] if q is not None)
    number = {state: index for index, state in enumerate(states)}
    symbols = tuple(sorted({line.label for line in lines} - {""}))
    final = [number[line.source] for line in lines if line.target is None and line.possible]
    edges = dict.fromkeys(
        (number[source], label, number[target])
        for source, target, label, possible in lines
        if target is not None and possible
    )
    moves = {(source, label): target for source, label, target in edges if label}
    if len(moves) == len(edges):
        return DFA.from_edges(symbols, moves, final)
    column = {"": EPSILON} | {symbol: index for index, symbol in enumerate(symbols)}
    rows = np.array([(source, column[label], target) for source, label, target in edges])
    nfa = NFA(symbols, rows, (0,), np.isin(np.arange(len(states)), final))
    return nfa.determinize(MAX_STATES + len(states))
