"""Turns conflicts into whole words, each checked on both the model and the automaton."""

from collections.abc import Iterable

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.learners.probes import Words
from lamfa_jax.learners.rule import Conflict, Prefix, Rule
from lamfa_jax.learners.study import Study
from lamfa_jax.results.result import Disagreement

PER_DIRECTION = 5
_TRIED = 8  # Conflicts of each direction that are completed.
_BEAM = 8
_LONGEST_ENDING = 32


def find_disagreements(
    study: Study, dfa: DFA, conflicts: Iterable[Conflict], length: int | None
) -> tuple[Disagreement, ...]:
    """The shortest few words in each direction. With `length`, words have that many symbols."""
    ordered = sorted(dict.fromkeys(conflicts), key=lambda c: (len(c.prefix), -c.prob))
    stop = study.teacher.num_symbols
    allowed = np.column_stack([dfa.live[dfa.delta], dfa.accepting])
    language = Rule(dfa.delta, allowed, endless=False)
    words: list[Prefix] = []
    unfinished: list[Prefix] = []
    for model_allows in (True, False):
        for conflict in [c for c in ordered if c.model_allows == model_allows][:_TRIED]:
            prefix = (*conflict.prefix, conflict.column)
            if conflict.column == stop:
                words.append(conflict.prefix)
            elif model_allows:
                unfinished.append(prefix)
            elif (ending := language.ending(language.run(prefix)[-1])) is not None:
                words.append(prefix + ending)
    words += _finish_on_model(study, unfinished, length)
    longest = study.teacher.max_len + study.teacher.endless
    words = sorted({word for word in words if len(word) <= longest}, key=lambda w: (len(w), w))

    found: list[Disagreement] = []
    for word, steps in zip(words, _step_probs(study, words), strict=True):
        text = tuple(dfa.symbols[symbol] for symbol in word)
        refused = steps <= study.cut.value
        model_allows = not refused.any()
        if model_allows == dfa.accepts(text):
            continue
        if model_allows:
            refused = ~allowed[language.run(word), [*word, stop]]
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


def _step_probs(study: Study, words: list[Prefix]) -> list[np.ndarray]:
    """The model's probability of each step of each word, stopping included where it can stop."""
    teacher = study.teacher
    packed = Words.of(words, teacher.max_len)
    steps = [np.zeros(0)] * len(words)
    for rows, probs in teacher.read(packed.symbols, packed.lengths):
        for row, row_probs in zip(rows, probs, strict=True):
            columns = [*words[row], *[teacher.num_symbols] * (not teacher.endless)]
            steps[row] = row_probs[np.arange(len(columns)), columns].astype(np.float64)
    return steps


def _finish_on_model(study: Study, prefixes: list[Prefix], length: int | None) -> list[Prefix]:
    """Extends each prefix by steps that the model allows, breadth-first, until it may end."""
    teacher = study.teacher
    if teacher.endless and length is None:
        return prefixes
    finished = []
    beams = [[prefix] for prefix in prefixes]
    for _ in range(length or _LONGEST_ENDING):
        finished += [beam[0] for beam in beams if len(beam[0]) == length]
        beams = [beam for beam in beams if len(beam[0]) <= teacher.max_len]
        if not beams or study.limits.expired():
            break
        words = Words.of([word for beam in beams for word in beam], teacher.max_len)
        allows = np.zeros((len(words), teacher.num_symbols + 1), bool)
        for rows, probs in teacher.read(words.symbols, words.lengths):
            allows[rows] = probs[np.arange(len(rows)), words.lengths[rows], :-1] > study.cut.value
        onward = []
        for beam, steps in zip(
            beams, np.split(allows, np.cumsum(list(map(len, beams)))), strict=False
        ):
            if steps[:, -1].any():
                finished.append(beam[steps[:, -1].argmax()])
            elif steps.any():
                chosen = study.rng.permutation(np.argwhere(steps))[:_BEAM].tolist()
                onward.append([(*beam[row], symbol) for row, symbol in chosen])
        beams = onward
    return finished
