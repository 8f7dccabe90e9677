"""`lamfa run`, and what all commands share, as a user meets it."""

import contextlib
import dataclasses
import errno
import json
import math
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

import pytest

import lamfa_jax
from lamfa_jax import DFA, PDFA
from lamfa_jax.cli import flag_groups, run
from lamfa_jax.cli.commands import COMMANDS
from lamfa_jax.cli.main import main
from lamfa_jax.cli.run_language_model import LanguageModelJob
from lamfa_jax.results import scoring
from tests.example_results import parity_result

ROOT = Path(__file__).parents[2]
PATTERN = "é(字 )*🙂"
TINY = [f"--regex={PATTERN}", "--model=lstm", "--num_strings=400", "--max_len=12", "--steps=300"]
TINY += ["--num_samples=500", "--restarts=0"]
PROGRAM = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it off.
from lamfa_jax.cli.main import main
{}
sys.exit(main())
"""
INTERRUPTED = "lamfa: interrupted. The same command resumes from the last checkpoint.\n"
pytestmark = pytest.mark.usefixtures("cache")
ASCII = {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}


def start(cache, *args, env=(), command="run", prelude="", **streams):
    environment = os.environ | {"XDG_CACHE_HOME": str(cache), **dict(env)}
    for name in ("JAX_COMPILATION_CACHE_DIR", "LAMFA_DEBUG"):
        environment.pop(name, None)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    program = [sys.executable, "-c", PROGRAM.format(prelude), command, *args]
    return subprocess.Popen(program, cwd=ROOT, env=environment, encoding="utf-8", **streams)


def finish(process):
    out, err = process.communicate()
    assert process.returncode == 0, err
    return out, err


def rows(out):
    return {line[:10].strip(): line[10:] for line in out.splitlines()}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """The cache, the run's folder, and the output of one real run."""
    cache, folder = tmp_path_factory.mktemp("cache"), tmp_path_factory.mktemp("run")
    process = start(cache, *TINY, f"--out_dir={folder}", env={"PYTHONIOENCODING": "utf-8"})
    return cache, folder, *finish(process)


