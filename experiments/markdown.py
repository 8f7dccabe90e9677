"""Markdown tables, and the regions of a page that hold measured ones."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from lamfa_jax.results.atomic import write_file

_REGION = re.compile(r"(?ms)^(<!-- begin (\w+) -->\n).*?^(<!-- end \2 -->)$")


def row(cells: Iterable[object]) -> str:
    return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"


def table(columns: Sequence[str], rows: Iterable[Iterable[object]] = ()) -> str:
    return "\n".join(map(row, [columns, ["---"] * len(columns), *rows]))


def show(title: str, columns: Sequence[str], rows: Iterable[Iterable[object]] = ()) -> None:
    """Prints a table under a heading, each row as soon as it is measured."""
    print(f"\n## {title}\n\n{table(columns)}")
    for cells in rows:
        show_row(cells)


def show_row(cells: Iterable[object]) -> None:
    print(row(cells), flush=True)


def open_page(page: Path, names: Sequence[str]) -> None:
    """Checks that the page has a region for one of `names`. A new page gets one for each."""
    if not page.exists():
        write_file(
            page,
            "".join(f"## {x}\n\n<!-- begin {x} -->\n<!-- end {x} -->\n\n" for x in names).encode(),
        )
    text = page.read_text("utf-8", "replace")
    if not {name for _, name, _ in _REGION.findall(text)} & set(names):
        lines = "the lines <!-- begin NAME --> and <!-- end NAME -->"
        raise ValueError(f"{page} must hold {lines}, for a NAME among {', '.join(names)}")


def rewrite_page(page: Path, regions: Mapping[str, str]) -> None:
    """Replaces what stands between `<!-- begin NAME -->` and `<!-- end NAME -->`."""

    def replace(found: re.Match[str]) -> str:
        return f"{found[1]}\n{regions[found[2]]}\n\n{found[3]}" if found[2] in regions else found[0]

    write_file(page, _REGION.sub(replace, page.read_text("utf-8")).encode())
