"""The few lines that a person reads."""

import re

import pytest

from lamfa_jax import DFA
from lamfa_jax.results.result import Bounds, Disagreement
from lamfa_jax.results.summary import percent, show_word
from tests.example_results import ODD_SYMBOLS, parity_result


def disagreement(word, position, model_allows=True):
    return Disagreement(
        word=tuple(word), position=position, model_allows=model_allows, model_log_prob=-3.0
    )


def test_a_clean_result_says_no_more_than_it_must():
    assert parity_result(disagreements=(), truncated=1e-4).summary().splitlines() == [
        "regex     (1|01*0)*",
        "states    2",
        "verdict   regular: more states do not change the rule",
        "fit       KL 0.0125 nats per string; accepts 99.80% of the model's samples",
        "cut       steps at or below probability 0.02 are forbidden; "
        "they hold 0.04% of the model's mass per step",
        "tokens    start id 2; end id 3",
        "time      2.5 s and 1,234 model calls, by method auto",
    ]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"regex": None, "regex_reason": "too long"}, "regex     none: too long\nstates"),
        ({"regex_reason": "symbols are in <>"}, "(1|01*0)*\n          symbols are in <>\n"),
        ({"regex": ""}, "only the empty string"),
        ({"dfa": DFA.from_edges("01", {}, [0])}, "states    1 (2 with probabilities)"),
        ({"cut": 0.0, "cut_mass": 0.0}, "cut       none\n"),
        ({"cut": 0.0}, "cut       forbidden steps hold 0.04%"),
        ({"cuts": (0.02, 0.001, 0.005)}, "probability 0.001 to 0.02, by symbol, are forbidden"),
        ({"cuts": (0.02, 0.02, 0.02)}, "probability 0.02 are forbidden"),
        (
            {"bounds": Bounds(missed=0.001, extra=0.02, length=88, confidence=0.999)},
            "bounds    at most 0.10% of the model's strings are rejected, and 2.00% of the rule's "
            "forbidden (to length 88, with 99.9% confidence)",
        ),
        ({"truncated": 0.03}, "3.00% of the samples reached max_len=88"),
        ({"outside_mass": 0.05}, "outside   5.00%"),
        ({"stop_reason": "time_limit"}, "stopped   time_limit"),
        ({"used_is_valid": True}, "saw the true language"),
        ({"notes": ("One.", "Two.")}, "note      One.\nnote      Two."),
        ({"assumed": ("bos_id",)}, "start id 2 (assumed); end id 3\ntime"),
        ({"bos_id": None, "eos_ids": (3, 4)}, "no start token; end ids 3, 4"),
        ({"eos_ids": (), "length": 5}, "no end token; words end at length 5"),
    ],
)
def test_what_is_unusual_is_reported(changes, expected):
    assert expected in parity_result(**changes).summary()


@pytest.mark.parametrize(
    ("changes", "advised"),
    [
        ({"assumed": ("eos_id",)}, True),
        ({"truncated": 0.9}, True),
        ({"truncated": 0.2}, False),
        ({"truncated": 0.9, "eos_ids": ()}, False),
        ({"truncated": 0.9, "stop": "\n"}, False),
        ({"truncated": 0.9, "stop": ""}, False),
    ],
)
def test_a_doubtful_end_token_names_the_way_out(changes, advised):
    assert bool(re.search("eos_id=None.*length", parity_result(**changes).summary())) == advised


def test_two_disagreements_are_shown_and_the_rest_counted():
    found = (disagreement("0", 1), disagreement("11", 0, False), disagreement("000", 3))
    assert (
        "disagree  '0': the model allows it, the automaton forbids stopping there\n"
        "          '11': the automaton allows it, the model forbids symbol 1 (and 1 more)\n"
    ) in parity_result(disagreements=found).summary()


def test_words_are_unambiguous_and_short():
    symbols = ("a", "ab", "b")
    assert show_word(("a", "b"), symbols) != show_word(("ab",), symbols)
    assert show_word((), "ab") == "''"
    assert show_word(("a",) * 5000, "ab") == f"'{'a' * 60}'... (5,000 symbols)"


@pytest.mark.parametrize("symbol", [*ODD_SYMBOLS, "\x1b"])
def test_odd_symbols_keep_the_lines_whole_and_the_regex_right(symbol):
    lines = parity_result((symbol, "x"), regex=f"(?:{symbol})".replace("\\", r"\\")).summary()
    assert len(lines.splitlines()) == 8 + (len(symbol) > 1)
    assert lines.replace("\n", "").isprintable()
    if symbol != "=1+1":
        assert re.fullmatch(lines.splitlines()[0][10:], symbol)
    assert repr(symbol)[1:-1] in lines.splitlines()[5 + (len(symbol) > 1)]


def test_a_share_never_rounds_to_all_or_nothing():
    shares = (0, 1e-7, 0.5, 1 - 1e-7, 1)
    assert list(map(percent, shares)) == ["0%", "<0.01%", "50.00%", ">99.99%", "100%"]
