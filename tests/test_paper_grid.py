"""The grid from flags to tables, with known automata playing the networks."""

import csv
import dataclasses
import functools
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

from experiments.paper import grid, published, records, report, runner, targets
from experiments.paper.estimate import Estimate
from experiments.paper.main import main
from experiments.paper.plan import METHODS, Flags, make_tasks
from experiments.paper.records import Cell
from experiments.paper.results import Results, rate, spread
from experiments.paper.subject import in_distribution
from lamfa_jax.data.dataset import DataConfig, make_dataset

ROOT = Path(__file__).parent.parent
STORED = ROOT / "tests" / "stored" / "grid_v1"
AUTO = "records/end0-lstm-adamw-seed0-auto.json"


def played(dataset, config, checkpoint_dir):
    import jax.numpy as jnp

    from lamfa_jax.models.api import Trained
    from lamfa_jax.teachers.known import play

    params, apply_fn = play(dataset.truth, floor=1e-9, jitter=0)
    losses = {"train_loss": jnp.float32(2), "validation_loss": 2.0, "entropy_floor": 1.5}
    rest = {"num_params": 7, "steps": 0, "seconds": 60.0, "origin": "reused", "checkpoint": None}
    return Trained(params=params, apply_fn=apply_fn, **losses, **rest)


def broken(dataset, config, checkpoint_dir):
    raise RuntimeError("no such | layer\nat all")


def killed(dataset, config, checkpoint_dir):
    os.kill(os.getpid(), signal.SIGKILL)


