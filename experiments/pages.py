"""Rewrites the measured parts of a Markdown page, and leaves its prose alone.

A region lies between the lines `<!-- begin NAME -->` and `<!-- end NAME -->`.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from lamfa_jax.results.atomic import write_file


def markdown_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A table, with no line break at its end."""
    return "\n".join(
        "| " + " | ".join(str(cell).replace("|", "\\|") for cell in row) + " |"
        for row in (columns, ["---"] * len(columns), *rows)
    )


def check_regions(page: Path, names: Iterable[str]) -> None:
    """Raises what `rewrite_regions` would for a missing region, before the long work begins."""
    text = _read(page)
    for name in names:
        _find(page, text, name)


def rewrite_regions(page: Path, regions: Mapping[str, str]) -> None:
    """Replaces the text of each named region, all or nothing."""
    text = _read(page)
    for name, content in regions.items():
        start, end = _find(page, text, name)
        text = f"{text[:start]}\n{content.strip()}\n\n{text[end:]}"
    write_file(page, text.encode())


def _read(page: Path) -> str:
    try:
        return page.read_text("utf-8")
    except UnicodeDecodeError:
        raise ValueError(f"{page} is not text in UTF-8") from None


def _find(page: Path, text: str, name: str) -> tuple[int, int]:
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    found = list(re.finditer(f"(?ms)^{re.escape(begin)}\n(.*?)^{re.escape(end)}$", text))
    if len(found) != 1:
        raise ValueError(f"{page} must hold the lines {begin} and {end}, once and in that order")
    return found[0].span(1)
