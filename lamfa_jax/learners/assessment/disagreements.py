"""Turns conflicts into whole words, each checked on both the model and the automaton."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.explore import distance_to
from lamfa_jax.learners.extraction import Extraction
from lamfa_jax.learners.hypothesis import path
from lamfa_jax.learners.oracle import Prefix
from lamfa_jax.learners.walks import padded
from lamfa_jax.results.result import Disagreement

PER_DIRECTION = 5
TRIED = 8  # Conflicts of each direction that are completed.
_BEAM = 8
_LONGEST_ENDING = 32


class Conflict(NamedTuple):
    """After `prefix`, which both allow, just one of model and automaton allows `step`."""

    prefix: Prefix
    step: int
    model_allows: bool


def find_disagreements(
    run: Extraction, dfa: DFA, conflicts: Iterable[Conflict], length: int | None
) -> tuple[Disagreement, ...]:
    """The shortest few words in each direction. With `length`, words have that many symbols."""
    ordered = sorted(set(conflicts), key=lambda c: (len(c.prefix), c))
    stop, to_end = run.teacher.num_symbols, distance_to(dfa.accepting, dfa.delta)
    allowed = dfa.allowed
    words: list[Prefix] = []
    unfinished: list[Prefix] = []
    for model_allows in (True, False):
        for prefix, step, _ in [c for c in ordered if c.model_allows == model_allows][:TRIED]:
            word = prefix if step == stop else (*prefix, step)
            state = path(dfa.delta, word)[-1]
            while not model_allows and 0 < to_end[state] < np.inf:
                word += (int(to_end[dfa.delta[state]].argmin()),)
                state = dfa.delta[state, word[-1]]
            (unfinished if model_allows and step != stop else words).append(word)
    words += _finish_on_model(run, unfinished, length)
    longest = run.teacher.max_len + run.teacher.endless
    words = sorted({word for word in words if len(word) <= longest}, key=lambda w: (len(w), w))

    found: list[Disagreement] = []
    for word, probs in zip(words, run.oracle.along(padded(words)), strict=True):
        columns = [*word, *[stop] * (not run.teacher.endless)]
        steps = probs[np.arange(len(columns)), columns].astype(np.float64)
        text = tuple(dfa.symbols[symbol] for symbol in word)
        refused = steps <= run.oracle.cuts[columns]
        model_allows = not refused.any()
        if model_allows == dfa.accepts(text) or np.isnan(steps).any():
            continue
        if model_allows:
            refused = ~allowed[path(dfa.delta, word), [*word, stop]]
        if sum(other.model_allows == model_allows for other in found) < PER_DIRECTION:
            with np.errstate(divide="ignore"):
                log_prob = float(np.log(steps).sum())
            position = int(refused.argmax())
            found.append(
                Disagreement(
                    word=text, position=position, model_allows=model_allows, model_log_prob=log_prob
                )
            )
    return tuple(found)


def _finish_on_model(run: Extraction, prefixes: list[Prefix], length: int | None) -> list[Prefix]:
    """Extends each prefix by steps that the model allows, breadth-first, until it may end."""
    teacher = run.teacher
    if teacher.endless and length is None:
        return prefixes
    finished = []
    beams = [[prefix] for prefix in prefixes]
    for _ in range(length or _LONGEST_ENDING):
        finished += [beam[0] for beam in beams if len(beam[0]) == length]
        beams = [beam for beam in beams if len(beam[0]) <= teacher.max_len]
        if not beams or run.limits.expired():
            break
        answers = run.oracle.along(padded(word for beam in beams for word in beam))
        allows = np.array([probs[-1] for probs in answers]) > run.oracle.cuts
        onward = []
        for beam, steps in zip(
            beams, np.split(allows, np.cumsum(list(map(len, beams)))), strict=False
        ):
            if steps[:, -1].any():
                finished.append(beam[steps[:, -1].argmax()])
            elif steps.any():
                chosen = run.rng.permutation(np.argwhere(steps))[:_BEAM].tolist()
                onward.append([(*beam[row], symbol) for row, symbol in chosen])
        beams = onward
    return finished
