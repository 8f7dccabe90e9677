"""Reads the regular part of Python's `re` syntax into a tree."""

import contextlib
import dataclasses
import re
import unicodedata
from collections.abc import Callable

from lamfa_jax.automata.regex_tree import (
    EMPTY_WORD,
    MAX_NESTING,
    Concat,
    OneOf,
    Regex,
    Repeat,
    Union,
)

MAX_PATTERN_LENGTH = 100_000
MAX_COUNT = 10_000

Ranges = tuple[tuple[str, str], ...]  # Each from its first character to its last.

_SHORTHANDS: dict[str, Ranges] = {
    "d": (("0", "9"),),
    "s": (("\t", "\r"), (" ", " ")),
    "w": (("0", "9"), ("A", "Z"), ("_", "_"), ("a", "z")),
}
_CONTROLS = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
_HEX_WIDTHS = {"x": 2, "u": 4, "U": 8}
_QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_QUANTIFIER = re.compile(r"[*+?]|\{([0-9]*),([0-9]*)\}|\{([0-9]+)\}")
_ANCHOR = re.compile(r"[$^]|\\[AZ]")
_OCTAL = re.compile(r"0[0-7]{0,2}|[0-7]{3}")
_OCTAL_IN_CLASS = re.compile(r"[0-7]{1,3}")
_GROUP_NAME = re.compile(r"\?P<([^>]*)>")
_CHARACTER_NAME = re.compile(r"\{([^}]*)\}")
_EXTENSIONS = {
    ("?=", "?!", "?<=", "?<!"): "lookaround is not supported",
    ("?P=",): "a backreference is not supported",
    ("?>",): "an atomic group is not supported",
    ("?(",): "a conditional group is not supported",
    ("?#",): "a comment is not supported",
    tuple(f"?{flag}" for flag in "aiLmsux-"): "flags are not supported",
    ("?",): "unknown kind of group",
}


class RegexError(ValueError):
    """A pattern is malformed or unsupported at `position`, counted from 0."""

    def __init__(self, problem: str, pattern: str, position: int) -> None:
        super().__init__(problem, pattern, position)
        self.position = position

    def __str__(self) -> str:
        problem, pattern, position = self.args
        if len(pattern) <= 60:
            return f"{problem}, at position {position} of the regex {pattern!r}"
        near = pattern[max(position - 10, 0) : position + 20]
        return f"{problem}, at position {position} of the regex, near {near!r}"


@dataclasses.dataclass(frozen=True)
class CharSet:
    """Characters as the pattern gives them, before the alphabet is known."""

    ranges: Ranges = ()
    outside: tuple[Ranges, ...] = ()  # What `\D`, `\S` and `\W` leave out.
    negated: bool = False


def parse(pattern: str, to_mask: Callable[[CharSet], int]) -> Regex:
    """The pattern's tree. `to_mask` tells which symbols a set of characters holds."""
    if not isinstance(pattern, str):
        raise ValueError(f"a regex must be a str, not a {type(pattern).__name__}")
    if len(pattern) > MAX_PATTERN_LENGTH:
        problem = f"a regex may have at most {MAX_PATTERN_LENGTH:,} characters"
        raise RegexError(problem, pattern, MAX_PATTERN_LENGTH)
    parser = _Parser(pattern, to_mask)
    tree = parser.alternation(depth=0)
    if parser.at < len(pattern):
        raise parser.error("')' closes no group", parser.at)
    return tree


def _as_set(item: str | CharSet) -> CharSet:
    return CharSet(((item, item),)) if isinstance(item, str) else item


