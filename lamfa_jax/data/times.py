"""Dates and times in their usual spellings, as numbers that sort as they do."""

import collections
import datetime
import re

import numpy as np
import polars as pl
from dateutil import parser

from lamfa_jax.data.reading import folded

DAY = 86_400 * 10**9  # Times are in nanoseconds.
_UNDATED = 730 * DAY  # What gives no year falls into 1972, a leap year.
_CLOCK = r"(?i)(?:^|[\sT:_-])(\d+):(\d\d?)(?::(\d\d?(?:[.,:]\d+)?))?\s?(?:([ap])\.? ?m\b\.?)?"
_RESPELLED = {  # What stands in the way of `_CLOCK`, or of dateutil.
    r"^(\d{4})[-:](\d\d)[-:](\d\d)[ _T-](\d\d)[-:](\d\d)[-:]": "$1-$2-$3 $4:$5:",
    r"(\d)[ -](\d\d)\.(\d\d)\.(\d\d)\b": "$1 $2:$3:$4",
    r"(\d+)[时時](\d+)分(?:(\d+)秒)?": " $1:$2:$3",
}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATES = (
    r"\d{4}([-/.:年月]\d\d?){2}|\d+ days?,? \d|/Date\(|\d{8}[T_ -]?\d{6}|\d{6}[T_ ]\d{6}",
    r".{0,20}\b20\d\d\b.{0,9} \d\d:\d\d|.{0,20}\d[ T-]\d\d?:\d\d?:\d",
    r"\d\d?[-/]\d\d?[-/]\d\d|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d( |$)",
    rf"\d+(st|nd|rd|th)?\W*{_MONTH}\W*\d\d|{_MONTH}\W+\d\d?(st|nd|rd|th)?\W+\d\d",
)
_HOUR = r"\d\d?:\d\d[\d:.,]*\s?([ap]\.? ?m\.?|z|[+-].*)?"
_TIME = rf"(?i)^\[?({_HOUR},? )?(\w{{3,9}},? )?({'|'.join(_DATES)})|^{_HOUR}$"
_ISO = re.compile(r"[\d-]{10}([ T])[\d:]{8}(\.\d+)?(Z|[+-][\d:]+)?")
_SHORT = re.compile(r"\d{6}(\d\d)?[T_ -]\d{6}.*|\d\d[-/]\d\d[-/]\d\d\b.*")  # Which end is the year?
_BARE = r"^([0-3]\d[01]\d|[01]\d[0-3]\d)\d\d$|^[0-3]?\d[0-3]\d20\d\d$"  # As 310124 or 1312024.
_STAMP = r"^20\d{6}(\d{4}|\d{6}|\d{9})?$"  # As 20240131, perhaps down to milliseconds.
_TIME_NAME = re.compile(r"(event ?)?(time ?(stamp)?|date ?(time)?)( \(?m?s\)?)?|t|ts|day|.* at")
# The years 2000 to 2040: in seconds from 1970, in parts of them, in a spreadsheet's days,
# and in the ticks of Windows and .NET.
_RANGES = [*((946e6 * unit, 2209e6 * unit) for unit in (1, 1e3, 1e6, 1e9)), (36_526, 51_136)]
_RANGES += [(1.259e17, 1.386e17), (6.308e17, 6.435e17)]
_ZONES = {"EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ZONES |= {"WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9, "AEDT": 11}
_ZONES |= {"UTC": 0, "GMT": 0, "Z": 0, "WET": 0, "MSK": 3, "AEST": 10, "NZST": 12, "NZDT": 13}
_NOISE = r"\b(GMT|UTC)(?=[+-])|(?<=[+-]\d{4}) [A-Z]{3,5}$|\(.*\)|\[\w+/\w+\]|[][日]"


def holds_times(name: str, sample: pl.Series) -> bool:
    """Whether most cells are times. Only its name can say so of a column of small numbers."""
    sample = sample.filter(sample != "")
    numbers = _numbers(sample).drop_nulls().to_numpy()
    if 2 * len(numbers) <= len(sample):
        written = sample.str.contains(_TIME)
        named = len(sample) > 0 and folded(name) in ("time", "timestamp", "date")
        return named or 2 * written.sum() > len(sample)
    if _TIME_NAME.fullmatch(folded(name)) or sample.str.contains(_STAMP).all():
        return True
    # Ids that fall into a range also spread over it.
    low, high = np.quantile(numbers, [0.05, 0.95])
    return any(a <= low and high <= b and 4 * (high - low) < b - a for a, b in _RANGES)


def _numbers(cells: pl.Series) -> pl.Series:
    return cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).fill_nan(None)


