"""The folder of an L* result, and the commands that open it."""

import dataclasses
import json
import shutil
from pathlib import Path

import pytest

from lamfa_jax import DFA, LStarResult, extract_lstar, load_result
from lamfa_jax.cli.main import main
from lamfa_jax.results import records, storage
from tests.acceptors_playing import whole_words
from tests.example_results import parity_result

STORED = Path(__file__).parents[1] / "stored" / "lstar_result_v1"


@pytest.fixture(scope="module")
def result():
    """An even number of ones, but for one word."""
    return extract_lstar(whole_words("01", lambda w: (w.count("1") % 2 == 0) != (w == "0110")))


def test_the_stored_example_opens():
    old = load_result(STORED)
    assert isinstance(old, LStarResult) and old.verdict == "regular"
    assert old.dfa.accepts("011") and not old.dfa.accepts("0110")
    assert old.hypotheses[old.simplest].difference(DFA.from_regex("(0|10*1)*")) is None
    assert [(fault.word, fault.accepted) for fault in old.faults] == [(tuple("0110"), False)]
    assert "rejects '0110'" in old.summary()


def test_a_saved_result_comes_back_whole(result, tmp_path):
    storage.save(result, tmp_path, {"score": {"exact": False}}, {"flags.json": b"{}"})
    loaded, document = load_result(tmp_path), json.loads((tmp_path / "result.json").read_bytes())
    assert records.encode(loaded) == records.encode(result)
    assert loaded.summary() == result.summary()
    top = [document[key] for key in ("regex", "verdict", "num_states", "score")]
    assert top == [result.regex, "regular", result.dfa.num_states, {"exact": False}]
    assert sorted(path.name for path in tmp_path.iterdir()) == document["files"]
    with pytest.raises(dataclasses.FrozenInstanceError):
        loaded.dfa = None


def test_either_kind_of_result_replaces_the_other(result, tmp_path):
    for saved, kept, gone in [
        (parity_result(), "frontier.npz", "hypotheses.npz"),
        (result, "hypotheses.npz", "frontier.npz"),
        (parity_result(), "frontier.npz", "hypotheses.npz"),
    ]:
        saved.save(tmp_path)
        assert type(load_result(tmp_path)) is type(saved)
        assert (tmp_path / kept).exists() and not (tmp_path / gone).exists()


@pytest.mark.parametrize(
    "change, message",
    [
        ({"version": 2}, "newer release"),
        ({"hypotheses_sha256": "0"}, "hypotheses.npz is damaged"),
        ({"refutations": []}, "do not pair up"),
        ({"simplest": 99}, "simplest must be the index"),
        ({"regex": 5}, "regex must be a string"),
        ({"faults": [{"word": "01"}]}, r"faults\[0\].word must be a list"),
    ],
)
def test_a_damaged_folder_is_named(tmp_path, change, message):
    file = Path(shutil.copytree(STORED, tmp_path / "copy")) / "result.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | change))
    with pytest.raises(ValueError, match=message):
        load_result(file)


def test_diff_export_and_check_open_it(tmp_path, capsys):
    assert main(["diff", str(STORED), "--regex=(0|10*1)*"]) == 1
    assert "'0110'" in capsys.readouterr().out
    assert main(["export", str(STORED), f"--out={tmp_path / 'a.att'}"]) == 0
    assert main(["diff", str(STORED), str(tmp_path / "a.att")]) == 0
    (tmp_path / "words.txt").write_text("011\n0110\n")
    assert main(["check", str(STORED), str(tmp_path / "words.txt")]) == 1
    assert "1 of 2 sequences" in capsys.readouterr().err
    assert main(["export", str(STORED), "--format=json", "--probabilities"]) == 2
    assert "gives no probabilities" in capsys.readouterr().err
