"""Watching a rule form: the library call, the command, and the files."""

import json
import re
import signal
import xml.etree.ElementTree as ET
from pathlib import Path

import jax
import numpy as np
import pytest

from lamfa_jax import DFA, load_result, load_timeline
from lamfa_jax.auditing.watch import watch
from lamfa_jax.cli.main import main
from lamfa_jax.results.sources import load_automaton
from lamfa_jax.results.timeline import Timeline
from lamfa_jax.teachers.known import play
from tests.cli.test_run import start
from tests.example_results import parity_result

STORED = Path(__file__).parents[1] / "stored" / "watch_v1"
FLAGS = ["--regex=(ab)+c", "--num_strings=200", "--max_len=9", "--model=lstm", "--steps=230"]
BRIEF = ["--restarts=1", "--num_samples=300", "--sample_max_len=12"]


def stored_timeline():
    return Timeline(load_timeline(STORED).moments)


def test_changes_are_found_where_they_were_planted():
    patterns = {0: "(1|01*0)*", 5: "(1|01*0)*", 20: "1*0(1|01*0)*"}
    models = {step: play(DFA.from_regex(pattern), seed=step) for step, pattern in patterns.items()}
    pairs = ((jax.numpy.int32(step), params) for step, (params, _) in models.items())
    timeline = watch(pairs, models[0][1], num_samples=500, max_len=20)
    assert [(m.step, m.change) for m in timeline.moments] == [(0, None), (5, None), (20, ())]
    for moment, pattern in zip(timeline.moments, patterns.values(), strict=True):
        assert moment.dfa.difference(DFA.from_regex(pattern)) is None
    assert timeline.settled_at == 20
    assert "now rejects ''" in timeline.summary().splitlines()[3]


@pytest.mark.parametrize(
    ("checkpoints", "cause"),
    [
        ([], "no checkpoints"),
        (None, "must be .step, params. pairs"),
        ([{"w": 1}], "must be a pair"),
        ([(1.5, {})], "step must be a whole number"),
        ([(10, {}), (2, {})], "must rise, but 2 comes after 10"),
        ({7: np.full((3, 3), np.nan, np.float32)}, "at step 7: .*NaN"),
    ],
)
def test_bad_checkpoints_name_the_cause(checkpoints, cause):
    with pytest.raises(ValueError, match=cause):
        watch(checkpoints, lambda params, tokens: jax.numpy.asarray(params)[tokens])


def test_the_stored_version_1_is_what_is_still_written(tmp_path):
    stored_timeline().save(tmp_path)
    old, new = (json.loads((folder / "watch.json").read_bytes()) for folder in (STORED, tmp_path))
    assert (old["format"], old["version"], old["settled_at"]) == ("lamfa-watch", 1, 100)
    for key in old.keys() - {"written_by", "moments"}:
        assert new[key] == old[key]
    for before, after in zip(old["moments"], new["moments"], strict=True):
        assert before.items() <= after.items()
    for folder in (STORED, tmp_path):
        assert load_automaton(folder / "step-100.json").dfa.difference(parity_result().dfa) is None


def test_saving_again_drops_old_steps_and_leaves_a_result_alone(tmp_path):
    parity_result().save(tmp_path)
    stored_timeline().save(tmp_path)
    Timeline(stored_timeline().moments[:1]).save(tmp_path)
    assert [file.name for file in tmp_path.glob("step-*")] == ["step-0.json"]
    assert load_result(tmp_path).regex == "(1|01*0)*"


@pytest.fixture
def command(tmp_path, cache):
    return lambda *more: main(["watch", *FLAGS, *BRIEF, f"--out_dir={tmp_path}", *more])


def test_the_command_prints_a_table_and_saves_the_plot(command, tmp_path, capsys):
    assert command("--num_checkpoints", "2") == 0
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [row[0] for row in rows[:3]] == ["step", "0", "230"]
    assert load_automaton(tmp_path / "step-0.json").dfa.accepts("cba")
    last = load_automaton(tmp_path / "step-230.json").dfa
    assert last.accepts("ababc") and not last.accepts("cba")
    data = json.loads((tmp_path / "watch.json").read_bytes())
    assert (data["flags"]["steps"], data["flags"]["num_checkpoints"]) == (230, 2)
    assert load_timeline(tmp_path).settled_at == 230
    assert ET.parse(tmp_path / "watch.svg").getroot().tag.endswith("svg")


def test_ctrl_c_keeps_the_finished_rows(tmp_path):
    flags = [*FLAGS, *BRIEF, "--steps=20", "--restarts=0", f"--out_dir={tmp_path}"]
    process = start(tmp_path, *flags, command="watch")
    assert [process.stdout.readline().split()[0] for _ in range(2)] == ["step", "0"]
    process.send_signal(signal.SIGINT)
    assert re.fullmatch("lamfa: interrupted.*\n", process.communicate()[1])
    assert process.returncode == 130
    assert load_timeline(tmp_path).moments[0].step == 0


def test_bad_flags_and_a_taken_name_are_found_before_training(command, tmp_path, capsys):
    (tmp_path / "watch.svg").write_bytes(b"mine")
    cases = {"--num_checkpoints=1": "from 2 to", "--nonsense": "nonsense", "--seed=1": "overwrite"}
    for flag, cause in cases.items():
        assert command(flag) == 2
        out, err = capsys.readouterr()
        assert cause in err and not out


def test_the_help_offers_nothing_of_lstar(capsys):
    assert main(["watch", "--help"]) == 0
    text = capsys.readouterr().out
    assert "--method=auto" in text and "lstar" not in text and "tomita" not in text
