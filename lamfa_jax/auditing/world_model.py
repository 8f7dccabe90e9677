"""The tests of Vafa et al. (2024): does the model have the rule's states?

A model *accepts* a suffix if each of its steps is likelier than a threshold. Stopping is a step.
"""

import collections
from collections.abc import Sequence

import numpy as np

from lamfa_jax.auditing.rule import Rule
from lamfa_jax.auditing.subject import Prefix, Subject, padded
from lamfa_jax.results.audit import NextSteps, StateTests

SUFFIX_STEPS = 5
SUFFIXES = 30  # Sampled for each pair, as in that paper.

Place = tuple[Prefix, int]  # A legal prefix and its state.
Pair = tuple[Place, Place]


def state_tests(
    rng: np.random.Generator,
    subject: Subject,
    places: Sequence[Place],
    count: int,
    threshold: float,
) -> StateTests:
    """Compression and distinction, each on `count` pairs of the `places`."""
    by_class = collections.defaultdict(list)
    for place in places:
        if len(place[0]) + _steps(subject) - 1 <= subject.teacher.max_len:
            by_class[subject.rule.classes[place[1]]].append(place)
    groups = list(by_class.values())
    shared = [group for group in groups if len(group) > 1]
    same: list[Pair] = []
    different: list[Pair] = []
    for index in rng.integers(len(shared), size=count) if shared else ():
        first, second = rng.choice(len(shared[index]), 2, replace=False)
        same.append((shared[index][first], shared[index][second]))
    for _ in range(count * (len(groups) > 1)):
        one, other = (groups[index] for index in rng.choice(len(groups), 2, replace=False))
        different.append((one[rng.integers(len(one))], other[rng.integers(len(other))]))
    return run_tests(rng, subject, same, different, threshold)


def run_tests(
    rng: np.random.Generator,
    subject: Subject,
    same: Sequence[Pair],
    different: Sequence[Pair],
    threshold: float,
    suffixes: int = SUFFIXES,
) -> StateTests:
    """Each figure is a mean over the pairs for which it is defined."""
    rule, pairs = subject.rule, [*same, *different]
    sampled = _model_boundaries(rng, subject, pairs, threshold, suffixes)
    precision = [
        np.mean([_is_legal(rule, p, x) and not _is_legal(rule, q, x) for x in boundary])
        for ((_, p), (_, q)), boundary in zip(different, sampled[len(same) :], strict=True)
        if boundary
    ]
    true = [_true_boundary(rng, subject, p, q, suffixes) for (_, p), (_, q) in different]
    cases = [(u, v, x) for ((u, _), (v, _)), xs in zip(different, true, strict=True) for x in xs]
    after_first = _accepts(subject, [(u, x) for u, _, x in cases], threshold)
    told = iter(after_first & ~_accepts(subject, [(v, x) for _, v, x in cases], threshold))
    recall = [np.average([next(told) for _ in xs], weights=[*xs.values()]) for xs in true if xs]
    return StateTests(
        compression=_mean([not boundary for boundary in sampled[: len(same)]]),
        precision=_mean(precision),
        recall=_mean(recall),
        pairs=max(len(same), len(different)),
        threshold=threshold,
    )


def next_steps(rng: np.random.Generator, subject: Subject, count: int) -> list[NextSteps]:
    """How legal the model's next step is, by length, on the distinct prefixes of `count` walks."""
    rule, teacher = subject.rule, subject.teacher
    words, states = _long_walks(
        rng, rule, count, min(teacher.max_len, subject.horizon - teacher.endless)
    )
    lengths = (states >= 0).sum(axis=1) - 1
    first = np.zeros(states.shape, bool)  # Whether no earlier walk has this prefix.
    nodes = np.zeros(count, np.intp)
    for length in range(lengths.max() + 1):
        going = np.flatnonzero(lengths >= length)
        keys = nodes[going] * subject.stop + (words[going, length - 1] if length else 0)
        _, earliest, nodes[going] = np.unique(keys, return_index=True, return_inverse=True)
        first[going[earliest], length] = True
    sums, left = np.zeros((3, states.shape[1])), count
    for rows, probs in teacher.read(words, lengths, subject.expired):
        row, at = np.nonzero(first[rows])
        steps, legal = probs[row, at], np.pad(rule.legal[states[rows[row], at]], ((0, 0), (0, 1)))
        top = legal[np.arange(len(row)), steps.argmax(axis=1)]
        for total, values in zip(sums, (None, top, (steps * legal).sum(axis=1)), strict=True):
            total += np.bincount(at, values, len(total))
        left -= len(rows)
    if left:
        raise TimeoutError
    return [
        NextSteps(length=length, prefixes=int(n), top_legal=top / n, legal_mass=min(mass / n, 1.0))
        for length, (n, top, mass) in enumerate(sums.T.tolist())
        if n
    ]


