"""XES logs, and logs with several rows for one activity."""

import gzip

import pytest

from lamfa_jax.data.sequences import read_sequences

HEAD = """<?xml version="1.0" encoding="{}"?>
<log xmlns="http://www.xes-standard.org/">
<global scope="event"><string key="concept:name" value="__INVALID__"/></global>
"""
WORDS = (("Prüfen", "A & B"), ("Prüfen", "Prüfen", "pay"), ("pay",))


def xes(phases=("complete",), encoding="UTF-8", dated=True):
    text = HEAD.format(encoding)
    for word in WORDS:
        text += "<trace>\n"
        for n, (name, phase) in enumerate((name, phase) for name in word for phase in phases):
            text += f'<event><string key="concept:name" value="{name.replace("&", "&amp;")}">'
            text += '<string key="concept:name" value="nested"/></string>'
            text += f'<date key="time:timestamp" value="2024-01-0{n + 1}T09:00:00+01:00"/>' * dated
            text += f'<string key="lifecycle:transition" value="{phase}"/></event>\n'
        text += '<string key="concept:name" value="same"/></trace>\n'
    return (text + "<trace/></log>").encode(encoding)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.xes", xes()),
        ("log.xml", xes(("START", "COMPLETE"), dated=False)),
        ("log.xes", xes(("schedule", "start", "complete"), "ISO-8859-1")),
        ("log.xes", xes(encoding="UTF-16")),
        ("log.xes.gz", gzip.compress(xes().replace(b"\n", b""))),
    ],
    ids=range(5),
)
def test_xes_needs_no_flag(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    found = read_sequences(tmp_path / name)
    assert found.words == WORDS and not found.characters


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (xes()[:-9], "line 16: this is not valid XML"),
        (b"<?xml version='1.0'?><svg/>", "starts with <log>"),
        (b"<!DOCTYPE log [<!ENTITY a 'b'>]><log/>", "no entities"),
        (b"<log><trace><event/></trace></log>", "'concept:name' is empty"),
        (b"<log/>", "no non-empty sequence"),
        (b"<?xml version='1.0' encoding='Shift_JIS'?><log/>", "log.xes.*save it as UTF-8"),
        (b"<?xml version='1.0' encoding='none'?><log/>", "log.xes.*save it as UTF-8"),
    ],
    ids=range(7),
)
def test_bad_xes_is_named(tmp_path, content, cause):
    (tmp_path / "log.xes").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        read_sequences(tmp_path / "log.xes")


def test_each_activity_counts_once(tmp_path):
    rows = "1,a,start 2,a,Start 1,b,start 1,b,complete 1,a,complete 2,a,Complete"
    rows += " 2,c,complete 2,a,start"
    (file := tmp_path / "log.csv").write_text("case,task,status\n" + rows.replace(" ", "\n"))
    flags = {"group_by": "case", "column": "task"}
    assert list(read_sequences(file, flags).lines) == [5, 7]
    assert read_sequences(file, flags).words == (tuple("ba"), tuple("aca"))
    every_row = read_sequences(file, flags | {"lifecycle_column": ""})
    assert every_row.words == (tuple("abba"), tuple("aaca"))


def test_a_table_with_the_columns_of_xes_needs_no_flag(tmp_path):
    rows = "concept:name,case:concept:name,time:timestamp\nb,1,2024-01-02\na,1,2024-01-01\n"
    (tmp_path / "log.csv").write_text(rows)
    assert read_sequences(tmp_path / "log.csv").words == (("a", "b"),)


def test_the_life_cycle_of_xes_counts_though_its_starts_come_late(tmp_path):
    rows = [f"{case},a,complete\n" for case in range(10_001)] + ["x,a,start\nx,a,complete\n"]
    header = "case:concept:name,concept:name,lifecycle:transition\n"
    (tmp_path / "log.csv").write_text(header + "".join(rows))
    assert set(read_sequences(tmp_path / "log.csv").words) == {("a",)}


def test_start_and_stop_are_a_life_cycle(tmp_path):
    (tmp_path / "log.csv").write_text("case,task,status\n1,a,start\n1,a,stop\n")
    found = read_sequences(tmp_path / "log.csv", {"group_by": "case", "column": "task"})
    assert found.words == (("a",),)
