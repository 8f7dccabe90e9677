"""Patterns with a price, and the ways to join them.

A price is in nats: those of the pattern, and of the choices that it leaves to each string. A digit
or a letter in a class of its own kind is free, since a person would not remember it either.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from lamfa_jax.automata.regex.classes import class_spans, escape
from lamfa_jax.automata.regex.printer import Binding, Printed, quantifier

CHARACTER = 2.0  # One character of a pattern. A familiar class costs two.
CERTAINTY = 0.8  # A string gets this back for each mark that the pattern spells out.
_CLIFF = (
    12  # A count that is not so much rarer than the next is in its tail. Squared, if they vary.
)
_WIDEST_RANGE = 4  # Counts that differ by more have no upper bound.


class Piece(NamedTuple):
    """A part of the string in `row`."""

    text: str
    row: int
    weight: float


@dataclasses.dataclass(frozen=True)
class Description:
    """A pattern that matches some pieces, but for those of the `dropped` rows."""

    printed: Printed
    nats: float
    dropped: frozenset[int] = frozenset()
    loose: bool = False  # It has a class of letters, or free text.
    or_empty: Printed | None = None  # The same, made optional, if it is a repeat from 1.

    def plus(self, nats: float, dropped: Iterable[int] = ()) -> "Description":
        dropped = self.dropped.union(dropped)
        return Description(self.printed, self.nats + nats, dropped, self.loose, self.or_empty)

    def repeated(self, low: int, high: int | None) -> "Description":
        if (low, high) == (1, 1) or self.printed is NOTHING or not self.printed.text:
            return self
        if (low, high) == (0, 1) and self.or_empty:
            return Description(self.or_empty, self.nats, self.dropped, self.loose)

        def counted(low: int) -> Printed:
            atom = self.printed.grouped(Binding.ATOM)
            return Printed(atom.text + quantifier(low, high), Binding.CONCAT)

        nats = self.nats + CHARACTER * ((low != high) + 1 + (self.printed.binding != Binding.ATOM))
        or_empty = counted(0) if low == 1 else None
        return Description(counted(low), nats, self.dropped, self.loose, or_empty)


NOTHING = Printed(r"[^\s\S]", Binding.ATOM)


@dataclasses.dataclass(frozen=True)
class Prior:
    """What is believed of the strings, and what it costs to leave each out."""

    prices: Sequence[float]  # By row.
    unit: float  # The weight of a string that was seen once.
    open_ended: bool = False  # They answer few questions, so other values are to be expected.
    known_words: frozenset[str] | None = None  # If given, only these make a closed list.
    alphabet: str = ""  # If given, a class has only these characters.
    expired: Callable[[], bool] = bool  # Then the search follows no rival.

    def price(self, rows: Iterable[int]) -> float:
        return sum(map(self.prices.__getitem__, rows))

    def total(self, description: Description) -> float:
        return description.nats + self.price(description.dropped)

    def cheapest(self, options: Iterable[Description]) -> Description:
        return min(options, key=self.total)

    def counts(self, pieces: dict[int, list[Piece]]) -> tuple[int, int, float, list[int]]:
        """The least and the most count to allow, the nats of the choice, and the rows left out.

        They spread from the commonest, up to a cliff beyond which it is cheaper to leave all out.
        """
        weights = {count: weight_of(some) for count, some in pieces.items()}
        usual = max(weights, key=weights.__getitem__)
        kept, dropped = [usual], list[int]()
        cliff = _CLIFF ** min(sum(_CLIFF * x > weights[usual] for x in weights.values()), 2)
        for side in (-1, 1):
            tail, edge = (
                sorted((x for x in pieces if (x - usual) * side > 0), reverse=side < 0),
                usual,
            )
            while tail:
                rare, common = sum(map(weights.__getitem__, tail)), weights[edge]
                rows = {piece.row for count in tail for piece in pieces[count]}
                nats = rare * (1 + math.log(common / rare)) + CHARACTER * (1 + len(tail))
                if common > cliff * rare and nats > self.price(rows):
                    dropped += rows
                    break
                kept.append(edge := tail.pop(0))
        shares, gaps = [weights[count] for count in kept], max(kept) - min(kept) >= len(kept)
        return min(kept), max(kept), choice(shares) + 2 * gaps * sum(shares), dropped

    def unbounded(self, low: int, high: int, longest: Sequence[Piece]) -> bool:
        """Whether a higher count is to be expected than that of the `longest` pieces."""
        lone = weight_of(longest) < 1.5 * self.unit
        return high - low > _WIDEST_RANGE or (lone and high - low > 1)


def weight_of(pieces: Iterable[Piece]) -> float:
    return sum(piece.weight for piece in pieces)


def choice(weights: Sequence[float]) -> float:
    """The nats that it takes to say, of each string, which group it is in."""
    total = sum(weights)
    return sum(weight * math.log(total / weight) for weight in weights if weight)


def dropping(pieces: Iterable[Piece]) -> Description:
    return Description(NOTHING, 0.0, frozenset(piece.row for piece in pieces))


def literal(text: str) -> Description:
    binding = Binding.ATOM if len(text) == 1 else Binding.CONCAT
    return Description(Printed("".join(map(escape, text)), binding), CHARACTER * len(text))


def familiar(text: str, binding: Binding = Binding.ATOM, *, loose: bool = False) -> Description:
    return Description(Printed(text, binding), 2 * CHARACTER, loose=loose)


def joined(*parts: Description) -> Description:
    shown = [part.printed for part in parts if part.printed.text]
    if any(printed is NOTHING for printed in shown):
        printed = NOTHING
    elif len(shown) == 1:
        printed = shown[0]
    else:
        printed = Printed("".join(x.grouped(Binding.CONCAT).text for x in shown), Binding.CONCAT)
    return _of_parts(printed, parts)


def either(*options: Description) -> Description:
    shown = list(dict.fromkeys(x.printed for x in options if x.printed is not NOTHING))
    filled = [printed for printed in shown if printed.text]
    if len(filled) > 1:
        printed = Printed("|".join(x.text for x in filled), Binding.UNION)
    else:
        printed = [*filled, *shown, NOTHING][0]
    found = _of_parts(printed, options).plus(CHARACTER * len(filled) * (len(filled) > 1))
    return found.repeated(0, 1) if len(filled) < len(shown) else found


def _of_parts(printed: Printed, parts: Sequence[Description]) -> Description:
    dropped = frozenset[int]().union(*(part.dropped for part in parts))
    nats, loose = sum(x.nats for x in parts), any(x.loose for x in parts)
    or_empty = next((x.or_empty for x in parts if x.printed is printed), None)
    return Description(printed, nats, dropped, loose, or_empty)


def listed(characters: str) -> str:
    """As they are written within a class."""
    return "".join(class_spans([ord(character)] for character in characters))
