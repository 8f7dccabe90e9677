r"""Reads the regular part of Python's `re` syntax into an NFA, by Thompson's construction.

`re` itself says whether a pattern is well formed, and which characters each of its atoms
matches. An atom is what reads one character: `a`, `\x41`, `\w`, `[a-z]` or `.`.
"""

import collections
import functools
import re
import sys
import warnings
from collections.abc import Sequence

import numpy as np

from lamfa_jax.automata.explore import StateLimitError
from lamfa_jax.automata.spelling import spellings
from lamfa_jax.automata.subsets import EPSILON, determinize

MAX_PATTERN_LENGTH = 100_000
MAX_NESTING = 100  # `re` parses groups by recursion, and so do we.
MAX_COUNT = 10_000
MAX_EDGES = 300_000
MAX_DEFAULT_SYMBOLS = 5_000
START, FINAL = 0, 1

_ATOM = re.compile(
    r"\[\^?+\]?+(?:\\.|[^]])*+\]|\\(?:0[0-7]{0,2}|[0-7]{3}|x..|u....|U.{8}|N\{.*?\}|.)|.", re.S
)
_GROUP = re.compile(r"\((?:\?:|\?P<.*?>)?")
_ANCHOR = re.compile(r"(?P<start>\^|\\A)|\$|\\[Zz]")
# Laziness changes which match is found, not whether there is one.
_QUANTIFIER = re.compile(r"(?:([*+?])|\{(?!\})([0-9]*)(,?)([0-9]*)\})(?:\?|(\+))?")
_COUNTS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_UNSUPPORTED = {
    "lookaround": re.compile(r"\(\?<?[=!]"),
    "a backreference": re.compile(r"\(\?P=|\\(?![0-7]{3})[1-9]"),
    "an atomic group": re.compile(r"\(\?>"),
    "a conditional group": re.compile(r"\(\?\("),
    "a comment": re.compile(r"\(\?#"),
    "setting flags": re.compile(r"\(\?[aiLmsux-]"),
    "a word boundary": re.compile(r"\\[bB]"),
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


class Pattern:
    """A regex as an NFA from START to FINAL, whose edges are (source, atom's index, target)."""

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise ValueError(f"a regex must be a str, not a {type(text).__name__}")
        if len(text) > MAX_PATTERN_LENGTH:
            problem = f"a regex may have at most {MAX_PATTERN_LENGTH:,} characters"
            raise RegexError(problem, text, MAX_PATTERN_LENGTH)
        try:
            compiled(text)
        except re.error as error:
            raise RegexError(error.msg, text, error.pos or 0) from None
        except (RecursionError, OverflowError, ValueError):
            _Parser(text)  # Its limits say better what is too deep or too large, and where.
            raise RegexError("a number is too large", text, 0) from None
        parser = _Parser(text)
        self.atoms, self.edges = list(parser.atoms), _without_relays(parser.edges)
        self.has_wildcard = any(map(is_wildcard, self.atoms))

    def default_symbols(self) -> tuple[str, ...]:
        """The characters that it names, sorted, and printable ASCII if it has a wildcard."""
        chars = set(map(chr, range(ord(" "), ord("~") + 1))) if self.has_wildcard else set()
        for atom in self.atoms:
            chars.update(named_characters(atom))
            if len(chars) > MAX_DEFAULT_SYMBOLS:
                raise ValueError(
                    f"the regex names more than {MAX_DEFAULT_SYMBOLS:,} characters to draw from; "
                    "narrow its classes"
                )
        return tuple(sorted(chars))

    def table(self, symbols: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """A DFA's table and accepting states, where each symbol is matched as it is spelled."""
        texts = spellings(symbols)
        chars = "".join(set("".join(texts)))
        readers: dict[str, list[int]] = {char: [] for char in sorted(chars)}
        for label, atom in enumerate(self.atoms):
            for char in compiled(atom).findall(chars):
                readers[char].append(label)
        delta, accepting = determinize(
            self.edges, [START], [FINAL], [*map(tuple, readers.values())]
        )
        column = {char: index for index, char in enumerate(readers)}
        by_symbol = np.empty((len(delta), len(symbols)), np.int32)
        for index, text in enumerate(texts):
            states = np.arange(len(delta))
            for char in text:
                states = delta[states, column[char]]
            by_symbol[:, index] = states
        return by_symbol, accepting


def compiled(pattern: str, flags: int = 0) -> re.Pattern[str]:
    """`re.compile`, without its warning that `[[` or `--` in a class may change meaning."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return re.compile(pattern, flags)


@functools.cache
def all_characters() -> str:
    codes = np.arange(sys.maxunicode + 1, dtype="<u4")
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


def is_wildcard(atom: str) -> bool:
    """Whether the atom says what it leaves out, rather than what it takes."""
    return atom == "." or atom.startswith("[^") or _without_complements(atom) != atom


def named_characters(atom: str) -> str:
    r"""What the atom lists, be it negated or not. Here `\d`, `\s` and `\w` list ASCII."""
    if len(atom) == 1:
        return atom * (atom != ".")
    chars = all_characters()
    if not re.search(r"\\[uUN]", atom):
        chars = chars[: max(ord(max(atom)) + 1, 256)]
    runs = compiled(_without_complements(atom) + "+", re.ASCII)
    return runs.sub("", chars) if atom.startswith("[^") else "".join(runs.findall(chars))


def _without_complements(atom: str) -> str:
    return re.sub(r"\\(.)", lambda escape: r"\d" if escape[1] in "DSW" else escape[0], atom)


def _without_relays(edges: list[tuple[int, int, int]]) -> list[tuple[int, int, int]]:
    """Skips the states that only pass on to another, so that all branches of a union end alike."""
    ways_out = collections.Counter(source for source, _, _ in edges)
    relays = {p: q for p, label, q in edges if label == EPSILON and ways_out[p] == 1 and p != START}

    def landing(state: int) -> int:
        while state in relays:
            state = relays[state]
        return state

    return [(p, label, landing(q)) for p, label, q in edges if p not in relays]


class _Parser:
    """Recursive descent over a well-formed pattern, from `at` on.

    Each method adds the states and edges of what it reads, and returns their start and end.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = self.size = 0
        self.atoms: dict[str, int] = {}
        self.edges: list[tuple[int, int, int]] = []
        self.starts: list[int] = []  # Where each `^` or `\A` stands.
        self.ends: list[int] = []  # Where each `$` or `\Z` stands.
        self.alternation(depth=0)

    def match(self, token: re.Pattern[str]) -> re.Match[str] | None:
        if found := token.match(self.text, self.at):
            self.at = found.end()
        return found

    def new_states(self) -> tuple[int, int]:
        self.size += 2
        return self.size - 2, self.size - 1

    def link(self, source: int, target: int) -> None:
        self.edges.append((source, EPSILON, target))

    def alternation(self, depth: int) -> tuple[int, int]:
        """Reads up to and including the closing bracket, or to the end of the pattern."""
        start, end = self.new_states()
        while True:
            self.link(self.sequence(start, depth), end)
            self.at += 1
            if self.text[self.at - 1 : self.at] != "|":
                return start, end

    def sequence(self, start: int, depth: int) -> int:
        last, outer_ends = start, len(self.ends)
        while self.text[self.at : self.at + 1] not in ("", "|", ")"):
            # Only an anchor that nothing can precede (or follow) always holds in a full match.
            starts, ends, edges = len(self.starts), len(self.ends), len(self.edges)
            if anchor := self.match(_ANCHOR):
                (self.starts if anchor["start"] else self.ends).append(anchor.start())
            part = (last, last) if anchor else self.atom_or_group(depth)
            quantifier = self.match(_QUANTIFIER)
            if len(self.starts) > starts and (last != start or quantifier):
                raise RegexError("^ is supported only at the start", self.text, self.starts[-1])
            if (ends > outer_ends and not anchor) or (len(self.ends) > ends and quantifier):
                raise RegexError("$ is supported only at the end", self.text, self.ends[-1])
            if quantifier:
                part = self.repeat(part, edges, *self.counts(quantifier))
            if not anchor:
                self.link(last, part[0])
                last = part[1]
        return last

    def atom_or_group(self, depth: int) -> tuple[int, int]:
        for name, token in _UNSUPPORTED.items():
            if token.match(self.text, self.at):
                raise RegexError(f"{name} is not supported", self.text, self.at)
        if atom := None if self.text[self.at] == "(" else self.match(_ATOM):
            start, end = self.new_states()
            self.edges.append((start, self.atoms.setdefault(atom[0], len(self.atoms)), end))
            return start, end
        if depth == MAX_NESTING:
            raise RegexError(f"groups may nest at most {MAX_NESTING} deep", self.text, self.at)
        self.match(_GROUP)
        return self.alternation(depth + 1)

    def counts(self, quantifier: re.Match[str]) -> tuple[int, int | None]:
        mark, low, comma, high, possessive = quantifier.groups()
        if possessive:
            raise RegexError("a possessive quantifier is not supported", self.text, self.at - 1)
        if mark:
            return _COUNTS[mark]
        if max(float(low or 0), float(high or 0)) > MAX_COUNT:
            raise RegexError(f"a count may be at most {MAX_COUNT:,}", self.text, quantifier.start())
        return int(low or 0), (int(high) if high else None) if comma else int(low)

    def repeat(
        self, part: tuple[int, int], first_edge: int, low: int, high: int | None
    ) -> tuple[int, int]:
        """Replaces the part that was read last, whose states are the newest, by copies of it."""
        body, span = self.edges[first_edge:], self.size - part[0]
        copies = max(low, 1) if high is None else high
        if first_edge + copies * (len(body) + 2) > MAX_EDGES:
            raise StateLimitError(
                f"with its counts written out, the regex has more than {MAX_EDGES:,} edges"
            )
        del self.edges[first_edge:]
        self.size += span * (copies - 1)
        start, end = self.new_states()
        last = start
        for copy in range(copies):
            shift = span * copy
            self.edges += [(p + shift, label, q + shift) for p, label, q in body]
            if copy >= low:
                self.link(last, end)
            self.link(last, part[0] + shift)
            last = part[1] + shift
        if high is None:
            self.link(last, part[0] + shift)
        self.link(last, end)
        return start, end
