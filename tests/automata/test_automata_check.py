import pathlib
import subprocess
import sys

import pytest


@pytest.mark.parametrize(("size", "status", "line"), [(2, 0, "size: 1 of 1"), (3, 1, "size is 3")])
def test_the_check_compares_with_the_published_size(tmp_path, size, status, line):
    (tmp_path / "att").mkdir()
    (tmp_path / "att" / "02.02.SL.2.1.0.att").write_text("0 1 a a\n1 2 b b\n2 1 b b\n1\n2\n")
    (tmp_path / "counts.tsv").write_text(
        f"Alph\tTier\tClass\tk\tj\ti\tSize\n02\t02\tSL\t2\t1\t0\t{size}\n"
    )
    run = subprocess.run(
        [sys.executable, "-m", "experiments.automata_check", f"--data_dir={tmp_path}"],
        cwd=pathlib.Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )
    assert run.returncode == status, run.stderr
    assert line in run.stdout
    assert "exact round trip: 1 of 1" in run.stdout
