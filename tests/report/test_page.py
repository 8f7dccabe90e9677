"""The HTML report, in a real browser."""

import dataclasses
import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from lamfa_jax import DFA, load_result
from lamfa_jax.automata.regex import spell
from lamfa_jax.report.page import MAX_EDGES, MAX_SPREAD, to_html
from lamfa_jax.results.result import Bounds, Disagreement, HiddenState
from tests.automata.oracles import words_up_to
from tests.example_results import ODD_SYMBOLS, parity_result
from tests.report.examples import (
    faulty_classifier,
    random_dfa,
    result_of,
    result_with_frontier,
    street_map,
)

MARKUP = ("</script>", "<!--", "<script>", "</template>", "</svg>", "<img/src=x>", "{{7*7}}")
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
PHONE = {"width": 360, "height": 700}
FILES = DFA.from_edges(
    ("open", "read", "close"), {(0, "open"): 1, (1, "read"): 1, (1, "close"): 2}, [2]
)
MESSAGES = [
    f"ACK+PSH(V,V,{index})/RST(ZERO,ZERO,0)+TIMEOUT(after {index} s)" for index in range(12)
]


def approximate_result():
    """The model stops reading after two blocks, and may close twice."""
    words = [("open", *["read"] * 9, "close"), ("open", "close", "close")]
    found = (
        Disagreement(word=words[0], position=3, model_allows=False, model_log_prob=-math.inf),
        Disagreement(word=words[1], position=2, model_allows=True, model_log_prob=-5.0),
    )
    verdict = {"verdict": "approximate", "verdict_reason": "more states keep changing the rule"}
    return result_of(FILES, disagreements=found, bounds=Bounds(0.00003, 0.25, 88, 0.95), **verdict)


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's saved report offline. Any error or further request fails the test."""
    problems, contexts = [], []
    address = (tmp_path / "report.html").as_uri()

    def open_report(result, **options):
        result.save(tmp_path)
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda sent: sent.url == address or problems.append(sent.url))
        page.goto(address)
        return page

    yield open_report
    for context in contexts:
        context.close()
    assert problems == []


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def trace(page, text):
    page.fill("#word", text)
    return page.text_content("#outcome")


def assert_shows_state(page, dfa, state):
    """Every edge out is listed whole, and the picture has the state and its neighbours."""
    targets = {x: q for x, q in zip(dfa.symbols, dfa.delta[state], strict=True) if dfa.live[q]}
    listed = [text.replace('"', "") for text in texts(page, "#out li")]
    assert sorted(listed) == sorted(f"{symbol} → {q}" for symbol, q in targets.items())
    sources = set(np.nonzero(dfa.delta == state)[0])
    assert set(map(int, texts(page, "#in button"))) == sources
    assert set(map(int, texts(page, "#picture .state text"))) == {
        state,
        *targets.values(),
        *sources,
    }
    assert set(texts(page, ".state.here text")) == {f"{state}"}


def test_the_answer_comes_first_and_every_part_is_there(show):
    hidden = tuple(HiddenState(x=i % 2 + i / 50, y=i / 20, state=i % 2) for i in range(10))
    page = show(parity_result(hidden_states=hidden))
    assert texts(page, "#verdict strong, #regex") == ["regular", "(1|01*0)*"]
    parts = ["verdict", "regex", "picture", "frontier", "hidden", "disagreements"]
    tops = [page.locator(f"#{part}").bounding_box()["y"] for part in parts]
    assert tops == sorted(tops)
    clouds = [page.locator("#hidden .dot", has_text=f"state {state}") for state in (0, 1)]
    assert [dots.count() for dots in clouds] == [5, 5]
    assert len({dots.first.get_attribute("style") for dots in clouds}) == 2
    clouds[1].first.hover()
    assert texts(page, "#hidden .dot:not(.faded)") == ["state 1"] * 5
    assert texts(page, "#agreement .dot") == ["length 8: 97.00% of 100 walks"]
    assert texts(page, "#disagreements td") == ["'00'", "forbids stopping", "allows", "−∞"]
    page.click("#disagreements button")
    assert page.get_by_label("Type a string").input_value() == "00"
    assert texts(page, "#path .at") == ["0", "1", "0"]
    assert texts(page, "#path .disputed") == ["stop"]


