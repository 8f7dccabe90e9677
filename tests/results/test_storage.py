"""A result's folder: the way back, damaged files, and saving when things go wrong."""

import concurrent.futures
import dataclasses
import errno
import json
import math
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from lamfa_jax import DFA, PDFA, load_result
from lamfa_jax.automata.text import MAX_FILE_BYTES
from lamfa_jax.results import records, storage
from lamfa_jax.results.result import Bounds, FrontierPoint
from lamfa_jax.results.sources import load_automaton
from lamfa_jax.results.storage import save as save_with
from tests.example_results import ODD_SYMBOLS, parity_result

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "stored" / "result_v1"
FILES = {"result.json", "frontier.npz", "settings.json", "report.html"}
FILES |= {"automaton.json", "automaton.dot", "automaton.svg"}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork, limits or locks")


def plain(value):
    """Every field, all the way down, in a form that == compares."""
    if dataclasses.is_dataclass(value):
        return type(value), [plain(getattr(value, f.name)) for f in dataclasses.fields(value)]
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    return value.tolist() if isinstance(value, np.ndarray) else value


def contents(folder):
    return {file.name: file.is_file() and file.read_bytes() for file in folder.iterdir()}


def check_writable(folder):
    storage.check_writable(folder, FILES)


def other_result():
    """It differs from `parity_result()` in every file."""
    return parity_result(("a", "b"), regex="(b|ab*a)*", seed=8)


def run_python(code, *args, **env):
    prelude = "import os, sys\nfrom tests.results.test_storage import *\n"
    command = [sys.executable, "-c", prelude + code, *map(str, args)]
    return subprocess.run(command, cwd=ROOT, env=os.environ | env, capture_output=True, text=True)


def test_everything_comes_back(tmp_path):
    result = parity_result(notes=("A note.",), kl=math.inf, min_prob=1e-300, bos_id=None)
    result = dataclasses.replace(result, cuts=(0.01, 0.02, 0.0), bounds=Bounds(0.1, 0.2, 88, 0.95))
    result.save(tmp_path / "new" / "run")
    assert plain(load_result(tmp_path / "new" / "run")) == plain(result)
    assert plain(load_result(tmp_path / "new" / "run" / "result.json")) == plain(result)
    assert set(contents(tmp_path / "new" / "run")) == set(FILES)


@pytest.mark.parametrize(
    "pdfa",
    [
        PDFA((), np.zeros((1, 0), int), [[1.0]], [[True]]),
        PDFA(("a",), [[0]], [[0.5, 0.5]], [[True, False]]),
        PDFA(("a",), [[0]], [[1.0, 0.0]], [[True, False]], stream_length=9),
    ],
    ids=["no symbols", "empty language", "stream"],
)
def test_degenerate_automata_come_back(tmp_path, pdfa):
    point = FrontierPoint(num_states=1, kl=0.0, dfa=pdfa.to_dfa(), pdfa=pdfa)
    result = parity_result(pdfa=pdfa, dfa=pdfa.to_dfa(), regex=None, frontier=(point,))
    result.save(tmp_path)
    assert plain(load_result(tmp_path)) == plain(result)


def test_json_is_strict_and_takes_numpy_numbers(tmp_path):
    result = parity_result(kl=np.float32("nan"), model_calls=np.int64(3))
    save_with(result, tmp_path, {"score": {"best": -math.inf}}, {"notes.txt": "é".encode()})
    data = json.loads((tmp_path / "result.json").read_bytes(), parse_constant=pytest.fail)
    assert (data["regex"], data["verdict"], data["num_states"]) == ("(1|01*0)*", "regular", 2)
    assert (data["version"], data["model_calls"], data["score"]) == (1, 3, {"best": "-inf"})
    assert (tmp_path / "notes.txt").read_bytes() == "é".encode()
    assert math.isnan(load_result(tmp_path).fit.kl)


