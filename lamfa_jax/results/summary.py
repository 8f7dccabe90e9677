"""The parts of a summary: aligned rows, and words and numbers as a person reads them."""

from collections.abc import Iterable, Sequence

Row = tuple[str, str]  # A label, which is empty on a continuation, and its text.

_LABEL_WIDTH = 9
_SHOWN_SYMBOLS = 60


def format_rows(rows: Iterable[Row]) -> str:
    """One aligned line a row. Control characters are escaped, as `re` would read them."""
    return "\n".join(f"{label:<{_LABEL_WIDTH}} {printable(text)}" for label, text in rows)


def first_rows(label: str, texts: Sequence[str], count: int) -> list[Row]:
    """The first `count` texts under one label, and how many more there are."""
    shown = list(texts[:count])
    if len(texts) > count:
        shown[-1] += f" (and {len(texts) - count} more)"
    return [("" if index else label, text) for index, text in enumerate(shown)]


def quote_word(word: Sequence[str], symbols: Iterable[str]) -> str:
    """A word as a quoted string, or as a list if the alphabet has longer symbols."""
    return repr("".join(word) if all(len(symbol) == 1 for symbol in symbols) else list(word))


def show_word(word: Sequence[str], symbols: Iterable[str]) -> str:
    """`quote_word`, cut short if the word is long."""
    shown = word[:_SHOWN_SYMBOLS]
    text = quote_word(shown, symbols)
    return text if len(shown) == len(word) else f"{text}... ({len(word):,} symbols)"


def counted(number: int, noun: str) -> str:
    """As in "1 state" and "1,200 states"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float) -> str:
    """A share as a percentage that never rounds to 0% or 100%."""
    if share in (0, 1):
        return f"{share:.0%}"
    if share < 0.0001:
        return "<0.01%"
    return ">99.99%" if share > 0.9999 else f"{share:.2%}"


def printable(text: str) -> str:
    """The text with its control characters escaped, as `re` would read them."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