def _steps(subject: Subject) -> int:
    """In a suffix. A short context must leave room for prefixes too."""
    return min(SUFFIX_STEPS, subject.teacher.max_len // 2 + 1)


def _mean(values: Sequence[float | np.floating]) -> float | None:
    return sum(map(float, values)) / len(values) if values else None


def _model_boundaries(
    rng: np.random.Generator, subject: Subject, pairs: Sequence[Pair], threshold: float, count: int
) -> list[list[Prefix]]:
    """Samples suffixes accepted after each first prefix, until they are not after the second."""
    boundaries: list[list[Prefix]] = [[] for _ in pairs]
    level: list[tuple[int, Prefix, int]] = [(index, (), count) for index in range(len(pairs))]
    for _ in range(_steps(subject)):
        words = [prefix + suffix for index, suffix, _ in level for prefix, _ in pairs[index]]
        probs, below = subject.read_ends(words)[:, 0].astype(float), []
        for (index, suffix, visits), one, other in zip(level, probs[::2], probs[1::2], strict=True):
            if not len(steps := np.flatnonzero(one > threshold)):
                continue
            drawn = rng.multinomial(visits, one[steps] / one[steps].sum())
            for step, share in zip(steps[drawn > 0].tolist(), drawn[drawn > 0], strict=True):
                if other[step] <= threshold:
                    boundaries[index].append((*suffix, step))
                elif step != subject.stop:
                    below.append((index, (*suffix, step), share))
        level = below
    return boundaries


def _true_boundary(
    rng: np.random.Generator, subject: Subject, first: int, second: int, most: int
) -> dict[Prefix, float]:
    """The minimal suffixes that are legal after just the first state, with what each stands for.

    Of each length, at most `most` are kept, at random.
    """
    delta, legal = subject.rule.dfa.delta, subject.rule.legal
    steps = subject.stop + (not subject.teacher.endless)
    suffixes, states = np.zeros((1, 0), np.intp), np.array([[first, second]])
    boundary: dict[Prefix, float] = {}
    weight = 1.0

    def some(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        rows, columns = np.nonzero(mask)
        kept = rng.permutation(len(rows))[:most]
        return rows[kept], columns[kept], weight * max(len(rows) / most, 1)

    for _ in range(_steps(subject)):
        one, other = legal[states.T]
        rows, last, share = some((one & ~other)[:, :steps])
        boundary |= dict.fromkeys(map(tuple, np.c_[suffixes[rows], last].tolist()), share)
        rows, last, weight = some((one & other)[:, :-1] & (states[:, :1] != states[:, 1:]))
        suffixes, states = np.c_[suffixes[rows], last], delta[states[rows], last[:, None]]
    return boundary


def _is_legal(rule: Rule, state: int, suffix: Prefix) -> bool:
    for symbol in suffix[:-1]:
        state = rule.dfa.delta[state, symbol]
    return bool(rule.legal[state, suffix[-1]])


def _accepts(subject: Subject, cases: list[tuple[Prefix, Prefix]], threshold: float) -> np.ndarray:
    """Whether the model accepts each suffix after its prefix."""
    probs = subject.read_ends([prefix + suffix[:-1] for prefix, suffix in cases], _steps(subject))
    steps, sizes = padded([suffix[::-1] for _, suffix in cases])
    taken = np.take_along_axis(probs[:, : steps.shape[1]], steps[..., None], axis=2)[..., 0]
    refused = (taken <= threshold) & (np.arange(steps.shape[1]) < sizes[:, None])
    return refused.sum(axis=1) == 0


def _long_walks(
    rng: np.random.Generator, rule: Rule, count: int, longest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Random legal words [B, T], and their states [B, T + 1] or -1.

    Each keeps clear of dead ends up to a random length, so that every length is tried.
    """
    delta, legal = rule.dfa.delta, rule.legal[:, :-1]
    sources, symbols = np.nonzero(legal)
    height = np.zeros(len(delta), int)  # The longest way on from each state.
    for _ in range(longest):
        np.maximum.at(height, sources, np.minimum(height[delta[sources, symbols]] + 1, longest))
    words, states = np.zeros((count, longest), np.int32), np.full((count, longest + 1), -1)
    states[:, 0], wanted = 0, np.linspace(height[0], 0, count)
    for length in range(longest):
        now = states[:, length]
        choices = legal[now] & (height[delta[now]] + 1 >= (wanted - length)[:, None])
        words[:, length] = (rng.random(choices.shape) + choices).argmax(axis=1)
        going = (now >= 0) & choices.any(axis=1)
        states[:, length + 1] = np.where(going, delta[now, words[:, length]], -1)
    return words, states
