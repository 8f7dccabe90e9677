"""Files of sequences, as people and their programs save them."""

import codecs
import csv
import gzip
import io
import json
import random
import re
import sys
import tracemalloc

import pytest

from lamfa_jax.data.reader import open_reader
from lamfa_jax.data.reading import Reading
from lamfa_jax.data.sequences import read_sequences

ODD = ["é", "ß", "字", "🙂", '"', "\\", ",", "/", "->", "<b>", "=1+1"]
AB = [("a", "b"), ("b",), ("a", "é", "a")]
SAMPLES = {
    "chars.txt": ("ab\nb\naéa\n", {}),
    "spaces.txt": ("a b\nb\na  é a\n", {}),
    "commas.txt": ("a,b\nb\na, é, a,\n", {}),
    "arrows.txt": ("a -> b\nb\na->é->a\n", {"separator": "->"}),
    "lists.jsonl": ('["a", "b"]\n["b"]\n["a", "e\\u0301", "a"]\n', {}),
    "strings.jsonl": ('"ab"\n"b"\n"aéa"\n', {}),
    "objects": ('{"s": "a b"}\n{"s": "b"}\n{"s": "a é a"}\n', {}),
    "one.csv": ("text\nab\nb\naéa\n", {}),
    "named.csv": ('id,text\n1,ab\n2,"b"\n3,aéa\n', {"column": "text"}),
    "labelled.tsv": ("text\tlabel\nab\t1\nbb\t0\nb\tTrue\naéa\t1.0\nbbb\t\n", {}),
    "log.csv": ("k,e\nx,a\ny,b\nz,a\nx,b\nz,é\nz,a\n", {"column": "e", "group_by": "k"}),
    "log.jsonl": (
        "".join(
            json.dumps({"k": k, "e": e}) + "\n"
            for k, e in zip([1, 2, 3, 1, 3, 3], "ababéa", strict=True)
        ),
        {"group_by": "k"},
    ),
    "pautomac": ("3 3\n2 a b\n1 b\n3 a é a\n", {}),
    "abbadingo": ("5 3\n1 2 a b\n0 2 b b\n1 1 b\n-1 1 a\n1 3 a é a\n", {}),
}
SAVED_AS = {
    "plain": str.encode,
    "mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16, no mark": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n \n\n")).encode(),
    "last spaces": lambda text: text.replace("\n", " \n").encode(),
    "no last break": lambda text: text[:-1].encode(),
    "separate accents": lambda text: text.replace("é", "e\u0301").encode(),
}


@pytest.mark.parametrize("saved_as", SAVED_AS)
@pytest.mark.parametrize("name", SAMPLES)
def test_how_a_file_was_saved_changes_nothing(read, name, saved_as):
    text, options = SAMPLES[name]
    assert list(read(name, SAVED_AS[saved_as](text), **options).words) == AB


def test_blank_lines_are_counted_and_only_line_ends_end_a_line(read):
    found = read("x", "a\x0cb\n\n  \na\u2028b\x85c ", separator="none")
    assert found.words == (tuple("a\x0cb"), tuple("a\u2028b\x85c"))
    assert "2 lines skipped as blank" in found.description
    assert "1 line with spaces dropped" in found.description
    assert read("x", " a \n \n", keep_spaces=True).words == (tuple(" a "), (" ",))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("x.jsonl", '""\n\n"a"\n'),
        ("x", '[]\n\n["a"]\n'),
        ("x.csv", 'text\n""\n\na\n'),
        ("x.csv", "text,label\n,1\n,\na,1\n"),
        ("x", "2 1\n0\n\n1 a\n"),
        ("x", "2 1\n1 0\n\n1 1 a\n"),
    ],
)
def test_formats_that_can_spell_the_empty_string_keep_it(read, name, text):
    found = read(name, text)
    assert found.words == ((), ("a",)) and "1 line skipped as blank" in found.description


@pytest.mark.parametrize("delimiter", ",;\t|")
def test_what_the_standard_writers_write_comes_back(read, delimiter):
    rng = random.Random(0)
    events = [(str(rng.randrange(9)), rng.choice([*ODD, "a b", "a\nb", ";"])) for _ in range(99)]
    keys = list(dict.fromkeys(key for key, _ in events))
    expected = tuple(tuple(event for k, event in events if k == key) for key in keys)
    table = io.StringIO()
    csv.writer(table, delimiter=delimiter).writerows([("id", "event"), *events])
    assert read("x.csv", table.getvalue(), group_by="id").words == expected
    assert read("x.jsonl", "\n".join(map(json.dumps, expected))).words == expected


