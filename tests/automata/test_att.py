import pytest

from lamfa_jax.automata.att import parse_att, read_att
from lamfa_jax.automata.dfa import DFA
from tests.automata.oracles import random_dfa

SAMPLE = "7\t3\ta\ta\n3\t3\tb\tb\n3\n"


@pytest.mark.parametrize(
    "text",
    [
        SAMPLE,
        SAMPLE.rstrip(),
        "\ufeff" + SAMPLE,
        SAMPLE.replace("\n", "\r\n"),
        SAMPLE.replace("\n", "\r"),
        SAMPLE.replace("\n", " \n\t\n\n"),
        SAMPLE.replace("\n", "\t\t\n"),
        SAMPLE.replace("\t", "  "),
        SAMPLE.replace("\t", " \t "),
        SAMPLE.replace("\n", "\t0.5\n"),
        SAMPLE.replace("\n", " 0.5\n"),
        SAMPLE * 2,
        "7 3 a\n3 3 b\n3",
        "7 3 a 1\n3 3 b -2e3\n3 0",
        "7 3 a\n3 3 b\n3 7 a Infinity\n3\n7 Infinity",
        "7 1 <eps> <eps>\n1 3 a a\n3 4 @0@ @0@\n4 3 b b\n4",
        "0 1 a\n0 2 a\n2 2 b\n2 1 b\n1",
        "7\t3\ta\t\n3\t3\tb\t0.5\n3\t0.5\t\t\n",
        "0\t1\t\t\t0.0\n1\t2\ta\ta\t0.0\n2\t2\tb\tb\t0.0\n2\t0.0\n",
        "0\t1\t\t\t0\n1\t2\ta\ta\t0\n2\t2\tb\tb\t0\n2\t0\n",
        "0\t1\t\t\n1\t2\ta\ta\n2\t2\tb\tb\n2\n",
        "0\t1\t\n1\t2\ta\n2\t2\tb\n2\n",
        "0\t1\t\t0.5\n1\t2\ta\t0.5\n2\t2\tb\t0.5\n2\n",
        "0\t1\t\t@0@\n1\t2\ta\ta\n2\t2\tb\tb\n2\n",
    ],
)
def test_ways_to_write_one_automaton(text):
    dfa = parse_att(text)
    assert dfa.symbols == ("a", "b")
    assert dfa.difference(DFA.from_regex("ab*")) is None


@pytest.mark.parametrize("seed", range(10))
def test_random_automata_are_read_back(seed):
    dfa = random_dfa(seed, symbols=["é", "字", "🙂", " ", "two words", "\u2028", '"', "0"])
    lines = [
        f"{source}\t{target}\t{symbol}\t{symbol}"
        for source, row in enumerate(dfa.delta)
        for symbol, target in zip(dfa.symbols, row, strict=True)
    ]
    lines += map(str, dfa.accepting.nonzero()[0])
    read = parse_att("\n".join(lines))
    assert read.symbols == tuple(sorted(dfa.symbols))
    assert read.difference(dfa) is None


def test_numeric_labels():
    assert parse_att("0 1 0 0\n1 2 1 1\n2").accepts("01")
    assert parse_att("0 1 0 0.5\n1 2 1\n2").accepts("01")


def test_a_final_state_may_come_first():
    assert parse_att("5\n2 5 a").difference(DFA.from_regex("")) is None


def test_named_white_space():
    assert parse_att("0 1 @_SPACE_@ @_SPACE_@\n1").accepts(" ")
    assert parse_att("0 1 @_COLON_@\n1").accepts(":")


def test_a_large_automaton_with_an_epsilon_edge():
    lines = ["0 1 <eps>", *(f"{q} {q + 1} a" for q in range(1, 25_000)), "25000"]
    assert parse_att("\n".join(lines)).num_states == 25_000


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "no edges"),
        ("0 1 a\n\nx 1 a", "line 3: expected a state number, not 'x'"),
        ("0 -1 a", "line 1: expected a state number"),
        ("0,1,a,a", "line 1: .*tabs or spaces"),
        ("0 1 a a\n1 2 a b", "line 2: .*transducer"),
        ("0 1 1 1\n1 2 1 2", "line 2: .*transducer"),
        ("0 1 a a heavy", "line 1: expected a weight"),
        ("0 1 a\n1 b", "line 2: expected a weight"),
        ("0 1 a a 1 2", "line 1: expected at most 5"),
        ("0 1 @_IDENTITY_SYMBOL_@", "line 1: the wildcard"),
        *((f"0 1 a\n1 2 @{kind}.X.Y@", "line 2: the flag diacritic") for kind in "PNRDU"),
        ("0\t1\t@C.X@\t@C.X@", "flag diacritic @C.X@"),
        ("0\t1\ta\t\t0.0\n1", "line 1: .*transducer"),
        ("0\t1\t\ta\t0.0\n1", "line 1: .*transducer"),
        ("0\t1\ta\ta\n1\t2\tb\t\n2", "line 2: .*transducer"),
        ("0\t1\ta\ta\n1\t0\t\t\n", "line 2: this could be an edge .* or a final state"),
    ],
)
def test_errors_name_the_line(text, message):
    with pytest.raises(ValueError, match=message):
        parse_att(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_are_read_in_any_locale(tmp_path, encoding):
    path = tmp_path / "one.att"
    path.write_text("0 1 字\n1\n", encoding=encoding)
    assert read_att(path).accepts("字")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"0 1 a\n0 1 \xe9\n", "line 2 .*UTF-8"),
        (b"0 1 a\nx", "line 2: expected a state"),
    ],
)
def test_file_errors_name_the_path(tmp_path, data, message):
    path = tmp_path / "bad.att"
    path.write_bytes(data)
    with pytest.raises(ValueError, match=f"bad.att: {message}"):
        read_att(path)
