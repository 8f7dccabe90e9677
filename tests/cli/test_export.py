"""Automata on their way to other tools and back: `lamfa export` and `load_automaton`."""

import codecs
import collections
import errno
import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
from automata.fa.dfa import DFA as LibraryDFA

from lamfa_jax import DFA, PDFA
from lamfa_jax.automata.spelling import spell
from lamfa_jax.cli.main import main
from lamfa_jax.results.sources import load_automaton
from lamfa_jax.results.storage import automaton_json
from tests.automata.oracles import multiples_of, random_dfa, to_library, words_up_to
from tests.example_results import ODD_SYMBOLS, parity_result

ROOT = Path(__file__).parents[2]
STORED = ROOT / "tests" / "stored" / "result_v1"
# Besides the usual odd ones, these mean something in DOT or AT&T text.
HARD_SYMBOLS = (
    *ODD_SYMBOLS,
    *(
        "\t",
        "\r",
        "\0",
        "\u2028",
        "\udc80",
        "\U0010fffd",
        "a b",
        " a",
        "\\n",
        "&#10;",
        "];",
        "0",
        "1.5",
        "inf",
    ),
    *("ε", "<eps>", "@0@", "@_SPACE_@", "@_U+0041_@", "@_UNKNOWN_SYMBOL_@", "@", "@ ", "@_SPACE_ "),
)
AALPY = """digraph learnedModel {
s1 [label="s1"];
s0 [label="s0", shape=doublecircle];
s1 -> s0 [label="0"];
s1 -> s1 [label=1];
s0 -> s1 [label="0"];
s0 -> s0 [label="1"];
__start0 [label="", shape=none];
__start0 -> s0 [label=""];
}
"""


def chain(symbols):
    """Accepts just the symbols in their order, so that no two can be mistaken."""
    return DFA.from_edges(symbols, {(i, x): i + 1 for i, x in enumerate(symbols)}, [len(symbols)])


def export(tmp_path, automaton, suffix, *flags):
    source, out = tmp_path / "source.json", tmp_path / f"out.{suffix}"
    source.write_bytes(automaton_json(automaton))
    assert main(["export", str(source), f"--out={out}", "--overwrite", *flags]) == 0
    return out


def load_text(tmp_path, text):
    (tmp_path / "peer").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_automaton(tmp_path / "peer").dfa


def test_every_form_of_a_result_opens(tmp_path):
    alone = shutil.copy(STORED / "result.json", tmp_path)
    for path in (STORED, alone, STORED / "automaton.json"):
        loaded = load_automaton(path)
        assert loaded.dfa.difference(DFA.from_regex("(1|01*0)*")) is None
        assert (loaded.pdfa is None) == (Path(path).name == "automaton.json")


@pytest.mark.parametrize("suffix", ["dot", "json", "att"])
@pytest.mark.parametrize(
    "dfa",
    [
        chain(HARD_SYMBOLS),
        chain(("5", "22", "5.0", "0")),
        chain(("charset=", "x")),
        chain(()),
        DFA(("a",), [[0]], [False]),
        *map(random_dfa, range(4)),
    ],
)
def test_an_export_reads_back(tmp_path, dfa, suffix):
    assert load_automaton(export(tmp_path, dfa, suffix)).dfa.difference(dfa) is None


def test_odd_symbols_survive_the_regex_and_the_picture(tmp_path, capsys):
    line = export(tmp_path, chain(HARD_SYMBOLS), "regex").read_text("utf-8")
    assert len(line.splitlines()) == 1 and "between" in capsys.readouterr().err
    assert re.fullmatch(line.removesuffix("\n"), spell(HARD_SYMBOLS, HARD_SYMBOLS))
    picture = ET.parse(export(tmp_path, chain(HARD_SYMBOLS), "svg"))
    shown = {node.text for node in picture.findall(".//{*}text")}
    assert {*ODD_SYMBOLS} - {" ", "\n", ","} | {"' '", r"'\n'", "','"} <= shown


def test_a_results_own_regex_is_what_is_translated(tmp_path, capsys):
    data = json.loads((STORED / "result.json").read_bytes()) | {"regex": "[^/]+|."}
    (tmp_path / "result.json").write_text(json.dumps(data))
    for flags in ("--format=regex", "--dialect=JavaScript --anchored", "--format=gbnf"):
        assert main(["export", str(tmp_path), *flags.split()]) == 0
    lines = ["[^/]+|.", r"^(?:[^\/]+|[^\n])$", "root ::= text", r"text ::= [^/]+ | [^\n]"]
    assert capsys.readouterr().out.splitlines() == lines