class _Parser:
    """Recursive descent. Each method reads what its name says, starting from `at`."""

    def __init__(self, pattern: str, to_mask: Callable[[CharSet], int]) -> None:
        self.pattern = pattern
        self.to_mask = to_mask
        self.at = 0
        self.names: set[str] = set()
        self.starts: list[int] = []  # Where each `^` or `\A` stands.
        self.ends: list[int] = []  # Where each `$` or `\Z` stands.

    def error(self, problem: str, position: int) -> RegexError:
        return RegexError(problem, self.pattern, position)

    def peek(self, length: int = 1) -> str:
        return self.pattern[self.at : self.at + length]

    def take(self, text: str) -> bool:
        found = self.pattern.startswith(text, self.at)
        self.at += len(text) * found
        return found

    def match(self, token: re.Pattern[str]) -> re.Match[str] | None:
        found = token.match(self.pattern, self.at)
        if found:
            self.at = found.end()
        return found

    def alternation(self, depth: int) -> Regex:
        options = [self.sequence(depth)]
        while self.take("|"):
            options.append(self.sequence(depth))
        return options[0] if len(options) == 1 else Union(tuple(options))

    def sequence(self, depth: int) -> Regex:
        parts: list[Regex] = []
        outer_ends = len(self.ends)
        while self.peek() not in ("", "|", ")"):
            starts, ends = len(self.starts), len(self.ends)
            atom = self.atom(depth)
            part = self.quantified(atom)
            # Only an anchor that nothing can precede (or follow) always holds in a full match.
            if len(self.starts) > starts and (parts or part is not atom):
                raise self.error("this anchor is supported only at the start", self.starts[-1])
            followed = ends > outer_ends and part is not EMPTY_WORD
            if followed or (len(self.ends) > ends and part is not atom):
                raise self.error("this anchor is supported only at the end", self.ends[-1])
            if part is not EMPTY_WORD:
                parts.append(part)
        if len(parts) > 1:
            return Concat(tuple(parts))
        return parts[0] if parts else EMPTY_WORD

    def quantified(self, atom: Regex) -> Regex:
        found = self.match(_QUANTIFIER)
        if not found:
            return atom
        low, high = _QUANTIFIERS.get(found[0]) or self.bounds(found)
        if self.peek() == "+":
            raise self.error("a possessive quantifier is not supported", self.at)
        self.take("?")  # Laziness changes which match is found, not whether there is one.
        if again := self.match(_QUANTIFIER):
            raise self.error("a quantifier cannot follow another", again.start())
        return Repeat(atom, low, high)

    def bounds(self, found: re.Match[str]) -> tuple[int, int | None]:
        low, high = found[3] or found[1], found[3] or found[2]
        if any(len(count) > 20 or int(count or 0) > MAX_COUNT for count in (low, high)):
            raise self.error(f"a count may be at most {MAX_COUNT:,}", found.start())
        if high and int(low or 0) > int(high):
            raise self.error(f"the counts of {found[0]} are in the wrong order", found.start())
        return int(low or 0), int(high) if high else None

    def atom(self, depth: int) -> Regex:
        start = self.at
        if self.match(_QUANTIFIER):
            raise self.error("nothing to repeat", start)
        if anchor := self.match(_ANCHOR):
            (self.starts if anchor[0] in ("^", r"\A") else self.ends).append(start)
            return EMPTY_WORD
        if self.take("("):
            return self.group(start, depth + 1)
        if self.take("["):
            return OneOf(self.to_mask(self.char_class(start)))
        if self.take("."):
            return OneOf(self.to_mask(CharSet(outside=((("\n", "\n"),),))))
        return OneOf(self.to_mask(_as_set(self.character(in_class=False))))

    def group(self, start: int, depth: int) -> Regex:
        if depth > MAX_NESTING:
            raise self.error(f"groups may nest at most {MAX_NESTING} deep", start)
        if name := self.match(_GROUP_NAME):
            if not name[1].isidentifier() or name[1] in self.names:
                raise self.error(f"the group name {name[1]!r} is invalid or taken", name.start(1))
            self.names.add(name[1])
        elif not self.take("?:"):
            for openings, problem in _EXTENSIONS.items():
                if self.pattern.startswith(openings, self.at):
                    raise self.error(problem, start)
        inside = self.alternation(depth)
        if not self.take(")"):
            raise self.error("'(' is never closed", start)
        return inside

    def char_class(self, start: int) -> CharSet:
        negated = self.take("^")
        items: list[CharSet] = []
        while not (items and self.take("]")):  # A `]` that comes first stands for itself.
            if not self.peek():
                raise self.error("'[' is never closed", start)
            items.append(self.class_item())
        ranges = dict.fromkeys(span for item in items for span in item.ranges)
        outside = dict.fromkeys(spans for item in items for spans in item.outside)
        return CharSet(tuple(ranges), tuple(outside), negated)

    def class_item(self) -> CharSet:
        start = self.at
        first = self.character(in_class=True)
        if self.peek(2) in ("-", "-]") or not self.take("-"):
            return _as_set(first)
        last = self.character(in_class=True)
        if not isinstance(first, str) or not isinstance(last, str) or first > last:
            raise self.error(f"bad range {self.pattern[start : self.at]}", start)
        return CharSet(((first, last),))

    def character(self, in_class: bool) -> str | CharSet:
        self.at += 1
        char = self.pattern[self.at - 1]
        return self.escape(self.at - 1, in_class) if char == "\\" else char

    def escape(self, start: int, in_class: bool) -> str | CharSet:
        if octal := self.match(_OCTAL_IN_CLASS if in_class else _OCTAL):
            if int(octal[0], 8) > 0o377:
                raise self.error("an octal escape may be at most \\377", start)
            return chr(int(octal[0], 8))
        char = self.peek()
        self.at += 1
        if not char:
            raise self.error("a backslash has nothing to escape", start)
        if not (char.isascii() and char.isalnum()):
            return char
        if char in "bB" and not in_class:
            raise self.error("a word boundary is not supported", start)
        if char.isdigit() and not in_class:
            raise self.error("a backreference is not supported", start)
        if ranges := _SHORTHANDS.get(char.lower()):
            return CharSet(ranges) if char.islower() else CharSet(outside=(ranges,))
        meaning = _CONTROLS.get(char) or self.code_point(char)
        if len(meaning) != 1:
            raise self.error(f"bad escape \\{char}", start)
        return meaning

    def code_point(self, kind: str) -> str:
        """The character of an escape by number or by name, or "" if it is neither."""
        with contextlib.suppress(KeyError, ValueError, OverflowError):
            if kind == "N" and (name := self.match(_CHARACTER_NAME)):
                return unicodedata.lookup(name[1])
            if digits := self.match(re.compile("[0-9a-fA-F]" * _HEX_WIDTHS[kind])):
                return chr(int(digits[0], 16))
        return ""
