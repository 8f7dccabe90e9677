"""What is loaded is saved again, and what the user wrote is left alone."""

import dataclasses
import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

from lamfa_jax import DFA, load_result, load_timeline
from lamfa_jax.cli.main import main
from lamfa_jax.results import storage
from lamfa_jax.results.sources import load_automaton
from tests.example_results import parity_result
from tests.results.test_storage import contents, other_result

STORED = Path(__file__).parents[1] / "stored"
EXAMPLES = {
    "result_v1": (load_result, "result.json"),
    "result_with_bounds_v1": (load_result, "result.json"),
    "data_run_v1": (load_result, "result.json"),
    "lstar_result_v1": (load_result, "result.json"),
    "watch_v1": (load_timeline, "watch.json"),
}
PICTURES = (".svg", ".dot", ".html")


def with_a_new_key_everywhere(data):
    if isinstance(data, dict):
        return {k: with_a_new_key_everywhere(x) for k, x in data.items()} | {"new": [{"é": None}]}
    return list(map(with_a_new_key_everywhere, data)) if isinstance(data, list) else data


def holds(new, old):
    """Whether `new` is `old`, but for further keys."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], x) for key, x in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_stored_example_is_a_complete_folder(name):
    load, index = EXAMPLES[name]
    assert load(STORED / name).summary()
    assert json.loads((STORED / name / index).read_bytes())["files"] == sorted(
        contents(STORED / name)
    )


@pytest.mark.parametrize("target", ["same", "other"])
@pytest.mark.parametrize("name", EXAMPLES)
def test_unknown_keys_and_files_are_saved_again(tmp_path, name, target):
    load, index = EXAMPLES[name]
    source = shutil.copytree(STORED / name, tmp_path / "same")
    for file in source.glob("*.json"):
        data = with_a_new_key_everywhere(json.loads(file.read_bytes()))
        data |= {"files": [*data["files"], "later.bin"]} if file.name == index else {}
        file.write_text(json.dumps(data))
    (source / "later.bin").write_bytes(b"\xff\0")
    before = contents(source)
    for _ in range(2):
        source, loaded = tmp_path / target, pickle.loads(pickle.dumps(load(source)))
        loaded.save(source)
    after = contents(source)
    old, new = json.loads(before.pop(index)), json.loads(after[index])
    assert set(old.pop("files")) <= set(new["files"]) == set(after)
    del old["written_by"]
    old.pop("files_sha256", None)  # This test has changed the files.
    assert holds(new, old)
    assert all(after[x] == before[x] for x in before if not x.endswith(PICTURES))


def test_check_still_knows_the_columns_and_the_held_out_lines(tmp_path, capsys):
    folder = shutil.copytree(STORED / "data_run_v1", tmp_path / "run")
    load_result(folder).save(folder)
    (tmp_path / "new.csv").write_text("note,text\nx,a-b\ny,a-a\n")
    assert main(["check", str(folder), str(tmp_path / "new.csv"), "--false_alarm_rate=0.1"]) == 1
    err = capsys.readouterr().err
    assert "0 of 10 held-out" in err and "1 of 2 sequences" in err


def test_a_changed_result_keeps_the_rest_and_nothing_stale(tmp_path):
    loaded, dfa = load_result(STORED / "data_run_v1"), DFA.from_regex("ba")
    dataclasses.replace(loaded, dfa=dfa, frontier=loaded.frontier[:1]).save(tmp_path)
    assert load_automaton(tmp_path / "automaton.json").dfa.difference(dfa) is None
    assert len(load_result(tmp_path).frontier) == 1
    assert json.loads((tmp_path / "result.json").read_bytes())["data"]["held_out"] == 10
    assert (tmp_path / "held_out.jsonl").is_file()
    timeline = load_timeline(STORED / "watch_v1")
    dataclasses.replace(timeline, moments=timeline.moments[:1]).save(tmp_path)
    assert [file.name for file in tmp_path.glob("step-*")] == ["step-0.json"]


def test_the_columns_of_a_wide_table_are_not_taken_for_unknown_keys(tmp_path):
    def ring(column):
        """Over 2 million cells, which makes each row an object."""
        size = 1_500
        delta = np.full((size + 1, size), size)
        delta[:size, column] = np.roll(np.arange(size), -1)
        return DFA(tuple(map(str, range(size))), delta, np.arange(size + 1) == 0)

    parity_result(dfa=ring(0)).save(tmp_path)
    assert isinstance(json.loads((tmp_path / "result.json").read_bytes())["dfa"]["delta"][0], dict)
    dataclasses.replace(load_result(tmp_path), dfa=ring(1)).save(tmp_path)
    assert np.array_equal(load_result(tmp_path).dfa.delta, ring(1).delta)


@pytest.mark.parametrize("name", ["automaton.dot", "settings.json"])
def test_a_file_that_the_user_changed_is_theirs(tmp_path, name):
    parity_result().save(tmp_path)
    (tmp_path / name).write_bytes(b"mine")
    load_result(tmp_path).save(tmp_path)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"would overwrite .*{name}.*changed"):
        other_result().save(tmp_path)
    assert contents(tmp_path) == before and before[name] == b"mine"


def test_a_changed_file_that_the_next_result_lacks_stays(tmp_path):
    storage.save(parity_result(), tmp_path, files={"changed": b"", "untouched": b""})
    (tmp_path / "changed").write_bytes(b"mine")
    other_result().save(tmp_path)
    assert (tmp_path / "changed").read_bytes() == b"mine" and not (tmp_path / "untouched").exists()


def test_links_lead_to_no_write(tmp_path):
    folder = shutil.copytree(STORED / "result_v1", tmp_path / "run")
    (tmp_path / "copy.json").hardlink_to(folder / "automaton.json")
    (folder / "automaton.svg").replace(tmp_path / "mine.svg")
    (folder / "automaton.svg").symlink_to(tmp_path / "mine.svg")
    outside = contents(tmp_path)
    with pytest.raises(ValueError, match=r"would overwrite .*automaton\.svg"):
        other_result().save(folder)
    (folder / "automaton.svg").unlink()
    other_result().save(folder)
    assert contents(tmp_path) == outside