def test_standard_output_is_utf8_in_an_ascii_locale(tmp_path):
    expected = export(tmp_path, chain(ODD_SYMBOLS), "att").read_bytes()
    code = "import sys; from lamfa_jax.cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", code, "export", tmp_path / "source.json", "--format=att"]
    env = os.environ | {"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}
    assert subprocess.check_output(command, cwd=ROOT, env=env) == expected
    assert "字".encode() in expected


@pytest.mark.parametrize("seed", range(8))
def test_automata_lib_loads_the_json_and_the_att_text(tmp_path, seed):
    dfa = random_dfa(seed)
    rows = [line.split() for line in export(tmp_path, dfa, "att").read_text().splitlines()]
    moves = {state: {} for row in rows for state in row[: 1 + (len(row) == 4)]}
    for source, target, label, _ in (row for row in rows if len(row) == 4):
        moves[source][label] = target
    common = {"input_symbols": set(dfa.symbols), "allow_partial": True}
    from_att = LibraryDFA(
        states=set(moves),
        transitions=moves,
        initial_state=rows[0][0],
        final_states={row[0] for row in rows if len(row) == 1},
        **common,
    )
    data = json.loads(export(tmp_path, dfa, "json").read_bytes())
    table = [dict(zip(data["symbols"], row, strict=True)) for row in data["delta"]]
    from_json = LibraryDFA(
        states=set(range(len(table))),
        transitions=dict(enumerate(table)),
        initial_state=0,
        final_states={state for state, final in enumerate(data["accepting"]) if final},
        **common,
    )
    assert from_att == from_json == to_library(dfa)


@pytest.mark.parametrize("symbols", ["ab", ("é", " ", "->", "<b>"), ("字", ",", "/", "=1+1")])
@pytest.mark.parametrize("seed", range(3))
def test_aalpy_loads_the_dot_and_agrees(tmp_path, symbols, seed):
    aalpy = pytest.importorskip("aalpy")
    dfa = random_dfa(seed, symbols=symbols)
    theirs = aalpy.load_automaton_from_file(export(tmp_path, dfa, "dot"), "dfa")
    assert theirs.is_input_complete()
    for word in words_up_to(symbols, 5):
        theirs.reset_to_initial()
        for symbol in word:
            theirs.step(symbol)
        assert theirs.current_state.is_accepting == dfa.accepts(word)


@pytest.mark.parametrize("seed", range(3))
def test_what_aalpy_writes_is_read(tmp_path, seed):
    aalpy = pytest.importorskip("aalpy")
    dfa = random_dfa(seed, symbols=[symbol for symbol in ODD_SYMBOLS if symbol != "&lt;"] + ["7"])
    setup = {
        f"q{state}": (bool(final), {x: f"q{q}" for x, q in zip(dfa.symbols, row, strict=True)})
        for state, (final, row) in enumerate(zip(dfa.accepting, dfa.delta, strict=True))
    }
    aalpy.Dfa.from_state_setup(setup).save(tmp_path / "peer")
    assert load_automaton(tmp_path / "peer.dot").dfa.difference(dfa) is None


@pytest.mark.parametrize("kind", ["mealy", "moore"])
def test_aalpys_other_machines_are_not_taken_for_dfas(tmp_path, kind):
    aalpy = pytest.importorskip("aalpy")
    aalpy.generate_random_deterministic_automata(kind, 3, 2, 2).save(tmp_path / "peer")
    with pytest.raises(ValueError, match=f"(?i)this is a {kind}"):
        load_automaton(tmp_path / "peer.dot")


@pytest.mark.parametrize(
    "text",
    [
        AALPY,
        codecs.BOM_UTF8 + AALPY.replace("\n", "\r\n\r\n").encode(),
        AALPY.encode("utf-16"),
        AALPY.replace("\n", " ").replace(";", ""),
        "// Learned.\n/* s0 -> s1 */ strict " + AALPY.replace("s1 ->", '"s1"->'),
        AALPY.replace('s0 [label="s0", shape=doublecircle]', "node [shape=doublecircle] s0"),
        AALPY.replace('label="s0"', "label=<p<SUB>0</SUB>>"),
        AALPY.replace("s1 -> s0", "subgraph cluster_x { s1:n -> s0:s").replace("=1];", "=1]}"),
        "// Learned.\r" + AALPY.replace("\n", "\r"),
    ],
    ids=["plain", "BOM and CRLF", "UTF-16", "one line", "comments", "default shape", *"abc"],
)
def test_dot_may_be_saved_in_many_ways(tmp_path, text):
    assert load_text(tmp_path, text).difference(DFA.from_regex("(1|01*0)*")) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (AALPY.replace("[label=1]", "[label=0]"), "state s1 has a second edge on '0'"),
        (AALPY.replace(" [label=1]", ""), "the edge s1 -> s1 must have a label"),
        (AALPY.replace("label=1", "label=("), "Graphviz cannot read"),
        (AALPY[:-2], "Graphviz cannot read"),
        (AALPY * 2, "one directed graph"),
        (AALPY.replace("label=1", "label=<<b>1</b>>"), "is HTML"),
        (AALPY.replace("label=1", 'label="a / push(x)"'), "pushdown"),
        ((STORED / "automaton.dot").read_text("utf-8"), "only a picture"),
        ((STORED / "automaton.svg").read_text("utf-8"), "starts with '<svg"),
        ('{"format": "lamfa-automaton", "version": 2}', "newer release"),
        ('{"format": "lamfa-automaton", "version": 1}', "damaged.*kind"),
        ('{"states": []}', "not a lamfa result or automaton"),
        ("0 1 a\n1 x b\n", "line 2"),
        ("", "is empty"),
        (b"0 1 \xe9\n", "line 1 is not valid text"),
    ],
    ids=range(15),
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=f"peer.*{cause}"):
        load_text(tmp_path, text)


