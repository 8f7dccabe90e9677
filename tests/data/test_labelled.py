"""Labelled data: the languages, the drawn words, their splits, and users' files."""

import collections
import itertools
import re

import numpy as np
import pytest

from lamfa_jax import DFA
from lamfa_jax.data.labelled import LabelledConfig, make_labelled
from lamfa_jax.data.languages import RULES
from lamfa_jax.data.near_misses import draw_words
from lamfa_jax.data.reading import Reading
from lamfa_jax.data.sequences import read_examples, read_sequences

EMAIL = r"[a-z0-9]+@[a-z0-9]+\.(com|net|co\.[a-z][a-z])"


def tomita3(text):
    odd_runs = "".join(bit for bit, run in itertools.groupby(text) if len(list(run)) % 2)
    return "10" not in odd_runs


def balanced(text):
    text = re.sub("[a-z]", "", text)
    while "()" in text:
        text = text.replace("()", "")
    return not text


DEFINITIONS = {
    "tomita1": lambda text: "0" not in text,
    "tomita2": lambda text: text == "10" * (len(text) // 2),
    "tomita3": tomita3,
    "tomita4": lambda text: "000" not in text,
    "tomita5": lambda text: text.count("0") % 2 == text.count("1") % 2 == 0,
    "tomita6": lambda text: (text.count("0") - text.count("1")) % 3 == 0,
    "tomita7": lambda text: text.count("10") <= 1,
    "a_star": lambda text: True,
    "ab_plus": lambda text: len(text) > 1 and text == "a" + "b" * (len(text) - 1),
    "first_equals_last": lambda text: text[:1] == text[-1:],
    "email": lambda text: bool(re.fullmatch(EMAIL, text)),
    "parentheses": balanced,
    "parity0": lambda text: text.count("0") % 2 == 0,
}


def everything(data):
    return {"".join(w): x for p in (data.train, data.validation, data.test) for w, x in p.items()}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_labels_follow_the_definition_and_the_parts_share_no_word(name):
    data = make_labelled(LabelledConfig(name, num_strings=2000))
    labels = everything(data)
    assert labels == {text: DEFINITIONS[name](text) for text in labels}
    assert len(labels) == len(data.train) + len(data.validation) + len(data.test)
    assert data.test and () in data.train and max(map(len, labels)) == 30


def test_parentheses_are_judged_at_any_depth():
    assert RULES["parentheses"]().accepts(tuple("(" * 40 + "x" + ")" * 40))


def test_a_sparse_language_gets_both_labels_at_each_length_and_near_misses():
    labels = everything(make_labelled(LabelledConfig("email", num_strings=4000)))
    counts = collections.Counter((len(text), label) for text, label in labels.items())
    assert all(counts[n, label] > 20 for n in range(7, 31) for label in (True, False))
    misses = [text for text, label in labels.items() if not label]
    near = [t for t in misses if any(re.fullmatch(EMAIL, t[:i] + t[i + 1 :]) for i in range(31))]
    assert len(near) > len(misses) / 20


def test_a_branch_with_few_words_is_drawn_too():
    words = draw_words(np.random.default_rng(0), DFA.from_regex("[a-z]{8}|12345678"), 100, 12)
    assert tuple("12345678") in words


def test_the_seed_decides_the_data_and_the_pattern_its_length():
    one, again, other = (
        LabelledConfig(regex="[ab]{40}", num_strings=80, seed=s) for s in (1, 1, 2)
    )
    assert make_labelled(one).train == make_labelled(again).train != make_labelled(other).train
    assert any(make_labelled(one).train.values())


@pytest.mark.parametrize("name", ["tomita4", "parentheses"])
def test_without_the_empty_string_it_is_rejected(name):
    data = make_labelled(LabelledConfig(name, num_strings=400, keep_empty=False))
    assert data.train[()] is False and not data.rule.dfa.accepts("")


def read(tmp_path, name, text, **reading):
    (tmp_path / name).write_text(text, "utf-8")
    return read_examples(tmp_path / name, Reading(**reading))


@pytest.mark.parametrize(
    ("name", "text", "reading"),
    [
        ("words.txt", ":True\r\n\r\na:b:False\r\nba : true", {}),
        ("words.txt", "4 3\n1 0\n0 3 a : b\n-1 1 b\n1 2 b a\n", {}),
        ("words.csv", "word,label\n,1\na:b,-1\nb,\nba,1\n", {}),
        ("words.csv", "word,label\n,1\na:b,0\nb,-1\nba,1.0\n", {}),
        ("words.csv", "w;y\n;ok\na:b;bad\nba;OK\n", {"label_column": "y", "accept_label": "ok"}),
        (
            "words.jsonl",
            '{"w": [], "label": true}\n{"w": "a:b", "label": 0}\n{"w": ["b", "a"], "label": 1}',
            {"separator": "none"},
        ),
    ],
)
def test_every_format_gives_the_same_examples(tmp_path, name, text, reading):
    labels = read(tmp_path, name, text, **reading).labels
    assert labels == {(): True, ("a", ":", "b"): False, ("b", "a"): True}


def test_a_language_model_still_reads_a_colon_as_a_symbol(tmp_path):
    (tmp_path / "times.txt").write_text("12:1\n3:0\n")
    assert read_sequences(tmp_path / "times.txt", Reading(format="lines")).words[0] == tuple("12:1")


def test_a_group_is_accepted_if_all_its_labelled_rows_are(tmp_path):
    rows = "id,event,label\n1,on,\n2,on,1\n3,on,\n1,off,1\n2,on,0\n"
    labels = read(tmp_path, "log.csv", rows, group_by="id").labels
    assert labels == {("on", "off"): True, ("on", "on"): False}


def test_contradictions_and_overlong_words_are_told():
    pairs = [("a", 1), ("a", 1), ("a", 0), ("b", True), ("b", False), ("c", 0), ("c" * 9, 1)]
    data = make_labelled(LabelledConfig(examples=read_examples(pairs), max_len=8))
    assert everything(data) == {"a": True, "c": False}
    assert re.match("sequences with both labels: 2,.*max_len=8: 1$", " ".join(data.warnings))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.txt", "", "holds no sequence"),
        ("a.txt", "ab:1\nba\n", "line 2: 'ba' has no label"),
        ("a.txt", "ab:1\nba:maybe\n", "line 2: the label 'maybe'.*--accept_label"),
        ("a.txt", "ab:1\nba:1\n", "2 accepted: 1.* has no rejected sequence"),
        ("a.txt", "ab:1\nab:0\n", "has no accepted sequence.*both labels: 1"),
        ("a.csv", "word\nab\n", "has no labels.*--label_column"),
    ],
)
def test_a_file_without_both_labels_is_refused(tmp_path, name, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, name, text)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (5, "a file's path or a list"),
        (["ab", "ba"], r"pair 1: expected \(sequence, label\)"),
        ([("a", True), ("b", "False")], "pair 2: a label is"),
        ({"a": float("nan")}, "pair 1: a label is"),
    ],
)
def test_a_bad_list_is_refused(data, cause):
    with pytest.raises(ValueError, match=cause):
        read_examples(data)
