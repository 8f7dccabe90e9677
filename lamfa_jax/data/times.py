"""Dates and times in their usual spellings, as numbers that sort as they do."""

import datetime
import re

import polars as pl
from dateutil import parser

from lamfa_jax.data.reading import folded

DAY = 86_400 * 10**9  # Times are in nanoseconds.
_CLOCK = r"(?i)(?:^|[ T:_])(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?([ap]m\b)?"
_DATE = r"\d{4}([-/.]\d\d?){2}|\d\d?([-/]\d\d?[-/]\d\d|\.\d\d?\.\d{4})|(\d\d\.){2}\d\d|\d{8}T?\d{6}"
_MONTH = r"\d\W*[a-z]{3,9}\W+\d\d|[a-z]{3,9}\W+\d\d?(st|nd|rd|th)?\W+\d\d"
# A number is a time if it counts seconds, or parts of them, from 1970 to between 2000 and 2040.
_EPOCHS = [(946e6 * unit, 2209e6 * unit) for unit in (1, 1e3, 1e6, 1e9)]
_SPREADSHEET_DAYS = (36_526, 51_136)  # The same years.
_TIME_NAME = re.compile(r"(event ?)?(time ?(stamp)?|date ?(time)?)|t|ts")
_ZONES = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES |= {"WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "AEST": 10, "AEDT": 11}


def holds_times(name: str, sample: pl.Series) -> bool:
    """Whether most cells are times. Only its name can say so of a column of small numbers."""
    numbers = _numbers(sample).drop_nulls()
    if 2 * len(numbers) <= len(sample):
        return 2 * readings(sample, None)[0].count() > len(sample)
    ranges = [*_EPOCHS, *[_SPREADSHEET_DAYS] * (numbers != numbers.floor()).any()]
    digits = sample.str.contains(r"^20\d\d[01]\d[0-3]\d(\d{6})?$").all()
    named = _TIME_NAME.fullmatch(folded(name))
    return bool(named or digits or any(numbers.is_between(*span).all() for span in ranges))


def is_clock(text: str) -> bool:
    """Whether a time has no date."""
    return bool(re.match(r"\d\d?:", text))


def _numbers(cells: pl.Series) -> pl.Series:
    return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).fill_nan(None)


def readings(cells: pl.Series, day_first: bool | None) -> list[pl.Series]:
    """The cells as times, or null. There are two readings if day and month may be swapped."""
    if 2 * _numbers(cells.head(1000)).count() > len(cells.head(1000)):
        whole = cells.cast(pl.Int64, strict=False)  # A float would round nanoseconds.
        return [_numbers(cells) if whole.has_nulls() else whole]
    if re.match(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d([.]\d+)?(Z|[+-][\d:]+)?$", cells[0]):
        times = cells.str.to_datetime(time_zone="UTC", time_unit="ns", strict=False, cache=False)
        if not times.has_nulls():
            return [times.dt.epoch("ns")]
    # Less their clocks, the cells have few distinct values, and dateutil can take its time.
    cells = cells.str.replace(r" (\d\d)\.(\d\d)\.(\d\d)\b", " $1:$2:$3")
    hour, minute, second, half = cells.str.extract_groups(_CLOCK).struct.unnest()
    hour = hour.cast(pl.Int64, strict=False)
    hour = (hour % 12 + 12 * (half.str.to_lowercase() == "pm").cast(pl.Int64)).fill_null(hour)
    seconds = (hour * 60 + minute.cast(pl.Int64, strict=False)) * 60 + _numbers(second).fill_null(0)
    clock = (seconds * 1e9).round().cast(pl.Int64).fill_null(0)
    days = cells.str.replace(_CLOCK, " 00:00 ")
    distinct = days.unique().to_list()
    found = [
        days.replace_strict(distinct, [_day(day, way) for day in distinct], return_dtype=pl.Int64)
        for way in ([True, False] if day_first is None else [day_first])
    ]
    return [times + clock for times in found if times.count() == max(map(pl.Series.count, found))]


def _day(text: str, day_first: bool) -> int | None:
    """When a date begins in its zone. What the text leaves out is the same for all."""
    if not re.match(" 00:00 ", text) and not re.search(f"{_DATE}|{_MONTH}", text, re.I):
        return None
    leading = re.match(r"\D*(\d\d?)([-/.])(\d\d?)\2", text)
    if leading and (
        int(leading[3 if day_first else 1]) > 12 or (leading[2] == "." and not day_first)
    ):
        return None
    try:
        moment = parser.parse(
            re.sub(r"\b(GMT|UTC)(?=[+-])|(?<=\d) (UTC|\(.*\))$", "", text),
            datetime.datetime(1972, 1, 1),  # A leap year, for dates that give none.
            dayfirst=day_first and bool(leading),
            tzinfos=lambda name, offset: offset or 3600 * _ZONES.get(name, 0),
        )
    except (ValueError, OverflowError):
        return None
    moment = moment.replace(tzinfo=moment.tzinfo or datetime.UTC)
    return int(moment.timestamp()) * 10**9 if 1700 < moment.year < 2200 else None
