"""`lamfa check`, against `re`, the automata's own probabilities and figures worked by hand."""

import itertools
import json
import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from lamfa_jax import DFA, PDFA
from lamfa_jax.cli import check
from lamfa_jax.cli.main import main
from lamfa_jax.results.calibration import threshold_for
from lamfa_jax.results.checker import Checker
from tests.example_results import parity_result

ROOT = Path(__file__).parents[2]
PROGRAM = "import sys; from lamfa_jax.cli.main import main; code = main(); "
PROGRAM += "sys.exit(99 if 'jax' in sys.modules else code)"
# open (read | seek)* shut, in which seek is rare.
SESSIONS = PDFA(
    ("open", "read", "seek", "shut"),
    [[1, 0, 0, 0], [1, 1, 1, 2], [2, 2, 2, 2]],
    [
        [0.996, 0.001, 0.001, 0.001, 0.001],
        [0.001, 0.6, 0.008, 0.39, 0.001],
        [0.001, 0.001, 0.001, 0.001, 0.996],
    ],
    [[1, 0, 0, 0, 0], [0, 1, 1, 1, 0], [0, 0, 0, 0, 1]],
)


@pytest.fixture
def lamfa(tmp_path, capsys, monkeypatch):
    """Checks a text in a folder that holds the result `run`: the code, the output, the errors."""
    monkeypatch.chdir(tmp_path)
    parity_result(pdfa=SESSIONS, dfa=SESSIONS.to_dfa()).save("run")

    def run(text, *flags, automaton="run", name="new"):
        Path(name).write_text(text, "utf-8")
        return main(["check", str(automaton), name, *flags]), *capsys.readouterr()

    return run


def records(out):
    return [json.loads(line, parse_constant=pytest.fail) for line in out.splitlines()]


def words(alphabet, longest):
    return ["".join(w) for n in range(longest + 1) for w in itertools.product(alphabet, repeat=n)]


@pytest.mark.parametrize("pattern", ["(ab|ba)*", "a+b?", "aab|b*", "(a|b)*abb"])
def test_positions_and_expected_symbols_match_a_search_with_re(pattern):
    language = {word for word in words("ab", 9) if re.fullmatch(pattern, word)}
    prefixes = {word[:n] for word in language for n in range(len(word) + 1)}
    dfa = DFA.from_regex(pattern)
    for word in words("abx", 4):
        fault = Checker(dfa).check(word).fault
        assert (fault is None) == (word in language)
        assert (Checker(dfa, allow_unfinished=True).check(word).fault is None) == (word in prefixes)
        if fault:
            good = max(n for n in range(len(word) + 1) if word[:n] in prefixes)
            reasons = {"": "ended_early", "x": "unknown_symbol"}
            assert fault.reason == reasons.get(word[good : good + 1], "forbidden_step")
            assert (fault.position, fault.may_end) == (good + 1, word[:good] in language)
            assert set(fault.expected) == {s for s in "ab" if word[:good] + s in prefixes}


@pytest.mark.parametrize("stream_length", [None, 5])
def test_surprisal_is_the_automatons_own(stream_length):
    rng = np.random.default_rng(0)
    tables = rng.integers(4, size=(4, 2)), rng.dirichlet(np.ones(3), 4), rng.random((4, 3)) < 0.8
    pdfa = PDFA(("a", "b"), *tables, stream_length)
    checker = Checker(pdfa.to_dfa(), pdfa)
    for word in words("abx", 4):
        assert checker.check(word).surprisal == pytest.approx(-pdfa.log_prob(word))


def test_the_empty_language_flags_everything():
    checker = Checker(DFA.from_edges("a", {(0, "a"): 0}, []), allow_unfinished=True)
    assert checker.check("a").fault.expected == ()
    assert checker.check("").fault is not None


def test_each_reason_as_text(lamfa):
    code, out, err = lamfa("open read shut\n\nopen fly\nopen open shut\nopen read\n")
    assert code == 1
    assert out.splitlines() == [
        "line 3, position 2: unknown symbol 'fly'; expected 'read', 'shut' or 'seek'; "
        "surprisal inf",
        "line 4, position 2: forbidden step 'open'; expected 'read', 'shut' or 'seek'; "
        "surprisal 7.9 (6.9 at this step)",
        "line 5, position 3: ended early; expected 'read', 'shut' or 'seek'; "
        "surprisal 7.4 (6.9 at this step)",
    ]
    assert "tokens split at 'space'" in err and "3 of 4 sequences (75.00%)" in err


def test_json_lines_are_strict_and_have_one_shape(lamfa):
    clean, unknown, long = records(
        lamfa("open,shut\n字\nopen,shut,shut\n", "--output=jsonl", "--all")[1]
    )
    assert list(clean) == list(unknown) == list(long)
    assert clean["surprisal"] == pytest.approx(-math.log(0.996 * 0.39 * 0.996), abs=1e-6)
    assert (clean["flagged"], unknown["symbol"], unknown["surprisal"]) == (False, "字", None)
    assert (long["line"], long["position"], long["expected"], long["may_end"]) == (3, 3, [], True)


def test_clean_and_unfinished_sequences_exit_with_0(lamfa):
    assert lamfa("open shut\n")[:2] == (0, "")
    assert lamfa("open read\n", "--allow_unfinished")[:2] == (0, "")
    assert lamfa("read\n", "--allow_unfinished")[0] == 1
    code, _, err = lamfa("")
    assert code == 2 and "nothing was checked" in err


