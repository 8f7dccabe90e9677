"""Titles, headers, tables, lists and labels, wherever a file puts them."""

import gzip
import itertools
import json

import numpy as np
import polars as pl
import pytest

TRACES = ["open read close", "open close", "open write sync close", "open read read close"] * 2
TOKENS = tuple(tuple(trace.split()) for trace in TRACES)
CODES = ["KD-204", "AB-771", "40417", "XQ-310", "98105", "KD-118"]
TITLES = ["", "Export of Monday\n", "Sessions, week 12\n\n", "Report\nExported: 2024-01-31\n\n"]


def lines(texts):
    return "".join(f"{text}\n" for text in texts)


def characters(texts):
    return tuple(map(tuple, texts))


@pytest.mark.parametrize("name", ["x.csv", "x.txt"])
@pytest.mark.parametrize("title", [*TITLES, "Export{0}\n{0}\n", "Made by{0}Ann\n"])
@pytest.mark.parametrize("mark", ",;\t|")
def test_a_table_with_labels_is_found_under_any_title_and_name(read, name, title, mark):
    rows = [f"{trace}{mark}1" for trace in TRACES] + [f"close open{mark}0"]
    assert read(name, title.format(mark) + lines([f"sequence{mark}label", *rows])).words == TOKENS


@pytest.mark.parametrize("title", TITLES)
@pytest.mark.parametrize("header", ["sequence", "Activity", "user_steps", "TRACE"])
def test_a_title_above_a_single_column_is_skipped(read, title, header):
    assert read("x.csv", title + lines([header, *TRACES])).words == TOKENS
    assert read("x.csv", title + lines([header, *CODES])).words == characters(CODES)


@pytest.mark.parametrize("title", [*TITLES, "2024-01-31\n"])
def test_a_single_column_with_a_usual_name_is_a_table_in_a_text_file_too(read, title):
    assert read("x.txt", title + lines(["sequence", *TRACES])).words == TOKENS


@pytest.mark.parametrize(
    "texts",
    [CODES, ["ab", "abab", "b"], ["0110", "1", "10"], ["5' 11\"", "6' 0\"", "5' 2\""]],
)
def test_a_column_with_no_header_keeps_its_first_row(read, texts):
    assert read("x.csv", lines(texts)).words == characters(texts)


@pytest.mark.parametrize("form", ["{}", '"{}"'])
def test_tokens_with_no_header_keep_their_first_row(read, form):
    assert read("x.csv", lines(map(form.format, TRACES))).words == TOKENS


@pytest.mark.parametrize("width", [0, 5])
def test_rows_with_a_symbol_a_cell_are_sequences(read, width):
    rows = [",".join([*word, *[""] * (width - len(word))]) for word in TOKENS]
    assert read("x.csv", lines(rows)).words == TOKENS


@pytest.mark.parametrize(
    "texts",
    [
        ["oslo", "paris", "rome"],
        ["Alice", "Bob", "Carol", "Dave"],
        ["KD-204", "417", "981"],
        ["UNKNOWN", *CODES],
        ["Not known", *CODES],
        ["FACADE", "101010", "202020", "121212"],
        ["NASA", "paris", "rome", "prime", "spare"],
    ],
)
def test_a_first_row_that_could_be_either_is_settled_by_a_flag(read, texts):
    with pytest.raises(ValueError, match=r"line 1: .*--header or --noheader"):
        read("x.csv", lines(texts))
    assert read("x.csv", lines(texts), header=False).words == characters(texts)
    assert read("x.csv", lines(texts), header=True).words == characters(texts[1:])


@pytest.mark.parametrize("name", ["x.csv", "x.txt"])
@pytest.mark.parametrize("first", ["timeout", "quit", "FATAL ERROR", "the user gave up"])
def test_a_first_line_of_new_words_above_tokens_is_settled_by_a_flag(read, name, first):
    text = lines([first, *TRACES])
    with pytest.raises(ValueError, match=r"line 1: .*--header.*--noheader"):
        read(name, text)
    assert read(name, text, header=False).words == (tuple(first.split()), *TOKENS)
    assert read(name, text, header=True).words == TOKENS