def test_tracing_agrees_with_re_and_lights_the_path(show):
    page = show(result_of(DFA.from_regex("a(bc)*")))
    words = ["".join(word) for word in words_up_to("abcx", 4)]
    accepted = page.evaluate(
        """words => words.filter(text => {
            const box = document.getElementById("word");
            box.value = text;
            box.dispatchEvent(new Event("input"));
            return document.getElementById("outcome").textContent.startsWith("Accepted");
        })""",
        words,
    )
    assert accepted == [word for word in words if re.fullmatch("a(bc)*", word)]
    assert trace(page, "ax") == "Rejected by the result at symbol 2: x is an unknown symbol."
    assert trace(page, "ab") == "Rejected by the result: it ends early, in state 2."
    assert trace(page, "abb") == "Rejected by the result at symbol 3: b is forbidden in state 2."
    assert texts(page, ".edge.on title") == ["0 → 1: a", "1 → 2: b"]
    assert texts(page, ".state.here text") == ["2"]
    page.click("#next button")
    assert page.input_value("#word") == "abc"


def test_an_approximate_result_has_its_bounds_and_both_answers_at_the_disputed_step(show):
    page = show(approximate_result())
    assert texts(page, "#verdict strong, #bounds b") == ["approximate", "≤ 0.01%", "≤ 25.00%"]
    assert "up to length 88, with 95% confidence" in page.text_content("#bounds")
    assert "count from 1 here, and from 0 in" in page.text_content("#disagreements")
    for row, position, answers in (
        (0, 3, "The model forbids symbol 4, marked below. The result allows it."),
        (1, 2, "The model allows symbol 3, marked below. The result forbids it."),
    ):
        page.locator("#disagreements button").nth(row).click()
        assert page.inner_text("#answers") == answers
        steps = [step.get_attribute("class") for step in page.locator("#path .step").all()]
        assert [at for at, kind in enumerate(steps) if "disputed" in kind] == [position]
        assert page.get_attribute("#outcome", "class") == ""
    trace(page, "open close")
    assert page.is_hidden("#answers") and page.get_attribute("#outcome", "class") == "accepted"


def test_a_counterexample_is_traced_on_the_hypothesis_that_it_refuted(show):
    page = show(faulty_classifier())
    for row, answers, outcome in (
        (0, "The network rejects this string. Hypothesis 0 accepts it.", "Accepted"),
        (1, "The network accepts this string. Hypothesis 1 rejects it.", "Rejected"),
    ):
        page.locator("#counterexamples button").nth(row).click()
        assert page.inner_text("#answers") == answers
        assert page.text_content("#outcome").startswith(f"{outcome} by hypothesis {row}")
        assert texts(page, ".which") == [f"Hypothesis {row}, not the result"] * 2
    page.get_by_role("button", name="Show the result").click()
    assert page.text_content("#outcome").startswith("Accepted by the result")


@pytest.mark.parametrize(
    ("changes", "judge", "outcome"),
    [
        ({}, "Hypothesis 1", "Rejected by hypothesis 1"),
        (
            {"has_intended": True, "simplest": None},
            "The intended language",
            "Accepted by the result",
        ),
    ],
)
def test_a_fault_is_traced_with_both_answers(show, changes, judge, outcome):
    page = show(faulty_classifier(**changes))
    assert texts(page, "#faults td") == ["'110'", "accepts", "0.25"]
    page.click("#faults button")
    assert page.inner_text("#answers") == f"The network accepts this string. {judge} rejects it."
    assert page.text_content("#outcome").startswith(outcome)


