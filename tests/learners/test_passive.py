"""Learning straight from sequences, against known automata, `re` and the lines themselves."""

import dataclasses
import json
import math
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from lamfa_jax import DFA, PDFA, Result, extract_from_data, load_result
from lamfa_jax.cli import flag_groups, run, run_data
from lamfa_jax.cli.main import main
from lamfa_jax.learners.passive import api
from lamfa_jax.results.readable import readable

ROOT = Path(__file__).parents[2]
CODES = "KD-204 TX-981 AB-770 QM-135 ZE-062 40417 93820 11256 70934 58061"


def drawn(pattern, count, seed=0):
    """Words of a random walk, whose odds also depend on the symbol before the last."""
    dfa, rng, odds, words = DFA.from_regex(pattern), random.Random(seed), {}, []
    for _ in range(count):
        state, word, step = 0, [], None
        while step != "":
            steps = [*dfa.steps(state), *[""] * int(dfa.accepting[state])]
            key = state, *word[-2:-1]
            step = rng.choices(steps, odds.setdefault(key, [rng.uniform(1, 3) for _ in steps]))[0]
            state, word = dfa.steps(state).get(step), word + list(step)
        words.append(word)
    return words


@pytest.fixture
def lamfa(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(line):
        assert main(line.split()) in (0, 1), capsys.readouterr().err
        return capsys.readouterr().out

    return command


def flagged(lamfa, line):
    return [json.loads(x)["line"] for x in lamfa(f"check {line} --output=jsonl").splitlines()]


def write(name, words):
    Path(name).write_text("".join(" ".join(word) + "\n" for word in words))


@pytest.mark.parametrize(
    "pattern", ["a(b|cd)*e", "(b|ab*a)*", "a(bc?d|e[fg]+h)*i(j|kl)", "a[bc]d{1,3}e?f", "[ab]*abb"]
)
def test_a_rule_is_found_whatever_the_odds(pattern):
    result = extract_from_data(drawn(pattern, 1000))
    assert result.dfa.difference(DFA.from_regex(pattern)) is None
    assert result.pdfa.to_dfa().difference(result.dfa) is None and not result.outliers


def test_ten_codes_give_their_format():
    result = extract_from_data(CODES.split())
    assert result.regex == result.rule == "[0-9]{5}|[A-Z]{2}-[0-9]{3}"
    assert result.dfa.accepts("JJ-000") and not result.dfa.accepts("")
    assert (result.verdict, result.data.tolerance) == ("approximate", 0)


@pytest.mark.parametrize("seed", range(5))
def test_twelve_traces_give_a_rule_that_is_not_anything(lamfa, seed):
    rng = random.Random(seed)
    traces = [
        f"14 3 {'8 31 ' * rng.randint(1, 4)}{'6 ' * rng.randint(0, 1)}40".split() for _ in range(12)
    ]
    write("all", [*traces, *(trace[::-1] for trace in traces), ["14", "3", "8"]])
    write("traces", traces)
    lamfa("run --data=traces --out_dir=run")
    assert flagged(lamfa, "run all") == list(range(13, 26))


@pytest.mark.parametrize("count", range(1, 5))
def test_a_few_traces_do_not_give_anything(count):
    traces = [x.split() for x in ("in a out", "in b c out", "in out", "in a a b c out")][:count]
    dfa = extract_from_data(traces).dfa
    assert all(map(dfa.accepts, traces))
    assert not any(dfa.accepts(x.split()) for x in ("", "out a in", "in a", "a out", "in b out"))


@pytest.mark.parametrize("rare", ["ab", ["in", "out"]])
def test_nearly_all_lines_may_be_empty(rare):
    assert extract_from_data([rare[:0]] * 99 + [rare]).dfa.accepts(rare)


def test_check_flags_few_normal_lines_after_a_small_log_of_parallel_steps(lamfa):
    rng = random.Random(0)
    words = [["in", *rng.sample("abcdef", 6), "out"] for _ in range(1600)]
    write("new", words[:1000])
    write("cut", [word[:-1] for word in words[:20]])
    for start in range(1000, 1600, 200):
        write("old", words[start : start + 200])
        lamfa(f"run --data=old --out_dir={start}")
        assert len(flagged(lamfa, f"{start} new")) <= 10
        assert len(flagged(lamfa, f"{start} cut")) == 20


def test_check_counts_a_life_cycle_as_its_run_did(lamfa):
    def log(name, *rows):
        lines = (f"{case},{row}\n" for case in range(20) for row in rows)
        Path(name).write_text("case,task,status\n" + "".join(lines))

    log("old", "load,start", "load,done", "save,start", "save,done")
    log("new", "load,start", "load,failed", "save,start", "save,failed")
    lamfa("run --data=old --column=task --group_by=case --out_dir=run")
    assert load_result("run").rule == "load save" and not flagged(lamfa, "run new")

    # An earlier release counted every row, and stored no such key.
    lamfa("run --data=old --column=task --group_by=case --out_dir=all --lifecycle_column=")
    stored = json.loads(Path("all/result.json").read_text())
    del stored["data"]["reading"]["lifecycle_column"]
    Path("all/result.json").write_text(json.dumps(stored))
    assert not flagged(lamfa, "all old")


@pytest.mark.parametrize("dtype", [pl.Int32, pl.Float64])
def test_missing_cells_of_parquet_and_nan_are_skipped(lamfa, dtype):
    cells = [None, *(10000 + 937 * n for n in range(90)), None, 1234]
    pl.DataFrame({"zip": cells}, {"zip": dtype}).write_parquet("zips")
    assert "2 lines skipped" in lamfa("run --data=zips --out_dir=run")
    assert [x.lines for x in load_result("run").outliers] == [(93,)]
    assert flagged(lamfa, "run zips") == [93]
    floats = pl.Series(cells, dtype=pl.Float64).fill_null(math.nan)
    assert [x.lines for x in extract_from_data(floats).outliers] == [(93,)]


def test_texts_with_a_cyclic_rule_give_its_automaton_and_dates_their_format():
    parity = extract_from_data(["".join(word) for word in drawn("(1|01*0)*", 500)])
    assert parity.regex == "(1|01*0)*" and parity.verdict == "regular"
    rng = random.Random(0)
    dates = [
        f"{rng.randint(1, 12):02}/{rng.choice(['01', '15'])}/201{rng.randrange(10)}"
        for _ in range(3000)
    ]
    assert extract_from_data(dates).regex == "[0-9]{2}/[0-9]{2}/[0-9]{4}"


def test_events_of_one_digit_are_not_widened_to_a_class():
    result = extract_from_data([list(word) for word in ("12", "13", "14", "15")] * 3)
    assert result.dfa.symbols == tuple("12345")


def test_outliers_are_named_and_check_flags_just_those(lamfa):
    words = drawn("a(b|cd)*e", 600)
    typos = {7: "ace", 99: "abxe", 100: "ace", 580: "be"}
    for line, typo in typos.items():
        words[line - 1] = typo
    write("log", words)
    out = lamfa("run --data=log --out_dir=run")
    assert "regex     a(b|cd)*e" in out and "lines 7, 100: " in out
    result = load_result("run")
    assert {n: "".join(x.word) for x in result.outliers for n in x.lines} == typos
    assert flagged(lamfa, "run log") == list(typos) and "x" not in result.dfa.symbols
    assert "First on line" in Path("run/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "top", "row", "flags"),
    [
        ("a.txt", "zip\n", "{}", "--header"),
        ("a.txt", "# Exported on Monday\n", "{}", ""),
        ("a.txt", "", "é{}", "--encoding=cp1252"),
        ("a.csv", "", "{},a", "--noheader --column=1"),
        ("a.txt", "", "a\t{}", "--noheader --column=2"),
        ("a.txt", "zip:kind\n", "{}:a", "--delimiter=: --column=zip"),
        ("a.csv", "", "{},5", "--format=lines --separator=none"),
    ],
)
def test_check_reads_a_file_as_its_run_did(lamfa, name, top, row, flags):
    cells = [*(10000 + 937 * n for n in range(90)), 1234]
    Path(name).write_text(top + "\n".join(map(row.format, cells)), "cp1252")
    lamfa(f"run --data={name} --out_dir=run {flags}")
    named = [line for outlier in load_result("run").outliers for line in outlier.lines]
    assert flagged(lamfa, f"run {name}") == named == [91 + bool(top)]
    Path("new").write_text("junk\n" + "\n".join(map(str, cells)), "utf-8")
    assert flagged(lamfa, "run new")[0] == 1


def test_rare_events_that_recur_are_no_outliers():
    rare = [["a", f"x{n}", "e"] for n in range(8)] * 6
    assert not extract_from_data(drawn("a(b|cd)*e", 2000) + rare).outliers


def test_check_flags_few_normal_lines_where_steps_grow_ever_rarer(lamfa):
    rng, events = random.Random(0), [f"e{n}" for n in range(12)]
    odds = [[(n + 1) ** -4 for n in rng.sample(range(12), 12)] for _ in range(8)]
    words = [["in", *(rng.choices(events, row)[0] for row in odds), "out"] for _ in range(4500)]
    write("old", words[:500])
    write("new", words[500:])
    write("cut", [word[:-1] for word in words[:50]])
    lamfa("run --data=old --out_dir=run")
    assert len(flagged(lamfa, "run new")) < 40 < len(flagged(lamfa, "run new --strict"))
    assert len(flagged(lamfa, "run cut")) == 50 and not flagged(lamfa, "run old")
    assert 200 < len(flagged(lamfa, "run new --false_alarm_rate=0.15")) < 800


def test_probabilities_are_close_to_those_of_the_source():
    rng = np.random.default_rng(0)
    probs = rng.dirichlet([3, 3, 3, 1], 6)
    source = PDFA(tuple("abc"), rng.integers(6, size=(6, 3)), probs, probs > 0)
    found = extract_from_data(source.sample(5000)).pdfa
    losses = [source.log_prob(word) - found.log_prob(word) for word in source.sample(1000, 1)]
    assert abs(np.mean(losses)) < 0.02


@pytest.mark.parametrize("seed", range(12))
def test_any_lines_are_accepted_or_named(seed):
    rng, alphabet = random.Random(seed), ["ab", "0123456789-", "aB3 .*é]\\"][seed % 3]
    texts = ["".join(rng.choices(alphabet, k=rng.randint(0, 6))) for _ in range(1 + 2 * seed)] + [
        "a"
    ]
    result = extract_from_data(texts if seed % 2 else list(map(list, texts)), seed=seed)
    named = {line for outlier in result.outliers for line in outlier.lines}
    assert result.pdfa.to_dfa().difference(result.dfa) is None
    for line, text in enumerate(texts, 1):
        assert result.dfa.accepts(text) == (line not in named)
        assert result.regex is None or bool(re.fullmatch(result.regex, text)) == (line not in named)


def test_a_large_file_is_sampled_and_every_line_is_tried(monkeypatch):
    monkeypatch.setattr(api, "MAX_PLACES", 600)
    result = extract_from_data([*drawn("a[bcd]*e", 3000), list("ea")])
    assert result.settings.num_samples < 1000 and "drawn at random" in result.summary()
    assert result.regex == "a[bcd]*e" and [x.lines for x in result.outliers] == [(3001,)]


@pytest.mark.parametrize(("limit", "reason"), [("max_states", 2), ("time_limit", 1e-9)])
def test_a_limit_gives_a_looser_rule_and_says_so(limit, reason):
    words = drawn("a(b|cd)*e", 100)
    result = extract_from_data(words, **{limit: reason})
    assert result.stop_reason == limit.replace("max_states", "state_limit")
    assert result.verdict == "approximate" and all(map(result.dfa.accepts, words))


@pytest.mark.parametrize("library", ["polars", "pandas"])
def test_a_column_is_read_without_its_missing_cells(library):
    series = pytest.importorskip(library).Series
    cells = [None, *(10000 + 937 * n for n in range(90)), None, 1234]
    result = extract_from_data(series(cells))
    assert result.regex == "[0-9]{5}" and [x.lines for x in result.outliers] == [(93,)]
    assert extract_from_data(series([None, *CODES.split()])).dfa.accepts("AA-000")
    assert extract_from_data(series([["in", "out"]] * 9)).rule == "in out"


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (pl.DataFrame({"a": ["x"]}), {}, "one column"),
        (pl.Series([1.5]), {}, "whole number"),
        ([], {}, "no non-empty"),
        (["a", None], {}, "sequence 2"),
        (["a"], {"max_states": 0}, "max_states"),
        ("no/such/file", {}, "cannot read"),
    ],
)
def test_bad_data_is_named(data, options, cause):
    with pytest.raises(ValueError, match=cause):
        extract_from_data(data, **options)


