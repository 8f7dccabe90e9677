r"""Reads the regular part of Python's `re` syntax into an NFA, by Thompson's construction.

`re` itself says whether a pattern is well formed, and which characters each of its atoms
matches. An atom is what reads one character: `a`, `\x41`, `\w`, `[a-z]` or `.`.
"""

import dataclasses
import functools
import itertools
import math
import re
import sys
import warnings
from collections.abc import Sequence

import numpy as np

from lamfa_jax.automata.explore import StateLimitError, check_table_size
from lamfa_jax.automata.spelling import spellings
from lamfa_jax.automata.subsets import EPSILON, determinize

MAX_PATTERN_LENGTH = 100_000
MAX_NESTING = 100  # `re` parses groups by recursion, and so do we.
MAX_COUNT = 10_000
MAX_EDGES = 300_000
MAX_DEFAULT_SYMBOLS = 5_000
START, FINAL = 0, 1

_TOKEN = re.compile(
    r"""(?P<group> \( (?: \?: | \?P<.*?> )? )
    | (?P<start> \^ | \\A )
    | (?P<end> \$ | \\[Zz] )
    | (?P<quantifier> (?P<mark>[*+?])
      | \{ (?!\}) (?P<low>[0-9]*) (?P<comma>,?) (?P<high>[0-9]*) \} )
      (?: \? | (?P<possessive>\+) )?  # Laziness changes which match is found, not whether one is.
    | [|)]
    | (?P<atom> \[ \^?+ \]?+ (?: \\. | [^]] )*+ \]
      | \\ (?: 0[0-7]{0,2} | [0-7]{3} | x.. | u.... | U.{8} | N\{.*?\} | . ) | . )""",
    re.DOTALL | re.VERBOSE,
)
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
            _tokens(text)  # Its limits say better what is too deep or too large, and where.
            raise RegexError("a number is too large", text, 0) from None
        self.text, tokens = text, _tokens(text)
        self.atoms = list(dict.fromkeys(token["atom"] for token in tokens if token["atom"]))
        self.options = _parse(tokens)
        self.edges = _thompson(self.options, self.atoms)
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
        check_table_size(len(delta) - 1, len(symbols))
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


@functools.lru_cache(maxsize=1024)
def code_points(atom: str, flags: int = 0) -> tuple[range, ...]:
    """The runs of characters that the atom matches, in order."""
    if len(atom) == 1 and atom != ".":
        return (range(ord(atom), ord(atom) + 1),)
    runs = compiled(f"(?:{atom})+", flags).finditer(all_characters())
    return tuple(range(*run.span()) for run in runs)


def _without_complements(atom: str) -> str:
    return re.sub(r"\\(.)", lambda escape: r"\d" if escape[1] in "DSW" else escape[0], atom)


def _tokens(text: str) -> list[re.Match[str]]:
    """Splits a pattern, and refuses what is not regular or passes a limit."""
    tokens, depth = list(_TOKEN.finditer(text)), 0
    for token in tokens:
        for name, form in _UNSUPPORTED.items():
            if form.match(text, token.start()):
                raise RegexError(f"{name} is not supported", text, token.start())
        if token["possessive"]:
            raise RegexError("a possessive quantifier is not supported", text, token.end() - 1)
        if max(float(token["low"] or 0), float(token["high"] or 0)) > MAX_COUNT:
            raise RegexError(f"a count may be at most {MAX_COUNT:,}", text, token.start())
        depth += bool(token["group"]) - (token[0] == ")")
        if depth > MAX_NESTING:
            raise RegexError(f"groups may nest at most {MAX_NESTING} deep", text, token.start())
    return tokens


@dataclasses.dataclass
class Item:
    """An atom, an anchor or a group of options, and how often it may repeat."""

    token: re.Match[str]
    options: list[list["Item"]]
    counts: tuple[int, int | None] = (1, 1)


def widths(options: list[list[Item]]) -> tuple[float, float]:
    """The fewest and the most characters that these options read."""

    def of(item: Item) -> tuple[float, float]:
        least, most = (1, 1) if item.token["atom"] else widths(item.options)
        low, high = item.counts
        return least * low, most and high != 0 and most * (high or math.inf)

    each = [[*map(of, option)] for option in options]
    return min(sum(x for x, _ in row) for row in each), max(sum(x for _, x in row) for row in each)


def _parse(tokens: list[re.Match[str]]) -> list[list[Item]]:
    """The options of a well-formed pattern."""
    groups: list[list[list[Item]]] = [[[]]]
    for token in tokens:
        sequence = groups[-1][-1]
        if token["quantifier"]:
            low, high = int(token["low"] or 0), int(token["high"]) if token["high"] else None
            sequence[-1].counts = _COUNTS.get(token["mark"], (low, high if token["comma"] else low))
        elif token[0] == "|":
            groups[-1].append([])
        elif token[0] == ")":
            groups.pop()
        else:
            sequence.append(Item(token, [[]]))
            if token["group"]:
                groups.append(sequence[-1].options)
    return groups[0]


def _thompson(options: list[list[Item]], atoms: list[str]) -> list[tuple[int, int, int]]:
    """Builds backwards: each part is given the state after it, and returns the one before it.

    Only an anchor that nothing can precede (or follow) always holds in a full match, so `first`
    says whether a part begins the pattern.
    """
    labels = {atom: label for label, atom in enumerate(atoms)}
    edges: list[tuple[int, int, int]] = []
    unused = itertools.count(FINAL + 1)

    def link(state: int, targets: list[int], label: int = EPSILON) -> int:
        edges.extend((state, label, target) for target in targets)
        if len(edges) > MAX_EDGES:
            raise StateLimitError(
                f"with its counts written out, the regex has more than {MAX_EDGES:,} edges"
            )
        return state

    def sequence(items: list[Item], onward: int, first: bool) -> int:
        anchors = len(list(itertools.takewhile(lambda item: item.token["start"], items)))
        for index, item in reversed(list(enumerate(items))):
            onward = repeated(item, onward, first and index <= anchors and item.counts[1] == 1)
        return onward

    def repeated(item: Item, onward: int, first: bool) -> int:
        (low, high), state = item.counts, onward
        if high is None:
            body = once(item, loop := next(unused), first)
            link(loop, [body, onward])
            state, low = (body, low - 1) if low else (loop, 0)
        for _ in range((high or low) - low):
            state = link(next(unused), [once(item, state, first), onward])
        for _ in range(low):
            state = once(item, state, first)
        return state

    def once(item: Item, onward: int, first: bool) -> int:
        token = item.token
        if token["atom"]:
            return link(next(unused), [onward], labels[token[0]])
        if token["group"]:
            return link(next(unused), [sequence(x, onward, first) for x in item.options])
        if token["start"] and not first:
            raise RegexError("^ is supported only at the start", token.string, token.start())
        if token["end"] and onward != FINAL:
            raise RegexError("$ is supported only at the end", token.string, token.start())
        return onward

    link(START, [sequence(option, FINAL, True) for option in options])
    return edges
