"""The examples in the guides to diff, export, the report and watch do what they say."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from lamfa_jax.cli.main import main

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def in_a_copy_of_the_source(tmp_path, monkeypatch):
    stored = Path("tests", "stored", "result_v1")
    shutil.copytree(ROOT / stored, tmp_path / stored)
    monkeypatch.chdir(tmp_path)


def blocks(guide, language):
    text = (ROOT / "docs" / guide).read_text("utf-8")
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
    assert found
    return found


def run_python(guide, capsys):
    for code in blocks(guide, "python"):
        exec(code, {})
        assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*  # (.*)", code)


@pytest.fixture
def commands(capsys):
    """Runs the commands of other-tools.md, and gives what each printed and should print."""
    outputs = []
    for example in "".join(blocks("other-tools.md", "console")).split("$ lamfa ")[1:]:
        command, _, expected = example.partition("\n")
        main(shlex.split(command))
        outputs.append(("".join(capsys.readouterr()), expected))
    return outputs


def test_diff_and_export(commands):
    printed, expected = zip(*commands, strict=True)
    assert printed == expected


def test_aalpy(commands, capsys):
    pytest.importorskip("aalpy")
    run_python("other-tools.md", capsys)


@pytest.mark.skipif(not shutil.which("fstcompile"), reason="OpenFst's tools are not on PATH")
def test_openfst(commands):
    back = "fstminimize parity.fst | fstprint --isymbols=parity.syms --osymbols=parity.syms > back"
    subprocess.run(["sh", "-ec", blocks("other-tools.md", "sh")[0] + back], check=True)
    assert main(["diff", "back", "--regex=(1|01*0)*"]) == 0


@pytest.mark.parametrize(
    ("guide", "file"),
    [("report.md", "runs/parity/report.html"), ("watch.md", "runs/bigrams/watch.svg")],
)
def test_python(guide, file, capsys):
    run_python(guide, capsys)
    assert Path(file).is_file()
