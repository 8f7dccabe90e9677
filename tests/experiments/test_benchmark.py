import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from experiments.benchmarks import baseline, hdfs, mlregtest, pautomac, protocols, targets, trained
from experiments.benchmarks.cases import Case, step_log_probs
from lamfa_jax import DFA, PDFA, LanguageModel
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
    assert Case(*play(even), even, {"max_len": 8}).run("auto")["outcome"] == "exact"
    record = Case(*play(even), other, {"max_len": 8}).run("auto")
    assert (record["outcome"], record["word"], record["states"]) == ("differs", "a a a a a", 2)


def test_the_margin_is_the_faintest_legal_step_over_the_likeliest_illegal_one():
    truth = DFA.from_regex("ab")
    probs = np.array([[0.9, 0.09, 0.01], [0.05, 0.9, 0.05], [0.1, 0.1, 0.8], [0.4, 0.4, 0.2]])
    model = play(PDFA(truth.symbols, truth.delta, probs, probs > 0), jitter=0)
    by_symbol = probs[:3] / np.sqrt(probs[:3].mean(axis=0))
    assert by_symbol[2, 2] / by_symbol[2, 0] > 0.8 / 0.1
    expected = by_symbol.diagonal().min() / by_symbol[2, 0]
    assert trained.margin(model, truth, [("a", "b")]) == pytest.approx(expected, rel=1e-3)
    assert trained.margin(model, truth, [("a",)]) == 0


def test_a_tilted_walk_shows_a_state_that_the_uniform_walk_does_not():
    truth = DFA.from_regex("a{7}d|a{0,6}[bcd]")
    assert mlregtest.has_rare_state(truth)
    assert mlregtest.tilted_dataset(truth).train.count((*"a" * 7, "d")) > 1_000
    assert not mlregtest.has_rare_state(DFA.from_regex("[ab]*a"))


@pytest.mark.parametrize(
    ("old", "new", "kinds"),
    [
        ("exact regular", "exact regular", []),
        ("exact regular", "exact approximate", ["loss"]),
        ("exact approximate", "differs approximate", ["loss"]),
        ("differs approximate", "differs regular", ["loss"]),
        ("differs regular", "misleading regular", ["loss"]),
        ("differs approximate", "error none", ["loss"]),
        ("close approximate", "close regular", []),
        ("differs regular", "listed approximate", ["gain"]),
    ],
)
def test_outcomes_and_verdicts_are_ranked(old, new, kinds):
    records = (dict(zip(("outcome", "verdict"), x.split(), strict=True)) for x in (old, new))
    assert [kind for kind, _ in baseline.changes(*records)] == kinds


@pytest.mark.parametrize(
    ("excess", "kinds"), [(0.0105, []), (0.012, ["loss"]), (0.008, ["gain"]), (np.nan, ["loss"])]
)
def test_a_figure_counts_beyond_its_tolerance(excess, kinds):
    assert [kind for kind, _ in baseline.changes({"excess": 0.01}, {"excess": excess})] == kinds


def test_the_command_writes_records_and_fails_on_a_loss(tmp_path):
    was = {"table": "divisibility", "case": "by3", "method": "kmeans", "seconds": 1}
    (tmp_path / "old").write_text(json.dumps(was | {"outcome": "exact", "verdict": "regular"}))
    flags = ["--tables=divisibility", "--cases=by3", "--methods=kmeans"]
    flags += [f"--baseline={tmp_path / 'old'}", f"--out={tmp_path / 'new'}"]
    command = [sys.executable, "-m", "experiments.benchmark", *flags]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    # From logits alone, the paper's clusters cannot tell the remainders 1 and 2 apart.
    assert "| loss | divisibility/by3 (kmeans) | exact, regular -> " in done.stdout
    (record,) = baseline.read_records(tmp_path / "new")
    assert (record["case"], record["true_states"]) == ("by3", 3) and record["seconds"] > 0


def test_kv_learns_a_mealy_machine_from_the_model_that_it_plays(tmp_path):
    edges = ["0 1 a/x", "0 0 b/x", "1 2 a/x", "1 0 b/x", "2 2 a/y", "2 0 b/x"]
    lines = [f's{n} [label="s{n}"];' for n in range(3)]
    lines += ['s{} -> s{} [label="{}"];'.format(*edge.split()) for edge in edges]
    lines += ['__start0 [label="" shape="none"];', "__start0 -> s0;"]
    (tmp_path / "m.dot").write_text("\n".join(["digraph g {", *lines, "}"]))
    case = protocols.machine(tmp_path / "m.dot")
    assert case.truth.accepts(["a/x", "a/x", "a/y"]) and not case.truth.accepts(["a/x", "a/y"])
    record = protocols.run_kv(case)
    assert (record["outcome"], record["states"]) == ("exact", 3)


def test_a_source_automaton_starts_where_its_file_says(tmp_path):
    (tmp_path / "model").write_text(
        "I: (state)\n\t(1) 1.0\nF: (state)\n\t(0) 0.25\n"
        "S: (state,symbol) \n\t(0,0) 1.0\n\t(1,0) 0.4\n\t(1,1) 0.6\n"
        "T: (state,symbol,state) \n\t(0,0,1) 1.0\n\t(1,0,1) 1.0\n\t(1,1,0) 1.0\n"
    )
    source = pautomac.read_source(tmp_path / "model", "01")
    assert np.exp(source.log_prob("0101")) == pytest.approx(0.4 * 0.6 * 0.75 * 0.6 * 0.25)


def test_perplexity_normalises_over_the_test_set(tmp_path):
    (tmp_path / "words").write_bytes(b"2 3\r\n2 0 2\r\n0\r\n")
    assert pautomac.read_words(tmp_path / "words") == [("0", "2"), ()]
    assert pautomac.perplexity(np.array([0.5, 0.5]), [-9.0, -9.0]) == pytest.approx(2)
    assert pautomac.perplexity(np.array([0.5, 0.5]), np.log([1, 3])) == pytest.approx(4 / 3**0.5)


def test_the_other_detectors_of_anomalies():
    train, words = [tuple("abc"), tuple("bcb")], [tuple(w) for w in ("abc", "abcb", "ab", "c")]
    assert hdfs.unseen_ngram_share(train, words, 2) == 1 / 4
    assert hdfs.unseen_ngram_share(train, words, 4) == 3 / 4
    ids = {"symbols": (None, None, "a", "b"), "bos_id": 1, "eos_id": 0}
    uniform = LanguageModel(lambda _, tokens: np.zeros((*tokens.shape, 4)), **ids)
    assert hdfs.network_peaks((None, uniform), words[1:3]) == pytest.approx([np.inf, np.log(4)])
