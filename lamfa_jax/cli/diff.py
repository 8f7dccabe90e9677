"""`lamfa diff`: the shortest strings on which two languages differ."""

import dataclasses
from collections.abc import Sequence

from absl import flags

from lamfa_jax.automata.compare import differences, two_regexes, with_regex
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pattern import Pattern
from lamfa_jax.automata.product import Language
from lamfa_jax.automata.table import Word
from lamfa_jax.cli.flag_groups import Group
from lamfa_jax.results.sources import load_automaton
from lamfa_jax.results.summary import printable, quote_word

DEFAULT_COUNT = 3
MAX_COUNT = 1_000
EXIT_DIFFERENT = 1
USAGE = """Gives the shortest strings on which two automata or regexes differ.

usage: lamfa diff AUTOMATON AUTOMATON
       lamfa diff AUTOMATON --regex=PATTERN
       lamfa diff --regex=PATTERN --regex=PATTERN

An AUTOMATON is a result's folder, an automaton's JSON, AT&T text or AALpy's DOT.
The exit code is 0 if the languages are equal, 1 if they differ, and 2 on an error."""


@dataclasses.dataclass(frozen=True)
class _Options:
    regex: tuple[str, ...] = ()
    count: int = DEFAULT_COUNT


_HELP = {
    "regex": "A pattern in Python's syntax, which must match a whole string.",
    "count": f"Strings to give in each direction, up to {MAX_COUNT:,}.",
}
GROUPS = (Group("Flags", _Options, _HELP),)


def run(values: flags.FlagValues, paths: Sequence[str]) -> int:
    """Prints what each side alone accepts, and says in the exit code whether there is any."""
    patterns = values.regex
    if len(paths) + len(patterns) != 2:
        raise ValueError(
            f"expected two things to compare, not {len(paths) + len(patterns)}; "
            "give two automata, or one and --regex=PATTERN"
        )
    if not 1 <= values.count <= MAX_COUNT:
        raise ValueError(f"--count must be from 1 to {MAX_COUNT:,}, not {values.count}")
    parsed = [Pattern(pattern) for pattern in patterns]
    first, second = _automata(paths, parsed, values.count)
    found = differences(first, second, values.count)
    names = [*paths, *(f"the regex {pattern}" for pattern in patterns)]
    differ = bool(found.only_first or found.only_second)
    if differ:
        for name, words in zip(names, (found.only_first, found.only_second), strict=True):
            _print_side(printable(name), words, first.symbols + second.symbols)
    else:
        print("equal: they accept the same strings")
    if paths and patterns and parsed[0].has_wildcard:
        print("note: . and negated classes were tried on the symbols of the two sides only")
    return EXIT_DIFFERENT if differ else 0


def _automata(
    paths: Sequence[str], patterns: Sequence[Pattern], count: int
) -> tuple[DFA | Language, DFA]:
    if not paths:
        return two_regexes(patterns[0], patterns[1], count)
    dfa = load_automaton(paths[0]).dfa
    return with_regex(dfa, patterns[0], count) if patterns else (dfa, load_automaton(paths[1]).dfa)


def _print_side(name: str, words: Sequence[Word], symbols: Sequence[str]) -> None:
    print(f"only in {name}:" + " nothing" * (not words))
    for word in words:
        print(f"  {quote_word(word, symbols)}")
