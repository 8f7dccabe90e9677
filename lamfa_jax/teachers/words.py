"""Words for a user's function. They are tuples, and a function that expects a `str` is told."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from lamfa_jax.automata import codes
from lamfa_jax.automata.codes import Code
from lamfa_jax.automata.table import Word

_WATCHED_LENGTH = 3  # Such words are asked about in every run, and longer ones stay fast.
_ADVICE = 'a word is a tuple of symbols, and "".join(word) is its text'


class _Watched(tuple[str, ...]):
    """A tuple that refuses a search for a piece of text, which would silently never find it."""

    symbols: Sequence[str] = ()

    def __contains__(self, item: object) -> bool:
        return super().__contains__(self._checked(item))

    def count(self, item: Any) -> int:
        return super().count(self._checked(item))

    def _checked(self, item: Any) -> Any:
        is_text = isinstance(item, str) and len(item) > 1 and item not in self.symbols
        if is_text and all(letter in self.symbols for letter in item):
            raise ValueError(f"a word was searched for {item!r}, which is no symbol; {_ADVICE}")
        return item


def word_of(code: Code, symbols: Sequence[str]) -> Word:
    word = codes.decode(code, symbols)
    if len(word) > _WATCHED_LENGTH:
        return word
    watched = _Watched(word)
    watched.symbols = symbols
    return watched


@contextlib.contextmanager
def explained(name: str) -> Iterator[None]:
    """Adds to an error of the function what it was given."""
    try:
        yield
    except Exception as error:
        error.add_note(f"Raised by {name}. Its words may be empty; {_ADVICE}.")
        raise
