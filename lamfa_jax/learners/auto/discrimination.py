"""A discrimination tree (Kearns and Vazirani) whose tests tolerate a network's slips.

An inner node holds suffixes, and each child the profile of one state on them. An edge is
sifted from the root to the leaf of its target, or opens a state where no child fits.
"""

import dataclasses
from collections.abc import Iterable, Sequence

import numpy as np

from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.learners import ablation
from lamfa_jax.learners.hypothesis import make_pdfa, path
from lamfa_jax.learners.oracle import CLASH, Oracle, Prefix, Query
from lamfa_jax.learners.walks import SUFFIX_LENGTH

PREFIXES = 5  # Of a state, for a median that one slip cannot move.
SUFFIXES = 8  # Random ones for each state, and in a noisy model their length, where slips add up.
SLIPS = 0.4  # The share of them on which a noisy model may clash with its own state.

Edge = tuple[int, int]  # State and symbol.


@dataclasses.dataclass(eq=False)
class _Node:
    state: int  # The one that it was made for.
    suffixes: np.ndarray = dataclasses.field(init=False)  # [K, L]; a leaf has none.
    profiles: np.ndarray = dataclasses.field(init=False)  # [children, K, L + 1, S + 1]
    children: list["_Node"] = dataclasses.field(default_factory=list)
    tried: bool = False  # Whether a leaf lies below its state's random suffixes.


