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
from types import SimpleNamespace

import pytest

from experiments import program
from experiments.paper import __main__ as command
from experiments.paper import grid, published, records, report, runner, tables
from experiments.paper.plan import make_tasks
from experiments.paper.records import Cell
from experiments.paper.results import Results
from lamfa_jax.data.dataset import DataConfig, make_dataset

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "stored" / "grid_v1"
AUTO = "records/end0-lstm-adamw-seed0-auto.json"


main = functools.partial(program.run, command.main)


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
def entries():
    """A test may add to the grid as a user does. Its entries go afterwards."""
    before = [(table, dict(table)) for table in (grid.LANGUAGES, grid.MODELS)]
    yield grid
    for table, kept in before:
        table.clear()
        table.update(kept)


def replay(folder, stop_at=None, **flags):
    """Runs the grid with the stored figures for every cell. Gives the parts that were measured."""
    asked, stored = [], {record.part: record for record in records.load_all(STORED)}

    def measure(tasks, out_dir, checkpoint_dir):
        for task in tasks:
            if task.part == stop_at:
                raise KeyboardInterrupt
            asked.append(task.part)
            found = stored[task.part if task.part in stored else task.part.partition("-")[0]]
            figures = {
                "network": found.network,
                "automaton": found.automaton,
                "curves": found.curves,
            }
            records.save(out_dir, task.record(**figures))

    runner.run(make_tasks(**flags), folder, None, measure)
    return asked


def results_in(folder):
    """Without the curves, whose pictures are slow to draw."""
    return Results(record for record in records.load_all(folder) if record.part != "curves")


def tables_of(folder):
    report.write(results_in(folder), folder, None)
    return (folder / "tables.md").read_text("utf-8")


def test_an_added_language_and_model_run_past_a_kill_and_an_error(tmp_path, entries, capsys):
    data = DataConfig(regex="(ab|b)*", num_strings=2_000, ood_share=0.2, max_len=12)
    entries.LANGUAGES["mine"] = grid.Language(data, "local")
    entries.MODELS.update(killed=killed, broken=broken, played=played)
    args = ["--languages=mine", f"--out_dir={tmp_path}", "--checkpoint_dir="]
    assert main([*args, "--models=killed,broken,played"]) == 1
    shown = capsys.readouterr()
    assert "[3/3] mine played seed 0: done" in shown.err and "left" in shown.err
    assert "was killed" in shown.out and "RuntimeError: no such | layer)" in shown.out
    outcomes = [row["auto"] for row in sheet(tmp_path, "exactness")]
    assert outcomes == [*["FAILED with seed 0"] * 2, "1/1 exact, 1 regular"]
    runs = {row["part"]: row for row in sheet(tmp_path, "runs") if row["model"] == "played"}
    for part in ("auto", "faithful"):
        assert {runs[part][x] for x in ("valid", "valid_ood", "recall", "recall_ood")} == {"100.0"}
        ours, theirs = (float(runs[x]["cross_entropy"]) for x in (part, "network"))
        assert ours == pytest.approx(theirs, abs=1e-3)
    assert sheet(tmp_path, "cost")[-1]["training s"] == "60.00"
    assert replay(tmp_path, languages="mine", models="played") == []


def test_a_rerun_measures_just_what_is_missing_damaged_failed_or_different(tmp_path, entries):
    rerun, path = (
        functools.partial(replay, tmp_path, languages="end0", models="lstm"),
        tmp_path / AUTO,
    )
    with pytest.raises(KeyboardInterrupt):
        rerun(stop_at="auto")
    assert rerun() == ["auto", "faithful", "curves"]
    assert rerun() == []
    path.write_bytes(path.read_bytes()[:200])
    assert rerun() == ["auto"]
    records.save(tmp_path, dataclasses.replace(records.load(path), error="out of luck"))
    assert rerun() == ["auto"]
    entries.MODELS["lstm"] = dataclasses.replace(grid.MODELS["lstm"], width=7)
    assert len(rerun()) == 6
    assert len(rerun(steps=5)) == 6
    assert "not the paper's grid: --steps=5" in tables_of(tmp_path)
    path.write_text(newer := json.dumps({"format_version": 2}))
    assert (
        main(["--languages=end0", "--models=lstm", f"--out_dir={tmp_path}", "--checkpoint_dir="])
        == 2
    )
    assert path.read_text() == newer


