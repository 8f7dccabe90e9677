"""The renderer that `lamfa_jax.views` describes.

matplotlib takes most of a second to import, so a diagram alone never loads `plots` or `page`.
"""

import html

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.report import audit_diagram, diagram
from lamfa_jax.report.diagram import to_dot
from lamfa_jax.results.audit import Audit
from lamfa_jax.results.result import LStarResult, Result
from lamfa_jax.results.timeline import Timeline

__all__ = ["to_dot", "to_html", "to_notebook_html", "to_svg"]


def to_svg(subject: DFA | Audit | Timeline) -> str:
    if isinstance(subject, Audit):
        return audit_diagram.to_svg(subject)
    if isinstance(subject, DFA):
        return diagram.to_svg(subject)
    from lamfa_jax.report import plots

    return plots.timeline_plot(subject)


def to_html(result: Result | LStarResult | Audit) -> str:
    from lamfa_jax.report import page

    return page.audit_html(result) if isinstance(result, Audit) else page.to_html(result)


def to_notebook_html(result: Result | LStarResult | Audit) -> str:
    """The summary above the diagram, with no script or style sheet: notebooks strip those."""
    picture = to_svg(result if isinstance(result, Audit) else result.dfa)
    return (
        f'<div><pre style="white-space: pre-wrap">{html.escape(result.summary())}</pre>'
        f'<div style="overflow: auto; max-height: 600px">{picture}</div></div>'
    )