@pytest.mark.parametrize(
    "text",
    [
        "Export of Monday\n\nid,text\n1,ab\n2,c\n",
        "sep=;\nid;text\n1;ab\n2;c\n",
        'Text , ID,\n"ab", 1,\n c , 2,\n,,\n',
        "id,text\n1,ab\n\ufeffid,text\n2,c\n",
    ],
)
def test_a_spreadsheets_habits_change_nothing(read, text):
    assert read("X.CSV", text, column="text").words == (("a", "b"), ("c",))


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("5 22\n5 5 22\n22 5 5\n", ("5", "22")),
        ("log in\tlog out\nlog in\tread\tlog out\n", ("log in", "log out")),
        ("to be\nor not\n", tuple("to be")),
        ("[]\n[[]]\n{}\n", ("[", "]")),
        ("12\n7\n", ("1", "2")),
        ("[5, 22.0]\n", ("5", "22")),
    ],
)
def test_the_file_tells_its_format_and_separator(read, text, first):
    assert read("x.txt", text).words[0] == first


def test_flags_override_what_the_file_suggests(read):
    assert read("x.csv", "a,b\nb,a\n", format="lines").words == (("a", "b"), ("b", "a"))
    assert read("x", "a b\nb a\n", separator="none").words[0] == ("a", " ", "b")
    assert read("x", "é\n".encode("cp1252"), encoding="cp1252").words == (("é",),)
    assert read("x.csv", "a,b\nc,d\n", delimiter="tab", header=True).words == (tuple("c,d"),)
    assert read("x", "2 2\n1 1 a\n0 1 b\n", label_column="").words == (("a",), ("b",))


def test_a_labelled_file_says_what_is_trained_on(read):
    text = "id,event,state\n1,a,ok\n2,a,ok\n1,b,ok\n2,c,bad\n"
    found = read("x.csv", text, group_by="id", label_column="state", accept_label="OK")
    assert found.words == (("a", "b"),)
    assert found.labels.endswith("the 1 labelled ok, and not the other 1")
    assert read("x", "ab\n").labels is None


def test_a_log_that_is_not_grouped_gets_a_warning(read):
    log = "n,id,event\n" + "".join(f"{n},{n // 3},{['open', 'shut'][n % 2]}\n" for n in range(200))
    assert read("x.csv", log, column="event", group_by="id").warnings == ()
    (warning,) = read("x.csv", log, column="event", group_by="n").warnings
    assert "200 of 200 sequences have length 1" in warning
    for separator in ("space", None):
        assert "--group_by" in read("x.csv", log, column="event", separator=separator).warnings[0]