def test_a_huge_file_is_refused(tmp_path):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(100_000_001)
    with pytest.raises(ValueError, match="at most 100,000,000 bytes"):
        load_automaton(tmp_path / "huge")


@pytest.mark.parametrize(
    "broken", [AALPY[:-2], AALPY[:35], AALPY + "/*", AALPY * 2, "graph {a[b=<"]
)
def test_broken_dot_does_not_spoil_the_next_file(tmp_path, broken):
    with pytest.raises(ValueError, match="Graphviz cannot read"):
        load_text(tmp_path, broken)
    assert load_text(tmp_path, AALPY).num_states == 2


@pytest.mark.parametrize(
    "symbols", [("01", "1"), ("²",), ("1", "١"), ("{x}", "x"), ("{7}", "7"), ("__start0 -> s1",)]
)
def test_symbols_that_aalpy_would_misread_are_refused(tmp_path, capsys, symbols):
    source = export(tmp_path, chain(symbols), "att")
    assert main(["export", str(source), "--format=dot"]) == 2
    assert re.search(f"AALpy cannot .*{re.escape(symbols[0])}", capsys.readouterr().err)


def test_a_file_is_replaced_only_on_request(tmp_path, capsys):
    out = tmp_path / "notes.txt"
    out.write_text("mine")
    command = ["export", str(STORED), "--format=regex", f"--out={out}"]
    assert (main(command), out.read_text()) == (2, "mine")
    assert "--overwrite" in capsys.readouterr().err
    assert (main([*command, "--overwrite"]), out.read_text()) == (0, "(1|01*0)*\n")


def test_exported_probabilities_sum_to_one_and_match_the_samples(tmp_path):
    rng = np.random.default_rng(3)
    probs = rng.dirichlet(np.ones(3) * 2, 4)
    pdfa = PDFA(
        ("1", "2"), [[1, 2], [3, 0], [2, 1], [0, 3]], probs, np.arange(12).reshape(4, 3) != 6
    )
    steps = collections.defaultdict(dict)
    file = export(tmp_path, pdfa, "att", "--probabilities")
    for state, *edge, weight in map(str.split, file.read_text().splitlines()):
        steps[state][edge[1] if edge else None] = math.exp(-float(weight)), edge and edge[0]
    assert [sum(p for p, _ in row.values()) for row in steps.values()] == pytest.approx([1] * 4)
    for word, count in collections.Counter(pdfa.sample(20_000)).most_common(4):
        state, chance = "0", 1.0
        for symbol in (*word, None):
            step, state = steps[state][symbol]
            chance *= step
        assert math.log(chance) == pytest.approx(pdfa.log_prob(word, hardened=True))
        assert count / 20_000 == pytest.approx(chance, abs=0.015)
    assert load_automaton(file).dfa.difference(pdfa.to_dfa()) is None
    again = load_automaton(export(tmp_path, pdfa, "json", "--probabilities")).pdfa
    assert again.probs.tolist() == probs.tolist()


