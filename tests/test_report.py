"""The HTML report, in a real browser, and what a notebook shows."""

import os
import re
import shutil
import xml.etree.ElementTree as ET

import numpy as np
import pytest

from lamfa_jax import DFA, PDFA
from lamfa_jax.automata.regex import spell, to_regex
from lamfa_jax.report import explorer
from lamfa_jax.report.page import to_html
from lamfa_jax.results.result import Disagreement, FrontierPoint, HiddenState
from tests.automata.oracles import words_up_to
from tests.example_results import ODD_SYMBOLS, parity_result

MARKUP = ("</script>", "<!--", "<script>", "</template>", "</svg>", "<img/src=x>")
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def result_of(dfa, **changes):
    dfa = dfa.minimize()
    allowed = np.column_stack([dfa.live[dfa.delta], dfa.accepting])
    pdfa = PDFA(dfa.symbols, dfa.delta, np.full(allowed.shape, 1 / allowed.shape[1]), allowed)
    regex = to_regex(dfa)
    fields = {"regex": regex.pattern, "regex_reason": regex.reason, "disagreements": ()}
    return parity_result(**{"dfa": dfa, "pdfa": pdfa, "frontier": (), **fields, **changes})


def long_frontier(sizes, symbols):
    rng, points = np.random.default_rng(0), []
    for size in sizes:
        probs = rng.dirichlet(np.ones(len(symbols) + 1), size)
        delta = rng.integers(size, size=(size, len(symbols)))
        pdfa = PDFA(symbols, delta, probs, probs > 0.5 / len(symbols))
        points.append(FrontierPoint(num_states=size, kl=1 / size, dfa=pdfa.to_dfa(), pdfa=pdfa))
    last = points[-1]
    return parity_result(dfa=last.dfa, pdfa=last.pdfa, frontier=tuple(points), disagreements=())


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


def test_the_answer_comes_first_and_every_part_is_there(show):
    hidden = tuple(HiddenState(x=i % 2 + i / 50, y=i / 20, state=i % 2) for i in range(10))
    page = show(parity_result(hidden_states=hidden))
    assert texts(page, "#verdict strong, #regex") == ["regular", "(1|01*0)*"]
    parts = ["verdict", "regex", "picture", "frontier", "hidden", "disagreements"]
    tops = [page.locator(f"#{part}").bounding_box()["y"] for part in parts]
    assert tops == sorted(tops)
    fills = [page.locator(f'[data-cloud="{state}"] circle[fill]') for state in (0, 1)]
    assert [dots.count() for dots in fills] == [5, 5]
    assert len({dots.first.get_attribute("fill") for dots in fills}) == 2
    assert texts(page, "#agreement circle") == ["length 8: 97.00% of 100 walks"]
    assert texts(page, "#disagreements td") == ["'00'", "forbids stopping", "allows", "−∞"]
    page.click("#disagreements button")
    assert page.get_by_label("Type a string").input_value() == "00"
    assert texts(page, "#path .at") == ["0", "1", "0"]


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
    assert trace(page, "ax") == "Rejected at symbol 2: x is an unknown symbol."
    assert trace(page, "ab") == "Rejected: it ends early, in state 2."
    assert trace(page, "abb") == "Rejected at symbol 3: b is forbidden in state 2."
    assert texts(page, ".edge.on title") == ["0 → 1: a", "1 → 2: b"]
    assert texts(page, ".state.here") == ["2"]
    page.click("#next button")
    assert page.input_value("#word") == "abc"


def test_the_slider_moves_along_the_frontier_by_keyboard(show):
    page = show(parity_result())
    assert trace(page, "0").startswith("Rejected")
    page.get_by_role("slider").press("ArrowLeft")
    assert texts(page, "#size") == ["1 state, KL 0.75"]
    assert texts(page, "#stop") == ["Unlike the result, it accepts '0'.[01]*"]
    assert texts(page, "#picture .state") == ["0"]
    assert page.text_content("#outcome").startswith("Accepted")
    page.get_by_role("button", name="Show the result").click()
    assert texts(page, "#picture .state") == ["0", "1"]


