"""Markdown tables."""

from collections.abc import Iterable, Sequence


def row(cells: Iterable[object]) -> str:
    return "| " + " | ".join(str(cell).replace("|", "\\|") for cell in cells) + " |"


def table(title: str, columns: Sequence[str], rows: Iterable[Iterable[object]] = ()) -> str:
    """A heading and its table. More rows may be printed after it, as they are measured."""
    return "\n".join([f"\n## {title}\n", *map(row, [columns, ["---"] * len(columns), *rows])])
