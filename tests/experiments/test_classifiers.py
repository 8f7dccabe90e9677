"""The benchmark of L* runs without its public data, and scores what it says."""

import pytest

from experiments.classifiers import comparison, faults
from experiments.classifiers.methods import METHODS
from experiments.classifiers.networks import BRACKETS, Network
from lamfa_jax import DFA
from tests.acceptors_playing import brackets, drifting

RULE = DFA.from_regex("(0|10*1)*")


def test_every_method_is_scored_against_the_target_and_the_network(capsys):
    pytest.importorskip("aalpy")
    names = list(METHODS)
    networks = [
        Network("sound", drifting(RULE), RULE),
        Network("faulty", drifting(DFA.from_regex("(0|10*1)*|0000000001")), RULE),
    ]
    scores = comparison.print_comparison("Two", networks, names, 60, 0)
    sound, faulty = scores["auto"]
    assert (sound.is_target, sound.passed_target, sound.found_error) == (True, False, False)
    assert (faulty.is_target, faulty.passed_target, faulty.found_error) == (False, True, True)
    assert set(faulty.agreement.values()) == {1.0}
    for name in ("aalpy", "paper", "random", "kmeans"):
        assert scores[name][0].is_target and scores[name][0].outcome.steps > 0
    assert "| **Default** | 1 | 2 | 1 | 2 |" in capsys.readouterr().out


def test_the_faults_table_gives_the_depths(capsys):
    counter = brackets(BRACKETS)
    shallow = type(counter)(
        BRACKETS, [0], lambda h, a: counter.step(h, a).clip(-1, 3), counter.accepts
    )
    faults.print_faults([Network("shallow", shallow, None)], 60, 0)
    assert capsys.readouterr().out.splitlines()[-1].endswith("| `(((()))` | accepts | 1, 2, 3 |")