@pytest.mark.parametrize(
    "symbols", [(*ODD_SYMBOLS, *MARKUP), [symbol for symbol in ODD_SYMBOLS if len(symbol) == 1]]
)
def test_odd_symbols_show_as_typed_and_can_be_traced(show, symbols):
    word, note = tuple(symbols), "A " + "".join(MARKUP) + "."
    dfa = DFA.from_edges(word, {(i, symbol): i + 1 for i, symbol in enumerate(word)}, [len(word)])
    found = Disagreement(word=word, position=1, model_allows=False, model_log_prob=-9.0)
    page = show(result_of(dfa, disagreements=(found,), notes=(note,), verdict_reason=note))
    assert re.fullmatch(page.inner_text("#regex"), spell(word, word))
    assert texts(page, ".edge text") == [repr(x) if x in (" ", "\n", ",") else x for x in word]
    assert note in texts(page, "dd") and texts(page, "#verdict span") == [note]
    assert trace(page, "".join(word)).startswith("Accepted")
    assert texts(page, "#path .step") == [{" ": '" "', "\n": r'"\n"'}.get(x, x) for x in word]
    assert texts(page, "#disagreements button")[0] in (repr(list(word)), repr("".join(word)))
    assert (page.locator("script").count(), page.locator("img, main b b").count()) == (2, 0)


def test_overlapping_symbols_can_be_typed_apart(show):
    page = show(result_of(DFA.from_edges(("a", "ab", "b"), {(0, "a"): 1, (1, "b"): 2}, [2])))
    outcomes = [trace(page, text).split()[0] for text in ("a b", "<a><b>", "ab", "a bb")]
    assert outcomes == ["Accepted:", "Accepted:", "Rejected", "Rejected"]


@pytest.mark.parametrize(
    "dfa", [DFA(("a",), [[0]], [False]), DFA((), [[]], [True])], ids=["no word", "no symbol"]
)
def test_a_degenerate_result_has_a_report(show, dfa):
    point = HiddenState(x=0.0, y=0.0, state=0)
    page = show(result_of(dfa, agreement=(), hidden_states=(point,), kl=float("nan")))
    assert page.text_content("#outcome").startswith("Accepted") == dfa.accepts("")


def test_a_long_frontier_is_bounded_and_fits_a_phone(show, tmp_path):
    page = show(long_frontier(range(1, 151), tuple("abc")), viewport={"width": 380, "height": 700})
    assert os.path.getsize(tmp_path / "report.html") < 1_500_000
    assert page.locator("[data-point]").count() == 150
    assert page.locator("template").count() == explorer.MAX_LANGUAGES
    for key, size in (("Home", "1 state"), ("End", "150 states")):
        page.press("#slider", key)
        assert page.text_content("#size").startswith(size)
    assert page.evaluate("document.documentElement.scrollWidth") == 380
    page.click("#zoom")
    assert page.locator("#picture svg").bounding_box()["width"] < 380


def test_a_table_past_the_limit_is_left_out_and_the_page_says_so(show, monkeypatch):
    monkeypatch.setattr(explorer, "MAX_TRACED_CELLS", 3)
    page = show(parity_result())
    assert "too large to trace" in page.text_content("#outcome") and page.is_disabled("#word")


def test_without_scripts_the_answer_and_the_diagram_remain(show):
    page = show(parity_result(), java_script_enabled=False)
    assert page.is_visible("#regex") and page.is_visible("#picture svg")
    assert not page.is_visible("#slider")


def test_a_wide_alphabet_keeps_the_page_small():
    result = long_frontier([1, 2, 6], tuple(f"token {index}" for index in range(5_000)))
    assert len(to_html(result).encode()) < 500_000


def test_a_dfa_and_a_result_draw_themselves():
    dfa = DFA.from_edges(("<b>", "&"), {(0, "<b>"): 1, (1, "&"): 0}, [1]).minimize()
    states = ET.fromstring(dfa._repr_svg_()).findall("{*}g[@class='state']")
    assert len(states) == 2
    result = result_of(dfa)
    shown = ET.fromstring(result._repr_html_())
    assert shown.find("pre").text == result.summary()
    assert len(shown.findall(".//{*}g[@class='state']")) == 2
