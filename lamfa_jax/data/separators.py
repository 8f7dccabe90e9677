"""Splits a text into symbols, and works out what stands between them."""

import math
from collections.abc import Collection, Iterable

from lamfa_jax.automata.table import Word
from lamfa_jax.data.lines import LineError
from lamfa_jax.data.reading import unnamed

# Spaces come last, since they also follow commas and stand inside the names of events.
_CANDIDATES = ("tab", ",", ";", "space")
_USUAL = 0.5  # A separator is on at least this share of the lines.
_STRAY = 0.1  # On fewer than this, it is a character like any other.
_FEW_USES = 4  # Pieces that occur less often than this, on average, are no alphabet.
_MANY_USES = 20


def split(text: str, separator: str, line: int) -> Word:
    """The symbols of `text`. The separator is the text itself, not its name."""
    if not separator:
        return tuple(text)
    if separator == " ":
        return tuple(text.split())
    symbols = _pieces(text, separator)
    if "" in symbols:
        raise LineError(
            line,
            f"symbol {symbols.index('') + 1} is empty when {text[:60]!r} is split at "
            f"{separator!r}; mend the line, or give another --separator",
        )
    return tuple(symbols)


def _pieces(text: str, separator: str) -> list[str]:
    if separator in ("", " "):
        return text.split() if separator else list(text)
    pieces = [piece.strip() for piece in text.split(separator)]
    return pieces if pieces[-1] else pieces[:-1]


def guess_separator(texts: Iterable[tuple[int, str]]) -> str:
    """The name of a separator that most lines hold, and whose pieces recur as symbols would."""
    sample = [(line, text) for line, text in texts if text.strip()]
    doubt = None
    for name in _CANDIDATES:
        separator = unnamed(name)
        holding = [(line, text) for line, text in sample if separator in text.strip()]
        if not holding or len(holding) < _STRAY * len(sample):
            continue
        pieces = [piece for _, text in sample for piece in _pieces(text, separator)]
        total, distinct = len(pieces), len(set(pieces))
        recur = distinct < total and distinct <= max(2 * math.sqrt(total), total / _MANY_USES)
        if recur and len(holding) >= _USUAL * len(sample):
            return name
        if doubt is None and distinct * _FEW_USES <= total:
            doubt = LineError(
                holding[0][0],
                f"{holding[0][1][:60]!r} could be tokens or characters; "
                f"give --separator={name if name.isalpha() else repr(name)} or --separator=none",
            )
    if doubt:
        raise doubt
    return "none"


def match_separator(texts: Iterable[tuple[int, str]], alphabet: Collection[str]) -> str:
    """The name of the separator under which the lines best keep to a known alphabet."""
    known = set(alphabet)
    likeliest = "none" if all(len(symbol) == 1 for symbol in known) else "space"
    scores = dict.fromkeys((likeliest, *_CANDIDATES, "none"), 0.0)
    for _, text in texts:
        for name in scores:
            pieces = _pieces(text, unnamed(name))
            share = sum(piece in known for piece in pieces) / max(len(pieces), 1)
            if name == likeliest and share == 1 and len(pieces) > 1:
                return name  # At once, so that a live stream need not wait for more lines.
            scores[name] += share
    return max(scores, key=scores.__getitem__)
