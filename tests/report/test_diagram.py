"""Diagrams, read back from their text and geometry alone."""

import concurrent.futures
import itertools
import re
import xml.etree.ElementTree as ET

import numpy as np
import pygraphviz
import pytest

from lamfa_jax import DFA
from lamfa_jax.report.diagram import MAX_ARROWS, MAX_STATES, to_dot, to_svg
from tests.example_results import ODD_SYMBOLS
from tests.report.examples import random_dfa

DATES = "(0[1-9]|1[0-2])/(0[1-9]|[12][0-9]|3[01])/(19|20)[0-9]{2}"
SHOWN = {symbol: symbol for symbol in ODD_SYMBOLS} | {
    " ": "' '",
    "\n": r"'\n'",
    ",": "','",
    "\0": r"'\x00'",
    "\ud800": r"'\ud800'",
    "é;charset=": "é;charset=",
    "'a'": "\"'a'\"",
    **{x: x for x in (r"\N", r"\n", "a\\", "<<b>x</b>>", "-->", "]]>", "&#65;", "{a|b}", "$x$")},
}


def groups(picture, kind):
    return ET.fromstring(picture).findall(f".//{{*}}g[@class='{kind}']")


def points(text):
    pairs = re.findall(r"(-?[\d.]+),(-?[\d.]+)", text)
    return np.array([complex(float(x), float(y)) for x, y in pairs])


def circles(picture):
    """{state: (centre, radius)}, of the outer ring."""
    rings = {
        int(g.findtext("{*}text")): g.findall("{*}ellipse")[-1] for g in groups(picture, "state")
    }
    return {
        state: (complex(float(ring.get("cx")), float(ring.get("cy"))), float(ring.get("rx")))
        for state, ring in rings.items()
    }


def curve(edge):
    """Points along an edge's cubic Bézier segments."""
    p = points(edge.find("{*}path").get("d"))
    t = np.linspace(0, 1, 25)[:, None]
    s = 1 - t
    return (
        s**3 * p[:-1:3] + 3 * s * s * t * p[1::3] + 3 * s * t * t * p[2::3] + t**3 * p[3::3]
    ).ravel()


def touched(rings, point):
    """The state whose ring the point lies on, but for the width of a pen."""
    (state,) = [q for q, (centre, radius) in rings.items() if abs(abs(point - centre) - radius) < 3]
    return state


def tip(edge):
    return points(edge.find("{*}polygon").get("points"))[1]


def label(edge):
    return " ".join(text.text for text in edge.findall("{*}text"))


def svg_arrows(picture):
    """{(source, target): label}, going by where each line starts and its head points."""
    rings = circles(picture)
    return {
        (touched(rings, curve(edge)[0]), touched(rings, tip(edge))): label(edge)
        for edge in groups(picture, "edge")
    }


def dot_arrows(text):
    """The same, as Graphviz draws the file. A circular layout is quick at any size."""
    graph = pygraphviz.AGraph().from_string(text)
    graph.remove_node("start")
    edges = groups(graph.draw(format="svg", prog="twopi"), "edge")
    return {tuple(map(int, edge.findtext("{*}title").split("->"))): label(edge) for edge in edges}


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
        for (source, target), text in arrows_of(dfa).items()
        for symbol in text.split(", ")
    }
    read = DFA.from_edges(dfa.symbols, edges, np.flatnonzero(dfa.accepting))
    assert edges and read.difference(dfa) is None


def test_the_sink_is_hidden_and_start_and_accepting_states_are_marked():
    dfa = DFA.from_regex("0(10)*")
    picture, graph = to_svg(dfa), pygraphviz.AGraph(string=to_dot(dfa))
    rings = {g.findtext("{*}text"): len(g.findall("{*}ellipse")) for g in groups(picture, "state")}
    assert rings == {"0": 1, "1": 2}
    (start,) = groups(picture, "start")
    assert touched(circles(picture), tip(start)) == 0
    assert ET.fromstring(picture).find("{*}g/{*}polygon").get("fill") == "white"
    shapes = {node: node.attr["shape"] for node in graph}
    assert shapes == {"start": "none", "0": "circle", "1": "doublecircle"}
    assert graph.successors("start") == ["0"]


