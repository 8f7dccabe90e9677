"""Diagrams, read back from their text and geometry alone."""

import html
import itertools
import re
import xml.etree.ElementTree as ET

import numpy as np
import pytest

from lamfa_jax import DFA
from lamfa_jax.report import svg
from lamfa_jax.report.diagram import label_items
from lamfa_jax.report.dot import to_dot
from lamfa_jax.report.svg import to_svg
from tests.example_results import ODD_SYMBOLS

DATES = "(0[1-9]|1[0-2])/(0[1-9]|[12][0-9]|3[01])/(19|20)[0-9]{2}"
DOT_STRING = r'"(?:[^"\\\n]|\\["\\n])*"'
SHOWN = {symbol: symbol for symbol in ODD_SYMBOLS} | {
    " ": "' '",
    "\n": r"'\n'",
    ",": "','",
    "\0": r"'\x00'",
    r"\N": r"\N",
}


def random_dfa(seed, size, symbols):
    rng = np.random.default_rng(seed)
    delta = rng.integers(size, size=(size, len(symbols)))
    return DFA(tuple(symbols), delta, np.append(rng.random(size - 1) < 0.3, True)).minimize()


def groups(picture, kind):
    return ET.fromstring(picture).findall(f"{{*}}g[@class='{kind}']")


def points(text):
    return np.array(
        [complex(float(x), float(y)) for x, y in re.findall(r"(-?[\d.]+),(-?[\d.]+)", text)]
    )


def centres(picture):
    circles = {int(g.findtext("{*}text")): g.find("{*}circle") for g in groups(picture, "state")}
    return {state: complex(float(c.get("cx")), float(c.get("cy"))) for state, c in circles.items()}


def curve(edge):
    """Points along an edge's cubic Bézier segments."""
    p = points(edge.find("{*}path").get("d"))
    t = np.linspace(0, 1, 25)[:, None]
    s = 1 - t
    return (
        s**3 * p[:-1:3] + 3 * s * s * t * p[1::3] + 3 * s * t * t * p[2::3] + t**3 * p[3::3]
    ).ravel()


def svg_arrows(picture):
    """{(source, target): label}, going by where each line starts and its head points."""
    where = centres(picture)

    def touched(point):
        (state,) = [state for state, centre in where.items() if abs(abs(point - centre) - 18) < 0.2]
        return state

    return {
        (touched(curve(edge)[0]), touched(points(edge.find("{*}polygon").get("points"))[0])): (
            " ".join(text.text for text in edge.findall("{*}text"))
        )
        for edge in groups(picture, "edge")
    }


def dot_arrows(text):
    edges = re.findall(
        rf"^  (\d+) -> (\d+) \[label=({DOT_STRING}(?: \+ {DOT_STRING})*)\];$", text, re.M
    )
    arrows = {}
    for source, target, label in edges:
        joined = "".join(part[1:-1] for part in re.findall(DOT_STRING, label))
        shown = re.sub(r"\\(.)", lambda match: " " if match[1] == "n" else match[1], joined)
        arrows[int(source), int(target)] = html.unescape(shown)
    return arrows


@pytest.fixture(params=["svg", "dot"])
def arrows_of(request):
    if request.param == "svg":
        return lambda dfa: svg_arrows(to_svg(dfa))
    return lambda dfa: dot_arrows(to_dot(dfa))


@pytest.mark.parametrize("seed", range(8))
def test_the_arrows_spell_the_same_language(arrows_of, seed):
    dfa = random_dfa(seed, 3 + 5 * seed, ("a", "c", "ab"))
    edges = {
        (source, symbol): target
        for (source, target), label in arrows_of(dfa).items()
        for symbol in label.split(", ")
    }
    read = DFA.from_edges(dfa.symbols, edges, np.flatnonzero(dfa.accepting))
    assert edges and read.difference(dfa) is None


def test_the_sink_is_hidden_and_start_and_accepting_states_are_marked():
    dfa = DFA.from_regex("0(10)*")
    picture, text = to_svg(dfa), to_dot(dfa)
    rings = {g.findtext("{*}text"): len(g.findall("{*}circle")) for g in groups(picture, "state")}
    assert rings == {"0": 1, "1": 2}
    (start,) = groups(picture, "start")
    assert points(start.find("{*}polygon").get("points"))[0] == centres(picture)[0] - 18
    assert ET.fromstring(picture)[0].get("fill") == "white"
    assert re.findall(r"^  (\d+)( \[shape=doublecircle\])?;$", text, re.M) == [
        ("0", ""),
        ("1", " [shape=doublecircle]"),
    ]
    assert "start -> 0;" in text


