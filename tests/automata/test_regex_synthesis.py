import os
import pathlib
import random
import re
import subprocess
import sys

import numpy as np
import pytest

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.regex import compile_regex, spell, to_regex
from tests.automata.oracles import (
    from_interegular,
    multiples_of,
    random_dfa,
    to_library,
    up_to_length,
    words_up_to,
)
from tests.automata.test_regex_compile import random_pattern

pytestmark = pytest.mark.filterwarnings("error")

AWKWARD = [
    "é",
    "ß",
    "字",
    "🙂",
    " ",
    "\n",
    "\r",
    "\0",
    "\x85",
    "\u2028",
    "\ud800",
    *'"\\,/^-[]&~|.',
]


def checked_pattern(dfa, max_length):
    """The DFA's regex, once `re` agrees on short words and the round trip is exact."""
    pattern = to_regex(dfa).pattern
    matcher = re.compile(pattern)
    for word in words_up_to(dfa.symbols, max_length):
        assert bool(matcher.fullmatch(spell(dfa.symbols, word))) == dfa.accepts(word), pattern
    assert compile_regex(pattern, dfa.symbols).difference(dfa) is None, pattern
    assert pattern.isprintable()
    return pattern


def ends(items, word, start):
    """Where each way in which a tree of `re`'s parser matches from `start` ends."""
    if not items:
        yield start
        return
    (kind, value), rest = items[0], list(items[1:])
    if kind.name == "BRANCH":
        for option in value[1]:
            yield from ends([*option, *rest], word, start)
    elif kind.name == "SUBPATTERN":
        yield from ends([*value[-1], *rest], word, start)
    elif kind.name == "MAX_REPEAT":
        low, high, body = value
        assert body.getwidth()[0], "a loop that may read nothing"
        if low == 0:
            yield from ends(rest, word, start)
        if high:
            yield from ends([*body, (kind, (max(low - 1, 0), high - 1, body)), *rest], word, start)
    elif start < len(word):
        codes = [code for _, code in value] if kind.name == "IN" else [value]
        if ord(word[start]) in codes:
            yield from ends(rest, word, start + 1)


def loops_in(items):
    for kind, value in items:
        if kind.name == "MAX_REPEAT":
            yield [(kind, value)]
        if kind.name in ("MAX_REPEAT", "SUBPATTERN", "BRANCH"):
            for child in value[1] if kind.name == "BRANCH" else [value[-1]]:
                yield from loops_in(child)


@pytest.mark.parametrize(
    "pattern",
    [
        "(1|01*0)*",
        "(0|1(01*0)*1)*",
        "[01]*0",
        "0(10)*",
        "[ab]*abb[ab]*",
        "x[ab]*abb[ab]*",
        "[abc]*(aa|bb)[abc]*",
        "[ab]*a[ab]{3}",
        "[01][0-9]/[0-3][0-9]/(19|20)[0-9]{2}",
        "(0[1-9]|1[0-2])/(0[1-9]|[12][0-9]|3[01])",
        r"-?[0-9]+(\.[0-9]+)?(e[+-]?[0-9]+)?",
        r"[a-z]+@[a-z]+\.(com|org)",
        "x+",
        "x?",
        "x{2,4}",
        "x{0,300}",
        "(ab){2,5}",
        "(abc){100}",
        "([01]{3})*",
        "a*b*c*",
        "a?b?c?d?",
        "bird|ca[rt]|dogs?",
        "un(cover|do|lock)ing",
        "[ -~]*foo[ -~]*",
        "é+字🙂",
        "()",
        r"[^\s\S]",
    ],
)
def test_a_tidy_regex_comes_back_as_written(pattern):
    assert to_regex(compile_regex(pattern)).pattern == pattern


@pytest.mark.parametrize("seed", range(80))
def test_random_automata_agree_with_re_and_interegular(seed):
    symbols = "abc"[: 2 + seed % 2]
    dfa = random_dfa(seed, symbols=symbols)
    pattern = checked_pattern(dfa, max_length=8 if len(symbols) == 2 else 5)
    if dfa.num_states:
        assert to_library(from_interegular(pattern, symbols)) == to_library(dfa)


@pytest.mark.parametrize("seed", range(60))
def test_random_patterns_survive_the_round_trip(seed):
    checked_pattern(compile_regex(random_pattern(random.Random(seed), depth=2), "abc"), 4)


@pytest.mark.parametrize("seed", range(20))
def test_finite_languages_survive_the_round_trip(seed):
    rng = random.Random(seed)
    words = ["".join(rng.choices(["a", "b", "ab"], k=rng.randint(0, 5))) for _ in range(8)]
    checked_pattern(compile_regex("|".join(words), "ab"), 7)