def test_the_stored_version_1_still_opens():
    result = load_result(STORED)
    assert result.dfa.difference(DFA.from_regex("(1|01*0)*")) is None
    assert result.pdfa.log_prob("00") == pytest.approx(math.log(1 / 18))
    assert (result.regex, result.regex_reason) == ("(1|01*0)*", None)
    assert (result.verdict, result.stop_reason, result.cut) == ("regular", "converged", 0.02)
    assert [(point.num_states, point.kl) for point in result.frontier] == [(1, 0.75), (2, 0.01)]
    assert result.frontier[0].dfa.accepts("0")
    assert result.frontier[0].pdfa.probs.tolist() == [[0.4, 0.4, 0.2]]
    assert result.disagreements[0].word == ("0", "0")
    assert result.disagreements[0].model_log_prob == -math.inf
    assert (result.agreement[0].share, result.fit.kl, result.fit.coverage) == (0.97, 0.0125, 0.998)
    assert (result.settings.seed, result.settings.prompt, result.model_calls) == (7, (4, 5), 1234)
    assert (result.bounds, result.cuts) == (None, ())


def test_stored_bounds_and_cuts_open():
    result = load_result(STORED.with_name("result_with_bounds_v1"))
    assert (result.bounds, result.cuts) == (Bounds(0.004, 0.002, 88, 0.95), (0.02, 0.01, 0.005))


def test_a_new_field_takes_its_default_and_an_unknown_one_is_ignored():
    @dataclasses.dataclass
    class Record:
        old: int
        new: tuple[str, ...] = ("default",)

    assert records.decode(Record, {"old": 1, "newer": 2}, "") == Record(1)