def test_a_log_names_the_row_at_fault_and_its_group(lamfa):
    log = "id,event,label\na,open,?\nb,open,?\nc,open,?\nb,open,?\na,shut,?\nb,shut,?\nc,read,?\n"
    found = records(lamfa(log, "--group_by=id", "--output=jsonl")[1])
    assert [(r["group"], r["line"], r["position"], r["reason"]) for r in found] == [
        ("b", 5, 2, "forbidden_step"),
        ("c", 8, 3, "ended_early"),
    ]


def test_a_threshold_flags_a_rare_step_but_not_a_long_sequence(lamfa):
    text = "open " + "read " * 99 + "shut\nopen read seek shut\n"
    (flagged,) = records(lamfa(text, "--max_surprisal=4", "--output=jsonl")[1])
    assert (flagged["line"], flagged["position"], flagged["reason"]) == (2, 3, "surprising_step")
    assert flagged["expected"] == ["read", "shut"]


@pytest.mark.parametrize(
    ("odd", "rate", "code", "told"),
    [
        ("open seek shut", 0.03, 1, "also flagged above 0.94 nats; this flags 2 of 100"),
        ("open seek shut", 0.01, 0, "also flagged above 4.83 nats; this flags 0 of 100"),
        ("fly", 0.01, 0, "because of unknown symbols; flags 2 of 100"),
    ],
)
def test_a_false_alarm_rate_sets_the_threshold(lamfa, odd, rate, code, told):
    Path("held").write_text("open read shut\n" * 98 + f"{odd}\n" * 2)
    found, _, err = lamfa("open seek shut\n", f"--false_alarm_rate={rate}", "--held_out=held")
    assert found == code and told in err


def test_a_rule_that_flags_too_many_lets_its_likeliest_forbidden_steps_pass(lamfa):
    pdfa = PDFA(("a", "b", "c"), [[0, 0, 0]], [[0.489, 0.01, 0.001, 0.5]], [[1, 0, 0, 1]])
    parity_result(pdfa=pdfa, dfa=pdfa.to_dfa()).save("run")
    Path("held").write_text("aa\n" * 95 + "ab\n" * 5)
    assert lamfa("ab\nac\n")[1].count("forbidden step") == 2
    _, out, err = lamfa("ab\nac\n", "--false_alarm_rate=0.02", "--held_out=held")
    assert out.startswith("line 2, position 2: forbidden step 'c'; expected 'a', 'b' or the end")
    assert "forbidden steps pass up to 4.61 nats; this flags 0 of 100" in err


def test_the_false_alarm_rate_holds_on_new_sequences():
    # A uniform score exceeds a threshold t with probability 1 - t.
    draws = np.random.default_rng(0).random((2000, 39)).tolist()
    rates = [1 - threshold_for(peaks, 0.05) for peaks in draws]
    assert np.mean(rates) == pytest.approx(0.05, abs=0.003)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("peer.att", "0\t1\ta\ta\n1\t0\tb\tb\n0\n"),
        (
            "peer.dot",
            'digraph g {\ns0 [label="s0", shape=doublecircle];\ns1 [label="s1"];\n'
            's0 -> s1 [label="a"];\ns1 -> s0 [label="b"];\n'
            '__start0 [label="", shape=none];\n__start0 -> s0 [label=""];\n}\n',
        ),
    ],
)
def test_a_peers_automaton_is_checked_without_surprisal(lamfa, name, content):
    Path(name).write_text(content)
    for text in ("abab\naba\n", "a b a b\na b a\n"):
        code, out, _ = lamfa(text, automaton=name)
        assert (code, out) == (1, "line 2, position 4: ended early; expected 'b'\n")
    code, _, err = lamfa("ab\n", "--max_surprisal=3", automaton=name)
    assert code == 2 and "no probabilities" in err


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("other", "an automaton and one file"),
        ("--output=xml", "text, jsonl"),
        ("--max_surprisal=nan", "at least 0"),
        ("--false_alarm_rate=5", "below 1"),
        ("--false_alarm_rate=0.1 --max_surprisal=1", "not both"),
        ("--false_alarm_rate=0.1", "needs --held_out"),
        ("--held_out=new", "needs --false_alarm_rate"),
        ("--held_out=new --false_alarm_rate=0.01", "at least 99 held-out sequences"),
        ("--format=jsonl", "new, line 1: this is not valid JSON"),
    ],
)
def test_an_error_exits_with_2(lamfa, flags, cause):
    code, out, err = lamfa("open shut\n", *flags.split())
    assert (code, out) == (2, "") and re.search(f"lamfa: error: .*{cause}.*\n$", err)


def test_a_pipe_is_answered_line_by_line_without_jax():
    command = [sys.executable, "-c", PROGRAM, "check", "tests/stored/result_v1", "-"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, cwd=ROOT, **pipes) as process:
        process.stdin.write(b"00\n10\n")
        process.stdin.flush()
        assert process.stdout.readline().startswith(b"line 2, position 3: ended early")
        process.communicate()
    assert process.returncode == 1


def test_every_flag_is_in_the_help_and_the_guide(capsys):
    assert main(["check", "--help"]) == 0
    shown = capsys.readouterr().out
    for group, page in zip(check.GROUPS, ("command-line.md", "your-data.md"), strict=True):
        guide = (ROOT / "docs" / page).read_text("utf-8")
        for name in group.names:
            assert f"  --{name}" in shown and re.search(f"`--(no)?{name}", guide)