def test_shards_put_together_give_the_tables_of_one_run(tmp_path):
    flags = {
        "seeds": "0,1",
        "languages": "end0,div3",
        "models": "lstm",
        "sgd": "lstm",
        "ablations": "lstm",
    }
    whole, shares = replay(tmp_path / "whole", **flags), []
    for index in (1, 2, 3):
        shares += replay(tmp_path / str(index), shard=f"{index}/3", **flags)
        shutil.copytree(tmp_path / str(index), tmp_path / "joined", dirs_exist_ok=True)
    assert sorted(shares) == sorted(whole)
    assert tables_of(tmp_path / "whole") == tables_of(tmp_path / "joined")
    assert "Not run" not in tables_of(tmp_path / "whole")
    assert {row["changed"] for row in sheet(tmp_path / "whole", "ablations")} == {"0"}


def test_the_default_is_the_papers_grid_without_the_empty_string():
    tasks = make_tasks()
    assert {(t.cell.language, t.cell.model) for t in tasks} == set(published.CELLS)
    assert len(tasks) == 15 * 6 and not any(task.data.keep_empty for task in tasks)
    assert len(grid.real_dates()) == 123 * 365 + 30 + 75  # Whole years, leap days, and 2023's.


def test_held_out_strings_are_a_fresh_draw_or_else_unseen():
    from experiments.paper.cell import in_distribution

    config = DataConfig("end0", num_strings=20_000, keep_empty=False)
    data = make_dataset(config)
    found, pool = in_distribution(config, data), data.train + data.validation
    assert len(found) == len(data.validation) and sorted(found) != sorted(data.validation)
    ours, theirs = (sum(map(len, words)) / len(words) for words in (found, pool))
    assert ours == pytest.approx(theirs, abs=0.1)
    alter = make_dataset(DataConfig("alter"))
    assert in_distribution(DataConfig("alter"), alter) == list(alter.validation)


