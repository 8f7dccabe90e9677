"""A regex as a tree. Nodes compare by identity, so that deep trees hash in constant time."""

import dataclasses
from typing import TypeAlias


@dataclasses.dataclass(frozen=True, eq=False)
class OneOf:
    """Any one symbol of a set. Bit i of `mask` stands for symbol i."""

    mask: int


@dataclasses.dataclass(frozen=True, eq=False)
class Concat:
    """Each part in turn. With no parts, the empty word."""

    parts: tuple["Regex", ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Union:
    """Any one of the options. With no options, the empty language."""

    options: tuple["Regex", ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Repeat:
    """The body from `low` to `high` times. A `high` of None is no bound."""

    body: "Regex"
    low: int
    high: int | None


Regex: TypeAlias = OneOf | Concat | Union | Repeat

EMPTY_WORD = Concat(())
NOTHING = Union(())
