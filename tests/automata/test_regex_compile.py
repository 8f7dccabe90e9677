import pickle
import random
import re
import string
import warnings

import pytest
from automata.fa.dfa import DFA as LibraryDFA
from automata.fa.nfa import NFA as LibraryNFA

from lamfa_jax.automata.explore import StateLimitError
from lamfa_jax.automata.regex import RegexError, compile_regex
from tests.automata.oracles import to_library, words_up_to

SYNTAX = r"""
    a{2} a{,2} a{2,} a{,} a{0} a{} a{ a{1 a{x} a{1,2}? a*?b a+? a?? } ] (?:a|b)+ (?P<n>a)b a| ()
    (|a)+ (a*)* (a?){2,3} (a*b?){2,} ^a$ \Aa\Z ^a|b$ (^a$)|(^b$) ^(a|b$) . [^a] []a] [^]a] [a-]
    [-a] [\]-b] [a\-b] [\d-] \d\D \w\W \s\S [^\W1] [\D\S] [\b] \n \x61 \u00e9 \U000000e9 \141
    [\141] \0 \N{HYPHEN-MINUS} \- \é é+ \{ ^\Aa a$\Z (^a$)? ^(^a|b) a$b{0}
""".split()  # noqa: SIM905


def random_pattern(rng, depth=3):
    if depth == 0:
        return rng.choice(["a", "b", "c", ".", "[ab]", "[^a]", "[b-c]"])
    parts = [random_pattern(rng, depth - rng.randint(1, depth)) for _ in range(rng.randint(1, 3))]
    joined = rng.choice(["", "", "|"]).join(parts)
    return f"({joined}){rng.choice(['', '', '*', '+', '?', '{2}', '{0,2}', '{2,}'])}"


def assert_agrees_with_re(pattern, symbols, max_length):
    dfa, matcher = compile_regex(pattern, symbols), re.compile(pattern)
    for word in words_up_to(symbols, max_length):
        assert dfa.accepts(word) == bool(matcher.fullmatch("".join(word))), (pattern, word)


@pytest.mark.parametrize("pattern", SYNTAX)
def test_syntax_means_what_it_means_to_re(pattern):
    assert_agrees_with_re(pattern, "ab1x{}]-_ \n\b\0é٣", 2)
    assert_agrees_with_re(pattern, "a{}x", 4)


@pytest.mark.parametrize("seed", range(80))
def test_random_patterns_agree_with_re_and_automata_lib(seed):
    pattern = random_pattern(random.Random(seed))
    assert_agrees_with_re(pattern, "abc", 4)
    theirs = re.sub(r"\[(\^a|b-c)\]", "(b|c)", pattern).replace("[ab]", "(a|b)")
    expected = LibraryDFA.from_nfa(LibraryNFA.from_regex(theirs, input_symbols=set("abc")))
    assert to_library(compile_regex(pattern, "abc")) == expected


@pytest.mark.parametrize("seed", range(5))
def test_random_text_is_refused_or_read_as_re_reads_it(seed):
    rng = random.Random(seed)
    for _ in range(600):
        pattern = "".join(rng.choices(r"aab12()[]{}|*+?^$\-,.d:", k=rng.randint(1, 7)))
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            try:
                compile_regex(pattern)
            except RegexError as error:
                if "supported" not in str(error):
                    with pytest.raises(re.error):
                        re.compile(pattern)
            else:
                assert_agrees_with_re(pattern, "a1-]", 3)


def test_default_symbols():
    printable = tuple(map(chr, range(32, 127)))
    assert compile_regex("字|b[a-c]").symbols == ("a", "b", "c", "字")
    assert compile_regex(r"\d").symbols == tuple(string.digits)
    assert compile_regex(".").symbols == compile_regex(r"\D").symbols == printable
    assert compile_regex("[^é]").symbols == (*printable, "é")
    assert compile_regex("").accepts("")
    assert compile_regex(r"[^\W\u00e9]").symbols == (*printable, "é")
    assert compile_regex(r"[\\D]\N{DEGREE SIGN}").symbols == ("D", "\\", "°")
    assert "".join(compile_regex(r"\w\s").symbols).isascii()


