"""From a pattern to its minimal DFA."""

import bisect
import functools
from collections.abc import Sequence

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import MAX_SUBSET_STEPS, Budget, check_table_size
from lamfa_jax.automata.regex_parser import CharSet, Ranges, parse
from lamfa_jax.automata.regex_positions import Positions
from lamfa_jax.automata.spelling import spellings
from lamfa_jax.automata.table import checked_symbols

MAX_DEFAULT_SYMBOLS = 5_000
PRINTABLE_ASCII = (" ", "~")


def compile_regex(pattern: str, symbols: Sequence[str] | None = None) -> DFA:
    r"""The minimal DFA of the words over `symbols` that `re.fullmatch(pattern, ...)` matches.

    `\d`, `\s` and `\w` are ASCII. Symbols longer than a character are matched as `spell`
    writes them. By default the symbols are, in sorted order, the characters that the
    pattern names, and printable ASCII too if it has a `.` or a negated class.

    Raises ValueError for a malformed or unsupported pattern, naming the position, and its
    subclass StateLimitError for one whose automaton is too large.
    """
    symbols = default_symbols(pattern) if symbols is None else checked_symbols(symbols)
    texts = spellings(symbols)
    chars = sorted(set("".join(texts)))
    tree = parse(pattern, functools.cache(functools.partial(_to_mask, chars)))
    delta, accepting, columns = Positions(tree, Budget(MAX_SUBSET_STEPS)).determinize(len(chars))
    check_table_size(len(delta), len(symbols))
    column = dict(zip(chars, columns, strict=True))
    by_symbol = np.empty((len(delta), len(symbols)), np.int32)
    for index, text in enumerate(texts):
        states = delta[:, column[text[0]]]
        for char in text[1:]:
            states = delta[states, column[char]]
        by_symbol[:, index] = states
    return DFA(symbols, by_symbol, accepting).minimize()


def _to_mask(chars: Sequence[str], charset: CharSet) -> int:
    """Which of the sorted `chars` the set holds."""

    def within(ranges: Ranges) -> int:
        mask = 0
        for first, last in ranges:
            mask |= (1 << bisect.bisect_right(chars, last)) - (
                1 << bisect.bisect_left(chars, first)
            )
        return mask

    everything = (1 << len(chars)) - 1
    mask = within(charset.ranges)
    for ranges in charset.outside:
        mask |= everything ^ within(ranges)
    return everything ^ mask if charset.negated else mask


def named_characters(pattern: str) -> tuple[tuple[str, ...], bool]:
    """The characters that the pattern asks for, and whether it has a `.` or a negated class."""
    charsets = _charsets(pattern)
    named = {span for charset in charsets if not charset.negated for span in charset.ranges}
    return _characters(named), any(charset.negated or charset.outside for charset in charsets)


def default_symbols(pattern: str) -> tuple[str, ...]:
    """The alphabet of a pattern that is given none."""
    charsets = _charsets(pattern)
    named = {span for charset in charsets for span in charset.ranges}
    if any(charset.negated or charset.outside for charset in charsets):
        named.add(PRINTABLE_ASCII)
    return _characters(named)


def _charsets(pattern: str) -> set[CharSet]:
    charsets: set[CharSet] = set()

    def note(charset: CharSet) -> int:
        charsets.add(charset)
        return 0

    parse(pattern, note)
    return charsets


def _characters(named: set[tuple[str, str]]) -> tuple[str, ...]:
    codes: list[int] = []
    for first, last in sorted(named):
        codes.extend(range(max(ord(first), codes[-1] + 1 if codes else 0), ord(last) + 1))
        if len(codes) > MAX_DEFAULT_SYMBOLS:
            raise ValueError(
                f"the regex names more than {MAX_DEFAULT_SYMBOLS:,} characters; "
                "narrow its classes, or give the symbols"
            )
    return tuple(map(chr, codes))
