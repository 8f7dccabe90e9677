"""Prints regex trees in Python's syntax."""

import enum
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

from lamfa_jax.automata.regex.classes import class_spans, escape
from lamfa_jax.automata.regex.tree import Concat, OneOf, Regex, Repeat, Union
from lamfa_jax.automata.spelling import brackets

_QUANTIFIERS = {(1, 1): "", (0, None): "*", (1, None): "+", (0, 1): "?"}


class Binding(enum.IntEnum):
    """How tightly a piece of text holds together."""

    UNION = 0
    CONCAT = 1
    ATOM = 2


class Printed(NamedTuple):
    text: str
    binding: Binding
    nesting: int = 0  # The depth of its groups.

    def grouped(self, needed: Binding) -> "Printed":
        if self.binding >= needed:
            return self
        return Printed(f"({self.text})", Binding.ATOM, self.nesting + 1)


class Printer:
    """Prints trees over one alphabet, and remembers every subtree that it has printed."""

    def __init__(self, symbols: Sequence[str]) -> None:
        self._symbols = symbols
        self._brackets = brackets(symbols)
        self._printed: dict[Regex, Printed] = {}

    def __call__(self, tree: Regex) -> Printed:
        printed = self._printed.get(tree)
        if printed is None:
            printed = self._printed[tree] = self._print(tree)
        return printed

    def _print(self, tree: Regex) -> Printed:
        match tree:
            case OneOf(mask):
                bits = f"{mask:b}"[::-1]
                return self._one_of([self._symbols[bit.start()] for bit in re.finditer("1", bits)])
            case Concat(parts):
                return _concat(list(map(self, parts)))
            case Union(options):
                return _union(list(map(self, options)))
            case Repeat(body, low, high):
                return _repeat(self(body), low, high)

    def _one_of(self, symbols: list[str]) -> Printed:
        chars = sorted(symbol for symbol in symbols if len(symbol) == 1)
        options = [_char_class(chars)] if chars else []
        options += [_literal(symbol) for symbol in symbols if len(symbol) > 1]
        opening, closing = self._brackets
        if not opening:
            return _union(options)
        return _concat([_literal(opening), _union(options), _literal(closing)])


def _concat(parts: list[Printed]) -> Printed:
    if not parts:
        return Printed("()", Binding.ATOM, 1)
    texts, _, nestings = zip(
        *(p if p.binding else p.grouped(Binding.CONCAT) for p in parts), strict=True
    )
    return Printed("".join(texts), Binding.CONCAT, max(nestings))


def _union(options: list[Printed]) -> Printed:
    if not options:
        return Printed(r"[^\s\S]", Binding.ATOM)
    if len(options) == 1:
        return options[0]
    texts, _, nestings = zip(*options, strict=True)
    return Printed("|".join(texts), Binding.UNION, max(nestings))


def quantifier(low: int, high: int | None) -> str:
    """What follows an atom that occurs from `low` to `high` times. None is no bound."""
    return _QUANTIFIERS.get((low, high), f"{{{low}}}" if low == high else f"{{{low},{high or ''}}}")


def _repeat(body: Printed, low: int, high: int | None) -> Printed:
    """The shorter of a count and its written-out form: `[0-9]{2}`, but `aa` and `aa+`."""
    atom, part = body.grouped(Binding.ATOM), body.grouped(Binding.CONCAT)
    forms = [(atom.text + quantifier(low, high), atom.nesting)]
    if 0 < low < 8:
        if high == low:
            forms.insert(0, (part.text * low, part.nesting))
        elif high is None:
            forms.append((part.text * (low - 1) + atom.text + "+", atom.nesting))
        elif high == low + 1:
            forms.append((part.text * low + atom.text + "?", atom.nesting))
    text, nesting = min(forms, key=lambda form: len(form[0]))
    return Printed(text, Binding.CONCAT, nesting)


def _literal(text: str) -> Printed:
    escaped = "".join(escape(char) for char in text)
    return Printed(escaped, Binding.ATOM if len(text) == 1 else Binding.CONCAT)


def _char_class(chars: list[str]) -> Printed:
    """The class of these sorted characters. It is never negated, which would admit others."""
    if len(chars) == 1:
        return _literal(chars[0])
    groups = itertools.groupby(enumerate(map(ord, chars)), lambda item: item[1] - item[0])
    spans = class_spans([code for _, code in group] for _, group in groups)
    if "\\-" in spans:  # It needs no escape in last place.
        spans = [*(span for span in spans if span != "\\-"), "-"]
    return Printed(f"[{''.join(spans)}]", Binding.ATOM)
