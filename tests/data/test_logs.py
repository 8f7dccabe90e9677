"""Event logs: the order of their events, against the times that they were written from."""

import datetime
import json
import random
import zoneinfo

import polars as pl
import pytest

START = datetime.datetime(2023, 12, 28, 9, tzinfo=datetime.UTC)
RNG = random.Random(0)
WORDS = tuple(("open", *RNG.choices(["read", "write", "seek"], k=n), "close") for n in range(12))
# Steps of 31 hours and a bit pass noon, midnight, the new year and the 12th of a month.
EVENTS = [
    (START + datetime.timedelta(days=2 * n, seconds=111_611 * step), f"s{n}", event)
    for n, word in enumerate(WORDS)
    for step, event in enumerate(word)
]
LOG = {"column": "event", "group_by": "session"}


def zoned(moment):
    hours = (-11, 0, 13)[moment.second % 3]
    return moment.astimezone(datetime.timezone(datetime.timedelta(hours=hours)))


SPELLINGS = {
    **{
        form: lambda moment, form=form: moment.strftime(form)
        for form in [
            *("%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S,%f", "%Y/%m/%d %H:%M"),
            *("%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%m/%d/%y %H:%M", "%d.%m.%Y %H:%M"),
            *("%d-%m-%Y", "%d.%m.%y", "%d %b %Y", "%B %d, %Y %I:%M %p", "%a %b %d %H:%M:%S %Y"),
            *("%d-%b-%y %I.%M.%S.%f %p", "[%d/%b/%Y:%H:%M:%S %z]", "%a, %d %b %Y %H:%M:%S GMT"),
            *("%Y%m%d", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%SZ", "%Y-%m-%d %H:%M:%S UTC"),
            *("%y%m%d %H%M%S", "%d%m%y %H%M%S", "%d%m%Y_%H%M%S", "%y/%m/%d %H:%M:%S"),
            *("%Y%m%d-%H:%M:%S:%f", "%Y-%m-%d-%H.%M.%S.%f", "%Y%m%d%H%M"),
            *("%Y:%m:%d %H:%M:%S", "%Y-%m-%d_%H-%M-%S", "%d %m %Y %H:%M", "%H:%M %d/%m/%Y"),
            *("%I:%M %p, %b %d %Y", "%Y年%m月%d日 %H时%M分%S秒", "%Y%m%d%H%M%S000"),
        ]
    },
    "offsets": lambda moment: zoned(moment).isoformat(),
    "go": lambda moment: zoned(moment).strftime("%Y-%m-%d %H:%M:%S %z LMT"),
    "powershell": lambda moment: f"/Date({moment.timestamp() * 1000:.0f})/",
    "filetime": lambda moment: (int(moment.timestamp()) + 11_644_473_600) * 10**7,
    "ticks": lambda moment: (int(moment.timestamp()) + 62_135_596_800) * 10**7,
    "elapsed": lambda moment: moment - START,
    "seconds": lambda moment: int(moment.timestamp()),
    "milliseconds": lambda moment: int(moment.timestamp() * 1000),
    "fractions": lambda moment: moment.timestamp() + 0.25,
    "spreadsheet": lambda moment: moment.timestamp() / 86_400 + 25_569,
}


def table(header, rows):
    return "".join(";".join(map(str, row)) + "\n" for row in [header.split(), *rows])


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_times_are_found_by_their_values_in_any_usual_spelling(read, spelling):
    rows = [(SPELLINGS[spelling](moment), *rest) for moment, *rest in EVENTS]
    random.Random(1).shuffle(rows)
    found = read("x.csv", table("zeit session event", rows), **LOG)
    assert (
        sorted(found.words, key=len) == list(WORDS)
        and "in the order of 'zeit'" in found.description
    )


@pytest.mark.parametrize(
    "times",
    [
        ("9", "10", "11"),
        ("9:59:59", "10:00:00.5", "10:00:01"),
        ("11:59 AM", "12:01 PM", "1:00 PM"),
        ("Jan  9 23:00:00", "Jan 10 01:00:00", "Feb  1 00:00:00"),
        ("2024-01-01T12:00:00+05:30", "2024-01-01T07:00:00Z", "2024-01-01T03:00:00-0500"),
        ("2024-10-27 02:30:00 CEST", "2024-10-27 02:10:00 CET", "2024-10-27 01:20:00 UTC"),
        ("2024-01-01", "2024-01-01 00:00:01", "2024-01-01T00:00:01.5"),
        ("1700000000000000001", "1700000000000000002", "1700000000000000003"),
        ("2024年1月9日 10:00", "2024年1月10日 09:00", "2024年2月1日 08:00"),
        ("081109 203615", "081109 203807", "081110 000037"),
        ("09:30", "10:15", "13:00"),
        ("1/9/2024, 11:59:00\u202fAM", "1/9/2024, 12:01:00\u202fPM", "1/9/2024, 1:00:00\u202fPM"),
        ("2024-01-09 11:59 a.m.", "2024-01-09 12:01 p.m.", "2024-01-09 1:00 p. m."),
        ("2024-01-09 09:00 IST", "2024-01-09 23:00 IST", "2024-01-10 01:00 IST"),
        ("0 days 23:00:00", "1 days 01:00:00", "10 days 00:00:00"),
        ("03-17 16:13:38.811", "03-18 01:00:00.000", "04-01 00:00:00.000"),
        ("01.02.2024", "02.02.2024", "01.03.2024"),
    ],
)
def test_a_log_with_its_newest_row_first_is_read_forwards(read, times):
    rows = [(time, "a", event) for time, event in zip(times, "xyz", strict=True)]
    header = "time session event" if times[0] == "9" else "wann session event"
    assert read("x.csv", table(header, rows[::-1]), **LOG).words == (tuple("xyz"),)


def test_events_at_one_time_keep_the_files_order(read):
    rows = [("2024-01-02", "a", f"e{n}") for n in range(99, 0, -1)] + [("2024-01-01", "a", "open")]
    (word,) = read("x.csv", table("at session event", rows), **LOG).words
    assert word == ("open", *(row[2] for row in rows[:-1]))


@pytest.mark.parametrize("clock", ["%H:%M:%S", "%H%M%S"])
@pytest.mark.parametrize("date", ["%d.%m.%Y", "%y%m%d", "%Y%m%d", "%d%m%Y"])
def test_a_date_and_a_clock_in_two_columns_make_one_time(read, date, clock):
    moments = [START + datetime.timedelta(hours=7 * n) for n in range(40)]
    rows = [(f"{at:{clock}}", f"{at:{date}}", "a", f"e{n}") for n, at in enumerate(moments)]
    found = read("x.csv", table("Time Date session event", rows[::-1]), **LOG)
    assert found.words == (tuple(row[3] for row in rows),)


def test_a_clock_does_not_stand_in_for_a_date_that_cannot_be_read(read):
    rows = [("1. März 2024", "10:00", "a", "x"), ("2. März 2024", "09:00", "a", "y")]
    with pytest.raises(ValueError, match=r"line 2: .* in 'date' is no time"):
        read("x.csv", table("date time session event", rows), **LOG)


def test_json_and_parquet_logs_are_ordered_too(read, tmp_path):
    oslo = zoneinfo.ZoneInfo("Europe/Oslo")
    rows = [{"at": at.astimezone(oslo), "session": s, "event": e} for at, s, e in EVENTS[::-1]]
    text = "".join(json.dumps(row, default=str) + "\n" for row in rows)
    pl.DataFrame(rows).write_parquet(tmp_path / "saved")
    assert read("x.jsonl", text, **LOG).words == WORDS[::-1]
    assert read("x.parquet", (tmp_path / "saved").read_bytes(), **LOG).words == WORDS[::-1]


def test_spaces_around_a_value_of_json_are_dropped_as_around_a_cell(read):
    text = '{"session": "a", "event": "x "}\n{"session": "a ", "event": "y"}\n'
    assert read("x.jsonl", text, **LOG).words == (("x", "y"),)
    assert read("x.jsonl", text, keep_spaces=True, **LOG).words == (("x ",), ("y",))


def test_numbers_that_are_no_times_order_nothing(read):
    rng = random.Random(0)
    rows = [
        (rng.randrange(10**9, 2 * 10**9), rng.random(), f"10.10.10.{rng.randrange(99)}", *rest)
        for _, *rest in EVENTS
    ]
    found = read("x.csv", table("id response_time host session event", rows), **LOG)
    assert found.words == WORDS and "in the order of the file" in found.description


def test_order_by_names_the_column_or_turns_ordering_off(read):
    rows = [("2024-01-03", "2024-01-04", 2, "a", "x"), ("2024-01-01", "2024-01-05", 10, "a", "y")]
    text = table("start end step session event", rows)
    with pytest.raises(ValueError, match=r"line 2: 'start' and 'end' give two orders.*--order_by"):
        read("x.csv", text, **LOG)
    for name, word in [("Start", "yx"), ("end", "xy"), ("step", "xy"), ("none", "xy")]:
        assert read("x.csv", text, order_by=name, **LOG).words == (tuple(word),)


def test_a_column_with_gaps_gives_way_only_to_one_that_orders_events(read):
    rows = [("2024-01-03", "2024-01-02", "a", "y"), ("", "2024-01-01", "a", "x")]
    text = table("end start session event", rows)
    assert read("x.csv", text, **LOG).words == (("x", "y"),)
    with pytest.raises(ValueError, match="line 3: '' in 'end' is no time"):
        read("x.csv", text.replace("01-02", "01-01"), **LOG)


def test_day_and_month_are_asked_for_only_if_the_order_depends_on_them(read):
    text = table("on session event", [("02/01/2024", "a", "x"), ("01/02/2024", "a", "y")])
    with pytest.raises(ValueError, match="--day_first or --noday_first"):
        read("x.csv", text, **LOG)
    assert read("x.csv", text, day_first=True, **LOG).words == (("x", "y"),)
    assert read("x.csv", text, day_first=False, **LOG).words == (("y", "x"),)
    assert read("x.csv", text.replace("01/02", "01/01"), **LOG).words == (("y", "x"),)


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (("2024-01-01", "", "2024-01-02"), "line 3: '' in 'at' is no time"),
        (("2024-01-01", "2024-01-02", "soon"), "line 4: 'soon' in 'at' is no time"),
        (("2024-01-01 10:00:00", "2024-02-30 10:00:00"), "line 3: .* is no time"),
        (("1. März 2024 10:00", "2. März 2024 09:00"), "line 2: .* is no time"),
        (("2024-01-01 05:00 UTC", "2024-01-01 10:00 IST"), "line 3: .* is no time"),
        (("23:59:58", "00:00:01"), "line 2: 'at' leaves out the day or the year"),
        (("Dec 31 23:00:00", "Jan  1 01:00:00"), "line 2: 'at' leaves out the day or the year"),
    ],
)
def test_times_that_give_no_sure_order_stop_the_reading(read, times, cause):
    text = table("at session event", [(time, "a", "x") for time in times])
    with pytest.raises(ValueError, match=f"{cause}.*--order_by=none"):
        read("x.csv", text, **LOG)
    assert read("x.csv", text, order_by="none", **LOG).words == (("x",) * len(times),)


def test_a_group_is_one_however_its_name_is_typed(read):
    rows = [("é1", "x"), ("e\u03011", "y"), ("é１", "z")]
    assert read("x.csv", table("session event", rows), **LOG).words == (tuple("xyz"),)