@pytest.mark.parametrize("name", ["x.csv", "x.txt"])
@pytest.mark.parametrize(
    "title", ["Weekly export\n\n", 'Weekly export\n""\n', "# by hand\n", "Report\nFrom: prod\n\n"]
)
def test_a_title_with_no_header_below_it_is_no_sequence(read, name, title):
    found = read(name, title + lines(TRACES))
    assert found.words == TOKENS and "skipped as a title" in found.description
    assert read(name, title + lines(CODES)).words == characters(CODES)
    assert read(name, title + lines(map(",".join, TOKENS))).words == TOKENS


@pytest.mark.parametrize(
    "rows",
    [
        [f"{trace}:True" for trace in TRACES],
        list(map(json.dumps, TOKENS)),
        ["8 5", *(f"{len(word)} {' '.join(word)}" for word in TOKENS)],
    ],
    ids=["labelled", "jsonl", "pautomac"],
)
def test_a_title_does_not_hide_the_format_below_it(read, rows):
    assert read("x.txt", lines(["Weekly export", "", *rows])).words == TOKENS


def test_a_name_is_told_by_letters_that_occur_nowhere_below_it(read):
    assert read("x.csv", lines(["plate", *CODES])).words == characters(CODES)


def test_an_odd_row_below_a_header_is_no_title(read):
    text = lines(["plate", "Not known", *CODES])
    with pytest.raises(ValueError, match=r"line 2: .*--column"):
        read("x.csv", text)
    assert read("x.csv", text, column="plate").words == characters(["Not known", *CODES])


@pytest.mark.parametrize(
    ("top", "row", "bottom"),
    [
        ("| id | steps |\n|---|:---|", "| 7 | {} |", ""),
        (" id | steps \n----+-------", "  7 | {}", "(8 rows)"),
        (" steps \n-------", " {}", "(8 rows)"),
        ("id,steps\n--,-----", "7,{}", "\n(8 rows affected)"),
    ],
    ids=["markdown", "psql", "psql with one column", "sqlcmd"],
)
def test_a_ruled_line_and_a_count_of_rows_are_no_sequences(read, top, row, bottom):
    text = lines([top, *map(row.format, TRACES), bottom])
    assert read("x.txt", text, column="steps").words == TOKENS


@pytest.mark.parametrize("mark", ",\t")
def test_a_table_with_no_header_in_a_text_file_is_not_read_as_tokens(read, mark):
    words = tuple(w for n in (2, 3, 4) for w in itertools.product(["go", "read", "end"], repeat=n))
    text = lines(f"{n % 2}{mark}{' '.join(word)}" for n, word in enumerate(words))
    with pytest.raises(ValueError, match=r"line 1: .*--delimiter=.* and --column"):
        read("x.txt", text)
    assert read("x.txt", text, column="2").words == words


def test_a_tab_in_every_line_is_no_character(read):
    text = lines(f"{n % 2}\t{code}" for n, code in enumerate(CODES))
    with pytest.raises(ValueError, match=r"line 1: .*--delimiter=tab and --column"):
        read("x.txt", text)
    assert read("x.txt", text, column="2").words == characters(CODES)


@pytest.mark.parametrize("units", [",,s", ",,(ms)", "-,,-", "[no],[text],[s]"])
def test_a_row_of_units_is_no_sequence(read, units):
    rows = [f"{n},{trace},{n}.5" for n, trace in enumerate(TRACES)]
    assert read("x.csv", lines(["id,steps,took", units, *rows]), column="steps").words == TOKENS


@pytest.mark.parametrize("first", [",1", ",+", ",yes"])
def test_a_labelled_empty_string_is_no_row_of_units(read, first):
    text = lines(["text,label", first, "a" + first, "b" + first])
    assert read("x.csv", text, accept_label=first[1:]).words == ((), ("a",), ("b",))


def test_the_columns_of_a_table_with_no_header_are_numbered(read):
    text = lines(f"{n},{trace},{n % 3}" for n, trace in enumerate(TRACES))
    with pytest.raises(ValueError, match=r"--column: there are '1', '2', '3'.*no header"):
        read("x.csv", text)
    assert read("x.csv", text, column="2").words == TOKENS


