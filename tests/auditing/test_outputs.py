"""An audit saved, drawn, followed over training, and run as a command."""

import dataclasses
import json
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest

from lamfa_jax import audit, load_result, load_timeline, watch
from lamfa_jax.cli.main import main
from lamfa_jax.results.records import encode
from tests.cli.conftest import cache  # noqa: F401
from tests.playing import table_model

STORED = Path(__file__).parents[1] / "stored" / "audit_v1"
ODD = '<b>"&amp;\\'
TRAINING = ["--dataset=end0", "--model=lstm", "--num_strings=300", "--steps=20", "--restarts=0"]


@pytest.fixture(scope="module")
def result():
    model = table_model([[0, 0, 1, 0], [1, 1, 1, 0]], [[0.5, 0, 0.5, 0], [0, 0, 0.01, 0.99]])
    edges = [("home", "a", ODD), (ODD, "<b>", "home"), ("home", "<b>", "home")]
    return audit(None, model, edges, accepting="home", symbols=[None, None, "a", "<b>"])


def test_it_saves_and_loads_whole(result, tmp_path):
    result.save(tmp_path)
    loaded = load_result(tmp_path)
    assert encode(loaded.index_fields()) == encode(result.index_fields())
    assert (loaded.violations, loaded.summary()) == (result.violations, result.summary())
    assert isinstance(loaded.conformance_bounds, tuple)


def test_the_stored_example_opens():
    stored = load_result(STORED)
    assert stored.conformance == pytest.approx(0.5 / (1 - 0.5 * 0.99), rel=1e-5)
    assert [(stored.state_names[x.state], x.symbol) for x in stored.false_edges] == [("away", "a")]
    assert [(stored.state_names[x.state], x.symbol) for x in stored.missing_edges] == [
        ("home", "b")
    ]
    assert stored.violations[0].word == ("a", "a", "b")


def test_a_damaged_file_is_named(result, tmp_path):
    result.save(tmp_path)
    data = json.loads((tmp_path / "result.json").read_bytes())
    data["false_edges"][0]["state"] = 99
    (tmp_path / "result.json").write_text(json.dumps(data))
    with pytest.raises(ValueError, match=r"result\.json is damaged"):
        load_result(tmp_path)


def test_the_picture_marks_both_kinds_and_keeps_names_as_text(result):
    pictures = result.pictures()
    texts = {x.text for x in ET.fromstring(pictures["audit.svg"]).iter() if x.tag.endswith("text")}
    assert {ODD, "a 0.01", "<b> 0"} <= texts
    assert '<b>"' not in pictures["report.html"] + result._repr_html_()
    assert "&lt;b&gt;" in pictures["report.html"]


def test_a_large_rule_is_drawn_around_its_heaviest_false_edge():
    size = 600
    probs = np.tile([0.001, 0, 0.999, 0], (size, 1))
    probs[550] = 0, 0, 0.5, 0.5
    model = table_model(np.tile((np.arange(size)[:, None] + 1) % size, 4), probs)
    ring = [(f"q{n}", "a", f"q{(n + 1) % size}") for n in range(size)]
    found = audit(None, model, ring, symbols=[None, None, "a", "b"], max_len=560, num_samples=1)
    picture = dataclasses.replace(found, missing_edges=()).pictures()["audit.svg"]
    assert ">q550<" in picture
    assert "500 of 600 states" in picture


def test_watch_audits_each_checkpoint(tmp_path):
    bigrams = np.array([[0, 0, 0, 0], [0, 0, 12, 0], [0, 0, 0, 12], [12, 0, 12, 0]], float)
    checkpoints, symbols = {0: 0 * bigrams, 500: bigrams}, [None, None, "a", "b"]
    edges = iter([(0, "a", 1), (1, "b", 2), (2, "a", 1)])
    options = {"symbols": symbols, "max_len": 30, "select": "simple", "accepting": [2]}
    timeline = watch(checkpoints, lambda p, tokens: p[tokens], intended=edges, **options)
    before, after = (moment.audit for moment in timeline.moments)
    assert before.conformance == pytest.approx(1 / 60, rel=1e-4)
    assert (after.conformance, after.num_false_edges) == (pytest.approx(1, abs=1e-3), 0)
    timeline.save(tmp_path)
    assert load_timeline(tmp_path).moments[1].audit == after
    assert "Obeying the intended rule" in (tmp_path / "watch.svg").read_text("utf-8")
    assert "obeys" in timeline.summary()
    with pytest.raises(ValueError, match="accepting is for an audit, and needs intended"):
        watch(checkpoints, lambda p, tokens: p[tokens], **options)


@pytest.mark.usefixtures("cache")
def test_the_command_guards_a_pipeline(capsys):
    assert main(["audit", *TRAINING, "--num_samples=50", "--out_dir=out"]) == 0
    measured = load_result("out").conformance
    for least, code in [(measured - 0.001, 0), (measured + 0.001, 1)]:
        flags = ["--intended=[01]*0", "--num_samples=50", f"--min_conformance={least}"]
        assert main(["audit", *TRAINING, *flags]) == code
    assert capsys.readouterr().out.count("is below") == 1
    assert main(["watch", *TRAINING, "--intended=[01]*0", "--num_checkpoints=2"]) == 0
    assert "obeys" in capsys.readouterr().out


@pytest.mark.usefixtures("cache")
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([*TRAINING, "--intended=[01]*2"], "has '2'"),
        (["--min_conformance=99"], "a share from 0 to 1"),
        (["--start=a"], "--start needs --intended"),
        (["--prompt=x"], "--prompt needs --hf_model"),
        (["--hf_model=x", "--prompt="], "give the rule as --intended"),
        (["--hf_model=x", "--model=gru"], "--model does not go with --hf_model"),
    ],
)
def test_the_command_refuses_bad_input_before_training(capsys, flags, cause):
    assert main(["audit", *flags]) == 2
    assert cause in capsys.readouterr().err
    assert not Path("lamfa/checkpoints").exists()


def test_a_stream_that_is_stopped_too_soon_is_sure_to_stop_there():
    logits = np.log(np.float32([[1e-30, 0.9, 0.1], [1e-30, 0.01, 0.99], [1e-30, 0.98, 0.02]]))
    ids = {"symbols": [None, "a", "b"], "bos_id": 0, "eos_id": None}
    found = audit(logits, lambda table, tokens: table[tokens], "(ab)+", length=3, **ids)
    assert [x.probability for x in found.false_edges if x.symbol is None] == [1]


def test_no_time_is_not_reported_as_a_measurement():
    model = table_model([[0, 0, 0]], [[0.5, 0, 0.5]])
    found = audit(None, model, "a*", symbols=[None, None, "a"], time_limit=1e-9)
    assert found.undecided and "undecided: 50.00% to 100%" in found.summary()