def test_parallel_edges_share_a_label_with_ranges(arrows_of):
    assert arrows_of(DFA.from_regex("[0-9a-cxy_]")) == {(0, 1): "0–9, _, a–c, x, y"}
    assert label_items(["10", "9", "8", "7", "*", "+", ")"]) == [")", "*", "+", "7–9", "10"]


@pytest.mark.parametrize(("symbol", "shown"), SHOWN.items())
def test_odd_symbols_stay_text(arrows_of, symbol, shown):
    assert arrows_of(DFA.from_edges([symbol], {(0, symbol): 1}, [1])) == {(0, 1): shown}


@pytest.mark.parametrize(
    "dfa",
    [
        DFA.from_regex(DATES),
        DFA.from_regex("(0|1(01*0)*1)*"),
        random_dfa(0, 50, "ab"),
        random_dfa(1, 10, "acegikmoqs"),
        random_dfa(2, 6, ["open", "close", "read_block", "write_block", "seek", "flush", "sync"]),
    ],
    ids=repr,
)
def test_nothing_is_drawn_over_a_label_or_a_state_or_off_the_page(dfa):
    picture = to_svg(dfa)
    edges, states = groups(picture, "edge"), np.array(list(centres(picture).values()))
    ink = np.concatenate([curve(edge) for edge in edges])
    boxes = []
    for text in itertools.chain(*(edge.findall("{*}text") for edge in edges)):
        x, y, half = float(text.get("x")), float(text.get("y")), 4.2 * len(text.text)
        boxes.append((x - half, x + half, y - 11, y + 1))
    boxes += [(c.real - 12, c.real + 12, c.imag - 12, c.imag + 12) for c in states]
    for a, b in itertools.combinations(boxes, 2):
        assert a[1] <= b[0] or b[1] <= a[0] or a[3] <= b[2] or b[3] <= a[2]
    for left, right, top, bottom in boxes:
        assert not (
            (left < ink.real) & (ink.real < right) & (top < ink.imag) & (ink.imag < bottom)
        ).any()
    assert np.abs(ink[:, None] - states).min() > 17.5
    x, y, width, height = map(float, ET.fromstring(picture).get("viewBox").split())
    xs, ys = (
        np.append(ink.real, np.array(boxes)[:, :2]),
        np.append(ink.imag, np.array(boxes)[:, 2:]),
    )
    assert x < xs.min() < xs.max() < x + width and y < ys.min() < ys.max() < y + height


def test_without_cycles_every_arrow_points_right():
    picture = to_svg(DFA.from_regex("(a|bcd|ef)g?h"))
    where = centres(picture)
    assert all(where[source].real < where[target].real for source, target in svg_arrows(picture))


@pytest.mark.parametrize("num_symbols", [2, 60])
def test_a_large_automaton_is_drawn_in_part_and_says_so(num_symbols):
    dfa = random_dfa(0, 400, [f"t{index}" for index in range(num_symbols)])
    picture = to_svg(dfa)
    drawn, arrows = centres(picture), svg_arrows(picture)
    assert 10 < len(drawn) <= svg.MAX_STATES and len(arrows) <= svg.MAX_ARROWS
    assert {target for _, target in arrows} | {0} == set(drawn)
    assert f"The first {len(drawn)} of {dfa.num_states} states" in picture
    for group in groups(picture, "state"):
        leads_out = not set(dfa.delta[int(group.findtext("{*}text"))]) <= set(drawn)
        assert ("stroke-dasharray" in group[0].attrib) == leads_out
    assert len({source for source, _ in dot_arrows(to_dot(dfa))}) == dfa.num_states


def test_a_long_label_is_cut_in_the_picture_and_whole_in_its_tooltip_and_in_dot():
    symbols = [f"t{index}" for index in range(300)]
    dfa = DFA(tuple(symbols), np.zeros((1, 300), int), [True])
    (edge,) = groups(to_svg(dfa), "edge")
    assert [text.text for text in edge.findall("{*}text")][3:] == ["… 300 in all"]
    assert edge.findtext("{*}title").endswith(", ".join(symbols))
    assert dot_arrows(to_dot(dfa)) == {(0, 0): ", ".join(symbols)}


def test_the_empty_language_is_one_state_and_a_caption(arrows_of):
    dfa = DFA(("a",), [[0]], [False])
    assert arrows_of(dfa) == {}
    assert list(centres(to_svg(dfa))) == [0] and "No word is accepted" in to_svg(dfa)


def test_the_same_automaton_gives_the_same_picture():
    assert len({to_svg(random_dfa(3, 30, "abc")) for _ in range(3)}) == 1
