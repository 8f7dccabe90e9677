"""Compares records with those of an earlier run."""

import json
import pathlib
from collections.abc import Iterable, Iterator

from experiments.benchmarks.cases import Record

STORED = pathlib.Path(__file__).with_name("baseline.jsonl")
# Lower is better for each of these figures. A change counts if it passes both a tenth of the
# figure and this much, which is about what another seed of the extraction changes.
TOLERANCES = {"kl": 0.002, "excess": 0.0002, "missed": 0.01, "false_alarms": 0.003}
_OUTCOMES = ("error", "timed out", "misleading", "differs", None, "listed", "close", "exact")


def read_records(path: pathlib.Path) -> list[Record]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def label(record: Record) -> str:
    return "{table}/{case} ({method})".format_map(record)


def paired(baseline: Iterable[Record], records: Iterable[Record]) -> list[tuple[Record, Record]]:
    """Old and new, for each record that the baseline has too."""
    old = {label(record): record for record in baseline}
    return [(old[label(new)], new) for new in records if label(new) in old]


def changes(old: Record, new: Record) -> Iterator[tuple[str, str]]:
    """Each "loss" or "gain", with its description."""
    if _rank(new) != _rank(old):
        was, now = (f"{record.get('outcome')}, {record.get('verdict')}" for record in (old, new))
        yield "loss" if _rank(new) < _rank(old) else "gain", f"{was} -> {now}"
    for name in sorted(old.keys() & new.keys()):
        tolerance = TOLERANCES.get(name.partition("@")[0])
        if tolerance and not abs(new[name] - old[name]) <= max(tolerance, old[name] / 10):
            kind = "gain" if new[name] < old[name] else "loss"
            yield kind, f"{name} {old[name]:.3g} -> {new[name]:.3g}"


def _rank(record: Record) -> tuple[int, bool]:
    """Among equal outcomes, "regular" is better just if the automaton is exact."""
    outcome, regular = record.get("outcome"), record.get("verdict") == "regular"
    judged = outcome not in (None, "close") and "kl" not in record  # KL judges probabilities.
    return _OUTCOMES.index(outcome), judged and regular == (outcome == "exact")
