"""Checks minimisation and both directions of regex conversion on MLRegTest's automata.

    python -m experiments.automata_check --data_dir=FOLDER

FOLDER holds `counts.tsv` and `att/*.att` from MLRegTest (van der Poel et al.;
github.com/heinz-jeffrey/subregular-learning, CC BY 4.0).
"""

import csv
import dataclasses
import itertools
import pathlib
import re
import statistics
import time
from collections.abc import Sequence

import numpy as np
from absl import app, flags

from lamfa_jax.automata.att import read_att
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.regex import MAX_LENGTH, compile_regex, spell, to_regex

_DATA_DIR = flags.DEFINE_string("data_dir", None, "Folder with counts.tsv and att/.", required=True)
_MAX_LENGTH = flags.DEFINE_integer("max_length", MAX_LENGTH, "Longest regex.", lower_bound=1)

_NAME_COLUMNS = ("Alph", "Tier", "Class", "k", "j", "i")
_COPIES = 3
_WORD_LENGTH = 5


@dataclasses.dataclass(frozen=True)
class Outcome:
    name: str
    states: int
    regex_length: int | None
    seconds: float  # Processor time of `to_regex`.
    size_fault: str | None
    regex_fault: str | None


def published_sizes(folder: pathlib.Path) -> dict[str, int]:
    with (folder / "counts.tsv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    try:
        return {".".join(row[key] for key in _NAME_COLUMNS): int(row["Size"]) for row in rows}
    except (KeyError, TypeError, ValueError):
        raise ValueError(
            f"{file.name} needs the columns {', '.join(_NAME_COLUMNS)}, Size"
        ) from None


def inflated(dfa: DFA) -> DFA:
    """The same language on several copies of each state, since the files are already small."""
    delta = np.tile(dfa.delta, (_COPIES, 1))
    copy = np.random.default_rng(0).integers(_COPIES, size=delta.shape)
    return DFA(dfa.symbols, delta + copy * len(dfa.delta), np.tile(dfa.accepting, _COPIES))


def size_fault(dfa: DFA, published: int | None) -> str | None:
    sizes = [dfa.minimize().num_states, inflated(dfa).minimize().num_states]
    if sizes == [published, published]:
        return None
    return f"{sizes[0]} states ({sizes[1]} after inflation), but the published size is {published}"


def regex_fault(dfa: DFA, pattern: str) -> str | None:
    witness = compile_regex(pattern, dfa.symbols).difference(dfa)
    if witness is not None:
        return f"the regex differs on {witness}"
    matcher = re.compile(pattern)
    for length in range(_WORD_LENGTH + 1):
        for word in itertools.product(dfa.symbols, repeat=length):
            if bool(matcher.fullmatch(spell(dfa.symbols, word))) != dfa.accepts(word):
                return f"Python's re differs on {word}"
    return None


def check(path: pathlib.Path, published: int | None, max_length: int) -> Outcome:
    dfa = read_att(path)
    start = time.process_time()
    pattern = to_regex(dfa, max_length).pattern
    seconds = time.process_time() - start
    return Outcome(
        name=path.stem,
        states=dfa.minimize().num_states,
        regex_length=len(pattern) if pattern else None,
        seconds=seconds,
        size_fault=size_fault(dfa, published),
        regex_fault=regex_fault(dfa, pattern) if pattern else None,
    )


def spread(values: Sequence[float], form: str) -> str:
    if not values:
        return "none"
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{low:{form}} to {high:{form}}, median {middle:{form}}"


def report(outcomes: Sequence[Outcome], max_length: int) -> str:
    lengths = [o.regex_length for o in outcomes if o.regex_length]
    exact = sum(not o.regex_fault for o in outcomes if o.regex_length)
    lines = [f"{o.name}: {f}" for o in outcomes for f in (o.size_fault, o.regex_fault) if f]
    lines += [
        f"published size: {sum(not o.size_fault for o in outcomes)} of {len(outcomes)}",
        f"regex within {max_length:,} characters: {len(lengths)} of {len(outcomes)}",
        f"exact round trip: {exact} of {len(lengths)}",
        f"regex length: {spread(lengths, '.0f')}",
        f"states, all: {spread([o.states for o in outcomes], '.0f')}",
        f"states, no regex: {spread([o.states for o in outcomes if not o.regex_length], '.0f')}",
        f"processor seconds in to_regex: {spread([o.seconds for o in outcomes], '.3f')}",
    ]
    return "\n".join(lines)


def main(argv: Sequence[str]) -> int:
    if len(argv) > 1:
        raise app.UsageError(f"unexpected arguments: {' '.join(argv[1:])}")
    folder = pathlib.Path(_DATA_DIR.value)
    paths = sorted(folder.glob("att/*.att"))
    if not paths:
        raise app.UsageError(f"there are no .att files in {folder / 'att'}")
    try:
        sizes = published_sizes(folder)
        outcomes = [check(path, sizes.get(path.stem), _MAX_LENGTH.value) for path in paths]
    except (OSError, ValueError) as error:
        raise SystemExit(f"error: {error}") from None
    print(report(outcomes, _MAX_LENGTH.value))
    return int(any(o.size_fault or o.regex_fault for o in outcomes))


if __name__ == "__main__":
    app.run(main)