class DiscriminationTree:
    def __init__(
        self, rng: np.random.Generator, oracle: Oracle, tolerance: float | None = None
    ) -> None:
        self._rng, self._oracle, self._tolerance = rng, oracle, tolerance
        self._root = _Node(0)
        self._root.suffixes = np.zeros((1, 0), np.int32)
        self._leaves: list[_Node] = []
        self._prefixes: list[list[Prefix]] = []  # Of each state; the first is its access word.
        self._outputs: list[np.ndarray] = []  # Each state's margins.
        self._targets: dict[Edge, int] = {}
        self._waiting: list[tuple[Edge, _Node]] = []
        self._born: list[int] = []
        self._crowded: dict[Edge, _Node] = {}  # Where an edge found no room for a new state.
        (profile,) = oracle.profiles([([()], self._root.suffixes)])
        self._root.profiles = profile[None][:0]
        self._open(self._root, [()], profile)

    def __len__(self) -> int:
        return len(self._leaves)

    @property
    def full(self) -> bool:
        return bool(self._crowded)

    @property
    def _exact(self) -> bool:
        return self._oracle.crisp and self._tolerance is None

    def hypothesis(self, most: int, most_noisy: int) -> PDFA:
        """Sifts all edges, breadth first. Past the most states, each takes the nearest one."""
        if self.full and len(self) < (most if self._exact else most_noisy):
            self._waiting, self._crowded = [*self._waiting, *self._crowded.items()], {}
        while (self._waiting or self._born) and not self._oracle.expired():
            if not self._waiting:
                born, self._born = self._born, []
                allowed = [(q, np.flatnonzero(self._outputs[q][:-1] > 0).tolist()) for q in born]
                self._waiting = [((q, s), self._root) for q, symbols in allowed for s in symbols]
            self._sift(most if self._exact else most_noisy)
        margins = np.nan_to_num(self._outputs, nan=-1)
        delta = np.zeros((len(self), margins.shape[1] - 1), np.intp)
        for edge, target in self._targets.items():
            delta[edge] = target
        odds = np.exp(margins) * self._oracle.cuts
        return make_pdfa(self._oracle.teacher, delta, margins > 0, odds)

    def refine(self, counterexamples: Sequence[Prefix], pdfa: PDFA) -> None:
        """Splits the leaves that some words, after which the model and the table differ, refute.

        As Rivest and Schapire do, a binary search finds the last place where a word's start can
        be swapped for its state's own prefixes without losing the conflict. The next edge is wrong.
        """
        words = [np.array([word], np.int32).reshape(1, -1) for word in counterexamples]
        paths = [path(pdfa.delta, word) for word in counterexamples]
        margins = np.array(self._outputs)
        spans = [[0, len(word)] for word in counterexamples]
        while searching := [i for i, (low, high) in enumerate(spans) if high - low > 1]:
            middles = [sum(spans[i]) // 2 for i in searching]
            queries = [
                (self._some_prefixes(paths[i][m]), words[i][:, m:])
                for i, m in zip(searching, middles, strict=True)
            ]
            for i, m, profile in zip(
                searching, middles, self._oracle.profiles(queries), strict=True
            ):
                spans[i][not self._clashes(profile, margins[paths[i][m:]]).any()] = m
        suffixes: dict[int, np.ndarray] = {}
        for word, states, (_, high) in zip(words, paths, spans, strict=True):
            rest = word[:, high:]
            if rest.size and (
                states[high] not in suffixes or rest.size < suffixes[states[high]].size
            ):
                suffixes[states[high]] = rest
        split = {q: self._leaves[q] for q in suffixes}
        self._split(suffixes)
        self._waiting = [(edge, split[q]) for edge, q in self._targets.items() if q in split]

    def _sift(self, most: int) -> None:
        """Takes each waiting edge down one level."""
        untried = sorted({n.state for _, n in self._waiting if not (n.children or n.tried)})
        if untried:
            self._split(dict(zip(untried, self._random_suffixes(untried), strict=True)))
        arrived, self._waiting = sorted(self._waiting, key=lambda w: w[1].suffixes.shape), []
        queries = [
            ([(*p, s) for p in self._some_prefixes(q)], node.suffixes) for (q, s), node in arrived
        ]
        answers = self._answers(queries, [node for _, node in arrived])
        for (edge, node), (prefixes, _), profile in zip(arrived, queries, answers, strict=True):
            if np.isnan(profile[0, 0, 0]) and self._oracle.expired():
                return
            clashing = self._clashing(profile, node)
            fits = np.flatnonzero(clashing <= (0 if self._exact else SLIPS))
            if not len(fits) and len(self) < most:
                self._targets[edge] = self._open(node, prefixes, profile)
                continue
            if not len(fits):
                self._crowded.setdefault(edge, node)
            fits = fits if len(fits) else np.flatnonzero(clashing == clashing.min())
            if len(fits) > 1:
                apart = np.abs(
                    np.clip(node.profiles[fits], -CLASH, None) - np.clip(profile, -CLASH, None)
                )
                fits = fits[[np.nansum(apart, axis=(1, 2, 3)).argmin()]]
            child = node.children[fits[0]]
            self._targets[edge] = child.state
            if child.tried and not child.children:
                self._join(child.state, prefixes)
            else:
                self._waiting.append((edge, child))

    def _answers(self, queries: Sequence[Query], nodes: list[_Node]) -> Iterable[np.ndarray]:
        """One prefix will do if it fits a child without a clash, as a slip hardly ever does."""
        if self._exact or self._tolerance:
            return self._oracle.profiles(queries)
        profiles = list(self._oracle.profiles([(prefixes[:1], rows) for prefixes, rows in queries]))
        unsure = [i for i, node in enumerate(nodes) if self._clashing(profiles[i], node).all()]
        for i, profile in zip(
            unsure, self._oracle.profiles([queries[i] for i in unsure]), strict=True
        ):
            profiles[i] = profile
        return profiles

    def _clashing(self, profile: np.ndarray, node: _Node) -> np.ndarray:
        """For each child, the share of the suffixes on which it clashes with the profile."""
        return self._clashes(profile, node.profiles).any(axis=(2, 3)).mean(axis=1)

    def _clashes(self, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        if self._tolerance is not None:
            roots = np.exp(ours / 2) - np.exp(theirs / 2)
            return np.abs(roots) * np.sqrt(self._oracle.cuts) > self._tolerance
        opposite = ours * theirs < 0
        if not self._exact:
            opposite &= np.abs(ours - theirs) > CLASH
        return opposite

    def _open(self, parent: _Node, prefixes: list[Prefix], profile: np.ndarray) -> int:
        leaf = _Node(len(self), tried=not ablation.runs("suffixes"))
        parent.children.append(leaf)
        parent.profiles = np.concatenate([parent.profiles, profile[None]])
        self._leaves.append(leaf)
        self._prefixes.append(prefixes)
        self._outputs.append(profile[0, 0])
        self._born.append(leaf.state)
        return leaf.state

    def _join(self, state: int, prefixes: list[Prefix]) -> None:
        known = self._prefixes[state]
        if state in self._born and not self._exact:
            known += [prefix for prefix in prefixes if prefix not in known]
            known[1:] = [known[i] for i in 1 + self._rng.permutation(len(known) - 1)]

    def _some_prefixes(self, state: int) -> list[Prefix]:
        return self._prefixes[state][: 1 if self._exact else PREFIXES]

    def _split(self, suffixes: dict[int, np.ndarray]) -> None:
        """Turns each state's leaf into a test, with that state as its one child so far."""
        queries = [(self._some_prefixes(q), rows) for q, rows in suffixes.items()]
        for q, profile in zip(suffixes, self._oracle.profiles(queries), strict=True):
            node, self._leaves[q] = self._leaves[q], _Node(q, tried=True)
            node.suffixes, node.profiles, node.children = (
                suffixes[q],
                profile[None],
                [self._leaves[q]],
            )

    def _random_suffixes(self, states: list[int]) -> np.ndarray:
        """[states, K, L] walks over the steps that the model allows, with flattened odds.

        Every position is drawn again at once, with the same noise, until the walks settle.
        That takes far fewer calls of the model than drawing one symbol at a time.
        """
        outputs = np.array([self._outputs[q] for q in states])[:, None, None, :-1]
        noise = self._rng.gumbel(
            size=(
                len(states),
                SUFFIXES,
                SUFFIX_LENGTH if self._exact else SUFFIXES,
                outputs.shape[-1],
            )
        )
        walks = (np.minimum(outputs, 1) * 8 + noise).argmax(axis=-1)
        moving = np.arange(len(states))
        for _ in range(SUFFIX_LENGTH // 2):
            queries = [(self._prefixes[states[i]][:1], walks[i]) for i in moving]
            margins = np.array(list(self._oracle.profiles(queries, whole=True)))[:, :, :-1, :-1]
            drawn = (np.minimum(np.nan_to_num(margins), 1) * 8 + noise[moving]).argmax(axis=-1)
            ended = np.logical_or.accumulate(~(margins > 0).any(axis=-1), axis=-1)
            changed = ((drawn != walks[moving]) & ~ended).any(axis=(1, 2))
            walks[moving], moving = drawn, moving[changed]
            if not len(moving):
                break
        return walks