def test_the_slider_moves_by_keyboard_and_each_part_names_its_automaton(show):
    page = show(parity_result())
    assert trace(page, "0").startswith("Rejected by the result")
    page.get_by_role("slider").press("ArrowLeft")
    assert texts(page, "#size") == ["1 state, KL 0.75"]
    assert texts(page, "#stop") == ["Unlike the result, it accepts '0'.Its regex: [01]*"]
    assert texts(page, "#picture .state text") == ["0"]
    assert texts(page, ".which") == ["The frontier's automaton of 1 state, not the result"] * 2
    assert page.text_content("#outcome").startswith("Accepted by the frontier's automaton")
    assert page.text_content("#regex + p").startswith("The result's regex")
    page.get_by_role("button", name="Show the result").click()
    assert texts(page, "#picture .state text") == ["0", "1"]
    assert texts(page, ".which") == ["The result"] * 2


@pytest.mark.parametrize(
    ("changes", "samples"),
    [
        ({"kl": 0.01}, "same fresh samples"),
        ({"bounds": Bounds(0.01, 0.01, 88, 0.95)}, "same fresh samples"),
        ({}, "were fitted to"),
    ],
)
def test_the_frontiers_plot_has_one_kind_of_kl_and_says_which(show, changes, samples):
    page = show(parity_result(**changes))
    assert texts(page, "#frontier .dot") == ["1 state: KL 0.75", "2 states: KL 0.01"]
    assert samples in page.text_content("#frontier")


def test_events_can_be_pressed_typed_and_pasted(show):
    page = show(result_of(FILES))
    page.locator("#next").get_by_role("button", name="open").click()
    page.keyboard.type("read close")
    assert texts(page, "#path .step") == ["open", "read", "close"]
    pasted = ["['open', 'close']", '["open","close"]', "open,close", "open\nclose\n", "openclose"]
    for text in pasted:
        assert trace(page, text).startswith("Accepted"), text
        assert texts(page, "#path .step") == ["open", "close"]
    for text in ("open readdir close", "['open', 'readdir']", "open,readdir,close"):
        assert trace(page, text).endswith("at symbol 2: readdir is an unknown symbol."), text


def test_enter_is_no_symbol(show):
    page = show(parity_result())
    page.locator("#word").press_sequentially("11\n")
    assert page.text_content("#outcome").startswith("Accepted")
    assert texts(page, "#path .step") == ["1", "1"]


def test_bracketed_symbols_can_be_typed_apart(show):
    page = show(result_of(DFA.from_edges(("a", "ab", "b"), {(0, "a"): 1, (1, "b"): 2}, [2])))
    assert page.inner_text("#regex") == "<a><b>"
    outcomes = [trace(page, text).split()[0] for text in ("a b", "<a><b>", "ab", "a bb")]
    assert outcomes == ["Accepted", "Accepted", "Rejected", "Rejected"]
    assert trace(page, "<a><bb>").endswith("at symbol 2: bb is an unknown symbol.")


@pytest.mark.parametrize(
    "symbols", [(*ODD_SYMBOLS, *MARKUP), [symbol for symbol in ODD_SYMBOLS if len(symbol) == 1]]
)
def test_odd_symbols_show_as_typed_and_can_be_traced(show, symbols):
    word, note = tuple(symbols), "A " + "".join(MARKUP) + "."
    dfa = DFA.from_edges(word, {(i, symbol): i + 1 for i, symbol in enumerate(word)}, [len(word)])
    found = Disagreement(word=word, position=1, model_allows=False, model_log_prob=-9.0)
    texts_of_result = {"notes": (note,), "verdict_reason": note, "cuts": (0.01,) * (len(word) + 1)}
    page = show(result_of(dfa, disagreements=(found,), **texts_of_result))
    assert re.fullmatch(page.inner_text("#regex"), spell(word, word))
    assert texts(page, ".edge text") == [repr(x) if x in (" ", "\n", ",") else x for x in word]
    assert note in texts(page, "dd") and texts(page, "#verdict span") == [note]
    assert texts(page, "#cuts code") == list(map(repr, word))
    steps = [{" ": '" "', "\n": r'"\n"'}.get(x, x) for x in word]
    for text in ("".join(word), repr(list(word))):
        assert trace(page, text).startswith("Accepted")
        assert texts(page, "#path .step") == steps
    assert texts(page, "#disagreements button")[0] in (repr(list(word)), repr("".join(word)))
    page.click("#disagreements button")
    page.click("#nearby")
    assert texts(page, "#path .step") == steps
    assert (page.locator("script").count(), page.locator("img, main b b").count()) == (2, 0)


