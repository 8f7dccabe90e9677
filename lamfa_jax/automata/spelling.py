"""How words are written as text for a regex, so that no two words look the same."""

import itertools
from collections.abc import Iterable, Sequence

from lamfa_jax.automata.table import checked_symbols

_BRACKETS = ("<>", "⟨⟩", "«»", "‹›", "⟦⟧", "「」")


def brackets(symbols: Sequence[str]) -> tuple[str, str]:
    """What goes before and after each symbol: nothing, unless one begins another."""
    if not any(b.startswith(a) for a, b in itertools.pairwise(sorted(symbols))):
        return "", ""
    used = set("".join(symbols))
    for opening, closing in map(tuple, _BRACKETS):
        if opening not in used and closing not in used:
            return opening, closing
    spare = (c for c in map(chr, itertools.count(0xA1)) if c.isprintable() and c not in used)
    return next(spare), next(spare)


def spellings(symbols: Sequence[str]) -> list[str]:
    """The text of each symbol. None of them begins another."""
    opening, closing = brackets(symbols)
    return [opening + symbol + closing for symbol in symbols]


def spell(symbols: Sequence[str], word: Iterable[str]) -> str:
    """The text that stands for `word` in the regex of an automaton over `symbols`."""
    symbols = checked_symbols(symbols)
    text = dict(zip(symbols, spellings(symbols), strict=True))
    try:
        return "".join(text[symbol] for symbol in word)
    except KeyError as error:
        raise ValueError(f"{error.args[0]!r} is not one of the symbols") from None