@pytest.mark.parametrize(
    "text",
    [
        lines(["id\tsteps", *(f"{n}\t{trace}" for n, trace in enumerate(TRACES))]),
        lines(["user,steps", *(f"u{n},{trace}" for n, trace in enumerate(TRACES))]),
        lines(["time,session,event", "1,a,open", "2,a,close", "3,b,open"]),
        lines(["user,action", "ann,open", "ann,close", "bob,open", "bob,close"]),
        lines(["w,ok", "ab,True", "ba,False", "abab,True"]),
        lines(["sequence label", "ab 1", "ba 0", "abab 1"]),
    ],
)
def test_a_table_in_a_text_file_is_never_read_as_symbols(read, text):
    with pytest.raises(ValueError, match=r"line 1: .*--(column|delimiter)"):
        read("x.txt", text)


@pytest.mark.parametrize(
    "render",
    [
        lambda word: f'"{list(word)}"',
        lambda word: f'"{word}"',
        lambda word: '"' + json.dumps(word).replace('"', '""') + '"',
        lambda word: str(list(word)).replace(",", ""),
        lambda word: '"[' + ", ".join(word) + ']"',
        lambda word: f'"{list(np.array(word))}"',
        lambda word: '"{' + ",".join(word) + '}"',
        lambda word: '"c(""' + '"", ""'.join(word) + '"")"',
    ],
    ids=["list", "tuple", "json", "numpy", "spark", "numpy's items", "postgres", "r"],
)
@pytest.mark.parametrize("header", [",events", ",0"])
def test_cells_that_spell_lists_are_lists(read, header, render):
    rows = [f"{n},{render(word)}" for n, word in enumerate(TOKENS)]
    assert read("x.csv", lines([header, *rows])).words == TOKENS


@pytest.mark.parametrize("indent", [None, 0, 2])
@pytest.mark.parametrize("values", [TOKENS, TRACES, [{"events": word} for word in TOKENS]])
def test_each_element_of_a_json_array_is_a_sequence(read, values, indent):
    assert read("x.json", json.dumps(values, indent=indent)).words == TOKENS


def test_a_printed_list_of_lists_is_not_one_sequence(read):
    with pytest.raises(ValueError, match="line 1: this is not valid JSON"):
        read("x.txt", str(list(map(list, TOKENS))))


def test_a_json_array_may_be_longer_than_a_line(read):
    assert read("x.json", json.dumps(TOKENS * 5_000)).words == TOKENS * 5_000
    assert read("x.json", lines(map(json.dumps, TOKENS))).words == TOKENS


@pytest.mark.parametrize("mark", ["|", " | ", "\xa0", "\u2003", " -> ", "→", ";", " => ", "、"])
@pytest.mark.parametrize("form", ["{}", '"{}"', "'{}'"])
def test_tokens_are_found_between_any_usual_mark_and_inside_quotes(read, mark, form):
    assert read("x.txt", lines(form.format(mark.join(word)) for word in TOKENS)).words == TOKENS


def test_characters_in_quotes_are_settled_by_a_flag(read):
    text = lines(f'"{code}"' for code in CODES)
    with pytest.raises(ValueError, match="--format=csv, which drops the quotes"):
        read("x.txt", text)
    assert read("x.txt", text, format="csv").words == characters(CODES)


@pytest.mark.parametrize(
    "form", ["{}' {}\"", "${}0,{}00", "{} ft {} in", "Monday, May {}, 200{}", "{}.{} kg", "{},{} €"]
)
def test_values_with_spaces_or_commas_are_read_as_typed(read, form):
    texts = [form.format(4 + n % 3, n % 10) for n in range(200)]
    assert read("x.txt", lines(texts)).words == characters(texts)


