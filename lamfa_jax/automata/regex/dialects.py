"""A regex in Python's syntax, written for another engine with the same shape and meaning."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator

from lamfa_jax.automata.explore import StateLimitError
from lamfa_jax.automata.pattern import Item, Pattern, code_points, widths
from lamfa_jax.automata.regex import classes
from lamfa_jax.automata.regex.printer import quantifier
from lamfa_jax.automata.text_dfa import TextDFA

DIALECTS = ("python", "javascript", "rust", "re2", "gbnf")
_ANCHORS = {"python": (r"\A", r"\Z")}  # Elsewhere, $ does not match before a last line break.
_MAX_COUNT = {"re2": 1_000, "gbnf": 1_000}  # Nested counts multiply.
_SURROGATES = (range(0xD800, 0xE000),)  # No UTF-8 text has them.
# JavaScript's are those of a /literal/ with the flag u or v.
_SPECIAL = {"javascript": classes.SPECIAL + "/", "gbnf": '\\"'}
_SPECIAL_IN_CLASS = {"javascript": classes.SPECIAL_IN_CLASS + "(){}/|", "gbnf": "\\[]"}

Options = list[list[Item]]


def to_dialect(regex: str, dialect: str, *, anchored: bool = False) -> str:
    """The regex for another engine, where it matches in full what `re.fullmatch` does here.

    Args:
      regex: In Python's syntax, such as a result's `regex`.
      dialect: "python", "javascript" (for the flag `u`), "rust", "re2" or "gbnf".
      anchored: Whether a search should match only whole texts. Constrained decoders always do,
        as a GBNF grammar does, and some refuse anchors.

    Raises:
      ValueError: If the regex is malformed or unsupported, or the dialect unknown.
    """
    if dialect not in DIALECTS:
        raise ValueError(f"unknown dialect {dialect!r}; choose from {', '.join(DIALECTS)}")
    pattern = Pattern(regex)
    text = _Writer(dialect).options(pattern.options)[0]
    if dialect == "gbnf":  # Within the root, llguidance would cut it into greedy lexemes.
        return f"root ::= text\ntext ::= {text}"
    whole = f"(?:{text})" if len(pattern.options) > 1 else text
    if anchored:
        return whole.join(_ANCHORS.get(dialect, "^$"))
    # Without $, outlines-core never gets past 1 to 1.5. With it, it refuses the empty word.
    if dialect == "rust" and widths(pattern.options)[0] and _may_go_on(pattern):
        return whole + "$"
    return text or "()"


@dataclasses.dataclass(frozen=True)
class _Writer:
    """Gives each part's text, and the greatest product of nested counts in it."""

    dialect: str

    def options(self, options: Options, grouped: bool = False) -> tuple[str, int]:
        rows, products = zip(*map(self._sequence, options), strict=True)
        if self.dialect != "gbnf":
            return "|".join(map("".join, rows)), max(products)
        if grouped and len(rows) == 1 == len(rows[0]) and rows[0][0][-1] in "*+?}":
            rows[0].append('""')  # Or llguidance drops the brackets of ("a"*)?.
        return " | ".join(" ".join(row) or '""' for row in rows), max(products)

    def _sequence(self, items: list[Item]) -> tuple[list[str], int]:
        kept = [x for x in items if (x.token["atom"] or x.token["group"]) and x.counts != (0, 0)]
        parts = [part for item in kept for part in self._repeated(item)]
        texts, product = [text for text, _ in parts], max((x for _, x in parts), default=1)
        if self.dialect != "gbnf":
            return texts, product
        words: list[str] = []
        for quoted, run in itertools.groupby(texts, lambda text: text[0] == text[-1] == '"'):
            same = list(run)
            words += ['"' + "".join(text[1:-1] for text in same) + '"'] if quoted else same
        return words, product

    def _repeated(self, item: Item) -> Iterator[tuple[str, int]]:
        """In several parts, if the count is more than the engine takes."""
        low, high = item.counts
        if item.token["atom"]:
            body, inner = self._atom(item.token[0]), 1
        else:
            options = item.options
            if self.dialect == "gbnf" and high is None and not widths(options)[0]:
                options, low = _without_empty(options), 0  # llama.cpp would see left recursion.
                if not options:
                    return
            body, inner = self.options(options, grouped=True)
            body = f"({body})"
        most = _MAX_COUNT[self.dialect] // inner if self.dialect in _MAX_COUNT else high or low
        while low and (high or low) > most:
            step = min(low, most)
            yield body + quantifier(step, step), inner * step
            low, high = low - step, high and high - step
        full, rest = divmod(high - 1, most) if high else (0, 0)
        text = body + quantifier(low, high and rest + 1)
        for _ in range(full):  # Unlike x{0,9}x{0,9}, this leaves a decoder one way to count.
            fewer = (body + quantifier(0, most - 1)) * (most > 1)
            gap = " " * (self.dialect == "gbnf")
            text = f"({body}{quantifier(most, most)}{gap}{text}{gap}|{gap}{fewer})"
        yield text, inner * min(high or low or 1, most or 1)

    def _atom(self, atom: str) -> str:
        if self.dialect == "python" and atom.isprintable() and atom != "{":
            return atom
        runs = code_points(atom)
        unused = () if self.dialect in ("python", "javascript") else _SURROGATES
        if runs and not classes.without(runs, unused):
            raise ValueError(f"{self.dialect} cannot match {atom!a}, half of a surrogate pair")
        if len(runs) == 1 == len(runs[0]):
            text = self._escaped(chr(runs[0][0]), in_class=False)
            return f'"{text}"' if self.dialect == "gbnf" else text
        return classes.class_of(runs, functools.partial(self._escaped, in_class=True), unused)

    def _escaped(self, char: str, in_class: bool) -> str:
        code, dialect = ord(char), self.dialect
        if dialect == "gbnf" and in_class and char in "^-":
            return rf"\x{code:02x}"
        if code > 0xFF and not char.isprintable() and dialect != "python":
            if dialect == "gbnf":  # llguidance misreads an escape that begins with a zero.
                return rf"\u{code:x}" if 0x1000 <= code <= 0xFFFF else char
            return rf"\u{{{code:x}}}" if dialect == "javascript" else rf"\x{{{code:x}}}"
        if in_class:
            return classes.escape(char, _SPECIAL_IN_CLASS.get(dialect, classes.SPECIAL_IN_CLASS))
        return classes.escape(char, _SPECIAL.get(dialect, classes.SPECIAL))


def _without_empty(options: Options) -> Options:
    """Options that never match the empty word, and whose star is the same: star normal form."""
    found: Options = []
    for items in options:
        if widths([items])[0]:
            found.append(items)
            continue
        for item in (x for x in items if x.counts != (0, 0)):
            once = dataclasses.replace(item, counts=(1, 1))
            found += [[once]] if item.token["atom"] else _without_empty(item.options)
    return found


def _may_go_on(pattern: Pattern) -> bool:
    """Whether a word may begin a longer one."""
    try:
        dfa = TextDFA.from_regex(pattern.text).table("")
    except StateLimitError:
        return True
    return bool(dfa.live[dfa.delta[dfa.accepting]].any())
