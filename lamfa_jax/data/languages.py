"""The paper's five languages. An entry in `LANGUAGES` adds another."""

import dataclasses
import datetime
from collections.abc import Callable

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.table import Word
from lamfa_jax.data.walk import walk

# (rng, dfa, num_strings, max_len, keep_empty) -> words of the language.
Source = Callable[[np.random.Generator, DFA, int, int, bool], list[Word]]

FIRST_DATE = datetime.date(1900, 1, 1)
LAST_DATE = datetime.date(2023, 3, 16)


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
