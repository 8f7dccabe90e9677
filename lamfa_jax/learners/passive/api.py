"""`extract_from_data`: a rule straight from sequences, tried on some that it has not seen."""

import collections
import math
import time
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from scipy.special import betaincinv

from lamfa_jax.automata.regex import RegexResult, to_regex
from lamfa_jax.automata.table import Word
from lamfa_jax.checks import check_count, check_time_limit
from lamfa_jax.data.sequences import Sequences, read_sequences
from lamfa_jax.learners.passive.fit import fit_to
from lamfa_jax.learners.passive.learner import Learned, learn_events, learn_texts
from lamfa_jax.learners.passive.merging import MAX_STATES, Limits
from lamfa_jax.results import data_result, storage
from lamfa_jax.results.calibration import forbidden_peaks, safe_tolerance
from lamfa_jax.results.data_result import DataFigures, DataResult, Outlier
from lamfa_jax.results.result import Settings, Verdict
from lamfa_jax.results.summary import percent

MAX_PLACES = 1_000_000  # Symbols in the distinct words that are learned from.
ENOUGH_HELD_OUT = 4_000  # Until this many have been, each fifth is held out in turn...
TRIAL_PLACES = 200_000  # ...unless those trials have already learned from so many symbols.
MARGIN = 1.0  # Nats on a small file's tolerance, as its trials' rules differ from its own.
MOST_ERROR = 0.05
CONFIDENCE = 0.95
TIME_LIMIT = 300.0


def extract_from_data(
    data: Any,
    *,
    reading: Any = None,
    seed: int = 0,
    time_limit: float | None = TIME_LIMIT,
    max_states: int = MAX_STATES,
) -> DataResult:
    """Learns a rule from sequences, with no network.

    Args:
      data: A file's path, a pandas or Polars column, or a list. A string in either is read as
        characters, and a list as symbols. A column's missing cells are skipped.
      reading: For a file, a dict of `lamfa run`'s reading flags, such as `{"column": "code"}`.
      seed: Decides which sequences are held out, and the sample of a large file.
      time_limit: Seconds after which the search takes what it has. Reading comes on top.
      max_states: The most states of the rule, and of the automaton behind its probabilities.

    Returns:
      A `Result` whose rule accepts every sequence but for its `outliers`.
    """
    check_count("seed", seed, 0)
    check_count("max_states", max_states, 1, MAX_STATES)
    check_time_limit(time_limit)
    sequences = data if isinstance(data, Sequences) else read_sequences(data, reading)
    began, words = time.monotonic(), sequences.words
    limits = _limits(max_states, time_limit)
    sample, counts, found, rejected = _learn(sequences, seed, limits)
    stop_reason = limits.stop_reason
    held_out, trials, stable = _trials(
        sample, counts, rejected, found, limits, sequences.characters
    )
    outliers, missed = outliers_among(sequences, rejected), tuple(filter(None, trials))
    figures = DataFigures(
        reading=vars(sequences.reading) if sequences.reading else None,
        max_len=max(map(len, words)),
        trained=len(words),
        trained_rejected=sum(len(outlier.lines) for outlier in outliers),
        held_out=len(trials),
        held_out_rejected=len(missed),
        outliers=outliers,
        held_out_peaks=missed,
        novelty=tuple(map(tuple, found.novelty.tolist())) if missed else (),
        tolerance=safe_tolerance(missed, len(trials), rejected.values(), margin=MARGIN),
    )
    regex = RegexResult(found.pattern) if found.pattern else to_regex(found.dfa)
    kept = {word: count for word, count in counts.items() if word not in rejected}
    verdict, reason = _verdict(figures, stable, limits)
    sampled = (
        f"the rule was learned from {len(sample):,} sequences drawn at random, and tried on all"
    )
    return DataResult(
        dfa=found.dfa,
        pdfa=found.pdfa,
        regex=regex.pattern,
        regex_reason=regex.reason,
        verdict=verdict,
        verdict_reason=reason,
        stop_reason=stop_reason,
        data=figures,
        fit=fit_to(found.pdfa, kept, 1 - figures.trained_rejected / figures.trained),
        notes=(sampled,) * (len(sample) < len(words)),
        settings=Settings(
            method=data_result.METHOD,
            select="simple",
            seed=seed,
            num_samples=len(sample),
            max_len=figures.max_len,
            time_limit=time_limit,
            max_states=max_states,
            max_nodes=MAX_PLACES,
            length=None,
            bos_id=None,
            min_prob=None,
            prompt=(),
            eos_ids=(),
            assumed=(),
            used_is_valid=False,
        ),
        frontier=(),
        disagreements=(),
        agreement=(),
        cut=0.0,
        model_calls=0,
        seconds=time.monotonic() - began,
        origin=storage.Origin({data_result.HELD_OUT_FILE: data_result.held_out_file(held_out)}),
    )


