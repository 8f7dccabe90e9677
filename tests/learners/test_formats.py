"""The format of strings, against the generators that wrote them, Python's `re` and `json`."""

import collections
import json
import random
import re
import string

import jax.numpy as jnp
import numpy as np
import pytest

from lamfa_jax import DFA, extract_dfa
from lamfa_jax.learners.formats import answer_formats, learn_format

TEXT = r'"[^"\\\x00-\x1f]*"'
WHOLE = "(0|[1-9][0-9]*)"


def words_of(pattern, count, seed=0):
    """By a random walk on its automaton."""
    dfa, rng, found = DFA.from_regex(pattern), random.Random(seed), []
    steps = [collections.defaultdict(list) for _ in dfa.delta]
    for state, row in enumerate(dfa.delta.tolist()):
        for symbol, target in zip(dfa.symbols, row, strict=True):
            if dfa.live[target]:
                steps[state][target].append(symbol)
    for _ in range(count):
        state, word = 0, ""
        while (target := rng.choice([*steps[state], *[-1] * int(dfa.accepting[state])])) >= 0:
            word, state = word + rng.choice(steps[state][target]), target
        found.append(word)
    return found


def same(first, second):
    symbols = sorted(string.printable)
    return DFA.from_regex(first, symbols).difference(DFA.from_regex(second, symbols)) is None


def answers(counts, wanted=0.95, **more):
    return next(answer_formats(counts, wanted, **more))


@pytest.mark.parametrize(
    "pattern",
    [
        "[A-Z]{2}-[0-9]{3}|[0-9]{5}",
        "#[0-9a-f]{6}",
        r"-?\$[0-9]{1,3}(,[0-9]{3}){0,2}\.[0-9]{2}",
        "[0-9]{5}(-[0-9]{4})?",
        "[0-9]{5}|[0-9]{9}",
        "[0-9]{1,2}(:[0-9]{2})? (AM|PM)",
        "[a-z]+(, [a-z]+)*",
        "false|true",
        "[ACGT]{20}",
        "[01]{8}",
        r"\([0-9]{3}\) [0-9]{4}|N/A",
    ],
)
def test_a_column_gives_the_pattern_that_wrote_it(pattern):
    found = learn_format(collections.Counter(words_of(pattern, 300)))
    assert same(found.pattern, pattern), found.pattern
    assert found.outliers == () and found.coverage == 1


def test_ten_codes():
    codes = ["KD-204", "AB-913", "ZT-550", "MM-018", "QR-771"]
    codes += ["40417", "99120", "10358", "77204", "56031"]
    pattern = learn_format(collections.Counter(codes)).pattern
    assert sorted(pattern.split("|")) == ["[0-9]{5}", "[A-Z]{2}-[0-9]{3}"]


def test_typos_are_named_and_a_rare_kind_of_line_is_kept():
    typos = ["2021-3-04", "2021-03-044", "2021-0a-04", "202103-04"]
    lines = [*words_of("[0-9]{4}-[0-9]{2}-[0-9]{2}", 400), *typos, *["unknown"] * 4]
    found = learn_format(collections.Counter(lines))
    assert sorted(found.outliers) == sorted(typos)


@pytest.mark.parametrize("junk", [["oops"], ["?"], ["see note", "TBD"]])
def test_a_line_like_no_other_is_no_kind(junk):
    found = learn_format(collections.Counter([*words_of("[0-9]{5}", 200), *junk]))
    assert found.pattern == "[0-9]{5}" and sorted(found.outliers) == sorted(junk)


def test_a_few_dates_do_not_show_which_digits_there_are():
    days = [f"202{year}-{month}-01" for year in range(4) for month in ("01", "04", "07", "10")]
    assert learn_format(dict.fromkeys(days, 100)).pattern == "[0-9]{4}-[0-9]{2}-[0-9]{2}"


def test_a_rare_code_is_no_typo():
    found = learn_format({"09:15 PM": 990, "09:15 AM": 4})
    assert found.outliers == ()


@pytest.mark.parametrize("seed", range(25))
def test_any_strings_get_a_pattern_that_matches_all_but_its_outliers(seed):
    rng = random.Random(seed)
    alphabet = rng.sample([*"ab01ZZ", *'\\^-[]().*+?{}|$ ,"\n\t_é٣😀'], rng.randint(1, 8))
    lines = ["".join(rng.choices(alphabet, k=rng.randint(0, 6))) for _ in range(rng.randint(1, 40))]
    found = learn_format(collections.Counter(lines))
    missed = [line for line in lines if not re.fullmatch(found.pattern, line)]
    assert set(missed) == set(found.outliers) and len(missed) <= 0.04 * len(lines)


def test_a_number_is_any_number_and_rare_prose_stays_outside():
    found = answers({"11": 300, "22": 60, "12": 30, "There are 11.": 3, "eleven": 2})
    assert found.pattern == "[0-9]+" and found.outliers == ("There are 11.", "eleven")