def readings(name: str, cells: pl.Series, day_first: bool | None) -> list[pl.Series]:
    """The cells as times, or null. There are two readings if day and month may be swapped."""
    if cells[0].startswith("/Date("):  # In PowerShell's JSON.
        cells = cells.str.extract(r"\((\d+)").fill_null("")
    if _SHORT.fullmatch(cells[0]) or (folded(name) == "date" and cells.str.contains(_BARE).all()):
        cells = _spelled_out(cells, day_first)
    if re.fullmatch(r"[-+\d.,e]+", cells[0], re.I) and _numbers(cells[:1]).count():
        whole = cells.cast(pl.Int64, strict=False)  # A float would round nanoseconds.
        return [_numbers(cells) if whole.has_nulls() else whole]
    if iso := _ISO.fullmatch(cells[0]):
        spelling = f"%Y-%m-%d{iso[1]}%H:%M:%S" + "%.f" * bool(iso[2]) + "%#z" * bool(iso[3])
        times = cells.str.to_datetime(spelling, time_unit="ns", strict=False, cache=False)
        if not times.has_nulls():
            return [times.dt.epoch("ns")]
    # Less their clocks, the cells have few distinct values, and dateutil can take its time.
    for spelling, usual in _RESPELLED.items():
        cells = cells.str.replace(spelling, usual)
    hour, minute, second, half = cells.str.extract_groups(_CLOCK).struct.unnest()
    hour, afternoon = _numbers(hour), (half.str.to_lowercase() == "p").cast(pl.Float64)
    minutes = 60 * (hour % 12 + 12 * afternoon).fill_null(hour) + _numbers(minute)
    seconds = 60 * minutes + _numbers(second.str.replace(":", ".")).fill_null(0)
    clock = (seconds * 1e9).round().fill_null(0)
    days = cells.str.replace(_CLOCK, " 00:00 ").str.replace(r"^(\d\d)[-.](\d\d) ", "$1/$2 ")
    distinct = days.unique()
    # The name of a zone need not be known if it is the same throughout.
    mixed = distinct.str.extract(r"00:00 +([A-Z]{3,5})\b").n_unique() > 1
    found = [
        days.replace_strict(
            distinct, [_day(day, way, mixed) for day in distinct], return_dtype=pl.Int64
        )
        for way in ([True, False] if day_first is None else [day_first])
    ]
    most = max(day.count() for day in found)
    return [day + clock.cast(pl.Int64) for day in found if day.count() == most]


def _spelled_out(cells: pl.Series, day_first: bool | None) -> pl.Series:
    """Dates such as `081109 203615` or `17/06/30`. The year is at the end that varies less."""
    date = r"^(\d{6,8}|\d\d[-/]\d\d[-/]\d\d)"
    dates = cells.str.extract(date).str.replace_all(r"\D", "")
    ends = (_numbers(dates.str.slice(at, 2)).drop_nulls().to_numpy() for at in (0, -2))
    first, last = map(np.ptp, ends)
    year_first = dates.str.contains(r"^(19|20)?\d\d(0\d|1[012])[0-3]\d$").all() and last >= first
    if not cells[0][:3].isdigit() and (day_first is not None or not year_first or last < 15):
        return cells  # Between slashes it is last, unless that makes a log of 15 years.
    if year_first:
        dates = dates.str.replace(r"^(\d{6})$", "20$1").str.replace(r"(..)(..)$", "-$1-$2")
    else:
        dates = dates.str.replace(r"(\d\d?)(\d\d)(\d{4}|\d\d)$", "$1/$2/$3")
    return dates + cells.str.replace(date, "").str.replace(r"^.(\d\d)(\d\d)(\d\d)", " $1:$2:$3")


def is_clock(name: str, first: str, times: np.ndarray) -> bool:
    """Whether a column may be times of day: as 20:36, or under the name time as 203615 or 0.86."""
    return bool(re.match(r"\d\d?:", first) or (folded(name) == "time" and abs(times).max() < 24e4))


def are_days(times: np.ndarray) -> bool:
    """Whether these are whole days: dates, or numbers too small to be Unix times."""
    return not (times % (1 if abs(times).max() < 1e8 else DAY)).any()


def longest_gap(times: np.ndarray) -> float:
    """Times with no date, or no year, have no sure order if half of one lies between them."""
    low, high = times.min() - _UNDATED, times.max() - _UNDATED
    return np.inf if low < -DAY or high > 366 * DAY else DAY / 2 if high < DAY else 183 * DAY


def _day(text: str, day_first: bool, mixed_zones: bool) -> int | None:
    """When a date begins in its zone. What the text leaves out is the same for all."""
    if elapsed := re.match(r"(\d{1,4}) days?\b", text):
        return _UNDATED + int(elapsed[1]) * DAY
    numbered = re.match(r"(?: 00:00 )?\D*(\d\d?)([-/. ])(\d\d?)(\2| )", text)
    # dateutil would swap day and month for this cell alone. With dots, the day is always first.
    if numbered and int(numbered[3 if day_first or numbered[2] == "." else 1]) > 12:
        return None
    zones = _ZONES if mixed_zones else collections.defaultdict(int, _ZONES)
    try:
        moment = parser.parse(
            re.sub(_NOISE, "", re.sub("[年月]", "-", text)),
            default=datetime.datetime(1972, 1, 1),
            dayfirst=bool(numbered and (day_first or numbered[2] == ".")),
            tzinfos=lambda name, offset: offset or 3600 * zones[name or "UTC"],
        )
    except (ValueError, OverflowError, KeyError):
        return None
    moment = moment.replace(tzinfo=moment.tzinfo or datetime.UTC)
    return int(moment.timestamp()) * 10**9 if 1700 < moment.year < 2200 else None