def test_any_state_of_a_protocol_can_be_picked_and_its_edges_read(show):
    dfa = random_dfa(0, 57, MESSAGES)
    page = show(result_of(dfa))
    assert_shows_state(page, dfa, 0)
    page.fill("#state", "56")
    assert_shows_state(page, dfa, 56)
    target = dfa.delta[56, 0]
    page.locator("#out").get_by_role("button", name=f"{target}", exact=True).first.click()
    assert_shows_state(page, dfa, target)
    page.click("#fit")
    page.locator(f'#picture [data-state="{dfa.delta[target, 1]}"]').first.click()
    assert_shows_state(page, dfa, dfa.delta[target, 1])
    page.fill("#state", "57")
    assert page.text_content("#state-note").startswith("There is none in the result")


def test_a_state_that_hundreds_lead_to_lists_the_first_and_counts_the_rest(show):
    page = show(result_of(DFA.from_regex("(a{0,399}b)*")))
    assert texts(page, "#out li") == ["a → 1", "b → 0"]
    assert texts(page, "#in li")[-2:] == ["b from 299", "And from 100 more."]


def test_the_diagram_zooms_and_pans(show):
    page = show(parity_result())
    box = page.locator("#picture svg").bounding_box
    before = box()
    page.click("#zoom-in")
    assert box()["width"] == pytest.approx(1.4 * before["width"], abs=1)
    page.hover("#picture")
    zoomed, frame = box(), page.locator("#picture").bounding_box()
    page.mouse.down()
    page.mouse.move(frame["x"] + frame["width"] / 2 + 50, frame["y"] + frame["height"] / 2 - 30)
    page.mouse.up()
    assert (box()["x"] - zoomed["x"], box()["y"] - zoomed["y"]) == pytest.approx((50, -30), abs=1)
    page.keyboard.press("-")
    assert box()["width"] == pytest.approx(before["width"], abs=1)
    page.click("#fit")
    assert box() == pytest.approx(before, abs=1)


@pytest.mark.parametrize("size", [4_000, 20_000])
def test_a_result_of_thousands_of_states_can_be_explored_and_traced(show, tmp_path, size):
    dfa, coarse = street_map(size), street_map(100)
    assert dfa.num_states >= size
    page = show(result_with_frontier([coarse, dfa]))
    assert (tmp_path / "report.html").stat().st_size < 300_000 + 60 * size
    assert page.text_content("#regex") == "The result has no regex: it would be too long."
    page.fill("#state", f"{size - 1}")
    assert_shows_state(page, dfa, size - 1)
    rng, state, word = np.random.default_rng(0), 0, []
    leads_on = dfa.live[dfa.delta].any(axis=1)
    for _ in range(500):
        column = rng.choice(np.flatnonzero(leads_on[dfa.delta[state]]))
        state = dfa.delta[state, column]
        word.append(dfa.symbols[column])
    assert trace(page, " ".join(word)) == f"Accepted by the result: it ends in state {state}."
    page.click("#overview")
    assert f"of {dfa.num_states:,} states" in page.text_content("#picture")
    page.press("#slider", "Home")
    note = page.text_content("#stop")
    assert "It has no regex: besides the result, only automata of up to 8 states" in note
    accepted, rejected = (re.findall(r"'(\w+)'", x) for x in re.findall(r"\[.*?\]", note))
    assert coarse.accepts(accepted) and not dfa.accepts(accepted)
    assert dfa.accepts(rejected) and not coarse.accepts(rejected)