def sheet(folder, name):
    with open(folder / "csv" / f"{name}.csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED, tmp_path / "grid")


@pytest.fixture
def no_plots(monkeypatch):
    monkeypatch.setattr(report, "_pictures", lambda results: {})


def test_an_added_language_and_model_run_past_a_kill_and_an_error(tmp_path, monkeypatch, capsys):
    data = DataConfig(regex="(ab|b)*", num_strings=2_000, ood_share=0.2, max_len=12)
    monkeypatch.setitem(grid.LANGUAGES, "mine", grid.Language(data, "local"))
    for model in (killed, broken, played):
        monkeypatch.setitem(grid.MODELS, model.__name__, model)
    args = ["--languages=mine", f"--out_dir={tmp_path}", "--checkpoint_dir="]
    assert main([*args, "--models=killed,broken,played"]) == 1
    shown = capsys.readouterr()
    assert "left" in shown.err and "[3/3] mine played seed 0: network 100" in shown.err
    assert "was killed" in shown.out and "RuntimeError: no such | layer`" in shown.out
    assert [row["auto"] for row in sheet(tmp_path, "exactness")] == [
        *["FAILED with seed 0"] * 2,
        *["1/1 exact, 1 regular"] * 2,
    ]
    runs = {row["part"]: row for row in sheet(tmp_path, "runs") if row["model"] == "played"}
    for part in ("auto", "faithful"):
        assert {runs[part][x] for x in ("valid", "valid_ood", "recall", "recall_ood")} == {"100.0"}
        ours, theirs = (float(runs[x]["cross_entropy"]) for x in (part, "network"))
        assert ours == pytest.approx(theirs, abs=1e-3)
    assert float(sheet(tmp_path, "cost")[-1]["total s"]) >= 60
    monkeypatch.setattr(report, "_pictures", lambda results: {})
    assert main([*args, "--models=played"]) == 0
    assert "0 cells to run; 6 of 6 records" in capsys.readouterr().err


@pytest.fixture
def measured(monkeypatch):
    """The parts that the runner asks for. Each gets the stored figures."""
    asked, stored = [], {record.part: record for record in records.load_all(STORED)}

    def measure(self, task, progress):
        asked.append(task.part)
        return {x: getattr(stored[task.part], x) for x in ("network", "automaton", "curves")}

    monkeypatch.setattr(runner.Worker, "measure", measure)
    return asked


def test_a_rerun_measures_just_what_is_missing_damaged_failed_or_different(
    tmp_path, measured, no_plots, monkeypatch
):
    args = ["--languages=end0", "--models=lstm", f"--out_dir={tmp_path}"]
    real, path = runner.Worker.measure, tmp_path / AUTO

    def rerun(*more):
        measured.clear()
        assert main([*args, *more]) == 0
        return measured

    def interrupted(self, task, progress):
        if task.part == "auto":
            raise KeyboardInterrupt
        return real(self, task, progress)

    with monkeypatch.context() as patch:
        patch.setattr(runner.Worker, "measure", interrupted)
        assert main(args) == 130
    assert rerun() == ["auto", "faithful", "curves"]
    assert rerun() == []
    path.write_bytes(path.read_bytes()[:200])
    assert rerun() == ["auto"]
    records.save(tmp_path, dataclasses.replace(records.load(path), error="out of luck"))
    assert rerun() == ["auto"]
    monkeypatch.setitem(grid.MODELS, "lstm", dataclasses.replace(grid.MODELS["lstm"], width=7))
    assert len(rerun()) == 6
    assert len(rerun("--steps=5")) == 6
    assert "not the paper's grid: --steps=5" in (tmp_path / "tables.md").read_text("utf-8")
    newer = json.dumps({"format_version": 2})
    path.write_text(newer)
    assert main(args) == 2 and path.read_text() == newer


def test_shards_put_together_give_the_tables_of_one_run(tmp_path, measured, no_plots):
    flags = ["--seeds=0,1", "--languages=end0,div3", "--sgd=lstm"]
    assert main([*flags, f"--out_dir={tmp_path / 'whole'}"]) == 0
    count = len(measured)
    for index in (1, 2, 3):
        assert main([*flags, f"--shard={index}/3", f"--out_dir={tmp_path / str(index)}"]) == 0
        shutil.copytree(tmp_path / str(index), tmp_path / "joined", dirs_exist_ok=True)
    assert len(measured) == 2 * count
    assert main(["--tables_only", f"--out_dir={tmp_path / 'joined'}"]) == 0
    whole, joined = ((tmp_path / x / "tables.md").read_bytes() for x in ("whole", "joined"))
    assert whole == joined


def test_the_default_is_the_papers_grid_without_the_empty_string():
    tasks = make_tasks(Flags())
    assert {(t.cell.language, t.cell.model) for t in tasks} == set(published.CELLS)
    assert len(tasks) == 15 * 6 and not any(task.data.keep_empty for task in tasks)
    assert len(grid.real_dates()) == 123 * 365 + 30 + 75  # Whole years, leap days, and 2023's.


def test_held_out_strings_are_a_fresh_draw_or_else_unseen():
    config = DataConfig("end0", num_strings=20_000, keep_empty=False)
    data = make_dataset(config)
    found, pool = in_distribution(config, data), data.train + data.validation
    assert len(found) == len(data.validation) and sorted(found) != sorted(data.validation)
    ours, theirs = (sum(map(len, words)) / len(words) for words in (found, pool))
    assert ours == pytest.approx(theirs, abs=0.1)
    alter = make_dataset(DataConfig("alter"))
    assert in_distribution(DataConfig("alter"), alter) == list(alter.validation)


def test_the_time_left_allows_for_sgd_from_the_start():
    def minutes(**flags):
        return Estimate().left(make_tasks(Flags(**flags))) / 60

    assert 4 < minutes() < 7
    assert 15 < minutes(sgd="lstm,gpt_tiny") - minutes() < 30
    assert minutes(sgd="lstm,gpt_tiny", steps=200) < minutes()


def test_the_time_left_follows_the_pace_and_the_checkpoints():
    tasks = make_tasks(Flags(seeds="0,1", sgd="lstm"))
    first, later, slow, cached = tasks[:90], tasks[90:], Estimate(), Estimate()
    for task in first:
        slow.add(task, 3 * Estimate().left([task]))
    assert slow.left(later) == pytest.approx(3 * Estimate().left(later), rel=0.15)
    cached.add(first[0], 2, reused=True)
    assert cached.left(first) < Estimate().left(first) / 2
    assert cached.left(later) == pytest.approx(Estimate().left(later))


def test_stored_records_give_the_page_and_its_figures_without_jax(stored, tmp_path):
    page = Path(shutil.copy(ROOT / "docs" / "paper.md", tmp_path))
    code = (
        "from experiments.paper.main import *; assert not main(sys.argv[1:]); print(*sys.modules)"
    )
    command = [sys.executable, "-c", code, "--tables_only", f"--out_dir={stored}", f"--page={page}"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "jax" not in done.stdout.split()
    text = page.read_text("utf-8")
    assert "| local | end0 | lstm | 2 | 2 / " in text and "| local | alter | lstm" not in text
    drawn = sorted(path.name for path in (tmp_path / "figures").iterdir())
    assert len(drawn) == 5 and all(f"(figures/{name})" in text for name in drawn)
    captions = ElementTree.parse(tmp_path / "figures" / "automata.svg").getroot().itertext()
    assert {"end0: true", "auto, exact: lstm"} <= set(captions)
    assert sheet(stored, "valid")[0]["lamfa*"] == "100 (100)"
    assert sheet(stored, "runs")[0]["published_cross_entropy_ood"] == "13.57"


def full_grid(changes=(), seeds=(0, 1, 2)):
    """Records of every cell that just meet every target, but for `changes`."""
    stored = {record.part: record for record in records.load_all(STORED)}
    found = []
    for task in make_tasks(Flags(seeds=",".join(map(str, seeds)))):
        cell, record = task.cell, stored[task.part]
        record = dataclasses.replace(
            record, cell=cell, dependency=task.language.dependency, steps=None
        )
        if task.part in METHODS:
            theirs = published.figures(cell.language, cell.model, "lamfa")
            values = {"valid": theirs.valid, "valid_ood": theirs.valid_ood, "recall_members": 99}
            values["cross_entropy"] = theirs.cross_entropy + 0.049
            automaton = dataclasses.replace(stored["auto"].automaton, **values)
            record = dataclasses.replace(record, automaton=automaton)
        change = dict(changes).get((cell.language, cell.model, cell.seed, task.part), {})
        if change.keys() & {"error", "peak_bytes", "seconds"}:
            record = dataclasses.replace(record, **change)
        elif change:
            kind = "automaton" if record.automaton else "network"
            figures = dataclasses.replace(getattr(record, kind), **change)
            record = dataclasses.replace(record, **{kind: figures})
        found.append(record)
    return Results(found)


def in_cells(language, models, seeds, part, **change):
    return {(language, m, seed, part): change for m in models.split() for seed in seeds}


@pytest.mark.parametrize(
    ("changes", "missed", "listed"),
    [
        ({}, [], 0),
        (in_cells("div3", "lstm", [1], "network", training_seconds=2700), [0], 1),
        (in_cells("div3", "lstm", [1], "auto", peak_bytes=4 * 10**9), [0], 1),
        (in_cells("div3", "lstm", [0, 1, 2], "auto", wrongly_accepted=""), [], 3),
        (in_cells("div3", "lstm gpt_nano", [0], "auto", wrongly_rejected="0"), [], 2),
        (in_cells("div3", "lstm gpt_nano", [0, 2], "auto", wrongly_rejected="0"), [1], 4),
        (in_cells("mdY", "lstm", [0, 1, 2], "auto", wrongly_rejected="00/00/0000"), [], 0),
        (in_cells("mdY", "lstm", [0, 1], "auto", wrongly_accepted="1"), [2], 2),
        (in_cells("mdY", "gpt_tiny", [0, 1], "auto", recall_members=98.9), [2], 2),
        (in_cells("end0", "lstm", [2], "auto", valid=99.999), [3], 1),
        (in_cells("alter", "lstm", [2], "auto", valid_ood=99.74), [4], 1),
        (in_cells("end0", "lstm", [2], "faithful", cross_entropy=4.171), [5], 1),
        (in_cells("end0", "lstm", [2], "faithful", cross_entropy=math.nan), [5], 1),
        (in_cells("end0", "lstm", [2], "auto", valid=math.nan, valid_ood=math.nan), [3, 4], 2),
        (in_cells("alter", "lstm", [2], "faithful", cross_entropy=9), [], 0),
        (in_cells("end0", "lstm", [2], "auto", error="no memory"), [3, 4], 3),
    ],
)
def test_each_target_is_checked_and_each_miss_listed(changes, missed, listed):
    checks = targets.check_all(full_grid(changes))
    assert [check.met for check in checks] == [index not in missed for index in range(6)]
    assert sum(len(check.misses) for check in checks) == listed


def test_too_few_runs_decide_nothing():
    one_seed, one_cell = full_grid(seeds=[0]), Results(records.load_all(STORED))
    assert [check.met for check in targets.check_all(one_seed)][:3] == [True, None, None]
    assert {check.met for check in targets.check_all(one_cell)} == {None}


def test_the_finding_is_judged_by_the_networks_of_each_model():
    results = full_grid(in_cells("div3", "lstm", [0, 1, 2], "network", valid=80))
    rows = {tuple(row[:2]): row[2:] for row in report.comparisons.finding(results).rows}
    assert rows["published", "lstm"][:3] == ["97.05", "47.31", "holds"]
    assert [rows["AdamW", "lstm"][i] for i in (2, 5)] == ["holds", "does not hold"]
    assert rows["AdamW", "gpt_nano"][2] == "does not hold"


def test_records_of_another_network_are_not_mixed_in():
    found = records.load_all(STORED)
    other = [dataclasses.replace(r, settings={}) if r.part == "auto" else r for r in found]
    assert Results(other).get(Cell("end0", "lstm", "adamw", 0), "auto") is None
    assert [record.part for record in Results(other).failures] == ["auto"]


def test_odd_names_keep_their_own_records_and_their_spelling(
    tmp_path, measured, no_plots, monkeypatch
):
    names = ["a*b", "a+b", ".a", "../a", "<b>[a](b)|_c_\\", "é" * 200]
    for name in names:
        monkeypatch.setitem(grid.LANGUAGES, name, grid.LANGUAGES["end0"])
    assert (
        main([f"--languages={','.join(names)}", "--models=gpt_tiny", f"--out_dir={tmp_path}"]) == 0
    )
    assert main(["--tables_only", f"--out_dir={tmp_path}"]) == 0
    assert [row["language"] for row in sheet(tmp_path, "valid")] == names
    text = (tmp_path / "tables.md").read_text("utf-8")
    assert r"| \<b>\[a\](b)\|\_c\_\\ | gpt_tiny |" in text


@pytest.mark.parametrize(
    ("table", "name", "entry", "message"),
    [
        ("LANGUAGES", "a{2,3}", grid.LANGUAGES["end0"], "no comma"),
        ("MODELS", "two\nlines", played, "printable name"),
        ("LANGUAGES", "mine", DataConfig("end0"), "must be a Language"),
        ("LANGUAGES", "mine", grid.Language(DataConfig("end0"), "Local"), "local or global"),
        ("LANGUAGES", "mine", grid.Language(DataConfig("end0"), "local", lambda: []), "no lambda"),
        ("MODELS", "mine", lambda *args: played(*args), "no lambda"),
        ("MODELS", "mine", "gru", "must be a ModelConfig"),
    ],
)
def test_a_bad_entry_is_refused_before_any_work(
    table, name, entry, message, tmp_path, measured, monkeypatch, capsys
):
    monkeypatch.setitem(getattr(grid, table), name, entry)
    assert main([f"--out_dir={tmp_path}"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert f"{table}[{name!r}]" in line and message in line and not measured


def test_a_trainers_arguments_are_among_its_settings(monkeypatch):
    def settings(width):
        monkeypatch.setitem(grid.MODELS, "mine", functools.partial(played, width=width))
        return make_tasks(Flags(models="mine"))[0].settings

    assert settings(8) == settings(8) != settings(16)


def test_a_trial_does_not_meet_the_budget():
    trial = Results(dataclasses.replace(record, steps=1) for record in full_grid().records)
    assert targets.check_all(trial)[0].met is None


def test_tables_say_when_seeds_are_missing_or_unlike(
    tmp_path, measured, no_plots, monkeypatch, capsys
):
    def caveats(*args):
        assert main([*args, f"--out_dir={tmp_path}"]) == 0
        assert main(["--tables_only", f"--out_dir={tmp_path}"]) == 0
        lines = (tmp_path / "tables.md").read_text("utf-8").splitlines()
        found, shown = [x[2:] for x in lines if x.startswith("- **")], capsys.readouterr().out
        assert all(line in shown for line in found)
        return found

    flags = ["--languages=end0,div3", "--models=lstm", "--seeds=0,1"]
    assert caveats(*flags, "--shard=1/3") == [
        "**Records are missing, and left out of the means: end0 lstm seed 0, div3 lstm seed 1**."
    ]
    assert caveats(*flags) == []
    monkeypatch.setitem(grid.MODELS, "lstm", dataclasses.replace(grid.MODELS["lstm"], width=7))
    assert caveats("--languages=div3", "--models=lstm") == [
        "**Seeds with different settings or releases share a mean: div3 lstm**."
    ]


def test_a_record_must_hold_the_figures_of_its_part(stored, capsys):
    record = records.load(stored / AUTO)
    records.save(stored, dataclasses.replace(record, part="network"))
    assert main(["--tables_only", f"--out_dir={stored}"]) == 2
    assert "seed0-network.json is not a record" in capsys.readouterr().err


def test_only_all_is_printed_as_100():
    assert [rate(100), rate(99.9999), spread([1, 2, 3])] == ["100", "99.99", "2.00±1.00"]
    found = records.load_all(STORED)
    for record in [r for r in found if r.part == "auto"]:
        nearly = dataclasses.replace(record.automaton, recall=99.9, wrongly_rejected="0")
        cell = dataclasses.replace(record.cell, recipe="paper")
        found.append(dataclasses.replace(record, cell=cell, automaton=nearly))
    assert "100 / 99" in report.comparisons.sgd(Results(found)).rows[0]


def test_a_figure_that_is_not_finite_is_printed():
    assert [spread([1, math.inf]), spread([math.nan, 1], percent=True)] == ["inf", "nan"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("--languages=div4", "--languages takes some of alter, mdY"),
        ("--models=", "--models takes some of"),
        ("--models=lstm --sgd=gpt_tiny", "--sgd takes some of lstm, not"),
        ("--seeds=0,-1", "--seeds takes whole numbers"),
        ("--shard=0/2", "--shard takes I/N"),
        ("--shard=1/16", "more shares than the 15 cells"),
        ("--steps=-1", "steps must be"),
        ("--dataset=div3", "Unknown command line flag"),
        ("--tables_only", "holds no records"),
        ("--tables_only --seeds=1", "so not --seeds"),
        ("--tables_only --seeds=0", "so not --seeds"),
        ("--out_dir=", "--out_dir needs a path"),
        ("--out_dir=~no_such_user/x", "names a home folder"),
        (f"--checkpoint_dir={ROOT / 'README.md'}", "choose another --checkpoint_dir"),
        (f"--page={ROOT / 'docs/figures/valid_by_k.png'}", "valid_by_k.png is not text"),
        (f"--page={ROOT / 'README.md'}", "must hold the lines <!-- begin"),
        (f"--out_dir={ROOT / 'README.md'}", "README.md"),
    ],
)
def test_bad_flags_are_refused_before_any_work(args, message, tmp_path, measured, capsys):
    assert main([f"--out_dir={tmp_path}", *args.split()]) == 2
    assert message in capsys.readouterr().err and not measured


@pytest.mark.parametrize("damage", [b"", b"[]", b"\xff", b'{"format_version": 1, "settings": {}}'])
def test_tables_name_a_damaged_record(stored, damage, capsys):
    (stored / AUTO).write_bytes(damage)
    assert main(["--tables_only", f"--out_dir={stored}"]) == 2
    assert "seed0-auto.json is not a record" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("args", "runs"),
    [
        ("", "paper"),
        ("grid --out_dir=x", "paper --out_dir=x"),
        ("--out_dir=x --seeds 0,1", "paper --out_dir=x --seeds 0,1"),
        ("--models=lstm", "paper --models=lstm"),
        ("--model=lstm --seed=1", "main --model=lstm --seed=1"),
        ("--regex=--seeds", "main --regex=--seeds"),
        ("--help", "main --help"),
    ],
)
def test_run_all_picks_the_program(tmp_path, args, runs):
    python = tmp_path / ".venv" / "bin" / "python"
    python.parent.mkdir(parents=True)
    python.write_text('#!/bin/sh\n[ "$1" = -c ] || echo "$@"\n')
    python.chmod(0o755)
    for name in ("requirements.txt", ".venv/requirements.installed"):
        (tmp_path / name).touch()
    script = shutil.copy(ROOT / "run_all.sh", tmp_path)
    done = subprocess.run([script, *args.split()], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == f"-P -m experiments.{runs}"