@pytest.fixture
def in_process(first_run, cache, monkeypatch):
    """Runs the program on the first run's model."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(first_run[0]))
    return lambda *args: main(["run", *TINY, *args])


@pytest.fixture
def no_training(cache):
    yield
    assert not (cache / "lamfa" / "checkpoints").exists()


def test_a_run_prints_the_rule_and_no_noise(first_run):
    _, folder, out, err = first_run
    shown = rows(out)
    assert err == ""
    assert DFA.from_regex(shown["regex"]).difference(DFA.from_regex(PATTERN)) is None
    assert re.fullmatch(r"lstm, \d+ parameters; loss .* floor .*; trained in \d+ s", shown["model"])
    assert shown["score"].startswith("valid rate 100%; cross-entropy")
    assert shown["truth"].startswith("exact")
    assert shown["saved"] == str(folder) and "selection" not in shown


def test_a_run_saves_what_it_printed(first_run):
    _, folder, out, _ = first_run
    assert out.startswith(lamfa_jax.load_result(folder).summary())
    data = json.loads((folder / "result.json").read_bytes())
    assert (data["num_states"], data["training"]["origin"]) == (4, "trained")
    assert (data["score"]["exact"], data["score"]["valid_rate"]) == (True, 1)
    assert f"cross-entropy {data['score']['cross_entropy']:.3f}" in out
    flags = json.loads((folder / "flags.json").read_bytes())
    assert (flags["regex"], flags["steps"], flags["seed"]) == (PATTERN, 300, 0)


def test_a_rerun_reuses_the_model_in_an_ascii_locale(first_run):
    cache = first_run[0]
    assert any((cache / "lamfa" / "compiled").iterdir())
    out, err = finish(start(cache, *TINY, env=ASCII))
    assert out.isascii() and err == ""
    assert rows(out)["model"].endswith("reused")
    assert re.fullmatch(rows(out)["regex"], "é字 字 🙂")


def test_a_terminal_gets_progress_bars_and_a_closed_pipe_loses_no_files(first_run, tmp_path):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    process = start(first_run[0], *TINY, f"--out_dir={tmp_path}", stderr=theirs)
    process.stdout.close()
    os.close(theirs)
    drawn = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while chunk := terminal.read(4096):
            drawn += chunk
    assert process.wait() == 141
    assert len(set(re.findall(rb"\r([a-z][^\r]*?) +\d+%\|", drawn))) > 1
    assert b"\n" not in drawn
    assert lamfa_jax.load_result(tmp_path).dfa.num_states == 4


@pytest.mark.parametrize(
    ("args", "sees_truth"),
    [
        (["--method=lamfa"], True),
        (["--method=kmeans"], True),
        (["--method=lamfa", "--noselect_by_truth"], False),
    ],
)
def test_the_papers_selection_is_labelled(in_process, capsys, args, sees_truth):
    assert in_process(*args, "--paper_k=4") == 0
    assert (
        "saw the true language" in rows(capsys.readouterr().out).get("selection", "")
    ) == sees_truth


def test_a_disk_that_fills_during_the_run_still_gives_the_result(
    in_process, tmp_path, monkeypatch, capsys
):
    def sync_once(descriptor):
        """Only the trial before training finds room."""
        if synced:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        synced.append(descriptor)

    synced = []
    parity_result().save(tmp_path)
    monkeypatch.setattr(os, "fsync", sync_once)
    assert in_process(f"--out_dir={tmp_path}") == 2
    out, err = capsys.readouterr()
    assert rows(out)["truth"].startswith("exact") and "saved" not in rows(out)
    assert err == f"lamfa: error: {tmp_path}: cannot save the result: No space left on device\n"
    assert lamfa_jax.load_result(tmp_path).regex == "(1|01*0)*"


@pytest.mark.parametrize(("call", "code"), [("fsync", errno.ENOSPC), ("mkdir", errno.EROFS)])
def test_a_full_or_read_only_out_dir_is_found_before_training(
    no_training, tmp_path, monkeypatch, capsys, call, code
):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, call, refuse)
    assert main(["run", f"--out_dir={tmp_path}"]) == 2
    assert re.search(f"{re.escape(str(tmp_path))}.*{os.strerror(code)}", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("rnu", "unknown command 'rnu'; did you mean run"),
        ("--dataset=div3", "lamfa run --dataset=div3"),
        ("run div3", "unexpected argument 'div3'"),
        ("run --keep_empty false", "unexpected argument 'false'"),
        ("run --datset=div3", "Did you mean: dataset"),
        ("run --dataset=div4", "div4.*alter, mdY, end0, parity0, div3"),
        ("run --model=gpt", "lstm, gru, gpt_tiny, gpt_nano"),
        ("run --method=best", "auto, lamfa, kmeans"),
        ("run --regex=a(b", "position 1"),
        ("run --regex=a --dataset=div3", "not both"),
        ("run --seed=one", "--seed=one"),
        ("run --num_samples=0", "num_samples must be"),
        ("run --learning_rate=nan", "learning_rate must be"),
        ("run --sample_max_len=0", "sample_max_len must be"),
        ("run --model=lstm --sample_max_len=5000", "sample_max_len must be"),
        ("run --dataset=alter --sample_max_len=89", "past the 88 symbols"),
        ("run --method=lamfa --paper_k=0", "paper_k must be"),
        ("run --paper_k=5", "needs --method=lamfa"),
        ("run --select_by_truth", "auto never sees"),
        ("run --out_dir=", "name is empty"),
        ("run --data=no/such/file", "cannot read 'no/such/file'"),
        ("run --column=text", "--column needs --data"),
        ("run --data=words.txt --separator=none --regex=a", "either data or regex"),
    ],
)
def test_bad_input_gets_one_line_before_training(no_training, capsys, args, cause):
    Path("words.txt").write_text("ab\n" * 9)
    assert main(args.split()) == 2
    out, err = capsys.readouterr()
    assert out == "" and re.fullmatch(f"lamfa: error: .*{cause}.*\n", err)


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (KeyboardInterrupt, 130, r"lamfa: interrupted\."),
        (MemoryError, 2, "lamfa: error: out of memory.*"),
        (RuntimeError("odd\nand long"), 2, r"lamfa: error: RuntimeError: odd \(LAMFA_DEBUG.*"),
    ],
)
def test_a_run_that_ends_early_says_why(monkeypatch, capsys, error, code, message):
    def fail(*_):
        raise error

    monkeypatch.delenv("LAMFA_DEBUG", raising=False)
    monkeypatch.setattr(os, "fsync", fail)
    assert main(["run", "--dataset=alter", "--out_dir=run"]) == code
    assert re.fullmatch(message + "\n", capsys.readouterr().err)


@pytest.mark.parametrize(
    ("args", "line"), [([], INTERRUPTED), (["--checkpoint_dir="], "lamfa: interrupted.\n")]
)
def test_ctrl_c_where_python_would_drop_it(tmp_path, args, line):
    prelude = """