def test_a_result_saves_loads_and_checks(lamfa):
    result = extract_from_data([*drawn("a(b|cd)*e", 600), list("ae" * 2)])
    result.save("run")
    loaded = load_result("run")
    assert isinstance(loaded, Result) and loaded.summary() == result.summary()
    assert (loaded.data, loaded.fit) == (result.data, result.fit) and math.isfinite(loaded.fit.kl)
    loaded.save("again")
    assert Path("again/held_out.jsonl").read_bytes().count(b"\n") in (120, 121)
    write("new", ["abe", "ace"])
    assert flagged(lamfa, "again new --false_alarm_rate=0.01") == [2]


def test_a_stored_result_opens_and_checks(lamfa):
    stored = ROOT / "tests" / "stored" / "passive_result_v1"
    result = load_result(stored)
    assert result.rule == "open (read | write sync)* close"
    assert [dataclasses.astuple(x) for x in result.outliers] == [(("open", "sync"), (201,))]
    write("new", [["open", "close"], ["open", "write", "close"]])
    assert flagged(lamfa, f"{stored} new") == [2]


@pytest.mark.parametrize(
    ("flags", "direct"),
    [("--seed=1 --column=a --time_limit=9", True), ("--model=gru", False), ("--steps=9", False)],
)
def test_only_a_flag_about_a_network_brings_one(flags, direct):
    assert run_data.suits(flag_groups.parse(run.GROUPS, ["--data=x", *flags.split()])) == direct


def test_a_run_loads_neither_jax_nor_matplotlib(tmp_path):
    (tmp_path / "codes").write_text(CODES.replace(" ", "\n"))
    args = ["run", f"--data={tmp_path}/codes", f"--out_dir={tmp_path}/run"]
    code = f"import sys; from lamfa_jax.cli.main import main; main({args}); print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert "saved" in out.stdout and {"jax", "matplotlib"}.isdisjoint(out.stdout.split())


@pytest.mark.parametrize(
    ("pattern", "rule"),
    [
        ("a(b|cd)*e", "in (1 | 'a b' 'c|d')* 10"),
        ("[ab]", "in | 1"),
        ("a[be]{5}d?", "in (1 | 10){5} 'c|d'?"),
        ("a([be]|cd)", "in (1 | 10 | 'a b' 'c|d')"),
    ],
)
def test_events_are_set_apart(pattern, rule):
    dfa = DFA.from_regex(pattern, "abcde")
    assert readable(DFA(("in", "1", "a b", "c|d", "10"), dfa.delta, dfa.accepting)) == rule
    assert readable(dfa) is None
