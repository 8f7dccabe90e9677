"""The languages of Weiss, Goldberg and Yahav (2018). An entry in `RULES` adds another."""

import dataclasses
import string
from collections.abc import Callable

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.table import Word
from lamfa_jax.data.languages import LANGUAGES

DRAWN_DEPTH = 11  # Of parentheses. A mutation may go deeper.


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
