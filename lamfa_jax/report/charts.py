"""The parts of a plot in SVG: scales, axes, lines and dots."""

import dataclasses
import html
import math
from collections.abc import Iterable

INK, MUTED, GRID = "#1f2933", "#52606d", "#e4e7eb"
BLUE, AMBER, GREEN = "#1f66c1", "#b45309", "#1a7f4b"
HALO = 'stroke="white" stroke-width="4" paint-order="stroke"'  # Keeps text clear of lines.
FONT = "system-ui, Segoe UI, Helvetica, Arial, sans-serif"
_MOST_TICKS = 6

Point = tuple[float, float]


@dataclasses.dataclass(frozen=True)
class Scale:
    """Maps the values from `low` to `high` onto the pixels from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float
    log: bool = False

    def __call__(self, value: float) -> float:
        """The value's pixel. One outside the range, or NaN, is put at an end."""
        value = self.high if math.isnan(value) else min(max(value, self.low), self.high)
        low, high, at = map(math.log if self.log else float, (self.low, self.high, value))
        share = (at - low) / (high - low) if high > low else 0.5
        return self.start + share * (self.end - self.start)

    def ticks(self, whole: bool = False) -> list[float]:
        """A few round values within the range."""
        if self.high <= self.low:
            return [self.low]
        top = math.ceil(math.log10(self.high if self.log else self.high - self.low))
        if self.log:
            powers = range(math.floor(math.log10(self.low)), top + 1)
            series = [[m * 10.0**p for p in powers for m in ms] for ms in ((1, 2, 5), (1, 3))]
            series += [[10.0**p for p in powers[::stride]] for stride in (1, len(powers) // 3 + 1)]
        else:
            sizes = [m * 10.0**p for p in (top - 2, top - 1, top) for m in (1, 2, 5)]
            series = [
                [i * size for i in range(int(self.low // size), int(self.high // size) + 2)]
                for size in (max(size, 1) if whole else size for size in sizes)
            ]
        inside = [[x for x in ticks if self.low <= x <= self.high * 1.000001] for ticks in series]
        return next((x for x in inside if len(x) <= _MOST_TICKS), []) or [self.low]


def log_scale(values: Iterable[float], start: float, end: float, floor: float) -> Scale:
    """A logarithmic scale with some room around the finite values, none counted below `floor`."""
    finite = [max(value, floor) for value in values if math.isfinite(value)] or [1.0]
    return Scale(min(finite) / 1.6, max(finite) * 1.6, start, end, log=True)


def number(value: float) -> str:
    """A tick's label."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def text(content: str, x: float, y: float, anchor: str = "middle", style: str = "") -> str:
    """Text that stays text. `style` holds further attributes."""
    place = f'x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {style}'.rstrip()
    return f"<text {place}>{html.escape(content, quote=False)}</text>"


def title(content: str, x: float, y: float) -> str:
    """A plot's heading, from its left end."""
    return text(content, x, y, "start", f'fill="{INK}" font-weight="600" {HALO}')


def line(points: Iterable[Point], colour: str = BLUE, width: float = 2, style: str = "") -> str:
    """Straight strokes through the pixels."""
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    paint = f'fill="none" stroke="{colour}" stroke-width="{width}" {style}'.rstrip()
    return f'<polyline points="{path}" {paint}/>'


def dot(point: Point, tip: str, colour: str = BLUE, radius: float = 3.5, style: str = "") -> str:
    """A dot with a tooltip."""
    shape = f'cx="{point[0]:.1f}" cy="{point[1]:.1f}" r="{radius}" fill="{colour}" {style}'.rstrip()
    return f"<circle {shape}><title>{html.escape(tip, quote=False)}</title></circle>"


def y_axis(x: Scale, y: Scale, name: str, *, whole: bool = False, unit: str = "") -> str:
    """Grid lines across the plot, their values on the left, and a title above."""
    parts = [title(name, x.start - 44, y.end - 14)]
    for tick in y.ticks(whole):
        parts.append(line([(x.start - 6, y(tick)), (x.end + 6, y(tick))], GRID, 1))
        parts.append(text(number(tick) + unit, x.start - 10, y(tick) + 4, "end"))
    return "".join(parts)


def x_axis(x: Scale, base: float, name: str, ticks: Iterable[float] | None = None) -> str:
    """A base line with whole-number ticks, and a title below."""
    parts = [line([(x.start - 6, base), (x.end + 6, base)], MUTED, 1)]
    for tick in x.ticks(whole=True) if ticks is None else ticks:
        parts.append(line([(x(tick), base), (x(tick), base + 4)], MUTED, 1))
        parts.append(text(number(tick), x(tick), base + 18))
    return "".join([*parts, text(name, (x.start + x.end) / 2, base + 36)])


def figure(width: int, height: int, description: str, body: Iterable[str]) -> str:
    """A whole picture on white, with a description for those who cannot see it."""
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" aria-label="{html.escape(description)}" '
        f'font-family="{FONT}" font-size="12" fill="{MUTED}">'
    )
    paper = f'<rect width="{width}" height="{height}" fill="white"/>'
    return "\n".join([head, paper, *body, "</svg>\n"])