@pytest.mark.parametrize(
    "make",
    [approximate_result, faulty_classifier, lambda: result_of(random_dfa(0, 57, MESSAGES))],
    ids=["approximate", "classifier", "protocol"],
)
def test_the_page_fits_a_phone(show, make):
    page = show(make(), viewport=PHONE)
    for listed in page.locator("td button").all():
        listed.click()
        box = listed.bounding_box()
        assert box["height"] < 30 or box["width"] > PHONE["width"] * 0.75
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    overflowing = "nodes => nodes.filter(x => x.scrollWidth > x.clientWidth).map(x => x.outerHTML)"
    assert page.locator("section, table, #edges").evaluate_all(overflowing) == []


def test_a_long_frontier_is_bounded(show, tmp_path):
    dfas = [DFA.from_regex(f"[ab]{{0,{length}}}") for length in range(150)]
    page = show(result_with_frontier(dfas), viewport=PHONE)
    assert (tmp_path / "report.html").stat().st_size < 1_500_000
    assert page.locator("#frontier .dot").count() == 150
    assert f"The slider stops at {MAX_SPREAD} of the 150." in page.text_content("#frontier")
    for key, size in (("Home", 1), ("End", 150)):
        page.press("#slider", key)
        assert page.text_content("#size").startswith(f"{size} state")
        assert texts(page, "#frontier .dot.on")[0].startswith(f"{size} state")
    page.click("#fit")
    assert page.locator("#picture svg").bounding_box()["width"] < PHONE["width"]


@pytest.mark.parametrize(
    "dfa", [DFA(("a",), [[0]], [False]), DFA((), [[]], [True])], ids=["no word", "no symbol"]
)
def test_a_degenerate_result_has_a_report(show, dfa):
    point = HiddenState(x=0.0, y=0.0, state=0)
    page = show(result_of(dfa, agreement=(), hidden_states=(point,), kl=float("nan")))
    assert page.text_content("#outcome").startswith("Accepted") == dfa.accepts("")


def test_a_table_past_the_limit_is_left_out_and_the_page_says_so(browser):
    symbols = tuple(f"t{index}" for index in range(1_000))
    size = MAX_EDGES // len(symbols) + 1
    delta = np.random.default_rng(0).integers(size, size=(size, len(symbols)))
    result = dataclasses.replace(result_of(FILES), dfa=DFA(symbols, delta, np.arange(size) < 9))
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        page.set_content(to_html(result))  # Saving would also write a million edges as DOT.
        assert "too large to trace" in page.text_content("#outcome") and page.is_disabled("#word")
        assert page.is_visible("#picture svg")


def test_without_scripts_the_answer_and_the_diagram_remain(show):
    page = show(parity_result(), java_script_enabled=False)
    assert page.is_visible("#regex") and page.is_visible("#picture svg")
    assert not page.is_visible("#slider")


def test_a_wide_alphabet_keeps_the_page_small():
    symbols = [f"token {index}" for index in range(5_000)]
    result = result_with_frontier([random_dfa(0, size, symbols) for size in (1, 2, 6)])
    assert len(to_html(result).encode()) < 500_000


def test_a_files_report_has_its_readable_rule_and_traces_its_outliers(show):
    page = show(load_result(Path(__file__).parents[1] / "stored" / "passive_result_v1"))
    assert texts(page, "#rule") == ["open (read | write sync)* close"]
    page.click("#outliers button")
    assert "leaves it out" in page.inner_text("#answers")
    assert page.inner_text("#outcome").startswith("Rejected")


def test_a_language_models_report_lists_and_traces_its_answers(show):
    result = load_result(Path(__file__).parents[1] / "stored" / "answers_v1")
    page = show(result)
    buttons = page.locator("#samples button:visible")
    assert buttons.count() == len(result.answers.typical[:5]) + len(result.answers.outside)
    buttons.last.click()
    assert page.inner_text("#outcome").startswith("Rejected")
    assert "The model" in page.inner_text("#answers")
