"""The built-in languages. An entry in `LANGUAGES` adds one, and in `RULES` one for acceptors only.

`LANGUAGES` has the five of the LaMFA paper. `RULES` adds those of Weiss, Goldberg and Yahav (2018).
"""

import dataclasses
import datetime
import string
from collections.abc import Callable

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.table import Word
from lamfa_jax.data.walk import walk

# (rng, dfa, num_strings, max_len, keep_empty) -> words of the language.
Source = Callable[[np.random.Generator, DFA, int, int, bool], list[Word]]

FIRST_DATE = datetime.date(1900, 1, 1)
LAST_DATE = datetime.date(2023, 3, 16)
DRAWN_DEPTH = 11  # Of parentheses. A mutation may go deeper.


@dataclasses.dataclass(frozen=True)
class Language:
    """A regular language, and how to draw and split examples of it."""

    regex: str
    num_strings: int = 50_000
    source: Source = walk
    ood_score: Callable[[Word], int] = len  # The highest scores are out of distribution.
    ood_share: float = 0.2
    length: int | None = None  # That of every word, if they are all alike.


def _alternations(
    rng: np.random.Generator, dfa: DFA, num_strings: int, max_len: int, keep_empty: bool
) -> list[Word]:
    """The shortest members of `0(10)*`, once each."""
    return [tuple("0" + "10" * count) for count in range(min(num_strings, (max_len + 1) // 2))]


def _dates(
    rng: np.random.Generator, dfa: DFA, num_strings: int, max_len: int, keep_empty: bool
) -> list[Word]:
    """Real dates, drawn uniformly with repeats."""
    days = rng.integers(FIRST_DATE.toordinal(), LAST_DATE.toordinal(), num_strings, endpoint=True)
    dates = map(datetime.date.fromordinal, days.tolist())
    return [tuple(f"{date.month:02}/{date.day:02}/{date.year}") for date in dates]


def _digit_sum(word: Word) -> int:
    return sum(int(symbol) for symbol in word if symbol.isdigit())


LANGUAGES: dict[str, Language] = {
    "alter": Language("0(10)*", 44, _alternations),
    "mdY": Language("[0-9]{2}/[0-9]{2}/[0-9]{4}", 50_000, _dates, _digit_sum, length=10),
    "end0": Language("(0|1)*0"),
    "parity0": Language("(1|01*0)*"),
    "div3": Language("(0|1(01*0)*1)*", 10_000),
}


@dataclasses.dataclass(frozen=True)
class Rule:
    """A language to label words by."""

    dfa: DFA  # The language or, if it is not regular, the part of it that words are drawn from.
    predicate: Callable[[Word], bool] | None = None  # The language, if it is not regular.

    @property
    def exact(self) -> DFA | None:
        """The language, if it is regular."""
        return None if self.predicate else self.dfa

    @property
    def intended(self) -> DFA | Callable[[Word], bool]:
        """The language, as `extract_lstar` takes it."""
        return self.predicate or self.dfa

    def accepts(self, word: Word) -> bool:
        return (self.predicate or self.dfa.accepts)(word)


def _regex(pattern: str, symbols: str | None = None) -> Callable[[], Rule]:
    return lambda: Rule(DFA.from_regex(pattern, symbols and list(symbols)))


def _binary(successors: list[tuple[int, int]], accepting: list[int]) -> Callable[[], Rule]:
    edges = {(q, str(bit)): row[bit] for q, row in enumerate(successors) for bit in (0, 1)}
    return lambda: Rule(DFA.from_edges("01", edges, accepting).minimize())


def is_balanced(word: Word) -> bool:
    depth = 0
    for symbol in word:
        depth += (symbol == "(") - (symbol == ")")
        if depth < 0:
            return False
    return depth == 0


def _parentheses() -> Rule:
    letters = string.ascii_lowercase
    edges = {(depth, letter): depth for depth in range(DRAWN_DEPTH + 1) for letter in letters}
    for depth in range(DRAWN_DEPTH):
        edges[depth, "("], edges[depth + 1, ")"] = depth + 1, depth
    return Rule(DFA.from_edges("()" + letters, edges, [0]), is_balanced)


RULES: dict[str, Callable[[], Rule]] = {
    "tomita1": _regex("1*", "01"),
    "tomita2": _regex("(10)*"),
    "tomita3": _binary([(0, 1), (2, 0), (3, 4), (2, 3), (4, 4)], [0, 1, 3]),
    "tomita4": _regex("(1|01|001)*0{0,2}"),
    "tomita5": _binary([(1, 2), (0, 3), (3, 0), (2, 1)], [0]),
    "tomita6": _binary([(1, 2), (2, 0), (0, 1)], [0]),
    "tomita7": _regex("0*1*0*1*"),
    "a_star": _regex("a*"),
    "ab_plus": _regex("ab+"),
    "first_equals_last": _regex("[abc]?|a[abc]*a|b[abc]*b|c[abc]*c"),
    "email": _regex(r"[a-z0-9]+@[a-z0-9]+\.(com|net|co\.[a-z][a-z])"),
    "parentheses": _parentheses,
    **{name: _regex(language.regex) for name, language in LANGUAGES.items()},
}
