"""Automata of 20,000 states over a thousand symbols, of which each state allows just two."""

import json

import numpy as np
import pytest

from lamfa_jax import DFA, PDFA
from lamfa_jax.automata import aalpy_dot, att, json_format
from lamfa_jax.automata.compare import differences, with_regex
from lamfa_jax.automata.pattern import Pattern
from lamfa_jax.automata.regex import spell, to_regex

SIZE, WIDTH = 20_000, 1_100
SYMBOLS = tuple(f"e{index:04}" for index in range(WIDTH))
# A ladder, whose rungs tell its states apart only by their distance from the top.
EDGES = {(q, SYMBOLS[q % WIDTH]): q + 1 for q in range(SIZE - 1)}
EDGES |= {(q, SYMBOLS[(q + 7) % WIDTH]): 0 for q in range(SIZE - 1)}
CLIMB = tuple(SYMBOLS[q % WIDTH] for q in range(SIZE - 1))


@pytest.fixture(scope="module")
def ladder():
    return DFA.from_edges(SYMBOLS, EDGES, [SIZE - 1]).minimize()


def test_every_state_is_kept_and_no_regex_is_found(ladder):
    assert ladder.num_states == SIZE and ladder.accepts(CLIMB)
    assert "20,000 states" in to_regex(ladder).reason


def test_a_difference_at_the_far_end_is_found(ladder):
    other = DFA.from_edges(SYMBOLS, EDGES | {(SIZE - 1, "e0001"): SIZE - 1}, [SIZE - 1]).minimize()
    found = differences(ladder, other, 1)
    assert (found.only_first, found.only_second) == ((), ((*CLIMB, "e0001"),))
    assert other.difference(ladder) == (*CLIMB, "e0001")


def test_a_regex_is_compared(ladder):
    found = differences(*with_regex(ladder, Pattern("(e0000)*"), 1), 1)
    assert (found.only_first, found.only_second) == ((tuple(spell(SYMBOLS, CLIMB)),), ((),))


def test_att_text_reads_back_through_an_epsilon_edge(ladder):
    again = att.parse_att("99999\t0\t<eps>\t<eps>\n" + att.to_att(ladder))
    np.testing.assert_array_equal(again.minimize().delta, ladder.delta)


def test_dot_leaves_the_sink_out(ladder):
    text = aalpy_dot.to_aalpy_dot(ladder)
    assert text.count("->") == len(EDGES) + 1
    np.testing.assert_array_equal(aalpy_dot.parse_aalpy_dot(text).minimize().delta, ladder.delta)


def test_json_lists_only_the_edges(ladder):
    text = json.dumps(json_format.to_json(ladder))
    data = json.loads(text)
    assert len(text) < 100 * SIZE and data["delta"][0] == {"*": SIZE, "0": 1, "7": 0}
    np.testing.assert_array_equal(json_format.from_json(data).delta, ladder.delta)


def test_sparse_and_full_rows_of_a_pdfa_read_back_exactly():
    rng = np.random.default_rng(0)
    allowed = rng.random((2_000, WIDTH + 1)) < 0.002
    weights = allowed * rng.random(allowed.shape) + 1e-6
    weights[5] = rng.random(WIDTH + 1)
    delta = np.where(allowed[:, :-1], rng.integers(2_000, size=(2_000, WIDTH)), 0)
    pdfa = PDFA(SYMBOLS, delta, weights / weights.sum(axis=1, keepdims=True), allowed)
    data = json.loads(json.dumps(json_format.to_json(pdfa)))
    assert [type(row) for row in data["probs"][4:6]] == [dict, list]
    again = json_format.from_json(data)
    for name in ("delta", "probs", "allowed"):
        np.testing.assert_array_equal(getattr(again, name), getattr(pdfa, name))


@pytest.mark.parametrize(
    "row", [{"0": 0}, {"*": 0, "2": 0}, {"*": 0, "-1": 0}, {"*": 0, "a": 0}, {"*": "0"}, {"*": 0.5}]
)
def test_a_damaged_sparse_row_is_refused(row):
    data = {"kind": "dfa", "symbols": ["a", "b"], "delta": [row], "accepting": [True]}
    with pytest.raises(ValueError, match='"delta"'):
        json_format.from_json(data)
