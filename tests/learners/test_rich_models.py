"""Models of real data: many states, and steps of every probability, with no gap to cut at."""

import numpy as np
import pytest

from lamfa_jax import PDFA, extract_dfa
from lamfa_jax.teachers.known import play


def rich(seed, states=40, symbols=6):
    rng = np.random.default_rng(seed)
    steps = rng.dirichlet([0.3] * symbols, states)
    stop = np.where(np.arange(states) % 4 == 3, 0.3, 1e-6)[:, None]
    probs = np.column_stack([steps * (1 - stop), stop])
    delta = rng.integers(states, size=(states, symbols))
    return PDFA(tuple("abcdef"[:symbols]), delta, probs, probs > 0)


def walks(source, count=500):
    rng = np.random.default_rng(0)
    for _ in range(count):
        state, word = 0, []
        while (step := rng.choice(len(source.symbols) + 1, p=source.probs[state])) < 6:
            word.append(source.symbols[step])
            state = source.delta[state, step]
        yield word


@pytest.mark.parametrize("seed", range(2))
def test_a_faithful_automaton_finds_the_source_behind_the_noise(seed):
    source = rich(seed)
    result = extract_dfa(*play(source, jitter=0.2), select="faithful", min_prob=0.0005)
    words = list(walks(source))
    best, ours = (-sum(map(pdfa.log_prob, words)) for pdfa in (source, result.pdfa))
    assert ours < 1.02 * best and result.pdfa.num_states <= source.num_states + 2
    assert np.mean([result.dfa.accepts(word) for word in words]) > 0.98


def test_the_rule_keeps_the_common_strings_and_the_cut_that_was_asked_for():
    source = rich(2)
    result = extract_dfa(*play(source, jitter=0.5), min_prob=0.0005)
    assert result.cuts == pytest.approx([0.0005] * 7)
    assert np.mean([result.dfa.accepts(word) for word in walks(source)]) > 0.9
