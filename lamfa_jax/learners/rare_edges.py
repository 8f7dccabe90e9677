"""Edges that the sample hardly takes. Their targets are guesses, so the model is asked."""

from collections.abc import Iterator

import numpy as np

from lamfa_jax.kernels.prefix_tree import sum_rows
from lamfa_jax.learners import probes
from lamfa_jax.learners.candidates import Candidate, Candidates
from lamfa_jax.learners.challenges import decisive_conflicts
from lamfa_jax.learners.probes import Words
from lamfa_jax.learners.rule import Conflict, Prefix, Rule
from lamfa_jax.learners.study import Study

_RARE_EDGE = 10  # Sampled strings.
_MOST_EDGES = 256
_MOST_MENDS = 8
_TARGETS = 8
_WITNESSES = 4
_WALKS = 4
_FAINT = 4  # Times the cut.


def mended(study: Study, candidates: Candidates, chosen: Candidate, glitch: float) -> Candidate:
    """Redirects or forbids the rare edges that go astray.

    A conflict that is no likelier than `glitch` is a fair price for that.
    """
    if glitch:
        chosen = candidates.add(_Edges(study, chosen.rule, glitch).without_faint_detours())
    tried: set[Prefix] = set()
    while len(tried) < _MOST_MENDS and not study.limits.expired():
        edges = _Edges(study, chosen.rule, glitch)
        found = study.examiner.edges(chosen.rule).conflicts if glitch else []
        conflicts = [*decisive_conflicts(study, candidates, chosen), *found]
        witnesses = next((w for w in edges.suspects(conflicts) if w[0] not in tried), None)
        if witnesses is None:
            break
        tried.add(witnesses[0])
        trial = candidates.add(_aimed(study, chosen.rule, witnesses, probes.TAIL if glitch else 1))
        added = max(trial.mismatch.total - chosen.mismatch.total, trial.mismatch.heaviest)
        if trial.keeps_up_with(chosen) or added <= glitch:
            chosen = trial
    return chosen


class _Edges:
    """What the sample says of a rule's edges. A path is a prefix that stands for its last edge."""

    def __init__(self, study: Study, rule: Rule, glitch: float) -> None:
        self._study, self._rule, self._tree = study, rule, study.votes.tree
        tree, count = self._tree, study.options.num_samples
        self._states = states = tree.states(rule.delta)
        self._usable = tree.followed(states, rule.allowed) & (tree.depth < study.teacher.max_len)
        self._traffic = np.zeros(rule.delta.shape)
        edges = states[tree.parent[1:]], tree.symbol[1:]
        np.add.at(self._traffic, edges, tree.visits[1:] * count)
        self._rare = rule.allowed[:, :-1] & (self._traffic < max(_RARE_EDGE, glitch * count))

    def without_faint_detours(self) -> Rule:
        """The rule less its rare, faint edges that lie on no word within the horizon.

        There the model's refusals are no evidence, so nothing can weigh against such an edge.
        """
        rule, tree = self._rule, self._tree
        sums = sum_rows(self._states, tree.probs[:, :-1], len(rule), tree.visits)
        visits = np.bincount(self._states, tree.visits, len(rule))[:, None]
        faint = sums < _FAINT * self._study.cut.value * visits
        depth = np.array([len(rule.access[state]) for state in range(len(rule))])[:, None]
        beyond = depth + rule.shortest_via[:, :-1] > self._study.horizon
        dropped = np.pad(self._rare & faint & beyond, ((0, 0), (0, 1)))
        return Rule(rule.delta, rule.allowed & ~dropped, rule.endless)

    def suspects(self, conflicts: list[Conflict]) -> Iterator[list[Prefix]]:
        """The witnesses of each. The model is asked only once the conflicts' own are used up."""
        starts = filter(None, (self._rare_start(conflict.prefix) for conflict in conflicts))
        yield from map(self._witnesses, starts)
        yield from map(self._witnesses, self._astray())

    def _rare_start(self, prefix: Prefix) -> Prefix:
        """The prefix up to its least used edge if that one is rare, and otherwise empty."""
        edges = self._rule.run(prefix)[:-1], list(prefix)
        if not prefix or not self._rare[edges].any():
            return ()
        return prefix[: self._traffic[edges].argmin() + 1]

    def _witnesses(self, path: Prefix) -> list[Prefix]:
        """The likeliest few paths to the same edge that the model allows, or else this one."""
        return self._likeliest(self._rule.run(path)[-2], path[-1]) or [path]

    def _astray(self) -> list[Prefix]:
        """Paths after which the model mostly takes steps that the rule forbids.

        The tests of edges miss these where an earlier conflict hides them.
        """
        rule, teacher = self._rule, self._study.teacher
        rare = np.argwhere(self._rare)[np.argsort(-self._traffic[self._rare], kind="stable")]
        paths = [path for edge in rare[:_MOST_EDGES] for path in self._likeliest(*edge)[:1]]
        words = Words.of(paths, teacher.max_len).within(self._study.examiner.budget)
        wrong = np.zeros(len(words), bool)
        for rows, probs in teacher.read(words.symbols, words.lengths):
            last = probs[np.arange(len(rows)), words.lengths[rows], :-1]
            allowed = rule.allowed[[rule.run(paths[row])[-1] for row in rows]]
            wrong[rows] = 2 * (last * allowed).sum(axis=1) < last.sum(axis=1)
        return [paths[row] for row in np.flatnonzero(wrong)]

    def _likeliest(self, source: int, symbol: int) -> list[Prefix]:
        tree, allows = self._tree, self._study.votes.allows[:, symbol]
        nodes = np.flatnonzero((self._states == source) & self._usable & allows)
        best = np.argsort(-tree.reach[nodes] * tree.probs[nodes, symbol], kind="stable")
        return [(*tree.word(node), int(symbol)) for node in nodes[best[:_WITNESSES]]]


