"""Training acceptors: the network in its two forms, checkpoints, and `--method=lstar`."""

import contextlib
import io
import itertools
import json
import os
import pathlib
import re
import shutil
import time

import jax
import numpy as np
import pytest

import lamfa_jax
from lamfa_jax import DFA
from lamfa_jax.cli.main import main
from lamfa_jax.data.labelled import LabelledConfig, make_labelled
from lamfa_jax.models.acceptor_api import fit_acceptor, load_acceptor, train_acceptor
from lamfa_jax.models.config import ModelConfig, TrainConfig
from lamfa_jax.models.labels import BEGIN, Packing, Words, acceptor_network
from lamfa_jax.models.networks import Architecture
from lamfa_jax.models.recurrent import Stepper

STORED = pathlib.Path(__file__).parents[1] / "stored"


def accepts(acceptor, word):
    state = acceptor.initial_state[None]
    for symbol in word:
        state = acceptor.step(state, np.array([acceptor.symbols.index(symbol)]))
    return bool(acceptor.accepts(state)[0])


def words_up_to(symbols, length):
    return ["".join(x) for n in range(length + 1) for x in itertools.product(symbols, repeat=n)]


def run(*args):
    """The rows that the program prints, leaving this process's JAX settings alone."""
    with pytest.MonkeyPatch.context() as patch, contextlib.redirect_stdout(io.StringIO()) as out:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", os.environ.get("JAX_COMPILATION_CACHE_DIR", ""))
        assert main(["run", "--method=lstar", *args]) == 0
    return {line[:10].strip(): line[10:] for line in out.getvalue().splitlines()}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """The folder of checkpoints, the run's folder, and the output of one real run."""
    cache, folder = tmp_path_factory.mktemp("cache"), tmp_path_factory.mktemp("run")
    flags = ["--dataset=tomita4", "--max_states=20", f"--checkpoint_dir={cache}"]
    return cache, folder, run(*flags, f"--out_dir={folder}")


def test_a_run_finds_the_language_and_saves_it(first_run):
    _, folder, shown = first_run
    for text in words_up_to("01", 8):
        assert bool(re.fullmatch(shown["regex"], text)) == ("000" not in text)
    assert shown["truth"].startswith("exact") and shown["examples"].startswith("'' and '000'")
    assert re.fullmatch(r"the network is right on 100% of [\d,]+ .* on 100%", shown["test"])
    assert lamfa_jax.load_result(folder).regex == shown["regex"]
    saved = json.loads((folder / "result.json").read_bytes())
    assert saved["score"]["exact"] and saved["training"]["steps"] < 4000
    flags = json.loads((folder / "flags.json").read_bytes())
    assert (flags["model"], flags["time_limit"]) == ("lstm", 50) and "num_samples" not in flags


def test_python_reuses_the_programs_model(first_run):
    acceptor = train_acceptor("tomita4", checkpoint_dir=first_run[0])
    assert (acceptor.origin, acceptor.test_accuracy) == ("reused", 1)
    assert acceptor.starting_examples == ((), ("0", "0", "0"))
    assert {*acceptor.starting_examples} < {*acceptor.examples}


def test_an_interrupted_run_resumes_to_the_same_parameters(first_run, tmp_path, monkeypatch):
    def interrupt(stage, done, total):
        if done == 200:  # The next round is the only one that takes long enough to be saved.
            now[0] += 60
        if done == 400:
            raise KeyboardInterrupt

    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    job = make_labelled(LabelledConfig("tomita4")), ModelConfig("lstm"), TrainConfig(), tmp_path
    with pytest.raises(KeyboardInterrupt):
        fit_acceptor(*job, interrupt)
    seen = []
    resumed = fit_acceptor(*job, lambda stage, done, total: seen.append(done))
    whole = train_acceptor("tomita4", checkpoint_dir=first_run[0])
    assert (resumed.origin, seen[:2]) == ("resumed", [0, 400])
    jax.tree.map(np.testing.assert_array_equal, resumed.params, whole.params)


def test_a_failed_attempt_is_followed_by_another_and_is_owned_up_to():
    data = make_labelled(LabelledConfig("tomita4"))
    config = TrainConfig(steps=3, restarts=1, learning_rate=1e-6)
    acceptor = fit_acceptor(data, ModelConfig("lstm"), config)
    wrong = sum(accepts(acceptor, word) != label for word, label in data.test.items())
    assert acceptor.figures.steps == 6 and acceptor.figures.test_errors == wrong > 100


