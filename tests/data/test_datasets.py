"""Data sets, checked with Python's `re`, `datetime` and walk probabilities worked out by hand."""

import collections
import datetime
import math
import re

import pytest

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.data.dataset import DataConfig, dataset_from_words, make_dataset, walk_dataset

PAPER = {
    "alter": (r"0(10)*", (26, 9, 9)),
    "mdY": (r"\d{2}/\d{2}/\d{4}", (30_000, 10_000, 10_000)),
    "end0": (r"(0|1)*0", (30_000, 10_000, 10_000)),
    "parity0": (r"(1|01*0)*", (30_000, 10_000, 10_000)),
    "div3": (r"(0|1(01*0)*1)*", (6_000, 2_000, 2_000)),
}


def strings(data):
    return ["".join(word) for word in data.train + data.validation + data.ood]


def assert_frequencies(data, expected):
    counts = collections.Counter(strings(data))
    total = counts.total()
    for text, chance in expected.items():
        assert abs(counts[text] - total * chance) <= 4 * math.sqrt(total * chance), text


@pytest.mark.parametrize("name", PAPER)
def test_built_in_languages_follow_the_paper(name):
    pattern, sizes = PAPER[name]
    data = make_dataset(DataConfig(name))
    assert (len(data.train), len(data.validation), len(data.ood)) == sizes
    assert all(re.fullmatch(pattern, text) for text in set(strings(data)))
    assert all(map(data.truth.accepts, set(strings(data))))
    score = (lambda word: sum(int(s) for s in word if s != "/")) if name == "mdY" else len
    assert max(map(score, data.train + data.validation)) <= min(map(score, data.ood))


def test_alter_holds_every_member_once():
    assert sorted(strings(make_dataset(DataConfig("alter")))) == ["0" + "10" * n for n in range(44)]


def test_dates_are_real_and_span_the_range():
    texts = set(strings(make_dataset(DataConfig("mdY"))))
    dates = [datetime.datetime.strptime(text, "%m/%d/%Y") for text in texts]
    assert datetime.datetime(1900, 1, 1) <= min(dates) < datetime.datetime(1900, 2, 1)
    assert datetime.datetime(2023, 2, 16) < max(dates) <= datetime.datetime(2023, 3, 16)


def test_the_walk_is_uniform_over_live_edges_and_stopping():
    expected = {"": 1 / 3, "1": 1 / 9, "00": 1 / 18, "010": 1 / 36, "0": 0}
    assert_frequencies(make_dataset(DataConfig("parity0")), expected)


def test_limits_condition_the_walk():
    # Unconditioned, "1", "11" and "00" have chances 6, 2 and 3 in 54.
    data = make_dataset(DataConfig("parity0", keep_empty=False, max_len=2))
    assert_frequencies(data, {"": 0, "1": 6 / 11, "11": 2 / 11, "00": 3 / 11})
    assert data.truth.difference(DFA.from_regex("(1|01*0)+")) is None


def test_a_walk_that_almost_never_ends_still_gives_words():
    data = make_dataset(DataConfig(regex="[ab]*a{60}", num_strings=200))
    assert len(data.train) == 150 and not data.ood
    assert all(text.endswith("a" * 60) and len(text) <= 88 for text in strings(data))


def test_the_seed_decides_the_data():
    first, again, other = (make_dataset(DataConfig("div3", seed=seed)) for seed in (0, 0, 1))
    assert first.train == again.train != other.train


def test_walk_on_long_symbols():
    dfa = DFA.from_edges(["open", "shut"], {(0, "open"): 1, (1, "shut"): 0}, [0])
    data = walk_dataset(dfa, num_strings=100, ood_share=0.2)
    assert len(data.ood) == 20
    assert all(word == ("open", "shut") * (len(word) // 2) for word in data.train + data.ood)


def test_a_list_of_words_is_split_without_loss():
    words = ["", "é字", "é字", "b", "bb", "bbb", "é", "字"]
    data = dataset_from_words(words)
    assert sorted(strings(data)) == sorted(words)
    assert (data.symbols, data.max_len, len(data.validation)) == (("b", "é", "字"), 3, 2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DataConfig("parity"), "alter, mdY, end0, parity0, div3"),
        (lambda: DataConfig(), "either"),
        (lambda: DataConfig("alter", regex="a"), "not both"),
        (lambda: DataConfig("alter", num_strings=0), "num_strings"),
        (lambda: DataConfig("alter", ood_share=1), "ood_share"),
        (lambda: DataConfig("alter", seed=-1), "seed"),
        (lambda: make_dataset(DataConfig("mdY", max_len=9)), "max_len is 9"),
        (lambda: make_dataset(DataConfig(regex="")), "only the empty string"),
        (lambda: make_dataset(DataConfig(regex="(a{100})?")), "100 symbols.*max_len"),
        (lambda: walk_dataset(DFA.from_edges("a", {(0, "a"): 0}, [])), "language is empty"),
        (lambda: dataset_from_words([]), "no non-empty string"),
        (lambda: dataset_from_words("abc"), "list of words"),
        (lambda: dataset_from_words(["ab"], symbols=["a"]), "'b'"),
        (lambda: dataset_from_words(["ab"], max_len=0), "max_len"),
    ],
)
def test_bad_input_names_its_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_the_length_at_which_the_held_out_part_begins_is_as_common_in_validation():
    data = dataset_from_words(["a"] * 2_000 + ["aa"] * 2_000, ood_share=0.25)
    for part in (data.train, data.validation):
        assert part.count(("a", "a")) / len(part) == pytest.approx(1 / 3, abs=0.05)