def test_odd_symbols_survive_an_ascii_locale(tmp_path):
    code = """
symbols = (*ODD_SYMBOLS, "\\0", "\\udc80")
dfa = DFA.from_edges(symbols, {(0, symbol): 1 for symbol in symbols}, [1])
parity_result(dfa=dfa).save(sys.argv[1])
assert load_result(sys.argv[1]).dfa.symbols == symbols
"""
    done = run_python(code, tmp_path, LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")
    assert done.returncode == 0, done.stderr
    saved = json.loads((tmp_path / "automaton.json").read_text("utf-8"))
    assert saved["symbols"][:-2] == list(ODD_SYMBOLS)
    for name in ("result.json", "automaton.dot", "automaton.svg"):
        assert "字" in (tmp_path / name).read_text("utf-8")


def test_a_long_frontier_stays_compact(tmp_path):
    rng = np.random.default_rng(0)
    points = []
    for size in range(1, 101):
        probs = rng.dirichlet(np.ones(12), size)
        pdfa = PDFA(tuple("0123456789/"), rng.integers(size, size=(size, 11)), probs, probs > 0.01)
        points.append(FrontierPoint(num_states=size, kl=1 / size, dfa=pdfa.to_dfa(), pdfa=pdfa))
    result = parity_result(frontier=tuple(points))
    result.save(tmp_path)
    assert plain(load_result(tmp_path)) == plain(result)
    assert (tmp_path / "result.json").stat().st_size < 10_000
    assert (tmp_path / "frontier.npz").stat().st_size < 800_000  # The floats alone are 485,000.


def test_20_000_states_come_back(tmp_path):
    size = 20_000  # A counter of a's, in which b is allowed at 0 only.
    delta = np.c_[np.roll(np.arange(size), -1), np.zeros(size, int)]
    allowed = np.c_[np.ones(size, bool), *[np.arange(size) == 0] * 2]
    pdfa = PDFA(("a", "b"), delta, allowed / allowed.sum(axis=1, keepdims=True), allowed)
    point = FrontierPoint(num_states=size, kl=0.0, dfa=pdfa.to_dfa(), pdfa=pdfa)
    fields = {"regex": None, "regex_reason": "too long", "frontier": (point,)}
    result = parity_result(("a", "b"), pdfa=pdfa, dfa=point.dfa, **fields)
    result.save(tmp_path)
    loaded = load_result(tmp_path)
    assert plain(loaded) == plain(result)
    assert loaded.dfa.accepts("a" * size + "b") and not loaded.dfa.accepts("a" * (size - 1))
    assert "states    20,000\n" in loaded.summary() and len(loaded.summary()) < 1000
    assert sum(map(len, contents(tmp_path).values())) < 8_000_000


def test_a_saved_result_is_not_held_to_the_limit_on_other_automaton_files(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "run")
    with open(folder / "result.json", "ab") as file:
        file.write(b" " * MAX_FILE_BYTES)
    assert load_automaton(folder).dfa.num_states == 2
    (folder / "result.json").unlink()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_by_an_editor_opens(tmp_path, encoding):
    result = parity_result(("é", "字"))
    result.save(tmp_path)
    file = tmp_path / "result.json"
    file.write_text(file.read_text("utf-8"), encoding, newline="\r\n")
    assert plain(load_result(tmp_path)) == plain(result)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2', "newer release.*upgrade"),
        ('"version": 1', '"version": "1"', "damaged: version"),
        ('"version": 1', '"version": 1, "version": 1', "'version' appears twice"),
        ('"lamfa-result"', '"other"', "not a lamfa result"),
        ('"seconds": 2.5,', '"seconds": 2.', "damaged: it is not valid JSON"),
        ('"wer": 0.25,', "", "fit.wer is missing"),
        ('"seed": 7', '"seed": true', "settings.seed must be a whole number"),
        ('"fit": {', '"fit": [], "other": {', "fit must be an object"),
        ('"regular"', '"maybe"', "verdict must be one of"),
        ("[true, false]", '[true, "false"]', 'dfa: "accepting" must hold true or false'),
        ("[1, 0],", "[1, 9],", "dfa: delta leads to state 9"),
        ("[1, 0],", "[1],", 'dfa: the rows of "delta" differ'),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, old, new, cause):
    file = shutil.copytree(STORED, tmp_path / "run") / "result.json"
    file.write_text(file.read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(ValueError, match=f"{re.escape(str(file))}.*{cause}"):
        load_result(file.parent)


def test_missing_and_mismatched_files_are_named(tmp_path):
    with pytest.raises(ValueError, match="absent does not exist"):
        load_result(tmp_path / "absent")
    with pytest.raises(ValueError, match=r"result\.json does not exist"):
        load_result(tmp_path)
    other_result().save(tmp_path)
    shutil.copy(STORED / "frontier.npz", tmp_path)
    with pytest.raises(ValueError, match=r"frontier\.npz is damaged, or belongs to another"):
        load_result(tmp_path)
    (tmp_path / "frontier.npz").unlink()
    with pytest.raises(ValueError, match=r"frontier\.npz does not exist"):
        load_result(tmp_path)


@pytest.mark.parametrize("name", [".", "../link"])
def test_saving_again_replaces_the_result_and_nothing_else(tmp_path, monkeypatch, name):
    folder = tmp_path / "run"
    save_with(parity_result(), folder, files={"extra.txt": b"belongs to the first result"})
    (folder / "mine.txt").write_bytes(b"mine")
    (tmp_path / "link").symlink_to(folder)
    monkeypatch.chdir(folder)
    other_result().save(name)
    assert load_result(".").settings.seed == 8
    assert set(contents(folder)) == {*FILES, "mine.txt"}
    assert (folder / "mine.txt").read_bytes() == b"mine"
    assert (tmp_path / "link").is_symlink()


@pytest.mark.parametrize("name", ["result.json", "settings.json", "automaton.svg"])
@pytest.mark.parametrize("write", [check_writable, parity_result().save])
def test_a_users_file_with_one_of_our_names_is_kept(tmp_path, name, write):
    (tmp_path / name).write_bytes(b'{"mine": 1}')
    with pytest.raises(ValueError, match=f"would overwrite .*{name}"):
        write(tmp_path)
    assert contents(tmp_path) == {name: b'{"mine": 1}'}


def test_extras_cannot_replace_parts_of_the_result(tmp_path):
    for name in ("result.json", "../outside.txt"):
        with pytest.raises(ValueError, match="name of an extra file"):
            save_with(parity_result(), tmp_path, files={name: b""})
    with pytest.raises(ValueError, match="already a field"):
        save_with(parity_result(), tmp_path, fields={"regex": "a"})


def test_checking_leaves_nothing_and_names_a_bad_path(tmp_path):
    check_writable(tmp_path / "a" / "b")
    assert contents(tmp_path) == {}
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="not a folder"):
        check_writable(tmp_path / "file")
    with pytest.raises(OSError, match="below"):
        check_writable(tmp_path / "file" / "below")
    with pytest.raises(ValueError, match="name is empty"):
        check_writable("")


