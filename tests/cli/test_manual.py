"""The pages on the command line and on saved files say what the program does."""

import json
import re
from pathlib import Path

import pytest

from lamfa_jax import DFA
from lamfa_jax.cli import audit, check, flag_groups, run, watch
from lamfa_jax.results.sources import load_automaton

ROOT = Path(__file__).parents[2]
PAGES = {
    name: (ROOT / "docs" / name).read_text("utf-8") for name in ("command-line.md", "files.md")
}


def block(page, language):
    (found,) = re.findall(rf"^```{language}\n(.*?)^```", PAGES[page], re.M | re.S)
    return found


@pytest.mark.parametrize("page", PAGES)
def test_the_python_example_prints_what_it_says(cache, capsys, page):
    (cache / "tests").symlink_to(ROOT / "tests")
    exec(code := block(page, "python"), {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*  # (.*)", code)


def test_the_audit_guides_first_example_prints_what_it_says(capsys):
    code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/audit.md").read_text("utf-8"), re.S)[0]
    exec(code, {})
    assert capsys.readouterr().out.splitlines() == re.findall(r"print\(.*  # (.*)", code)


def test_the_automaton_in_json_is_an_even_number_of_zeros(tmp_path):
    (tmp_path / "a.json").write_text(block("files.md", "json"))
    assert load_automaton(tmp_path / "a.json").dfa.difference(DFA.from_regex("(1|01*0)*")) is None


@pytest.mark.parametrize("page", PAGES)
def test_every_flag_that_is_named_exists(page):
    flags = {name for x in (run, watch, check, audit) for name in flag_groups.define(x.GROUPS)}
    named = set(re.findall(r"[ `]--(?:no)?(\w+)", PAGES[page]))
    assert named and named <= {*flags, "help", "flagfile"}


@pytest.mark.parametrize("example", ["data_run_v1", "lstar_result_v1"])
def test_every_saved_file_is_described(example):
    index = json.loads((ROOT / "tests" / "stored" / example / "result.json").read_bytes())
    for name in index["files"]:
        assert f"`{name.removeprefix('automaton')}`" in PAGES["files.md"].replace("`automaton", "`")
