"""`lamfa diff`, against brute force and `re`."""

import ast
import random
import re

import pytest

from lamfa_jax import DFA
from lamfa_jax.automata import compare
from lamfa_jax.automata.spelling import spell
from lamfa_jax.cli.main import main
from lamfa_jax.results.storage import automaton_json
from tests.automata.oracles import random_dfa, words_up_to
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
def test_spelling_out_keeps_the_language(diff, seed, symbols):
    dfa = random_dfa(seed, symbols=symbols)
    spelled = {spell(symbols, word) for word in words_up_to(symbols, 6) if dfa.accepts(word)}
    expected = sorted((word for word in sorted(spelled) if len(word) <= 6), key=len)
    found = sides(diff(dfa, "--regex=z", "--count=999")[1])[0]
    assert [word for word in found if len(word) <= 6] == expected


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


def sides(lines):
    """The words that the output gives for the first side, and for the second."""
    found = [[], []]
    side = -1
    for line in lines:
        side += line.startswith("only in")
        if line[0] in "'\"":
            found[side].append(ast.literal_eval(line))
    return found


def listing(*words):
    """The automaton of just these sequences of symbols."""
    prefixes = list(dict.fromkeys(w[:n] for w in words for n in range(len(w) + 1)))
    edges = {(prefixes.index(p[:-1]), p[-1]): q for q, p in enumerate(prefixes) if p}
    return DFA.from_edges(sorted({x for w in words for x in w}), edges, map(prefixes.index, words))


def random_regex(rng, atoms):
    def part():
        return rng.choice(atoms) + rng.choice(["", "", "?", "*", "+"])

    return "|".join("".join(part() for _ in range(rng.randint(1, 3))) for _ in "12")


CLASSES = ["a", "ö", "٣", ".", "[^a]", r"\w", r"\d", r"\s", r"\W", r"\D", r"[^\s\d]", "[一-龥]"]
SESSIONS = listing(("login", "logout"), ("login", "view", "logout"))


@pytest.mark.parametrize(
    "patterns",
    [
        ("a.", "a[ -~]"),
        (".", "[^x]"),
        ("[^é]", "[\0-\x7f]"),
        (r"\d", "[0-9]"),
        ("[一-龥]+", "[一-龤]+"),
        *([random_regex(random.Random(seed + x), CLASSES) for x in (0, 99)] for seed in range(10)),
    ],
)
def test_two_regexes_differ_as_re_says(diff, patterns):
    code, lines = diff(*(f"--regex={pattern}" for pattern in patterns), "--count=1")
    assert code == 1
    for words, (a, b) in zip(sides(lines), (patterns, patterns[::-1]), strict=True):
        assert all(re.fullmatch(a, word) and not re.fullmatch(b, word) for word in words)
        for word in map("".join, words_up_to("abö1٣ \n\xa0龥!€", 2)):
            if re.fullmatch(a, word) and not re.fullmatch(b, word):
                assert len(words[0]) <= len(word)


@pytest.mark.parametrize("seed", range(40))
def test_an_automaton_and_a_regex_differ_as_re_says(diff, seed):
    rng = random.Random(seed)
    dfa = random_dfa(seed, 3, rng.sample("aö٣1\xa0\n字-", 3))
    pattern = random_regex(rng, CLASSES)
    ours, theirs = sides(diff(dfa, f"--regex={pattern}")[1])
    words = ["".join(word) for word in words_up_to(sorted(dfa.symbols), 4)]
    expected = [word for word in words if dfa.accepts(word) and not re.fullmatch(pattern, word)]
    assert [word for word in ours if len(word) <= 4] == expected[:3]
    assert all(re.fullmatch(pattern, word) and not dfa.accepts(word) for word in theirs)
    for word in words:
        if re.fullmatch(pattern, word) and not dfa.accepts(word):
            assert word in theirs or (len(theirs) == 3 and (len(word), word) > (len(theirs[2]), ""))


@pytest.mark.parametrize("seed", range(40))
def test_events_and_a_regex_differ_as_re_says(diff, seed):
    rng, events = random.Random(seed), ("in", "out", "up")
    dfa = random_dfa(seed, 3, events)
    pattern = random_regex(rng, ["(in)", "(out)", "(pay)", "(u.)", "(p[^x]y)", ".", "[^t]"])
    ours, theirs = sides(diff(dfa, f"--regex={pattern}", "--count=1")[1])
    accepted = {"".join(word) for word in words_up_to(events, 6) if dfa.accepts(word)}
    assert all(word in accepted and not re.fullmatch(pattern, word) for word in ours)
    assert all(re.fullmatch(pattern, word) and word not in accepted for word in theirs)
    for word in map("".join, words_up_to([*events, "pay"][: 3 + ("pay" in pattern)], 3)):
        matches = bool(re.fullmatch(pattern, word))
        if matches != (word in accepted) and (matches <= ("pay" not in word) or "." not in pattern):
            assert theirs if matches else len(ours[0]) <= len(word)


@pytest.mark.parametrize(
    ("pattern", "extra"),
    [
        ("login(view|pay)?logou[^x]", ["loginpaylogout"]),
        ("login(view|p.y)?logout", ["loginpeylogout"]),
        ("login([vp].ew)?logout", ["loginpeewlogout"]),
        ("login(v..w)?logou[^x]", []),
        ("login.*logout", ["loginloginlogout"]),
    ],
)
def test_a_wildcard_does_not_hide_the_events_that_a_regex_names(diff, pattern, extra):
    code, lines = diff(SESSIONS, f"--regex={pattern}", "--count=2")
    ours, theirs = sides(lines)
    assert (code, ours) == (bool(extra), []) and set(extra) <= set(theirs)


def test_a_run_of_wildcards_stands_for_whole_events(diff):
    events = DFA.from_regex("open(open|read|close)*close", ["open", "read", "close"])
    assert diff(events, "--regex=open.*close")[0] == 0


def test_shorthands_match_the_symbols_as_in_re(diff):
    assert sides(diff(listing("Köln", "Oslo"), r"--regex=\w+")[1]) == [[], ["0", "1", "2"]]
    assert diff(DFA.from_regex("[0-9٣]+"), r"--regex=\d+")[0] == 0


def test_a_large_class_is_compared(diff):
    assert sides(diff(listing("丁", "x"), "--regex=[一-龥]+")[1]) == [["x"], ["一", "丂", "七"]]
    assert diff("--regex=[一-龥]+", "--regex=[一-字孖-龥][一-龥]*")[0] == 0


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
