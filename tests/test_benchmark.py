import numpy as np
import pytest

from experiments.benchmarks import mlregtest, pautomac, targets
from experiments.benchmarks.runs import Bench, step_log_probs
from experiments.benchmarks.trained import network_valid_rate
from lamfa_jax import DFA
from lamfa_jax.teachers.known import play, uniform_walk


def test_a_played_automaton_has_the_stated_floor_and_jitter():
    truth = targets.divisible_by(3)
    words = [tuple(f"{3 * n:b}") for n in range(300, 600)]
    walk = uniform_walk(truth)
    clean, noisy = (step_log_probs(play(truth, jitter=j), words) for j in (0, 0.05))
    assert [s.sum() for s in clean] == pytest.approx(list(map(walk.log_prob, words)), abs=1e-3)
    # Normalising over three equally likely steps leaves two thirds of the variance.
    endings = np.array([a[-1] - b[-1] for a, b in zip(clean, noisy, strict=True)])
    assert endings.std() == pytest.approx(0.05 * np.sqrt(2 / 3), rel=0.15)
    assert np.exp(step_log_probs(play(truth, jitter=0), ["1"])[0][-1]) == pytest.approx(1e-5, 0.01)


@pytest.mark.parametrize("seed", range(5))
def test_a_planted_fault_is_rare_shallow_and_alone(seed):
    rng, planted = np.random.default_rng(seed), None
    while planted is None:
        sound = targets.random_dfa(rng, (5, 20), (2, 4))
        planted = targets.plant_fault(rng, sound)
    faulty, prefix = planted
    assert len(prefix) <= 12
    assert faulty.difference(sound)[: len(prefix)] == prefix
    walk, state, chance = uniform_walk(sound), 0, 1.0
    for column in map(sound.symbols.index, prefix):
        state, chance = sound.delta[state, column], chance * walk.probs[state, column]
    assert 0 < chance < 1e-5


def test_a_run_is_scored_against_the_truth_and_the_model():
    even, other = DFA.from_regex("(aa)*"), DFA.from_regex("(aa)*|a{5}")
    bench = Bench(["auto"], 0, None, None)
    assert bench.run(play(even), even, max_len=8)[0].exact
    (run,) = bench.run(play(even), other, max_len=8)
    assert (run.difference, run.misleading) == (("a",) * 5, False)
    # Of the non-empty words of (aa)*, half are "aa".
    assert network_valid_rate(play(even, jitter=0), DFA.from_regex("aa")) == pytest.approx(
        0.5, 0.05
    )


def test_a_tilted_walk_shows_a_state_that_the_uniform_walk_does_not():
    truth = DFA.from_regex("a{7}d|a{0,6}[bcd]")
    found = mlregtest.datasets("chain", truth)
    counts = {walk: data.train.count((*"a" * 7, "d")) for walk, data in found.items()}
    assert counts["uniform"] < 10 < 1_000 < counts["tilted"]
    assert list(mlregtest.datasets("plain", DFA.from_regex("[ab]*a"))) == ["uniform"]


def test_perplexity_normalises_over_the_test_set(tmp_path):
    (tmp_path / "words").write_bytes(b"2 3\r\n2 0 2\r\n0\r\n")
    assert pautomac.read_words(tmp_path / "words") == [("0", "2"), ()]
    assert pautomac.perplexity(np.array([0.5, 0.5]), [-9.0, -9.0]) == pytest.approx(2)
    assert pautomac.perplexity(np.array([0.5, 0.5]), np.log([1, 3])) == pytest.approx(4 / 3**0.5)