def test_padded_and_long_numbers_keep_their_width():
    assert answers({"09:30": 50, "17:05": 200}).pattern == "[0-9]{2}:[0-9]{2}"
    assert answers({"1945": 200, "1918": 30}).pattern == "[0-9]{4}"


def test_examples_tell_a_label_from_a_name():
    labels = ["good", "bad", "mixed"]
    found = answers({"good": 395, "great": 5}, examples=labels, known_words=labels)
    assert found.pattern == "bad|good|mixed"
    found = answers({"Tom": 398, "He": 2}, examples=["Ann", "Bob"], known_words=["ann", "bob"])
    assert found.pattern == "[A-Z][a-z]+"


def test_a_higher_coverage_takes_in_rarer_answers():
    counts = {"yes": 600, "no": 380, "maybe": 20}
    assert answers(counts, 0.9).pattern == "no|yes"
    assert answers(counts, 0.99).pattern == "maybe|no|yes"


def test_json_keeps_its_keys_and_not_its_values():
    line = '{"name": "Tom", "age": 34}'
    found = answers({line: 390, line + "}": 6, line.replace("34", '"34"'): 4})
    assert found.pattern == rf'\{{"name": {TEXT}, "age": {WHOLE}\}}'


@pytest.mark.parametrize("seed", range(12))
def test_every_word_of_a_json_pattern_parses(seed):
    rng = random.Random(seed)
    scalars = [0, -3, 2.5, 1e30, True, None, "", "a b", 'say "é"', "12:30", "ok"]

    def value(shape, depth):
        kind = shape.randrange(3) if depth else 0
        seeds = [shape.random() for _ in range(2)]
        if kind == 0:
            return rng.choice(shape.sample(scalars, 2))
        if kind == 1:
            return [value(random.Random(seeds[0]), depth - 1) for _ in range(rng.randrange(3))]
        return {f"k{i}]": value(random.Random(x), depth - 1) for i, x in enumerate(seeds)}

    indent = rng.choice([None, 1])
    lines = [json.dumps({"a": value(random.Random(seed), 2)}, indent=indent) for _ in range(60)]
    found = answers(collections.Counter(lines), 0.99)
    assert found.coverage >= 0.9
    for word in words_of(found.pattern, 30):
        assert isinstance(json.loads(word), dict)


@pytest.mark.parametrize(
    "labels",
    [
        ("not spam", "spam"),
        ("non-toxic", "toxic"),
        ("no_go", "yes"),
        ("Done", "In Progress", "Not Started"),
    ],
)
def test_labels_of_several_words_stay_whole(labels):
    counts = dict.fromkeys(labels, 100)
    assert learn_format(counts).pattern == answers(counts).pattern == "|".join(labels)


@pytest.mark.parametrize("line", ["Write a number.", "Departure times:", "name,age"])
def test_a_heading_is_no_example(line):
    assert answers({"7": 200, "12": 200}, examples=[line, "100"]).pattern == "[0-9]+"


def test_options_do_not_overlap():
    rng, colours = random.Random(0), ["#0000FF"] * 8 + ["#0000CD", "#1E90FF", "#4169E1", "#87CEEB"]
    lists = [", ".join(rng.choices(colours, k=rng.randint(1, 5))) for _ in range(300)]
    assert answers(collections.Counter(lists)).pattern == "#[0-9A-F]{6}(, #[0-9A-F]{6})*"


def test_a_price_may_have_any_width_and_an_area_code_only_its_own():
    assert answers({"$19.99": 400}, examples=["$12.50", "$34.05"]).pattern == r"\$[0-9]+\.[0-9]{2}"
    counts = {"(212) 555": 85, "(21) 555": 4, "(212) 5555": 3} | dict.fromkeys("abcdefgh", 1)
    assert answers(counts, examples=["(415) 555"]).pattern == r"\([0-9]{3}\) [0-9]{3}"


def test_a_network_that_favours_some_codes_gets_their_format():
    """Its odds depend on the last two symbols at random, so no cut and no small rule fits."""
    symbols = [None, None, *string.ascii_uppercase, "-", *string.digits]
    kinds = [*[string.ascii_uppercase] * 2, "-", *[string.digits] * 3]
    legal = np.array([[x is not None and x in kind for x in symbols] for kind in kinds])
    legal = np.vstack([legal, *[np.arange(len(symbols)) == 0] * 3])
    odds = np.random.default_rng(0).normal(0, 2.5, (len(symbols),) * 3).astype(np.float32)

    def apply(_, tokens):
        before = jnp.pad(tokens, ((0, 0), (1, 0)))[:, :-1]
        return jnp.asarray(odds)[before, tokens] - 14 * ~legal[: tokens.shape[1]]

    result = extract_dfa(None, apply, symbols=symbols, max_len=8)
    assert (result.regex, result.verdict) == ("[A-Z]{2}-[0-9]{3}", "approximate")
    assert result.dfa.accepts("QM-135") and result.fit.coverage > 0.95
