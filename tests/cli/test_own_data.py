"""Training on a user's sequences, from the file to the verdict on new ones."""

import collections
import contextlib
import dataclasses
import io
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import lamfa_jax
from lamfa_jax import DFA
from lamfa_jax.cli import data_report, flag_groups, run
from lamfa_jax.cli.main import main
from lamfa_jax.cli.run_language_model import LanguageModelJob
from lamfa_jax.data import dataset
from lamfa_jax.data.dataset import DataConfig, make_dataset
from lamfa_jax.data.sequences import read_sequences
from lamfa_jax.models.api import ModelConfig, TrainConfig, fit, run_settings
from lamfa_jax.models.config import PRESETS
from lamfa_jax.models.corpus import Text, every_word, maximal_words
from lamfa_jax.models.networks import Architecture
from lamfa_jax.models.recipe import make_plan
from tests.example_results import parity_result

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs" / "your-data.md").read_text("utf-8")


@pytest.fixture
def folder(cache, monkeypatch):
    """A folder to work in, with a tenth of the usual training."""
    brief = dataclasses.replace(PRESETS["lstm_small"], steps=300, restarts=0)
    monkeypatch.setitem(PRESETS, "lstm_small", brief)
    return cache


def split(words, **options):
    return make_dataset(DataConfig(sequences=read_sequences(words), **options))


def shell(command, monkeypatch):
    """What a command of the guide prints, with `lamfa` run in this process."""
    before, found, args = command.partition("lamfa ")
    piped = subprocess.run(before.rstrip("| "), shell=True, capture_output=True, check=True).stdout
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
    with (
        contextlib.redirect_stdout(io.StringIO()) as output,
        contextlib.redirect_stderr(output),
    ):
        assert not found or main(shlex.split(args)) in (0, 1), output.getvalue()
    return output.getvalue()


def steady(text):
    """The lines that depend on the data and the rule, less the figures that depend on training."""
    lines = re.findall(
        r'^(?:read|data|rule|regex|outliers|saved|flagged| *line|\{"line).*', text, re.M
    )
    return [re.sub(r"\d+\.\d+(?![\d%])", "", line) for line in lines]


def test_the_guide_runs_as_printed(folder, monkeypatch):
    blocks = re.findall(r"```(\w+)\n(.*?)```", GUIDE, re.S)
    assert {kind for kind, _ in blocks} == {"python", "console"}
    for kind, block in blocks:
        if kind == "python":
            exec(block, {})
            continue
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M):
            assert steady(shell(command, monkeypatch)) == steady(shown)
    truth = {(0, "open"): 1, (1, "read"): 1, (1, "write"): 2, (2, "sync"): 1, (1, "close"): 3}
    dfa = lamfa_jax.load_result("runs/sessions").dfa
    assert dfa.difference(DFA.from_edges(dfa.symbols, truth, [3])) is None


def test_a_labelled_log_is_run_and_then_checked_with_no_flags(folder, capsys):
    blocks = [("a b", 1)] * 150 + [("a c b", 1)] * 149 + [("a " * 9 + "é", 1), ("b a", 0)]
    rows = [f"{n};{e};{label}\n" for n, (text, label) in enumerate(blocks) for e in text.split()]
    Path("log.csv").write_text("id;event;label\n" + "".join(rows), "utf-16")
    flags = "--data=log.csv --group_by=id --max_len=3 --min_prob=0.05 --out_dir=run"
    assert main(["run", *flags.split(), "--num_samples=500"]) == 0
    out = capsys.readouterr().out
    assert "grouped by 'id'" in out and "the 300 labelled 1, and not the other 1" in out
    assert "1 longer than max_len" in out
    figures = json.loads(Path("run/result.json").read_bytes())["data"]
    held_out = [json.loads(line) for line in Path("run/held_out.jsonl").read_bytes().splitlines()]
    odd = sum("é" in word for word in held_out)
    assert (figures["trained"], figures["held_out"], len(held_out)) == (240, 60, 60)
    assert (figures["trained_rejected"], figures["held_out_rejected"]) == (1 - odd, odd)
    assert f"{(1 - odd) / 240:.2%} of the 240 sequences trained on".replace("0.00", "0") in out
    assert main(["check", "run", "log.csv", "--output=jsonl"]) == 1
    flagged = [json.loads(line)["group"] for line in capsys.readouterr().out.splitlines()]
    assert flagged == ["299", "300"]


@pytest.mark.parametrize(
    ("odd", "asked", "kept"), [("b", False, False), ("bb", True, True), ("bcc", True, False)]
)
def test_a_low_cut_is_tried_if_many_lines_are_rejected_and_kept_if_it_pays(odd, asked, kept):
    first, second = (parity_result(dfa=DFA.from_regex(p), cut=0.01) for p in ("a", "a|b"))
    calls = []
    words = [("a",)] * 100 + [(symbol,) for symbol in odd]
    chosen = data_report.keeping_rare_steps(first, words, lambda **x: calls.append(x) or second)
    assert (bool(calls), chosen is second) == (asked, kept)