@pytest.mark.parametrize(
    "pdfa",
    [
        PDFA(("a", "b"), [[0, 0]], [[0.5, 0.4, 0.1]], [[True, False, False]], stream_length=9),
        PDFA(("a",), [[0]], [[0.5, 0.5]], [[True, False]]),
    ],
    ids=["stream", "empty language"],
)
def test_weights_keep_the_language(tmp_path, pdfa):
    loaded = load_automaton(export(tmp_path, pdfa, "att", "--probabilities"))
    assert loaded.dfa.difference(pdfa.to_dfa()) is None


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("run", "--format is missing"),
        ("run --format=png", "unknown format 'png'"),
        ("run --dialect=perl", "unknown dialect 'perl'"),
        ("run --dialect=rust --out=a.gbnf", "--dialect=rust does not go with the format gbnf"),
        ("run --anchored --format=dot", "--anchored does not go with the format dot"),
        ("run out.dot", "name the output with --out"),
        ("absent --format=dot", "cannot read absent"),
        ("run --format=svg --probabilities", "needs the format json or att"),
        ("run/automaton.json --format=att --probabilities", "gives no probabilities"),
        ("big.json --out=big.json", "which is the input"),
        ("big.json --out=./big.json --overwrite", "which is the input"),
        ("run --out=link.json --overwrite", "which is the input"),
        ("big.json --out=link.json --overwrite", "part of a saved result"),
        ("run/automaton.json --out=run/result.json", "part of a saved result"),
        ("run --format=dot --out=run", "run: cannot write"),
        ("big.json --out=big.regex", "no regex of at most"),
    ],
)
def test_a_bad_export_says_why_and_changes_nothing(tmp_path, monkeypatch, capsys, args, cause):
    def files():
        return {file: file.is_file() and file.read_bytes() for file in tmp_path.rglob("*")}

    monkeypatch.chdir(tmp_path)
    parity_result().save("run")
    Path("big.json").write_bytes(automaton_json(multiples_of(61)))
    Path("link.json").symlink_to("run/result.json")
    before = files()
    assert main(["export", *args.split()]) == 2
    assert cause in capsys.readouterr().err
    assert files() == before


def test_a_full_disk_keeps_the_earlier_export(tmp_path, monkeypatch, capsys):
    def refuse(_):
        raise OSError(errno.ENOSPC, "No space left")

    out = tmp_path / "out.dot"
    out.write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", refuse)
    assert main(["export", str(STORED), f"--out={out}", "--overwrite"]) == 2
    assert f"{out}: cannot write: No space left" in capsys.readouterr().err
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


def guide_examples(language):
    text = (ROOT / "docs" / "automata.md").read_text("utf-8")
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S))


@pytest.fixture
def guide_outputs(tmp_path, monkeypatch, capsys):
    """Runs the guide's commands, and gives what each printed and should print."""
    shutil.copytree(STORED, tmp_path / STORED.relative_to(ROOT))
    monkeypatch.chdir(tmp_path)
    outputs = []
    for example in guide_examples("console").split("$ lamfa ")[1:]:
        command, _, expected = example.partition("\n")
        main(shlex.split(command))
        outputs.append(("".join(capsys.readouterr()), expected))
    return outputs


def test_the_guide_shows_what_its_commands_print(guide_outputs):
    printed, expected = zip(*guide_outputs, strict=True)
    assert printed == expected
    theirs = pytest.importorskip("aalpy").load_automaton_from_file("parity.dot", "dfa")
    assert theirs.execute_sequence(theirs.initial_state, [0, 1, 0]) == [False, False, True]


def test_the_guides_python_runs():
    names = {}
    exec(guide_examples("python"), names)
    assert names["even"].num_states == 2


@pytest.mark.skipif(not shutil.which("fstcompile"), reason="OpenFst's tools are not on PATH")
def test_openfst_reads_the_export_as_the_guide_says(guide_outputs):
    back = "fstminimize parity.fst | fstprint --isymbols=parity.syms --osymbols=parity.syms > back"
    subprocess.run(["sh", "-ec", guide_examples("sh") + back], check=True)
    assert main(["diff", "back", "--regex=(1|01*0)*"]) == 0