def _aimed(study: Study, rule: Rule, witnesses: list[Prefix], steps: int) -> Rule:
    """Sends the witnesses' last edge to the state that the model follows furthest from there.

    If it follows none for that many `steps`, and the edge is faint, the edge is forbidden.
    """
    path = witnesses[0]
    source, symbol = rule.run(path)[-2], path[-1]
    asked = Words.of([path], study.teacher.max_len)
    _, (probs,) = next(study.teacher.read(asked.symbols, asked.lengths))
    unlike = (rule.allowed != (probs[-1, :-1] > study.cut.value)).sum(axis=1)
    nearest = np.argsort(unlike, kind="stable")[:_TARGETS].tolist()
    trials = []
    for target in dict.fromkeys([int(rule.delta[source, symbol]), *nearest]):
        delta = rule.delta.copy()
        delta[source, symbol] = target
        trials.append(Rule(delta, rule.allowed, rule.endless))
    scores = [_followed(study, trial, trial.delta[source, symbol], witnesses) for trial in trials]
    if max(scores) >= steps or probs[-2, symbol] > _FAINT * study.cut.value:
        return trials[int(np.argmax(scores))]
    allowed = rule.allowed.copy()
    allowed[source, symbol] = False
    return Rule(rule.delta, allowed, rule.endless)


def _followed(study: Study, rule: Rule, state: int, paths: list[Prefix]) -> float:
    """The mean number of steps past the paths on which the model agrees with `state`."""
    paths = paths * _WALKS
    walks = probes.walks(study.rng, rule, len(paths), probes.TAIL, start=state)
    tails = [row[:size] for row, size in zip(walks.symbols.tolist(), walks.lengths, strict=True)]
    joined = [(*path, *tail) for path, tail in zip(paths, tails, strict=True)]
    words, agreed = Words.of(joined, study.teacher.max_len), np.full(len(paths), probes.TAIL + 1)
    for rows, probs in study.teacher.read(words.symbols, words.lengths):
        for row, allows in zip(rows, probs[..., :-1] > study.cut.value, strict=True):
            past = allows[len(paths[row]) : words.lengths[row] + 1]
            states = rule.run(tuple(tails[row]), state)[: len(past)]
            if (parted := (past != rule.allowed[states]).any(axis=1)).any():
                agreed[row] = parted.argmax()
    return float(agreed.mean())
