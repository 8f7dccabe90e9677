"""`lamfa diff`, against brute force and `re`."""

import re

import pytest

from lamfa_jax import DFA
from lamfa_jax.automata import compare
from lamfa_jax.automata.spelling import spell
from lamfa_jax.cli.main import main
from lamfa_jax.results.storage import automaton_json
from tests.automata_oracles import multiples_of, random_dfa, words_up_to
from tests.example_results import ODD_SYMBOLS


@pytest.fixture
def diff(tmp_path, monkeypatch, capsys):
    """Runs the command on automata and flags, and gives its exit code and lines."""
    monkeypatch.chdir(tmp_path)

    def run(*sides):
        args = list(sides)
        for index, side in enumerate(sides):
            if isinstance(side, DFA):
                args[index] = "AB"[index]
                (tmp_path / args[index]).write_bytes(automaton_json(side))
        code = main(["diff", *args])
        return code, [line.strip() for line in "".join(capsys.readouterr()).splitlines()]

    return run


@pytest.mark.parametrize("seed", range(30))
def test_the_words_are_the_first_by_brute_force(seed):
    first, second = random_dfa(seed, 4, "ba"), random_dfa(seed + 99, 4, "abc"[: 2 + seed % 2])
    found = compare.differences(first, second, 5)
    for words, a, b in ((found.only_first, first, second), (found.only_second, second, first)):
        expected = [w for w in words_up_to("abc", 6) if a.accepts(w) and not b.accepts(w)]
        assert [word for word in words if len(word) <= 6] == expected[:5]
        assert all(a.accepts(word) and not b.accepts(word) for word in words)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("symbols", [("a", "ab", "b"), ("ab", "ac", "b")])
def test_spelling_out_keeps_the_language(seed, symbols):
    dfa = random_dfa(seed, symbols=symbols)
    text = compare.spelled_out(dfa)
    spelled = {spell(symbols, word) for word in words_up_to(symbols, 6) if dfa.accepts(word)}
    for word in map("".join, words_up_to(text.symbols, 6)):
        assert text.accepts(word) == (word in spelled)


def test_each_direction_is_given(diff):
    code, lines = diff(DFA.from_regex("a*"), DFA.from_regex("(aa)*b?"), "--count=2")
    assert (code, lines) == (1, ["only in A:", "'a'", "'aaa'", "only in B:", "'b'", "'aab'"])


def test_a_larger_alphabet_is_no_difference(diff):
    assert diff(DFA.from_regex("a*"), DFA.from_regex("a*", "ab"))[0] == 0


def test_a_regex_may_go_beyond_the_alphabet(diff):
    code, lines = diff(DFA.from_regex("a*"), "--regex=a*|c")
    assert (code, lines) == (1, ["only in A: nothing", "only in the regex a*|c:", "'c'"])


def test_a_wildcard_stands_for_the_symbols_and_says_so(diff):
    code, lines = diff(DFA.from_regex("[01]*0"), "--regex", ".*0")
    assert code == 0 and lines[1].startswith("note: . and negated classes")


@pytest.mark.parametrize("patterns", [("a.", "a[ -~]"), (".", "[^x]"), ("[^é]", "[\0-\x7f]")])
def test_two_regexes_differ_as_re_says(patterns):
    found = compare.differences(*compare.two_regexes(*patterns), 1)
    assert found.only_first
    for words, expected in ((found.only_first, [True, False]), (found.only_second, [False, True])):
        for word in words:
            assert [bool(re.fullmatch(x, "".join(word))) for x in patterns] == expected


def test_overlapping_symbols_are_not_blurred(diff):
    symbols = ("a", "ab", "b")
    pair = DFA.from_edges(symbols, {(0, "a"): 1, (1, "b"): 2}, [2])
    single = DFA.from_edges(symbols, {(0, "ab"): 1}, [1])
    assert diff(pair, single) == (1, ["only in A:", "['a', 'b']", "only in B:", "['ab']"])
    assert diff(pair, "--regex=<a><b>")[0] == diff(pair, "--regex=<a><.>", "--count=1")[0] - 1 == 0
    assert diff(pair, "--regex=ab")[1][1::2] == ["'<a><b>'", "'ab'"]


def test_odd_symbols_are_shown_one_word_a_line(diff):
    any_one = DFA.from_edges(ODD_SYMBOLS, {(0, symbol): 1 for symbol in ODD_SYMBOLS}, [1])
    _, lines = diff(any_one, DFA((), [[]], [False]), "--count=99")
    assert lines[1:-1] == [repr([symbol]) for symbol in sorted(ODD_SYMBOLS)]


def test_a_long_witness_is_given_whole(diff):
    assert diff("--regex=a{300}", "--regex=b")[1][1] == repr("a" * 300)


def test_too_many_pairs_of_states_are_refused(diff, monkeypatch):
    monkeypatch.setattr(compare, "MAX_PAIRS", 100)
    code, lines = diff(multiples_of(11), multiples_of(13))
    assert (code, lines) == (2, ["lamfa: error: comparing takes more than 100 pairs of states"])


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["--regex=a"], "two things to compare, not 1"),
        (["--regex=a", "--regex=("], "position"),
        (["--regex=a", "absent"], "cannot read absent"),
        (["--regex=a", "--regex=a", "--count=0"], "--count must be"),
        (["--regexp=a"], "regexp"),
    ],
)
def test_an_error_exits_with_2(diff, args, cause):
    code, lines = diff(*args)
    assert code == 2 and cause in "".join(lines)