def test_a_loop_over_a_long_list_of_words_compiles():
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefgh", k=6)) for _ in range(2_000)]
    dfa = compile_regex(f"({'|'.join(words)})*")
    assert dfa.accepts("".join(words)) and not dfa.accepts(words[0][:5])


def test_given_symbols_keep_their_order_and_restrict_the_language():
    dfa = compile_regex("[a-z]|!", "ba")
    assert dfa.symbols == ("b", "a")
    assert dfa.accepts("a") and not dfa.accepts("c") and not dfa.accepts("!")


def test_long_symbols_are_matched_as_they_are_spelled():
    assert compile_regex("open(read)*", ["open", "read"]).accepts(["open", "read", "read"])
    dfa = compile_regex("<a><b>", ["a", "ab", "b"])
    assert dfa.accepts(["a", "b"]) and not dfa.accepts(["ab"])


@pytest.mark.parametrize(
    ("pattern", "problem", "position"),
    [
        ("a(b", "unterminated subpattern", 1),
        ("ab)", "unbalanced parenthesis", 2),
        ("a[b", "unterminated character set", 1),
        ("a[z-a]", "bad character range z-a", 2),
        (r"[\d-z]", "bad character range", 1),
        ("a|*", "nothing to repeat", 2),
        ("a**", "multiple repeat", 2),
        ("a{3,2}", "min repeat greater than max repeat", 2),
        ("a\\", "bad escape .end of pattern", 1),
        (r"a\q", "bad escape", 1),
        (r"\x6", "incomplete escape", 0),
        (r"\UFFFFFFFF", "too large", 0),
        (r"\N{NO SUCH NAME}", "undefined character name", 0),
        (r"\777", "octal", 0),
        (r"(a)\1", "backreference", 3),
        ("(?P<x>a)(?P=x)", "backreference", 8),
        ("(?P<x>a)(?P<x>b)", "group name", 12),
        ("a(?=b)", "lookaround", 1),
        ("(?<!a)b", "lookaround", 0),
        ("(?i)a", "flags", 0),
        ("(?>a)", "atomic", 0),
        ("(a)(?(1)b)", "conditional", 3),
        ("a*+", "possessive", 2),
        (r"a\b", "word boundary", 1),
        ("a^b", "only at the start", 1),
        ("(^a)*", "only at the start", 1),
        ("(a$|b)c", "only at the end", 2),
        ("a{10001}", "at most 10,000", 1),
        pytest.param("a{" + "9" * 5_000 + "}", "at most 10,000", 1, id="digits"),
        pytest.param("(" * 5_000, "nest at most 100", 100, id="deep"),
        pytest.param("a" * 100_001, "at most 100,000", 100_000, id="long"),
    ],
)
def test_errors_say_what_and_where(pattern, problem, position):
    with pytest.raises(ValueError, match=f"{problem}.*at position {position} ") as caught:
        compile_regex(pattern)
    assert len(str(caught.value)) < 200
    assert pickle.loads(pickle.dumps(caught.value)).position == position


@pytest.mark.parametrize(
    ("pattern", "limit"),
    [
        ("[ab]*a[ab]{24}", "20,000 states"),
        ("((a{1000}){1000}){1000}", "300,000 edges"),
        ("(a?){9999}", "5,000,000 steps"),
    ],
)
def test_blow_ups_are_refused(pattern, limit):
    with pytest.raises(StateLimitError, match=limit):
        compile_regex(pattern)


def test_a_huge_table_is_refused():
    with pytest.raises(StateLimitError, match="100,000,000 transitions"):
        compile_regex("[一-龥]{9999}", [chr(0x4E00 + index) for index in range(11_000)])


def test_the_deepest_nesting_allowed_compiles():
    assert compile_regex("(b|a" * 100 + ")?" * 100).num_states == 101


def test_bad_arguments():
    with pytest.raises(ValueError, match="more than 5,000 characters"):
        compile_regex(r"[\0-\U0010ffff]")
    with pytest.raises(ValueError, match="must be a str"):
        compile_regex(b"a")
