"""A timeline's plot, and what a notebook shows."""

import dataclasses
import math
import subprocess
import sys
import xml.etree.ElementTree as ET
from pathlib import Path

import matplotlib
import pytest

from lamfa_jax import DFA, Timeline, load_result, load_timeline
from tests.example_results import ODD_SYMBOLS, parity_result
from tests.report.examples import faulty_classifier, result_of

ROOT = Path(__file__).parents[2]


def timeline(steps=(0, 10, 100, 1000), **changes):
    """The language changes at the third step."""
    moments = load_timeline(ROOT / "tests/stored/watch_v1").moments
    pairs = zip(moments, steps, strict=True)
    return Timeline(tuple(dataclasses.replace(m, step=step, **changes) for m, step in pairs))


@pytest.mark.parametrize(
    ("steps", "kl"),
    [((0, 10, 100, 1000), 0.0), ((0, 100, 200, 300), math.inf), ((4, 5, 6, 10**9), math.nan)],
)
def test_the_plot_marks_each_change_at_its_step(steps, kl):
    picture = ET.fromstring(timeline(steps, fit=parity_result(kl=kl).fit)._repr_svg_())
    dots = {dot.findtext("{*}title"): dot for dot in picture.findall(".//*[@class='dot']")}
    assert len(dots) == 4 * len(steps)
    assert f"step {steps[0]}: 1 state" in dots
    dotted = [x for x in picture.findall(".//{*}path") if "dasharray" in x.get("style", "")]
    (mark,) = {float(line.get("d").split()[1]) for line in dotted}
    assert mark == pytest.approx(float(dots[f"step {steps[2]}: 2 states"].get("x")))
    _, _, width, height = map(float, picture.get("viewBox").split())
    assert all(
        0 < float(x.get("x")) < width and 0 < float(x.get("y")) < height for x in dots.values()
    )
    assert not any(text.startswith(("-", "−")) for text in picture.itertext())


@pytest.mark.parametrize("regex", ["|".join(ODD_SYMBOLS).replace("\n", ""), r"$a$|\$[0-9]+\$|$\x$"])
def test_a_regex_stays_text_in_the_plot(regex):
    assert regex in ET.fromstring(timeline(regex=regex)._repr_svg_()).itertext()


def test_the_users_style_neither_changes_the_plot_nor_is_changed():
    plain = timeline()._repr_svg_()
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert timeline()._repr_svg_() == plain
        assert (matplotlib.rcParams["font.size"], matplotlib.rcParams["text.usetex"]) == (30, True)


def test_a_dfa_and_both_kinds_of_result_draw_themselves():
    dfa = DFA.from_edges(("<b>", "&"), {(0, "<b>"): 1, (1, "&"): 0}, [1]).minimize()
    assert len(ET.fromstring(dfa._repr_svg_()).findall(".//{*}g[@class='state']")) == 2
    for result in (result_of(dfa), faulty_classifier()):
        shown = ET.fromstring(result._repr_html_())
        assert shown.find("pre").text == result.summary()
        assert len(shown.findall(".//{*}g[@class='state']")) == result.dfa.num_states


def test_reading_and_showing_a_result_load_only_what_they_need():
    code = """
import sys, lamfa_jax
heavy = {"jax", "jinja2", "matplotlib", "pygraphviz"}
result = lamfa_jax.load_result("tests/stored/result_v1")
result.summary()
print(heavy & set(sys.modules))
result._repr_html_()
print(heavy & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert (done.stdout.splitlines(), done.stderr) == (["set()", "{'pygraphviz'}"], "")


def test_a_result_is_saved_where_graphviz_cannot_load(tmp_path):
    (tmp_path / "pygraphviz.py").write_text("raise ImportError('libXrender.so.1: no such file')")
    code = f"""
import sys, lamfa_jax
sys.path.insert(0, {str(tmp_path)!r})
lamfa_jax.load_result("tests/stored/result_v1").save({str(tmp_path / "run")!r})
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "libXrender.so.1" in done.stderr
    assert load_result(tmp_path / "run").regex == load_result(ROOT / "tests/stored/result_v1").regex
    assert "apt-get install" in "".join(
        ET.parse(tmp_path / "run/automaton.svg").getroot().itertext()
    )