@pytest.mark.parametrize(("stop", "limits"), [("converged", [15.0]), ("time_limit", [])])
def test_the_low_cut_gets_only_the_time_that_is_left(stop, limits):
    first = parity_result(dfa=DFA.from_regex("a"), time_limit=60.0, seconds=45.0, stop_reason=stop)
    unfinished, calls = parity_result(dfa=DFA.from_regex("[ab]*"), stop_reason="time_limit"), []
    chosen = data_report.keeping_rare_steps(first, ["b"], lambda **x: calls.append(x) or unfinished)
    assert chosen is first and [call["time_limit"] for call in calls] == limits


def test_a_stored_run_on_a_file_still_checks(tmp_path, capsys):
    (tmp_path / "new").write_text("note,text\nx,a-b\ny,a-a\n")
    stored = ROOT / "tests" / "stored" / "data_run_v1"
    assert main(["check", str(stored), str(tmp_path / "new"), "--false_alarm_rate=0.1"]) == 1
    out, err = capsys.readouterr()
    assert re.fullmatch(r"line 3, position 2: forbidden step 'a'; expected 'b'.*\n", out)
    assert "0 of 10 held-out" in err


@pytest.mark.parametrize("layout", ["maximal", "soft", "hard"])
def test_a_long_word_teaches_its_prefix_and_no_ending(layout):
    words, max_len = ["", "ab", "aba", "abab", "abaab", "ababab", "bbbbbbb", "bbbb"], 3
    expected = collections.Counter()
    for word in words:
        for n in range(min(len(word), max_len) + 1):
            expected[word[:n], word[n : n + 1]] += 1 / len(words)
    text = Text(words, "ab", max_len)
    if layout == "maximal":
        corpus = maximal_words(text, max_len + 1)
    else:
        corpus = every_word(text, max_len + 1, soft=layout == "soft")
    names, taught, prefix = ["", None, "a", "b"], collections.Counter(), ""
    for token, target, weight in zip(*map(np.ravel, corpus[:3]), strict=True):
        prefix = "" if names[token] is None else prefix + names[token]
        for name, share in zip(names, corpus.distributions[target], strict=True):
            taught[prefix, name] += weight * share
    assert +taught == pytest.approx(expected)


def test_a_gpt_learns_no_ending_where_its_lines_were_cut():
    data = split(["ab" * 20] * 30, max_len=4)
    trained = fit(data, ModelConfig("gpt_tiny"), TrainConfig(steps=200, restarts=0))
    logits, _ = trained.apply_fn(trained.params, np.array([[1, 2, 3, 2, 3]]))
    assert jax.nn.softmax(logits)[0, -1, 2] > 0.9


def test_another_cut_is_another_checkpoint():
    def settings(max_len):
        data, model = split(["ab" * 3] * 5, max_len=max_len), ModelConfig("lstm")
        plan = make_plan(TrainConfig(), model.preset, data.train)
        return run_settings(data, Architecture.of(model, data.symbols, max_len), plan)

    assert settings(4) != settings(5) != settings(6) == settings(7)


@pytest.mark.parametrize(
    ("lengths", "max_len"),
    [([3, 40], 40), ([5] * 999 + [5000], 88), ([100] * 999 + [5000], 200), ([900] * 9, 512)],
)
def test_max_len_comes_from_the_data(lengths, max_len):
    data = split(["a" * length for length in lengths])
    assert data.max_len == max_len
    assert sorted(map(len, data.train + data.validation)) == lengths


def read_job(args):
    return LanguageModelJob(flag_groups.parse(run.GROUPS, args))


def test_the_model_suits_the_data_unless_it_is_named(folder):
    wide = np.random.default_rng(0).integers(50, size=(6000, 20))
    np.savetxt("wide", wide, "%d")
    np.savetxt("short", wide[:1000], "%d")
    assert read_job(["--data=wide"]).model.name == "lstm_medium"
    job = read_job(["--data=short"])
    assert job.model.name == job.flags["model"] == "lstm_small"
    assert make_dataset(job.data).symbols == tuple(map(str, range(50)))
    assert read_job(["--data=short", "--model=gpt_nano"]).model.name == "gpt_nano"


def test_data_that_training_could_not_hold_is_refused(monkeypatch):
    monkeypatch.setattr(dataset, "MAX_TARGET_CELLS", 5)
    with pytest.raises(ValueError, match="3 distinct sequences times 2 symbols"):
        split(["a", "b", "ab"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": ["ab"], "dataset": "div3"}, "either data or dataset"),
        ({"data": "abba"}, "cannot read 'abba'"),
        ({"data": ["ab"], "reading": {}}, "the path of a file"),
        ({"data": "x", "reading": {"colum": "a"}}, "keys among.*column"),
    ],
)
def test_train_model_names_a_bad_argument(arguments, message):
    with pytest.raises(ValueError, match=message):
        lamfa_jax.train_model(**arguments)