def stray_words(sequences: Sequences) -> set[Word]:
    """The outliers of `extract_from_data` at its defaults, without its trials."""
    *_, rejected = _learn(sequences, 0, _limits(MAX_STATES, TIME_LIMIT))
    return set(rejected)


def outliers_among(sequences: Sequences, rejected: Collection[Word]) -> tuple[Outlier, ...]:
    lines = collections.defaultdict(list)
    for line, word in zip(sequences.lines, sequences.words if rejected else (), strict=False):
        if word in rejected:
            lines[word].append(line)
    return tuple(Outlier(word, tuple(numbers)) for word, numbers in lines.items())


def _limits(max_states: int, time_limit: float | None) -> Limits:
    end = time.monotonic() + (time_limit or math.inf)
    return Limits(max_states, lambda: time.monotonic() > end)


def _learn(
    sequences: Sequences, seed: int, limits: Limits
) -> tuple[list[Word], collections.Counter[Word], Learned, dict[Word, float]]:
    """A sample, its counts, its rule, and the `forbidden_peaks` of all words that this rejects."""
    sample = _sample(sequences.words, np.random.default_rng(seed))
    counts = collections.Counter(sorted(sample))  # The order of the lines has no say.
    found = (learn_texts if sequences.characters else learn_events)(counts, limits)
    distinct = list(set(sequences.words))
    peaks = zip(distinct, forbidden_peaks(found.pdfa, distinct, found.novelty), strict=True)
    return sample, counts, found, {word: peak for word, peak in peaks if peak}


def _sample(words: Sequence[Word], rng: np.random.Generator) -> list[Word]:
    """The lines in a random order, for as long as their distinct words fit."""
    sample, seen, size = [], set(), 0
    for word in map(words.__getitem__, rng.permutation(len(words)).data):
        if word not in seen:
            if size > MAX_PLACES:
                break
            seen.add(word)
            size += len(word) + 1
        sample.append(word)
    return sample


def _trials(
    sample: list[Word],
    counts: collections.Counter[Word],
    outliers: Collection[Word],
    found: Learned,
    limits: Limits,
    characters: bool,
) -> tuple[list[Word], list[float], bool]:
    """Learns again without some lines, and tries the normal ones among them.

    Returns the first such lines, the `forbidden_peaks` of all, and whether the rule held.
    """
    size = min(math.ceil(data_result.HELD_OUT_SHARE * len(sample)), data_result.MAX_HELD_OUT)
    first, peaks, places, stable = list[Word](), list[float](), 0, True
    for start in range(0, len(sample), size):
        part = sample[start : start + size]
        rest = counts - collections.Counter(part)
        if not any(rest) or limits.expired():
            break
        trial = learn_texts(rest, limits, found) if characters else learn_events(rest, limits)
        if limits.expired():
            break
        part = [word for word in part if word not in outliers]
        first, stable = first or part, stable and trial.dfa.difference(found.dfa) is None
        peaks += forbidden_peaks(trial.pdfa, part, trial.novelty)
        places += sum(map(len, rest))
        if found.pattern or len(peaks) >= ENOUGH_HELD_OUT or places >= TRIAL_PLACES:
            break
    return first, peaks, stable


def _verdict(figures: DataFigures, stable: bool, limits: Limits) -> tuple[Verdict, str]:
    total, missed = figures.held_out, figures.held_out_rejected
    bound = betaincinv(missed + 1, total - missed, CONFIDENCE) if missed < total else 1.0
    misses = f"{percent(bound)} of new sequences, with {CONFIDENCE:.0%} confidence"
    if limits.stop_reason != "converged" or limits.expired():
        return "approximate", "a limit ended the search or its checks"
    if bound > MOST_ERROR:
        cause = "" if missed else "there are few sequences, so "
        return "approximate", f"{cause}the rule may reject up to {misses}"
    if not stable:
        return "approximate", "the rule changes if some of the sequences are left out"
    return "regular", f"fewer sequences give the same rule, which rejects at most {misses}"