def test_an_event_that_is_typed_in_two_ways_gets_a_warning(read):
    (warning,) = read("x", "open shut\nOpen. shut\n").warnings
    assert "'Open.' and 'open'" in warning
    assert read("x", "aA\nAa\n").warnings == ()


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("x", b"ab\r\n\r\n\xe9b\n", {}, "line 3: this is not utf-8 text.*--encoding"),
        ("x", "a\nb\n".encode("utf-16") + b"c", {}, "line 3: this is not utf-16"),
        ("x", b"abcdefg\nb\0\n", {}, "line 2: a NUL"),
        ("x", gzip.compress(b"ab\n")[:-9], {}, "damaged gzip"),
        ("x", "a,b\na,,b\nb,a\n", {}, "line 2: symbol 2 is empty"),
        ("x", "a\nb\na b\nb\n" * 5, {}, "line 3: .*--separator=space or --separator=none"),
        ("x", "1 2\n1 0\n", {}, "line 1: .*pautomac or an abbadingo"),
        ("x", "3 2\n1 a\n2 b\n1 b\n", {}, "line 3: '2 b' is not `length"),
        ("x", "3 2\n1 a\n1 b\n", {}, "line 1: .*announces 3 strings, but 2 follow"),
        ("x", "1 a\n", {"format": "pautomac"}, "line 1: pautomac files start"),
        ("x", "1 2\n0 1 a\n", {}, "no sequence of .* is labelled as accepted"),
        ("x", "ab\n", {"accept_label": "1"}, "needs labels"),
        ("x", "ab\n", {"format": "lines", "column": "a"}, "--column does not apply"),
        ("x", "\n\n", {}, "no non-empty sequence"),
        ("x.csv", "", {}, "no non-empty sequence"),
        ("x.csv", "text\n", {}, "no non-empty sequence"),
        ("x.csv", "a,b\n1,2\n", {}, "line 1: name the column.*'a', 'b'"),
        ("x.csv", "a;b\n1;2\n", {"column": "c"}, "line 1: no column is named 'c'.*'a', 'b'"),
        ("x.csv", "a,a\n1,2\n", {"column": "a"}, "line 1: 2 columns are named"),
        ("x.csv", 'a,b\n"1\n1",2\n1,2,3\n', {"column": "a"}, "line 4: .*more than .*2 cells"),
        ("x.csv", "a,b\n1,2\nsee below\n", {"column": "b"}, "line 3: .*2 cells, but .* has 1"),
        ("x.csv", 'a,b\n1,2\n"1,2\n1,2\n', {"column": "a"}, "line 3: .*not valid CSV"),
        ("x.csv", "a,label\nx,1\ny,spam\n", {}, "line 3: the label 'spam'"),
        ("x.csv", "k,e\n1,a\n,b\n", {"group_by": "k"}, "line 3: 'k' is empty"),
        ("x.csv", "k,e\n1,a\n1,\n", {"group_by": "k"}, "line 3: 'e' is empty"),
        ("x.jsonl", '["a"]\n["a",\n', {}, "line 2: this is not valid JSON"),
        ("x.jsonl", "[" * 100_000, {}, "line 1: this is not valid JSON"),
        ("x.jsonl", '{"s": "a"}\n{"t": "a"}\n', {"column": "s"}, "line 2: .*the key 's'"),
        ("x.jsonl", '["a"]\n["a", null]\n', {}, "line 2: .*not None"),
        ("x.jsonl", '["\\ud800"]\n', {}, "line 1: .*surrogates"),
        ("x.jsonl", '["a"]\n', {"group_by": "k"}, "line 1: --group_by does not apply"),
        ("x", "a\n", {"format": "xml"}, "unknown format"),
        ("x", "a\n", {"encoding": "hex"}, "unknown encoding"),
        ("x", "a\n", {"delimiter": "::"}, "one character"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_file_gets_its_line_and_cause(read, name, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(name, content, **options)


def test_the_limits_refuse_at_the_line_that_passes_them(read, monkeypatch):
    with pytest.raises(ValueError, match=r"line 1001: .*limit of 1,000 symbols at \['id1000'"):
        read("x", "".join(f"id{n}\n" for n in range(5000)), separator="space")
    with pytest.raises(ValueError, match=r"line 2: longer than the limit of 1,000,000"):
        read("x", "a\n" + "a" * 1_000_001)
    with pytest.raises(
        ValueError, match=r"line 21: .*20,000,000 symbols in all; train on a sample"
    ):
        read("x", ("a" * 999_999 + "\n") * 22)


@pytest.mark.parametrize("name", ["x", "x.csv", "x.jsonl"])
def test_streaming_three_times_the_lines_takes_no_more_memory(tmp_path, name):
    def peak(count):
        (tmp_path / name).write_text("".join(f'"{n:02000}"\n' for n in range(count)))
        tracemalloc.start()
        with open_reader(tmp_path / name, Reading(separator="space")) as reader:
            assert sum(1 for _ in reader.steps()) == count
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(6_000) < 1.2 * peak(2_000)


def test_a_dash_is_standard_input_and_a_missing_file_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(
        sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(b"k,e\n1,a\n1,b\n")))
    )
    assert read_sequences("-", Reading(group_by="k")).words == (("a", "b"),)
    with pytest.raises(ValueError, match=re.escape(str(tmp_path / "gone")) + ".*No such file"):
        read_sequences(tmp_path / "gone", Reading())


def test_a_list_holds_strings_or_lists_of_symbols():
    assert read_sequences(["ab", ["ab", 7], []]).words == (("a", "b"), ("ab", "7"), ())
    for bad, message in [
        (["a", 5], "sequence 2: expected a string"),
        ([["a", None]], "sequence 1: a symbol is text"),
        ([""], "no non-empty"),
        (7, "path or a list"),
    ]:
        with pytest.raises(ValueError, match=message):
            read_sequences(bad)