def test_a_file_that_teaches_another_rule_gives_the_wrong_strings(tmp_path):
    file = tmp_path / "words.txt"
    file.write_text("".join(f"{text}:{'bb' not in text}\n" for text in words_up_to("ab", 8)))
    flags = [f"--data={file}", "--model=gru", "--width=8", "--checkpoint_dir=", "--max_states=20"]
    flags = (*flags, "--lstar_effort=2")
    shown = run(*flags, "--lstar_intended=(a|ba)*", f"--out_dir={tmp_path / 'run'}")
    assert lamfa_jax.load_result(tmp_path / "run").settings.effort == 2
    assert shown["labels"] == "142 accepted: true; 369 rejected: false"
    assert shown["truth"].startswith("differs: the automaton wrongly accepts 'b'")
    result = lamfa_jax.load_result(tmp_path / "run")
    assert (result.faults[0].word, result.faults[0].accepted) == (("b",), True)
    assert any(dfa.difference(DFA.from_regex("(a|ba)*b?")) is None for dfa in result.hypotheses)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("run --dataset=tomita3", "needs --method=lstar"),
        ("run --lstar_method=paper", "needs --method=lstar"),
        ("watch --method=lstar", "for `lamfa run` alone"),
        ("run --method=lstar --dataset=tomita8", "tomita7.*parity0"),
        ("run --method=lstar --model=gpt_nano", "one of lstm, gru"),
        ("run --method=lstar --select=faithful", "--select does not apply"),
        ("run --method=lstar --paper_k=3", "--paper_k does not apply"),
        ("run --method=lstar --lstar_method=best", "lstar_method must be"),
        ("run --method=lstar --lstar_effort=0", "lstar_effort must be"),
        ("run --method=lstar --lstar_intended=a", "needs --data"),
        ("run --method=lstar --column=word", "needs --data"),
        ("run --method=lstar --time_limit=nan", "time_limit must be"),
        ("run --method=lstar --max_states=0", "max_states must be .* to 20,000"),
        ("run --method=lstar --regex=a{9} --max_len=5", "raise max_len"),
        ("run --method=lstar --num_strings=100000000", "passes the limit"),
        ("run --method=lstar --data=pyproject.toml", "has no label"),
        ("run --method=lstar --out_dir=", "name is empty"),
    ],
)
def test_bad_input_gets_one_line_before_training(tmp_path, capsys, args, cause):
    assert main([*args.split(), f"--checkpoint_dir={tmp_path}"]) == 2
    assert not any(tmp_path.iterdir())
    out, err = capsys.readouterr()
    assert out == "" and re.fullmatch(f"lamfa: error: .*{cause}.*\n", err)


@pytest.mark.parametrize("family", ["lstm", "gru"])
def test_numpy_steps_agree_with_flax_on_packed_words(family):
    rng, shape = np.random.default_rng(0), Architecture(family, 5, 2, ("a", "b"))
    network, texts = acceptor_network(shape), words_up_to("ab", 5)
    ((tokens, ends),) = Packing(9, 80).each(Words.of(dict.fromkeys(texts, True), shape.symbols))
    blank = jax.eval_shape(network.init, jax.random.key(0), tokens)
    params = jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype(np.float32), blank)
    logits = np.asarray(jax.jit(network.apply)(params, tokens.T)[0])[..., 0].T[ends >= 0]
    middle = np.sort(logits)[30:32].mean()
    params["params"]["head"]["bias"] -= middle
    stepper = Stepper(network, params)
    stepper.symbols = shape.symbols
    assert sorted(ends[ends >= 0]) == list(range(len(texts)))
    assert [accepts(stepper, texts[i]) for i in ends[ends >= 0]] == list(logits > middle)


@pytest.mark.parametrize("seed", range(10))
def test_packing_holds_every_word_once_and_whole(seed):
    rng = np.random.default_rng(seed)
    texts = list({"".join(rng.choice(["a", "b"], rng.integers(40))): 0 for _ in range(100)})
    words, found = Words.of(dict.fromkeys(texts, True), "ab"), []
    for tokens, ends in Packing.holding(words, rng.integers(1, 30), words.sizes.max()).each(words):
        for at, row in np.argwhere(ends >= 0):
            read = "".join("|ab"[token] for token in tokens[: at + 1, row])
            found.append((ends[at, row], read[read.rindex("|ab"[BEGIN]) + 1 :]))
    assert sorted(found) == list(enumerate(texts))


@pytest.mark.parametrize("family", ["lstm", "gru"])
def test_a_stored_acceptor_still_opens(family):
    acceptor = load_acceptor(STORED / "acceptor_v1" / family)
    assert [x for x in words_up_to("ab", 4) if accepts(acceptor, x)] == ["ab", "abb", "abbb"]


def test_a_newer_or_another_kind_of_checkpoint_is_refused(tmp_path):
    folder = shutil.copytree(STORED / "acceptor_v1" / "gru", tmp_path / "run")
    record = folder / "finished" / "record.json"
    record.write_text(json.dumps(json.loads(record.read_bytes()) | {"acceptor_version": 2}))
    with pytest.raises(ValueError, match=r"version 2.*upgrade"):
        load_acceptor(folder)
    with pytest.raises(ValueError, match="not an acceptor's"):
        load_acceptor(STORED / "checkpoint_v1" / "gru")
