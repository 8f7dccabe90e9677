"""How automata and results are shown, without their knowing who draws them.

The package's top level hands over the renderer, so that no folder imports `report`.
"""

from collections.abc import Callable
from typing import Any, Protocol


class Renderer(Protocol):
    def to_svg(self, subject: Any) -> str:
        """The diagram of a DFA or an audit, or the plot of a timeline."""

    def to_dot(self, dfa: Any) -> str:
        """The diagram's source, for Graphviz."""

    def to_html(self, result: Any) -> str:
        """A result's report: one page that opens offline."""

    def to_notebook_html(self, result: Any) -> str:
        """A result as a notebook's cell shows it."""


renderer: Callable[[], Renderer]