@pytest.mark.parametrize("at", [1, 4, 8])
@pytest.mark.parametrize(
    "note", ["the user gave up here, and went home for the rest of a long day", "n/a", "Id lost"]
)
def test_a_line_of_free_text_leaves_the_rest_as_tokens(read, at, note):
    texts = [*TRACES[:at], note, *TRACES[at:]]
    assert read("x.txt", lines(texts)).words == tuple(tuple(text.split()) for text in texts)


@pytest.mark.parametrize("form", ["{}:{}", "{} : {}", "{}\t{}", "{},{}", "{} {}"])
def test_a_label_after_each_line_is_no_symbol(read, form):
    rows = [form.format(*row) for row in [("ab", True), ("ba", False), ("abab", True)]]
    assert read("x.txt", lines(rows)).words == characters(["ab", "abab"])


def test_labels_of_ones_own_and_a_stray_one_are_named(read):
    with pytest.raises(ValueError, match="--format=labelled or --format=lines"):
        read("x.txt", "ab:pos\nba:neg\nabab:pos\n")
    assert read("x.txt", "ab:pos\nba:neg\n", accept_label="pos").words == (("a", "b"),)
    with pytest.raises(ValueError, match="line 3: the label 'maybe'"):
        read("x.txt", "ab:True\nba:False\nbb:maybe\n")


def test_a_digit_after_each_line_is_settled_by_a_flag(read):
    with pytest.raises(ValueError, match="--format=labelled or --format=lines"):
        read("x.txt", "12:1\n3:0\n")
    assert read("x.txt", "12:1\n3:0\n", format="labelled").words == (("1", "2"),)


@pytest.mark.parametrize("unlabelled", [1, 100_000])
def test_labels_in_json_hold_however_late_and_in_any_case(read, unlabelled):
    rows = [{"s": "bbbbbbbb"}] * unlabelled
    rows += [{"s": "ab", "label": 1}, {"s": "ba", "Label": 0}, {"S": "aa", "LABEL": True}]
    assert read("x.jsonl", lines(map(json.dumps, rows))).words == characters(["ab", "aa"])


def test_flexfringes_attributes_and_data_are_no_symbols(read):
    text = "3 2:sd/size,dv/rate\n1 2 a:1,0.5/x b:2,0.1/y\n0 1 b:3,0.2/z\n1 1:7 a/w\n"
    assert read("x.dat", text).words == (("a", "b"), ("a",))


@pytest.mark.parametrize("classes", [(1, 2, 3), ("web", "mail", "ssh")])
def test_flexfringes_classes_are_refused_by_name_until_one_is_chosen(read, classes):
    text = "3 2\n{} 2 a b\n{} 1 b\n{} 3 a a a\n".format(*classes)
    with pytest.raises(ValueError, match=r"FlexFringe class .*--accept_label"):
        read("x.dat", text)
    assert read("x.dat", text, accept_label=str(classes[1])).words == (("b",),)


def test_quotes_as_people_type_them(read):
    text = 'id,text\n1,5\' 11"\n2, "a, b" \n3,"say ""hi""\nnow"\n4,x\nTotal,\n'
    found = read("x.csv", text, column="text", separator="none")
    assert found.words == characters(["5' 11\"", "a, b", 'say "hi"\nnow', "x"])


def test_a_quoted_cell_may_span_two_blocks_and_lines_still_count(read):
    text = "text,label\n" + f'"{"a" * 200}\n{"b" * 200}",1\n' * 6_000
    assert read("x.csv", text).words == (("a" * 200, "b" * 200),) * 6_000
    with pytest.raises(ValueError, match="line 12002: the label 'odd'"):
        read("x.csv", text + "a,odd\n")


@pytest.mark.parametrize("column", [list(map(list, TOKENS)), TRACES], ids=["lists", "texts"])
def test_parquet_is_known_by_its_content(read, tmp_path, column):
    frame = pl.DataFrame({"events": [*column, column[0]], "label": [True] * 8 + [False]})
    frame.write_parquet(tmp_path / "saved")
    content = (tmp_path / "saved").read_bytes()
    assert read("x", content).words == read("x.parquet.gz", gzip.compress(content)).words == TOKENS
    with pytest.raises(ValueError, match="not valid Parquet"):
        read("x.parquet", content[:-20])
