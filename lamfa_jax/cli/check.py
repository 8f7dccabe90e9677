"""`lamfa check`: where each sequence of a file leaves a saved automaton."""

import collections
import dataclasses
import io
import math
import os
import sys
from collections.abc import Iterable, Iterator, Sequence

from absl import flags

from lamfa_jax.automata.table import Word
from lamfa_jax.checks import check_choice
from lamfa_jax.cli import check_output, flag_groups
from lamfa_jax.cli.reading_flags import READING
from lamfa_jax.data.reader import STANDARD_INPUT, open_reader
from lamfa_jax.data.reading import Reading
from lamfa_jax.data.sequences import read_sequences
from lamfa_jax.results import records, storage
from lamfa_jax.results.calibration import Calibration, calibrate, relaxed
from lamfa_jax.results.checker import Checker, Walk
from lamfa_jax.results.data_result import HELD_OUT_FILE, DataFigures
from lamfa_jax.results.sources import Loaded, load_automaton
from lamfa_jax.results.summary import Row, format_rows, percent

EXIT_FLAGGED = 1

_OUTPUTS = {"text": check_output.as_text, "jsonl": check_output.as_json}
USAGE = """Says where each sequence of a file leaves a saved automaton.

usage: lamfa check AUTOMATON FILE [FLAGS]

example: lamfa check runs/events today.txt --false_alarm_rate=0.01

An AUTOMATON is a result's folder, an automaton's JSON, AT&T text or AALpy's DOT.
A FILE of - is standard input. The exit code is 0 if nothing is flagged, 1 if something is,
and 2 on an error, or if the file holds no sequence. Lines and positions count from 1."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Options:
    allow_unfinished: bool = False
    strict: bool = False
    max_surprisal: float | None = None
    false_alarm_rate: float | None = None
    held_out: str | None = None
    output: str = "text"
    all: bool = False

    def __post_init__(self) -> None:
        check_choice("output", self.output, _OUTPUTS)
        limit, rate = self.max_surprisal, self.false_alarm_rate
        if limit is not None and not limit >= 0:
            raise ValueError(f"max_surprisal must be at least 0, not {limit}")
        if rate is not None and not 0 < rate < 1:
            raise ValueError(f"false_alarm_rate must be above 0 and below 1, as 0.01, not {rate}")
        if limit is not None and rate is not None:
            raise ValueError("give --max_surprisal or --false_alarm_rate, and not both")
        if self.strict and rate is not None:
            raise ValueError("give --strict or --false_alarm_rate, and not both")
        if self.held_out is not None and rate is None:
            raise ValueError("--held_out needs --false_alarm_rate")


CHECKING = flag_groups.Group(
    "Checking",
    _Options,
    {
        "allow_unfinished": "A sequence passes if it could still go on to be accepted.",
        "strict": "Flag all that the rule rejects. By default, if it rejected many of its run's "
        "held-out sequences, its least surprising forbidden steps pass.",
        "max_surprisal": "Also flag a step more surprising than this many nats.",
        "false_alarm_rate": "Set a threshold on surprisal that flags at most this share of normal "
        "sequences. If the rule alone flags more, its least surprising forbidden steps pass.",
        "held_out": "A file of normal sequences, not trained on, to set it by. By default those "
        "that the run held out.",
        "output": "text, or jsonl for a JSON object a line.",
        "all": "Print every sequence, and not just those that are flagged.",
    },
)
GROUPS = (CHECKING, READING)


def run(values: flags.FlagValues, paths: Sequence[str]) -> int:
    """Prints flagged sequences as they come, then a summary on standard error."""
    if len(paths) != 2:
        raise ValueError("expected an automaton and one file, or - for standard input")
    options, reading = CHECKING.build(values), READING.build(values)
    if paths[1] == options.held_out == STANDARD_INPUT:
        raise ValueError("the file and --held_out cannot both be standard input")
    loaded = load_automaton(paths[0])
    figures, earlier = _earlier_run(loaded)
    if loaded.pdfa is None and (options.false_alarm_rate or options.max_surprisal is not None):
        raise ValueError(f"{paths[0]} gives no probabilities, so there is no surprisal to limit")
    unfinished, limit = options.allow_unfinished, options.max_surprisal
    novelty = figures.novelty if figures else ()
    if loaded.pdfa and options.false_alarm_rate:
        words = _held_out_words(options.held_out, loaded, reading, earlier)
        trials = None
        if figures and figures.held_out_peaks and options.held_out is None:
            trials = [
                *figures.held_out_peaks,
                *[0.0] * (figures.held_out - figures.held_out_rejected),
            ]
        rate = options.false_alarm_rate
        found = calibrate(
            loaded.dfa,
            loaded.pdfa,
            words,
            rate,
            allow_unfinished=unfinished,
            trials=trials,
            novelty=novelty,
        )
        _tell(*_threshold_row(found))
        checker = found.checker
    else:
        dfa, limit = loaded.dfa, math.inf if limit is None else limit
        if loaded.pdfa and figures and figures.tolerance and not options.strict:
            dfa = relaxed(loaded.pdfa, figures.tolerance, novelty)
            _tell(
                "threshold",
                f"forbidden steps pass up to {figures.tolerance:.2f} nats; see --strict",
            )
        checker = Checker(dfa, loaded.pdfa, allow_unfinished=unfinished, max_surprisal=limit)
    if os.path.isfile(paths[1]) and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=sys.stdout.isatty())  # Nobody waits line by line.
    with open_reader(paths[1], reading, alphabet=loaded.dfa.symbols, earlier=earlier) as reader:
        reasons = _report(_walks(checker, reader.steps()), options, checker.weighted)
    sys.stdout.flush()
    _tell("read", f"{reader.name}: {reader.describe()}")
    if not reasons:
        raise ValueError(f"{reader.name} holds no sequence, so nothing was checked")
    _tell("flagged", _tally(reasons))
    return EXIT_FLAGGED if reasons.total() > reasons[None] else 0


def _earlier_run(loaded: Loaded) -> tuple[DataFigures | None, Reading | None]:
    """What the run behind the automaton found in its data, and how it read them if from a file."""
    if loaded.file is None or not isinstance(loaded.data, dict):
        return None, None
    with storage.damage_in(loaded.file):
        figures = records.decode(DataFigures, loaded.data, "data")
        # A run from before life cycles were read counted every row.
        reading = figures.reading and {"lifecycle_column": ""} | figures.reading
        return figures, records.decode(Reading | None, reading, "data.reading")


def _held_out_words(
    given: str | None, loaded: Loaded, reading: Reading, earlier: Reading | None
) -> Sequence[Word]:
    if given is not None:
        found = read_sequences(given, reading, alphabet=loaded.dfa.symbols, earlier=earlier)
        how = "; ".join(filter(None, [found.description, found.labels]))
        _tell("held out", f"{found.name}: {how}")
        return found.words
    if loaded.file is None or loaded.data is None:
        raise ValueError(
            "--false_alarm_rate needs --held_out=FILE, since no run on a file kept any"
        )
    with open_reader(loaded.file.with_name(HELD_OUT_FILE), Reading(format="jsonl")) as reader:
        return [word for _, word, _ in reader.sequences()]


def _threshold_row(found: Calibration) -> Row:
    total = found.total
    share = f"{found.flagged:,} of {total:,} held-out sequences ({percent(found.flagged / total)})"
    if math.isinf(found.threshold):
        return "warning", f"no threshold meets the rate, because of unknown symbols; flags {share}"
    effect = "forbidden steps pass up to" if found.relaxed else "steps are also flagged above"
    return "threshold", f"{effect} {found.threshold:.2f} nats; this flags {share}"


def _walks(
    checker: Checker, steps: Iterable[tuple[int, Word, str | None]]
) -> Iterator[tuple[Walk, str | None]]:
    """Each finished sequence. A group may go on at any time, so it ends with the input."""
    groups: dict[str, Walk] = collections.defaultdict(Walk)
    for line, word, group in steps:
        if group is None:
            yield checker.check(word, line), None
        else:
            checker.advance(groups[group], word, line)
    for group, walk in groups.items():
        checker.finish(walk)
        yield walk, group


def _report(
    walks: Iterable[tuple[Walk, str | None]], options: _Options, weighted: bool
) -> collections.Counter[str | None]:
    """Prints the walks, and counts them by reason; None counts the clean ones."""
    render = _OUTPUTS[options.output]
    reasons: collections.Counter[str | None] = collections.Counter()
    for walk, group in walks:
        reasons[walk.fault.reason if walk.fault else None] += 1
        if walk.fault or options.all:
            sys.stdout.write(render(walk, group, weighted) + "\n")
    return reasons


def _tally(reasons: collections.Counter[str | None]) -> str:
    total = reasons.total()
    flagged = total - reasons[None]
    counts = [f"{n:,} {reason.replace('_', ' ')}" for reason, n in reasons.most_common() if reason]
    share = f"{flagged:,} of {total:,} sequences ({percent(flagged / total)})"
    return f"{share}: {', '.join(counts)}" if counts else share


def _tell(label: str, text: str) -> None:
    print(format_rows([(label, text)]), file=sys.stderr)
