"""What a run tells of a user's file: how it was read, and how much of it the rule rejects."""

import collections
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from lamfa_jax.automata.table import Word
from lamfa_jax.data.dataset import Dataset
from lamfa_jax.data.sequences import Sequences
from lamfa_jax.results.calibration import forbidden_peaks, safe_tolerance
from lamfa_jax.results.checker import Checker
from lamfa_jax.results.data_result import DataFigures
from lamfa_jax.results.result import Result
from lamfa_jax.results.summary import Row, percent

_MANY_REJECTED = 0.05
_FEW_REJECTED = 0.01
_LOW_CUT = 0.0005
_NO_TIME = 0.001  # A time limit must be above 0.


def reading_rows(sequences: Sequences, dataset: Dataset | None = None) -> Iterator[Row]:
    """How the file was read and, for a network, what is trained on."""
    yield "read", f"{sequences.name}: {sequences.description}"
    if sequences.labels:
        yield "labels", sequences.labels
    words = (*dataset.train, *dataset.validation) if dataset else sequences.words
    distinct = set(words)
    sizes = f"{len(words):,} sequences ({len(distinct):,} distinct)"
    sizes += f" of {len(set(itertools.chain.from_iterable(distinct))):,} symbols"
    if not dataset:
        yield "data", sizes
        return
    yield "data", f"{sizes}; {len(dataset.validation):,} held out; max_len {dataset.max_len}"
    if longer := sum(len(word) > dataset.max_len for word in words):
        yield "", f"{longer:,} longer than max_len: each trains as a prefix, with no ending"


def _rejected(result: Result, words: Sequence[Word]) -> int:
    checker, counts = Checker(result.dfa), collections.Counter(words)
    return sum(count for word, count in counts.items() if checker.check(word).fault)


def keeping_rare_steps(
    result: Result, words: Sequence[Word], extract: Callable[..., Result]
) -> Result:
    """The result, or one at a low cut if that serves the words better.

    Real data has rare steps that are no noise. They may be cut along with it, or leave
    no gap to cut at. Typing errors are each rarer still, so a low cut does little for a
    file of those, and the simpler rule stays. Where no small rule fits the file even then, the
    faithful automaton may. All extractions share one time limit.
    """
    time_left, rejected = result.settings.time_limit or math.inf, _rejected(result, words)
    gapless = result.cut < _LOW_CUT and result.pdfa.allowed.all()
    latest, tolerated = result, _MANY_REJECTED * len(words) if gapless else rejected / 2
    for select in dict.fromkeys([result.settings.select, "faithful"]):
        # Hosts agree on the reason, as their clocks would not.
        if latest.stop_reason == "time_limit" or not (
            gapless or rejected > _FEW_REJECTED * len(words)
        ):
            break
        time_left = max(time_left - latest.seconds, _NO_TIME)
        latest = extract(min_prob=_LOW_CUT, select=select, time_limit=time_left)
        if latest.stop_reason != "time_limit" and (count := _rejected(latest, words)) <= tolerated:
            result, rejected, tolerated, gapless = latest, count, count / 2, False
    return result


def measure(sequences: Sequences, dataset: Dataset, result: Result) -> DataFigures:
    """Counts the whole sequences, long ones included, that the rule rejects.

    Its outliers are those that `check` flags. What is stray with no network stays among them.
    """
    from lamfa_jax.learners.passive.api import outliers_among, stray_words

    distinct = list(set(sequences.words))
    peaks = dict(zip(distinct, forbidden_peaks(result.pdfa, distinct), strict=True))
    strays = stray_words(sequences)
    normal = [peaks[word] for word in dataset.validation if word not in strays]
    tolerance = safe_tolerance(
        filter(None, normal), len(normal), filter(None, map(peaks.get, strays)), _FEW_REJECTED
    )
    held_out_peaks = tuple(filter(None, map(peaks.get, dataset.validation)))
    return DataFigures(
        reading=vars(sequences.reading) if sequences.reading else None,
        max_len=dataset.max_len,
        trained=len(dataset.train),
        trained_rejected=sum(peaks[word] > 0 for word in dataset.train),
        held_out=len(dataset.validation),
        held_out_rejected=len(held_out_peaks),
        outliers=outliers_among(sequences, {word for word in peaks if peaks[word] > tolerance}),
        held_out_peaks=held_out_peaks,
        tolerance=tolerance,
    )


def rejection_rows(figures: DataFigures, symbols: Sequence[str]) -> Iterator[Row]:
    """The figures as further rows of the result's summary."""
    share = figures.trained_rejected / figures.trained
    text = f"{percent(share)} of the {figures.trained:,} sequences trained on"
    if figures.held_out:
        held_share = percent(figures.held_out_rejected / figures.held_out)
        text += f", and {held_share} of the {figures.held_out:,} held out"
    yield "rejects", text
    if share > _MANY_REJECTED:
        yield "", "--select=faithful with a lower --min_prob keeps more of them"
    yield from figures.tolerance_rows()
    yield from figures.outlier_rows(symbols)