import gc
gc.callbacks.append(lambda *_: "jax" in sys.modules and signal.raise_signal(signal.SIGINT))
"""
    process = start(tmp_path, *TINY, *args, prelude=prelude)
    assert (*process.communicate(), process.returncode) == ("", line, 130)


@pytest.mark.skipif(sys.platform != "linux", reason="needs its mutexes")
def test_ctrl_c_in_a_call_that_does_not_come_back_to_python(tmp_path):
    prelude = """
import ctypes, os
def stuck(_):
    libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(64)
    libc.pthread_mutex_lock(mutex)
    print("stuck", flush=True)
    libc.pthread_mutex_lock(mutex)
os.fsync = stuck
"""
    process = start(tmp_path, f"--out_dir={tmp_path}", prelude=prelude)
    assert process.stdout.readline() == "stuck\n"
    process.send_signal(signal.SIGINT)
    assert (*process.communicate(), process.returncode) == ("", "lamfa: interrupted.\n", 130)


def test_the_main_experiment_is_the_same_program(tmp_path):
    prelude = """
import os, runpy
os.fsync = lambda _: signal.raise_signal(signal.SIGINT)
sys.stderr = sys.stdout  # Where a KeyboardInterrupt would be told of; the handler writes to 2.
runpy.run_module("experiments.main", run_name="__main__")
"""
    args = ("--model=gpt_nano", f"--out_dir={tmp_path}")
    process = start(tmp_path, *args, command="--dataset=parity0", prelude=prelude)
    assert (*process.communicate(), process.returncode) == ("", "lamfa: interrupted.\n", 130)


def test_ctrl_c_while_compiling_and_while_saving_the_model(tmp_path):
    for sign in ("compiled/*", "checkpoints/*/partial-*"):
        process = start(tmp_path, *TINY)
        while process.poll() is None and not any((tmp_path / "lamfa").glob(sign)):
            time.sleep(0.002)
        process.send_signal(signal.SIGINT)
        assert (*process.communicate(), process.returncode) == ("", INTERRUPTED, 130)
    assert rows(finish(start(tmp_path, *TINY))[0])["truth"].startswith("exact")


@pytest.mark.parametrize("method", ["auto", "lstar"])
@pytest.mark.parametrize("way", ["name", "symlink", "hard link", "linked folder", "stdin"])
def test_a_run_never_writes_over_or_deletes_its_input(
    no_training, monkeypatch, capsys, way, method
):
    file = shutil.copytree(ROOT / "tests/stored/data_run_v1", Path("run")) / "held_out.jsonl"
    lines = "".join(f'{{"text": "{n:b}", "label": {n % 2}}}\n' for n in range(400))
    file.write_text(lines)
    Path("symlink").symlink_to(file)
    Path("hard link").hardlink_to(file)
    Path("folder").symlink_to("run")
    name = {"name": file, "linked folder": "folder/../folder/held_out.jsonl", "stdin": "-"}
    with file.open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        code = main(["run", f"--data={name.get(way, way)}", f"--method={method}", "--out_dir=run"])
    assert code == 2 and file.read_text() == lines
    assert f"overwrite {file}, which this command reads" in capsys.readouterr().err


@pytest.mark.parametrize(
    "args",
    [
        "run --flagfile=run/flags.json",
        "run -flagfile run/flags.json",
        "extract --hf_model=run --prompt_file=run/flags.json",
    ],
)
def test_a_file_of_flags_or_a_prompt_is_an_input_too(no_training, capsys, args):
    file = shutil.copytree(ROOT / "tests/stored/data_run_v1", Path("run")) / "flags.json"
    file.write_text("--seed=1\n")
    assert main([*args.split(), "--out_dir=run"]) == 2
    assert "which this command reads" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["outer", "inner"])
def test_an_export_never_writes_over_a_file_of_flags(capsys, name):
    files = {"outer": "--flagfile=inner\n", "inner": "--format=att\n"}
    for file, text in files.items():
        Path(file).write_text(text)
    stored = str(ROOT / "tests/stored/result_v1")
    assert main(["export", stored, "--flagfile=outer", f"--out={name}", "--overwrite"]) == 2
    assert "which is the input" in capsys.readouterr().err
    assert Path(name).read_text() == files[name]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_flags_is_read_however_it_was_saved(encoding):
    text = "--regex=é+\n\n# A remark.\n  --seed=4 \n--flagfile=flags\n--steps=9"
    Path("flags").write_text(text, encoding, newline="\r\n")
    values = flag_groups.parse(run.GROUPS, ["--seed=1", "--flagfile", "flags", "--steps=7"])
    assert (values.regex, values.seed, values.steps) == ("é+", 4, 7)


def test_flags_reach_their_settings(tmp_path, monkeypatch):
    (tmp_path / "flags").write_text("--model=gru\n--width=9\n", "utf-8")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    args = "--seed 3 --nokeep_empty --method=kmeans --paper_temperature=0.5 --recipe=paper"
    job = LanguageModelJob(flag_groups.parse(run.GROUPS, [*args.split(), "--flagfile=flags"]))
    assert job.data.seed == job.training.seed == job.extraction["seed"] == 3
    assert (job.data.dataset, job.data.keep_empty) == ("parity0", False)
    assert (job.model.name, job.model.width, job.training.recipe) == ("gru", 9, "paper")
    assert (job.extraction["method"], job.extraction["paper"].temperature) == ("kmeans", 0.5)
    assert job.run.checkpoints == str(tmp_path / "lamfa" / "checkpoints")


def test_every_setting_has_a_flag_in_the_help(capsys):
    for group in run.GROUPS:
        names = {field.name for field in dataclasses.fields(group.settings)}
        # `coverage` is for `extract`, and `title` is what a reader found.
        assert names <= {*group.help, "seed", "sequences", "coverage", "title"}
    assert main(["run", "--help"]) == 0
    shown = re.findall(r"^  --(?:no)?(\w+)", capsys.readouterr().out, re.M)
    assert set(shown) == set(flag_groups.define(run.GROUPS))


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_its_help_and_its_line_in_the_manual(capsys, command):
    assert main([command, "--help"]) == 0
    assert f"usage: lamfa {command} " in capsys.readouterr().out
    assert f"| `lamfa {command}` |" in (ROOT / "docs" / "command-line.md").read_text("utf-8")


def test_version_and_usage(capsys):
    assert main(["--version"]) == main([]) == 0
    out = capsys.readouterr().out
    assert out.startswith(f"lamfa-jax {lamfa_jax.__version__}\n") and re.search(
        "\n +run +Train", out
    )


def test_scores_match_a_calculation_by_hand():
    # Each step is a or stopping, evenly: of the non-empty words, two thirds have odd length.
    pdfa = PDFA(("a",), [[0]], [[0.5, 0.5]], [[True, True]])
    result = parity_result(pdfa=pdfa, dfa=pdfa.to_dfa())
    score = scoring.score(result, DFA.from_regex("a(aa)*"), ["a", "a", "aaa"])
    assert score.valid_rate == pytest.approx(2 / 3, abs=0.02)
    assert score.cross_entropy == pytest.approx(8 / 3 * math.log(2))
    assert (score.exact, score.difference) == (False, ())
    assert dict(scoring.score_rows(score, result))["truth"].endswith("wrongly accepts ''")


@pytest.mark.parametrize("allowed", [[True, False], [False, True]], ids=["nothing", "only empty"])
def test_a_language_with_no_non_empty_word_has_no_valid_rate(allowed):
    pdfa = PDFA(("a",), [[0]], [[0.5, 0.5]], [allowed])
    result = parity_result(pdfa=pdfa, dfa=pdfa.to_dfa())
    score = scoring.score(result, DFA.from_regex("a*"), [])
    assert score.valid_rate is None and score.cross_entropy is None
    shown = dict(scoring.score_rows(score, result))
    assert shown["score"].startswith("no valid rate") and "wrongly rejects" in shown["truth"]
