"""True and extracted automata side by side, as SVG."""

import html
import re

from experiments.paper.plan import NETWORK
from experiments.paper.records import Automaton, Cell
from experiments.paper.results import Results
from experiments.paper.tables import HEADINGS
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.report.diagram import to_svg

_WIDTH, _GAP, _CAPTION, _CHAR = 1200, 16, 24, 7.6
_SHOWN_STATES = {"auto": 30, "lamfa": 20}

Panel = tuple[str, str]  # A caption, and a picture.


def side_by_side(results: Results, cells: list[Cell]) -> str:
    """A row for each language. Models that give the same automaton share its picture."""
    body, top = [], 0.0
    for language in dict.fromkeys(cell.language for cell in cells):
        panels = _panels(results, [cell for cell in cells if cell.language == language])
        body.append(f'<path d="M0 {top + 1:.0f}H{_WIDTH}" stroke="#9aa5b1"/>')
        left = height = 0.0
        for caption, picture in panels:
            box = re.search(r'viewBox="([^"]*)"', picture)
            assert box
            wide, high = map(float, box[1].split()[2:])
            scale = min(0.8, _WIDTH / wide)
            room = max(wide * scale, _CHAR * len(caption) + _GAP)
            if left and left + room > _WIDTH:
                top, left, height = top + height, 0.0, 0.0
            place = f"translate({left:.0f} {top + _CAPTION:.0f}) scale({scale:.3f})"
            text = f'<text x="{left + 8:.0f}" y="{top + 19:.0f}">{html.escape(caption)}</text>'
            body.append(f'{text}<g transform="{place}">{picture}</g>')
            left, height = left + room + _GAP, max(height, _CAPTION + high * scale + _GAP)
        top += height
    size = f'width="{_WIDTH}" height="{top:.0f}" viewBox="0 0 {_WIDTH} {top:.0f}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">'
    )
    return "\n".join([opening, '<rect width="100%" height="100%" fill="#fff"/>', *body, "</svg>\n"])


def _panels(results: Results, cells: list[Cell]) -> list[Panel]:
    networks = filter(None, (results.get(cell, NETWORK) for cell in cells))
    panels = [(f"{cells[0].language}: true", _picture(x.truth, 30)) for x in networks][:1]
    for part, shown in _SHOWN_STATES.items():
        groups: list[tuple[Automaton, list[str]]] = []
        for cell in cells:
            if found := results.get(cell, part):
                alike = [models for x, models in groups if x.dfa.difference(found.dfa) is None]
                if alike:
                    alike[0].append(cell.model)
                else:
                    groups.append((found, [cell.model]))
        for found, models in groups:
            outcome = ", exact" * found.exact + ", exact but for ε" * found.only_empty
            caption = f"{HEADINGS.get(part, part)}{outcome}: {', '.join(models)}"
            panels.append((caption, _picture(found.dfa, shown)))
    return panels


def _picture(dfa: DFA, max_states: int) -> str:
    picture = to_svg(dfa, max_states)
    return re.sub("<title>.*?</title>", "", picture[picture.index("<svg") :])