@pytest.mark.parametrize("seed", range(30))
def test_no_loop_is_ambiguous(seed):
    """An ambiguous loop is what makes `re` backtrack exponentially."""
    pattern = to_regex(random_dfa(1_000 + seed, max_states=6)).pattern
    for loop in loops_in(re._parser.parse(pattern)):
        for word in words_up_to("ab", 6):
            assert list(ends(loop, word, 0)).count(len(word)) <= 1, pattern


@pytest.mark.parametrize("seed", range(30))
def test_awkward_characters_are_escaped(seed):
    symbols = random.Random(seed).sample(AWKWARD, 6)
    checked_pattern(random_dfa(seed, max_states=2, symbols=symbols), 2)


@pytest.mark.parametrize("seed", range(20))
def test_classes_hold_exactly_their_characters(seed):
    rng, chars = random.Random(seed), [chr(code) for code in range(300)]
    density = rng.choice([0.03, 0.5, 0.97])
    chosen = [char for char in chars if rng.random() < density]
    checked_pattern(DFA.from_edges(chars, {(0, char): 1 for char in chosen}, [1]), 1)


def test_prefix_free_symbols_are_simply_joined():
    symbols = ['"', "\\", ",", "/", "->", "<b>", "=1+1"]
    for seed in range(5):
        dfa = random_dfa(seed, max_states=2, symbols=symbols)
        checked_pattern(dfa, 3)
        assert to_regex(dfa).reason is None
    assert spell(symbols, ["->", "<b>"]) == "-><b>"


def test_symbols_that_could_blur_are_bracketed():
    dfa = DFA.from_edges(["a", "ab", "b"], {(0, "a"): 1, (1, "b"): 2}, [2])
    result = to_regex(dfa)
    assert result.pattern == "<a><b>" == spell(dfa.symbols, ["a", "b"])
    assert "between < and >" in result.reason
    assert not dfa.accepts(["ab"])
    assert not re.fullmatch(result.pattern, spell(dfa.symbols, ["ab"]))


@pytest.mark.parametrize("taken", ["<", "<⟩«‹⟦「¡"])
def test_brackets_occur_in_no_symbol(taken):
    symbols = ["a", "b", "aa", taken]
    opening, _, closing = spell(symbols, "a")
    assert opening != closing and not {opening, closing} & set(taken)
    for seed in range(5):
        checked_pattern(random_dfa(seed, max_states=3, symbols=symbols), 3)


def test_a_rule_with_a_length_limit():
    assert to_regex(up_to_length(compile_regex("[01]*0"), 88)).pattern == "[01]{0,87}0"
    assert to_regex(up_to_length(compile_regex("0(10)*"), 88)).pattern == "0(10){0,43}"


@pytest.mark.parametrize(
    "dfa",
    [
        multiples_of(61),
        up_to_length(compile_regex("(1|01*0)*"), 88),
        random_dfa(0, max_states=3_000, symbols=[f"w{index}" for index in range(300)]),
    ],
)
def test_a_hopeless_automaton_gets_a_reason(dfa):
    result = to_regex(dfa)
    assert result.pattern is None
    assert "2,000 characters" in result.reason


def test_nesting_stays_within_what_re_can_parse():
    def nested(depth):
        edges = {(q, "a"): q + 1 for q in range(depth)} | {(q + 1, "b"): q for q in range(depth)}
        return DFA.from_edges("ab", edges, [0])

    checked_pattern(nested(100), 4)
    assert to_regex(nested(600), max_length=10**6).pattern is None


def test_max_length_is_inclusive():
    assert to_regex(multiples_of(3), max_length=14).pattern == "(0|1(01*0)*1)*"
    assert "13 characters" in to_regex(multiples_of(3), max_length=13).reason


def test_the_regex_does_not_depend_on_the_process():
    script = (
        "from lamfa_jax.automata.regex import compile_regex, to_regex;"
        "print(to_regex(compile_regex('((a|bc)*(cab|b{2,}a)){1,2}c?')).pattern)"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script],
            env=os.environ | {"PYTHONHASHSEED": seed},
            cwd=pathlib.Path(__file__).parents[2],
        ).strip()
        for seed in "12"
    }
    assert len(outputs) == 1 and b"None" not in outputs


def test_bad_arguments():
    with pytest.raises(ValueError, match="max_length"):
        to_regex(multiples_of(3), max_length=0)
    with pytest.raises(ValueError, match="not a ndarray"):
        to_regex(np.zeros((1, 1)))
    with pytest.raises(ValueError, match="'c' is not one of the symbols"):
        spell("ab", "abc")