@pytest.mark.parametrize("write", [check_writable, other_result().save])
@pytest.mark.parametrize(("call", "code"), [("fsync", errno.ENOSPC), ("mkdir", errno.EROFS)])
def test_a_full_or_read_only_disk_keeps_the_earlier_files(tmp_path, monkeypatch, write, call, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    parity_result().save(tmp_path)
    before = contents(tmp_path)
    monkeypatch.setattr(os, call, refuse)
    with pytest.raises(OSError, match=os.strerror(code)) as caught:
        write(tmp_path)
    assert caught.value.filename == str(tmp_path)
    assert contents(tmp_path) == before
    assert load_result(tmp_path).settings.seed == 7


@posix_only
def test_a_write_that_the_system_cuts_short_keeps_the_earlier_files(tmp_path):
    parity_result().save(tmp_path)
    before = contents(tmp_path)
    code = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (500, 500))\n"
    done = run_python(code + "other_result().save(sys.argv[1])", tmp_path)
    assert f"File too large: '{tmp_path}'" in done.stderr
    assert contents(tmp_path) == before


def dying_at(step, die):
    """Stand-ins for os.fsync and os.replace that call `die` before their `step`-th use."""
    calls = []

    def wrap(function):
        def wrapped(*args):
            calls.append(function)
            if len(calls) == step:
                die()
            return function(*args)

        return wrapped

    return wrap(os.fsync), wrap(os.replace)


STEPS = range(1, 2 * len(FILES) + 2)


def whole_folders(tmp_path):
    parity_result().save(tmp_path / "old")
    other_result().save(tmp_path / "new")
    return {7: contents(tmp_path / "old"), 8: contents(tmp_path / "new")}


@posix_only
def test_a_kill_at_any_step_leaves_the_old_result_or_the_new(tmp_path):
    whole = whole_folders(tmp_path)
    folders = [shutil.copytree(tmp_path / "old", tmp_path / str(step)) for step in STEPS]
    code = """
other_result().save(f"{sys.argv[1]}/warm")  # So that no child need import what draws.
for step in STEPS:
    if not os.fork():
        os.fsync, os.replace = dying_at(step, lambda: os._exit(9))
        other_result().save(f"{sys.argv[1]}/{step}")
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == 9
"""
    done = run_python(code, tmp_path)
    assert done.returncode == 0, done.stderr
    seeds = [load_result(folder).settings.seed for folder in folders]
    assert set(seeds) == {7, 8}
    for folder, seed in zip(folders, seeds, strict=True):
        assert {name: (folder / name).read_bytes() for name in FILES} == whole[seed]
        other_result().save(folder)
        assert contents(folder) == whole[8]


@pytest.fixture
def ctrl_c_is_on():
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)  # Off in a background job.
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.usefixtures("ctrl_c_is_on")
def test_ctrl_c_at_any_step_leaves_the_old_result_or_the_new(tmp_path, monkeypatch):
    def interrupt():
        signal.raise_signal(signal.SIGINT)

    whole = whole_folders(tmp_path)
    for step in STEPS:
        folder = shutil.copytree(tmp_path / "old", tmp_path / str(step))
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            for name, function in zip(("fsync", "replace"), dying_at(step, interrupt), strict=True):
                patch.setattr(os, name, function)
            other_result().save(folder)
        assert contents(folder) in whole.values()


def test_a_journal_that_the_first_release_left_is_finished(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "run")
    newer = shutil.copytree(STORED.with_name("lstar_result_v1"), folder / ".lamfa-journal/write")
    (newer / "automaton.dot").replace(folder / "automaton.dot")
    newer.with_name("remove").mkdir()
    (newer.with_name("remove") / "frontier.npz").touch()
    assert load_result(folder).queries == 19_749
    assert contents(folder) == contents(STORED.with_name("lstar_result_v1"))


@posix_only
def test_saves_at_the_same_time_do_not_mix(tmp_path):
    whole = whole_folders(tmp_path)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda r: r.save(tmp_path / "run"), [parity_result(), other_result()] * 4))
    assert contents(tmp_path / "run") in whole.values()
