"""How `lamfa check` reads a file, given an automaton's symbols and the reading of its run."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from lamfa_jax import DFA
from lamfa_jax.automata.att import to_att
from lamfa_jax.cli.main import main
from lamfa_jax.data.reader import open_reader
from lamfa_jax.data.reading import Reading

EDGES = {(0, "open"): 1, (1, "read"): 1, (1, "close"): 2}
SESSIONS = DFA.from_edges(["open", "read", "write", "close"], EDGES, [2])


@pytest.fixture
def check(tmp_path, capsys, monkeypatch):
    """The exit code, the flagged lines and the errors."""
    monkeypatch.chdir(tmp_path)

    def run(name, text, *flags, dfa=SESSIONS):
        Path("rule.att").write_text(to_att(dfa), "utf-8")
        Path(name).write_text(text, "utf-8")
        code = main(["check", "rule.att", name, "--output=jsonl", *flags])
        out, err = capsys.readouterr()
        return code, [json.loads(line)["line"] for line in out.splitlines()], err

    return run


def test_a_log_is_checked_in_the_order_of_its_times(check):
    log = "at,id,event\n09:00:01,a,open\n09:00:03,a,read\n09:00:02,a,close\n"
    flags = "--group_by=id", "--column=event"
    assert check("log.csv", log, *flags)[:2] == (1, [3])
    assert check("log.csv", log, *flags, "--order_by=none")[:2] == (0, [])


@pytest.mark.parametrize(
    ("text", "flagged"),
    [
        ("open write close\n", [1]),
        ("open,write,close\n", [1]),
        ("open close\n", []),
        ("open fly away now\nopen close\n", [1]),
        ("sequence\nopen close\nread\n", [3]),
    ],
)
def test_the_first_row_of_a_csv_file_is_checked_unless_it_is_a_header(check, text, flagged):
    assert check("one.csv", text)[:2] == (len(flagged), flagged)


@pytest.mark.parametrize("text", ["fly away\n", "fly\nopen close\nopen read close\n"])
def test_a_first_row_of_unknown_symbols_does_not_pass_as_a_header(check, text):
    code, _, err = check("one.csv", text)
    assert code == 2 and "--header or --noheader" in err
    assert check("one.csv", text, "--noheader")[:2] == (1, [1])


@pytest.mark.parametrize("first", ["Fly away\n\n", "# fly\n"])
def test_what_looks_like_a_title_is_checked_unless_a_flag_skips_it(check, first):
    text = first + "open close\nopen read close\n" * 3
    assert check("x.txt", text)[:2] == (1, [1])
    assert check("x.txt", text, "--header")[:2] == (0, [])


@pytest.mark.parametrize(
    ("name", "text"), [("x", ""), ("x", "\n \n"), ("x.csv", "sequence\n"), ("x.json", "[]")]
)
def test_checking_no_sequence_is_an_error(check, name, text):
    code, _, err = check(name, text)
    assert code == 2 and "no sequence" in err


@pytest.mark.parametrize("word", ["n\u0303", "ñ", "\u212b", "\u1100\u1161"])
def test_the_words_that_an_automaton_accepts_pass_in_any_form_of_unicode(check, word):
    edges = {(at, symbol): at + 1 for at, symbol in enumerate(word)}
    dfa = DFA.from_edges(sorted({*word, "ñ"}), edges, [len(word)])
    assert check("x", word + "\n", dfa=dfa)[:2] == (0, [])
    assert check("x", json.dumps(list(word)) + "\n", dfa=dfa)[:2] == (0, [])


def test_an_accent_that_is_stored_apart_still_matches(check):
    assert check("x", "n\u0303\n", dfa=DFA.from_regex("ñ"))[:2] == (0, [])


@pytest.mark.parametrize(("order_by", "word"), [("step", "yx"), ("none", "xy")])
def test_the_order_of_a_run_is_remembered(read, tmp_path, order_by, word):
    log = "at,step,id,event\n2024-01-02,2,a,x\n2024-01-0{},1,a,y\n".format(1 + 2 * (word == "yx"))
    earlier = read("x.csv", log, column="event", group_by="id", order_by=order_by).reading
    with open_reader(tmp_path / "x.csv", Reading(), earlier=earlier, alphabet="xy") as reader:
        assert [symbols for _, symbols, _ in reader.steps()] == list(zip(word))


def test_a_table_on_a_pipe_is_answered_before_the_pipe_ends(tmp_path):
    (tmp_path / "rule.att").write_text(to_att(SESSIONS), "utf-8")
    program = "import sys; from lamfa_jax.cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "check", tmp_path / "rule.att", "-", "--column=s"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as process:
        process.stdin.write(b"id,s\n1,open read\n")
        process.stdin.flush()
        assert process.stdout.readline().startswith(b"line 2, position 3: ended early")
        process.communicate()
    assert process.returncode == 1
