"""What a symbol is: how a text is split into them, and how that is worked out."""

import ast
import collections
import functools
import math
import numbers
import re
import sys
import unicodedata
from collections.abc import Collection, Mapping
from typing import Any

from lamfa_jax.automata.table import Word
from lamfa_jax.data.reading import DELIMITERS, LineError, unnamed

# Spaces come last, since they also follow commas and stand inside the names of events.
_SEPARATORS = ("tab", ",", ";", "|", "，", "、", "->", "=>", "→", "⇒", "»", ">", "space")
_STRAY = 0.1  # On a lower share of the lines, a separator is a character like any other.
_FEW_USES, _MANY_USES = 4, 20  # Of a piece, on average: below the first, pieces are no alphabet.
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_ITEM = rf"(?:(?:{_QUOTED.pattern})[\s,;]*+)"
_LIST = re.compile(rf"\[[\w\s,.-]*+\]|\{{[\w,.-]*+\}}|(?:\[|c?\()\s*+{_ITEM}*+[\])]|{_ITEM}++")
_SURELY_LIST = re.compile(r"""^[\[(]['"]|^[\[{].*\w[, ]+\w|['"][,; ]+['"]""")
_NUMPY = re.compile(rf"\bnp\.\w+\(({_QUOTED.pattern}|[\d.-]+)\)")  # How it shows a list's item.
_MEASURE = re.compile(r"[^\w\s-]+\d[\W\d]*|\d[\W\d]*[^\w\s]")  # As $80, 11" or 5%.

_composed = functools.partial(unicodedata.normalize, "NFC")


def as_symbol(value: Any) -> str:
    """A typed cell, or an item of a list, which may be a whole number."""
    if isinstance(value, str) and value:
        return sys.intern(value.encode().decode())  # Half a surrogate pair raises a ValueError.
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and value % 1 == 0:
        return sys.intern(str(math.floor(value)))
    raise ValueError(f"a symbol is text or a whole number, not {value!r:.60}")


def split(cell: Any, separator: str | None, known: frozenset[str]) -> Word:
    """The symbols of a cell: as typed if all are `known`, or else in Unicode's form NFC.

    Without a separator, a text is one symbol. Symbols are interned, as millions may be kept.
    """
    if isinstance(cell, tuple):
        return cell
    if separator is None or not isinstance(cell, str):
        word = tuple(cell) if isinstance(cell, list) else (cell,)
        if set(map(type, word)) == {str} and all(word) and "".join(word).isascii():
            return tuple(map(sys.intern, word))  # The usual case, and a quick one.
        word = tuple(map(as_symbol, word))
        return word if known.issuperset(word) else tuple(map(_composed, word))
    if not (known and known.issuperset(symbols := _pieces(cell, separator))):
        symbols = _pieces(_composed(cell), separator)
    if "" in symbols:
        cause = f"symbol {symbols.index('') + 1} is empty when {cell[:60]!r} is split"
        raise ValueError(f"{cause} at {separator!r}; mend the line, or give another --separator")
    return tuple(map(sys.intern, symbols))


def _pieces(text: str, separator: str) -> list[str]:
    if not (mark := unnamed(separator)):
        return list(text)
    if separator == "list":
        if (text := _NUMPY.sub(r"\1", text)) and not _LIST.fullmatch(text):
            raise ValueError(f"{text[:60]!r} is not a list, as the others are; see --separator")
        quoted = [ast.literal_eval(s) if "\\" in s else s[1:-1] for s in _QUOTED.findall(text)]
        return quoted or _pieces(text[1:-1], "," if "," in text else "space")
    text = text[1:-1] if _QUOTED.fullmatch(text) else text
    if mark == " ":
        return text.split()
    text = text.rstrip(mark + " " if len(mark) == 1 else "").removesuffix(mark)  # Padding.
    return [piece.strip() for piece in text.split(mark)] if text else []


def find_separator(texts: Mapping[int, str], alphabet: Collection[str], earlier: str | None) -> str:
    """The name of what stands between the symbols of these lines, given an `earlier` file's."""
    lists = list(filter(_LIST.fullmatch, (_NUMPY.sub(r"\1", text) for text in texts.values())))
    listed = 2 * len(lists) > len(texts) and set("[({\"'").isdisjoint(alphabet)
    if listed and (earlier == "list" or any(map(_SURELY_LIST.search, lists))):
        return "list"
    if earlier is not None and earlier != "list":
        return earlier
    if not (known := set(alphabet)):
        return _by_recurrence(texts)

    def fit(name: str) -> float:
        rows = (_pieces(text, name) for text in texts.values())
        return sum(sum(piece in known for piece in row) / max(len(row), 1) for row in rows)

    likeliest = "none" if all(len(symbol) == 1 for symbol in known) else "space"
    return max((likeliest, *_SEPARATORS, "none"), key=fit)


def _by_recurrence(texts: Mapping[int, str]) -> str:
    """A separator that half of the lines hold, and whose pieces recur as symbols would."""
    doubts, table = [], ""
    for name in _SEPARATORS:
        rows = [_pieces(text, name) for text in texts.values()]
        holding = [line for line, row in zip(texts, rows, strict=True) if len(row) > 1]
        if len(holding) < _STRAY * len(rows):
            continue
        # A few lines of free text, whose words occur nowhere else, have no say.
        uses = collections.Counter(piece for row in rows for piece in set(row))
        usual = [row for row in rows if 2 * sum(uses[piece] > 1 for piece in row) >= len(row)]
        pieces = [p for row in (usual if 3 * len(usual) >= 2 * len(rows) else rows) for p in row]
        total, distinct = len(pieces), len(set(pieces))
        recur = distinct < total and distinct <= max(2 * math.sqrt(total), total / _MANY_USES)
        fits = recur and 2 * len(holding) >= len(rows)
        typed = name if name.isalpha() else repr(name)
        if (fits or distinct * _FEW_USES <= total) and not _are_values(rows):
            if fits and not table:
                return name
            doubts.append((holding[0], f"{table}--separator={typed}"))
        if name in DELIMITERS and len({*map(len, rows)}) == 1:  # Each line has as many.
            table = f"--delimiter={typed} and --column for a table, or "
            doubts += [(holding[0], f"{table}--separator=tab")] * (name == "tab")
    if all(map(_QUOTED.fullmatch, texts.values())):
        doubts.append((min(texts), "--format=csv, which drops the quotes,"))
    for line, flag in doubts:
        cause = f"{texts[line][:60]!r} could be read in two ways"
        raise LineError(line, f"{cause}; give {flag} or --separator=none")
    return "none"


def _are_values(rows: list[list[str]]) -> bool:
    """Whether these are parts of amounts or dates: numbers with a unit, or in a fixed layout."""
    measures = sum(any(map(_MEASURE.fullmatch, row)) for row in rows)
    mixed = (row for row in rows if not all(piece.isdigit() for piece in row))
    layouts = collections.Counter(len(row) for row in mixed if any(p[:1].isdigit() for p in row))
    return max(measures, *layouts.values(), 0) > len(rows) * (1 - _STRAY)
