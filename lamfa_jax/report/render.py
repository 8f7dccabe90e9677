"""The renderer that `lamfa_jax.views` describes."""

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.report import lstar_page, page, svg
from lamfa_jax.report.dot import to_dot
from lamfa_jax.report.page import to_notebook_html
from lamfa_jax.report.timeline_plot import timeline_plot
from lamfa_jax.results.result import LStarResult, Result
from lamfa_jax.results.timeline import Timeline

__all__ = ["to_dot", "to_html", "to_notebook_html", "to_svg"]


def to_svg(subject: DFA | Timeline) -> str:
    return svg.to_svg(subject) if isinstance(subject, DFA) else timeline_plot(subject)


def to_html(result: Result | LStarResult) -> str:
    return lstar_page.to_html(result) if isinstance(result, LStarResult) else page.to_html(result)