def test_parallel_edges_share_a_label_with_ranges(arrows_of):
    assert arrows_of(DFA.from_regex("[0-9a-cxy_]")) == {(0, 1): "0–9, _, a–c, x, y"}
    symbols = ("10", "9", "8", "7", "*", "+", ")")
    assert arrows_of(DFA(symbols, [[0] * 7], [True])) == {(0, 0): "), *, +, 7–9, 10"}


@pytest.mark.parametrize(("symbol", "shown"), SHOWN.items(), ids=ascii)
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
def test_no_label_or_state_covers_another_or_leaves_the_page(dfa):
    picture = to_svg(dfa)
    edges, states = groups(picture, "edge"), np.array([c for c, _ in circles(picture).values()])
    ink = np.concatenate([curve(edge) for edge in edges])
    boxes = []
    for text in itertools.chain(*(edge.findall("{*}text") for edge in edges)):
        x, y, half = float(text.get("x")), float(text.get("y")), 4.2 * len(text.text)
        boxes.append((x - half, x + half, y - 11, y + 1))
    boxes += [(c.real - 12, c.real + 12, c.imag - 12, c.imag + 12) for c in states]
    for a, b in itertools.combinations(boxes, 2):
        assert a[1] <= b[0] or b[1] <= a[0] or a[3] <= b[2] or b[3] <= a[2]
    assert (
        np.abs(ink[:, None] - states).min() > 17
    )  # An arrow may graze a ring, whose radius is 18.
    root = ET.fromstring(picture)
    _, _, width, height = map(float, root.get("viewBox").split())
    across, down = map(float, root[0].get("transform").split("translate(")[1][:-1].split())
    xs = np.append(ink.real, np.array(boxes)[:, :2]) + across
    ys = np.append(ink.imag, np.array(boxes)[:, 2:]) + down
    assert 0 < xs.min() < xs.max() < width and 0 < ys.min() < ys.max() < height


def test_without_cycles_every_arrow_points_right():
    picture = to_svg(DFA.from_regex("(a|bcd|ef)g?h"))
    where = circles(picture)
    assert all(
        where[source][0].real < where[target][0].real for source, target in svg_arrows(picture)
    )


@pytest.mark.parametrize("num_symbols", [2, 60])
def test_a_large_automaton_is_drawn_in_part_and_says_so(num_symbols):
    dfa = random_dfa(0, 400, [f"t{index}" for index in range(num_symbols)])
    picture = to_svg(dfa)
    drawn, arrows = circles(picture), svg_arrows(picture)
    assert 10 < len(drawn) <= MAX_STATES and len(arrows) <= MAX_ARROWS
    assert {target for _, target in arrows} | {0} == set(drawn)
    assert f"The first {len(drawn)} of {dfa.num_states} states" in picture
    for group in groups(picture, "state"):
        leads_out = not set(dfa.delta[int(group.findtext("{*}text"))]) <= set(drawn)
        assert ("stroke-dasharray" in group.find("{*}ellipse").attrib) == leads_out
    whole = pygraphviz.AGraph(string=to_dot(dfa))
    assert len({source for source, _ in whole.edges()} - {"start"}) == dfa.num_states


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
    assert list(circles(to_svg(dfa))) == [0] and "No word is accepted" in to_svg(dfa)


def test_dot_takes_a_label_of_any_length():
    symbols = tuple(f"token{index}" for index in range(5_000))
    text = to_dot(DFA(symbols, np.zeros((1, len(symbols)), int), [True]))
    graph = pygraphviz.AGraph(string=text)
    written = graph.get_edge(0, 0).attr["label"]
    assert tuple(re.findall(r"token\d+", written)) == symbols


@pytest.mark.parametrize("size", [20, 60])
def test_the_same_automaton_gives_the_same_picture_in_any_thread_and_prints_nothing(size, capfd):
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        assert len(set(pool.map(to_svg, [random_dfa(3, size, "abc")] * 3))) == 1
    assert capfd.readouterr() == ("", "")
