"""Every form of the intended rule means the same, and a bad one is refused by its cause."""

import gzip

import polars as pl
import pytest

from lamfa_jax import DFA, audit
from lamfa_jax.auditing.rule import make_rule
from lamfa_jax.results.storage import automaton_json
from tests.playing import table_model

SYMBOLS = ["N", "S"]
EDGES = [("home", "N", "café"), ("café", "S", "home"), ("café", "N", "park")]
WALKS = DFA.from_regex("(NS)*(NN?)?")
ROWS = "home,N,café\ncafé,S,home\ncafé,N,park\n"
SWAPPED = "home,café,N\ncafé,home,S\ncafé,park,N\n"
FILES = {
    "clean.csv": "from,symbol,to\n" + ROWS,
    "bare.csv": ROWS,
    "other_names.csv": "here,turn,there\n" + ROWS,
    "capitals.CSV": "From , SYMBOL , To\r\n" + ROWS.replace("\n", "\r\n"),
    "title.csv": "Streets of the town,,\n,,\nfrom,symbol,to\n" + ROWS + ",,\n",
    "title_with_commas.csv": "Streets, lanes, and paths\n\nfrom,symbol,to\n" + ROWS,
    "semicolons.csv": ("from,symbol,to\n\n" + ROWS).replace(",", ";"),
    "tabs.tsv": ("from,direction,to\n" + ROWS).replace(",", "\t"),
    "spaces.txt": ("from,symbol,to\n" + ROWS).replace(",", " "),
    "symbol_last.csv": "source,target,label\n" + SWAPPED,
    "bare_symbol_last.csv": SWAPPED,
    "backwards.csv": "to,symbol,from\ncafé,N,home\nhome,S,café\npark,N,café\n",
    "more_columns.csv": ",from,km,turn,to\n0,home,1,N,café\n1,café,1,S,home\n2,café,2,N,park\n",
    "twice.csv": 2 * ("from,symbol,to\n" + ROWS),
}


def rule(intended, start=None, accepting=None, symbols=SYMBOLS):
    return make_rule(intended, symbols, start, accepting)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", FILES)
def test_a_table_as_people_save_it(tmp_path, name, encoding):
    (tmp_path / name).write_bytes(FILES[name].encode(encoding))
    found = rule(str(tmp_path / name))
    assert found.dfa.difference(WALKS) is None
    assert found.names[:3] == ("home", "café", "park")


def test_every_other_form(tmp_path):
    frame = pl.DataFrame(EDGES, ["from", "symbol", "to"], orient="row")
    frame.write_parquet(tmp_path / "a.parquet")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(ROWS.encode()))
    (tmp_path / "a.json").write_bytes(automaton_json(WALKS))
    (tmp_path / "a.txt").write_text("0\t1\tN\n1\t0\tS\n1\t2\tN\n0\n1\n2\n")
    forms = [EDGES, iter(EDGES), frame, frame.to_dicts(), WALKS, "(NS)*(NN?)?", *tmp_path.iterdir()]
    assert [rule(form).dfa.difference(WALKS) for form in forms] == [None] * 10


def test_start_and_accepting_states_are_named_as_in_the_table():
    assert rule(EDGES, "café", ["park"]).dfa.difference(DFA.from_regex("(SN)*N")) is None
    numbers = rule([(7, 0, 3), (3, 1, 7.0)], start=3, accepting=3, symbols=["0", "1"])
    assert numbers.dfa.difference(DFA.from_regex("(10)*")) is None


def test_a_first_edge_that_stands_alone_is_no_header():
    with pytest.raises(ValueError, match="lacks: 'W'"):
        rule([("x", "W", "y"), *EDGES])


def test_a_frame_with_numbered_columns_loses_no_row():
    frame = pl.DataFrame([(0, 1, 2), (2, 0, 0)], ["0", "1", "2"], orient="row")
    assert rule(frame, symbols=["0", "1"]).dfa.difference(DFA.from_regex("(10)*1?")) is None


def test_a_file_or_folder_by_chance_does_not_shadow_a_regex(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "NS").write_text("nothing")
    assert rule("NS").dfa.accepts("NS")
    assert rule(".").dfa.accepts("N")


@pytest.mark.parametrize(
    ("intended", "keywords", "cause"),
    [
        ("N|W", {}, "has 'W', which the model cannot write"),
        ("open(raed)*", {"symbols": ["open", "read"]}, "has 'openraed'"),
        ("[^NS]", {}, "empty language"),
        ("(N", {}, "missing \\)"),
        (DFA.from_regex("NW"), {}, "the model lacks: 'W'"),
        (DFA.from_edges("NS", {}, []), {}, "empty language"),
        ([*EDGES, ("park", "E", "home")], {}, "the model lacks: 'E'"),
        ([*EDGES, ("home", "N", "park")], {}, r"nondeterministic.*'café' \(edge 1\).*\(edge 4\)"),
        (EDGES, {"start": "park", "accepting": "home"}, "empty: no path leads from 'park'"),
        (EDGES, {"accepting": []}, "language is empty"),
        (EDGES, {"start": "Home"}, "start names 'Home', but the table's states are 'home'"),
        ([("home", "N")], {}, "has 2 cells"),
        ([*EDGES, ("park", "S", None)], {}, "edge 4 has no 'to'"),
        (["NS"], {}, "edge 1 must be"),
        ([], {}, "no edges"),
        ("N*", {"start": 0}, "states of a table of edges"),
        ("streets.tsv", {}, "cannot read 'streets.tsv'"),
        (str.isupper, {}, "intended must be a regex"),
    ],
)
def test_a_bad_rule_is_refused_by_its_cause(intended, keywords, cause):
    keywords = keywords | {"symbols": [None, None, *keywords.get("symbols", SYMBOLS)]}
    with pytest.raises(ValueError, match=cause):
        audit(None, table_model([[0] * 4], [[0.2, 0, 0.4, 0.4]]), intended, **keywords)


@pytest.mark.parametrize(
    "text",
    [
        "start,N,end\nend,S,start\n",
        "0,N,1\n1,S,start\nstart,N,end\nend,S,0\n",
        "t,N,u\nu,S,v\nv,N,u\n",
        "from,symbol,to\n0,N,1.0\n1,S,0.0\n",
        "from,symbol,to\n0,N,caf\u00e9\ncafe\u0301,S,0\n",
    ],
)
def test_the_names_of_states_cost_no_edge(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, "utf-8")
    assert rule(tmp_path / "a.csv").dfa.difference(DFA.from_regex("(NS)*N?")) is None


def test_states_that_no_path_reaches_are_named():
    edges = [("p", "N", "q"), (0, "N", 1), (1, "S", 0)]
    with pytest.raises(ValueError, match="no path leads from 'p' to '0', '1'"):
        rule(edges)
    assert rule(edges, start=0).notes == ("no path leads from '0' to 'p', 'q'",)


def test_a_model_of_text_takes_only_characters():
    with pytest.raises(ValueError, match="'NS', but this model is read a character at a time"):
        make_rule([(0, "NS", 0)], SYMBOLS, None, None, whole=False)
    (note,) = make_rule([(0, "N", 0), (0, "W", 0)], SYMBOLS, None, None, whole=False).notes
    assert "never writes 'W'" in note


def test_names_that_differ_only_in_case_are_pointed_out():
    (note,) = rule([("home", "N", "park"), ("park", "S", "Home")]).notes
    assert note.endswith("different states: 'home', 'Home'")