def test_stored_records_give_the_page_and_its_figures_without_jax(stored, tmp_path):
    page = Path(shutil.copy(ROOT / "docs" / "paper.md", tmp_path))
    code = "from experiments.paper.__main__ import *; main(sys.argv[1:]); print(*sys.modules)"
    flags = ["--tables_only", f"--out_dir={stored}", f"--page={page}"]
    done = subprocess.run(
        [sys.executable, "-c", code, *flags], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "jax" not in done.stdout.split()
    assert "| auto | 1/1 | 100 | 100 |" in page.read_text("utf-8")
    text = (stored / "tables.md").read_text("utf-8")
    assert "| local | end0 | lstm | 2 | 2 / " in text
    drawn = sorted(path.name for path in (stored / "figures").iterdir())
    assert len(drawn) == 5 and all(f"(figures/{name})" in text for name in drawn)
    captions = ElementTree.parse(stored / "figures" / "automata.svg").getroot().itertext()
    assert {"end0: true", "auto, exact: lstm"} <= set(captions)
    assert sheet(stored, "valid")[0]["lamfa*"] == "100 (100)"
    assert sheet(stored, "runs")[0]["published_cross_entropy_ood"] == "13.57"


def test_the_papers_methods_are_compared_by_their_median(tmp_path):
    replay(tmp_path, languages="mdY", models="lstm", seeds="0,1,2")
    found = [record for record in records.load_all(tmp_path) if record.part == "lamfa"]
    for record, valid in zip(found, (95.0, 10.0, 90.5), strict=True):
        automaton = dataclasses.replace(record.automaton, valid=valid)
        records.save(tmp_path, dataclasses.replace(record, automaton=automaton))
    tables_of(tmp_path)
    assert sheet(tmp_path, "reproduction")[0]["lamfa*"] == "90.50 (90.00)"


def test_the_finding_is_judged_by_the_networks_of_each_model(tmp_path):
    replay(tmp_path, languages="end0,div3", models="lstm,gpt_nano")
    record = records.load(tmp_path / "records/div3-lstm-adamw-seed0-network.json")
    weak = dataclasses.replace(record.network, valid=80)
    records.save(tmp_path, dataclasses.replace(record, network=weak))
    found = [list(row.values()) for row in tables.finding(results_in(tmp_path))]
    rows = {tuple(row[:2]): row[2:] for row in found}
    assert rows["published", "lstm"][:3] == ["97.05", "47.31", "holds"]
    assert [rows["AdamW", "lstm"][i] for i in (2, 5)] == ["holds", "does not hold"]
    assert rows["AdamW", "gpt_nano"][2] == "does not hold"


def test_records_of_another_network_are_not_mixed_in():
    found = records.load_all(STORED)
    other = [dataclasses.replace(r, settings={}) if r.part == "auto" else r for r in found]
    assert Results(other).get(Cell("end0", "lstm", "adamw", 0), "auto") is None
    assert [record.part for record in Results(other).failures] == ["auto"]


def test_odd_names_keep_their_own_records_and_their_spelling(tmp_path, entries):
    names = ["a*b", "a+b", ".a", "../a", "<b>[a](b)|_c_\\", "é" * 200]
    entries.LANGUAGES.update(dict.fromkeys(names, grid.LANGUAGES["end0"]))
    replay(tmp_path, languages=",".join(names), models="gpt_tiny")
    assert r"| \<b>\[a\](b)\|\_c\_\\ | gpt_tiny |" in tables_of(tmp_path)
    assert [row["language"] for row in sheet(tmp_path, "valid")] == names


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
    table, name, entry, message, tmp_path, entries, capsys
):
    getattr(entries, table)[name] = entry
    assert main([f"--out_dir={tmp_path}"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert f"{table}[{name!r}]" in line and message in line and not any(tmp_path.iterdir())


def test_a_trainers_arguments_are_among_its_settings(entries):
    def settings(width):
        entries.MODELS["mine"] = functools.partial(played, width=width)
        return make_tasks(models="mine")[0].settings

    assert settings(8) == settings(8) != settings(16)


def test_tables_say_when_seeds_are_missing_or_unlike(tmp_path, entries):
    def caveats(**flags):
        replay(tmp_path, models="lstm", **flags)
        return [line for line in tables_of(tmp_path).splitlines() if line.startswith("**")]

    flags = {"languages": "end0,div3", "seeds": "0,1"}
    assert caveats(shard="1/3", **flags) == [
        "**Records are missing, and left out of the means: end0 lstm seed 0, div3 lstm seed 1**"
    ]
    assert caveats(**flags) == []
    entries.MODELS["lstm"] = dataclasses.replace(grid.MODELS["lstm"], width=7)
    assert caveats(languages="div3") == [
        "**Seeds with different settings or releases share a mean: div3 lstm**"
    ]


def test_a_record_must_hold_the_figures_of_its_part(stored, capsys):
    record = records.load(stored / AUTO)
    records.save(stored, dataclasses.replace(record, part="network"))
    assert main(["--tables_only", f"--out_dir={stored}"]) == 2
    assert "seed0-network.json is not a record" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("values", "text"),
    [
        ([100.0], "100"),
        ([99.9999], "99.99"),
        ([1.0, 2, 3], "2.00±1.00"),
        ([1, math.inf], "inf"),
        ([math.nan, 1], "nan"),
    ],
)
def test_only_all_is_printed_as_100_and_nothing_is_hidden_in_a_mean(values, text):
    assert tables.mean([SimpleNamespace(valid=x) for x in values], "valid", spread=True) == text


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
        ("--tables_only", "holds no records"),
        ("--tables_only --seeds=1", "so not --seeds"),
        ("--tables_only --seeds=0", "so not --seeds"),
        ("--out_dir=", "--out_dir needs a path"),
        ("--out_dir=~no_such_user/x", "names a home folder"),
        (f"--checkpoint_dir={ROOT / 'README.md'}", "choose another --checkpoint_dir"),
        (f"--page={ROOT / 'README.md'}", "must hold the lines <!-- begin"),
        (f"--out_dir={ROOT / 'README.md'}", "README.md"),
    ],
)
def test_bad_flags_are_refused_before_any_work(args, message, tmp_path, capsys):
    assert main([f"--out_dir={tmp_path}", *args.split()]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.rglob("*.json"))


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
