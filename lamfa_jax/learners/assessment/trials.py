"""Fresh tests of a finished hypothesis, from which nothing is learned."""

import dataclasses

import numpy as np
from scipy.special import betaincinv

from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.kernels.sampler import NARROWEST
from lamfa_jax.learners.assessment.disagreements import TRIED, Conflict
from lamfa_jax.learners.extraction import Answer, Extraction
from lamfa_jax.learners.hypothesis import minimized, to_end
from lamfa_jax.learners.walks import TESTS, Walker, sampled_words
from lamfa_jax.results.result import Agreement, Bounds

CONFIDENCE = 0.95
_USUAL = 0.99  # The share of a network's own strings whose lengths it has learned well.


@dataclasses.dataclass(frozen=True)
class Trials:
    bounds: Bounds
    agreement: tuple[Agreement, ...]
    conflicts: list[Conflict]  # The shortest few of each test, in each direction.
    contradicted: int | None  # The length of a prefix past an edge that fails most of its tests.
    gap: float  # In nats, between the states' faintest allowed step and likeliest forbidden one.


def run_trials(run: Extraction, answer: Answer) -> Trials:
    oracle, teacher, pdfa = run.oracle, run.teacher, answer.pdfa
    rule, fresh = minimized(pdfa), oracle.allowed_part(run.fresh.tree)
    count = TESTS // 16 if teacher.spells_text else TESTS  # There, each new prefix is costly.
    walker, start = Walker(run.rng, rule), np.zeros(count, np.intp)
    lengths = (sampled_words(run.rng, fresh, TESTS) >= 0).sum(axis=1)
    usual = teacher.max_len if oracle.crisp else int(np.quantile(lengths, _USUAL))
    scope = answer.horizon or usual
    conflicts = _shortest(run, fresh, rule)

    def first_conflicts(words: np.ndarray, excused: bool = False) -> np.ndarray:
        """The length of each word's first prefix with a conflict, or infinity."""
        tree = oracle.tree(words)
        conflicts.extend(_shortest(run, tree, rule))
        nodes, steps, states = oracle.conflicts(tree, rule, clear=excused)
        if excused:  # A step that only makes a word longer than the scope is no evidence.
            via = np.pad(to_end(rule)[rule.delta] + 1, ((0, 0), (0, 1)))[states, steps]
            nodes = nodes[
                tree.depth[nodes] + np.where(rule.allowed[states, steps], via, 0) <= scope
            ]
        depths = np.where(np.isin(np.arange(len(tree)), nodes), tree.depth, np.inf)
        return tree.along_paths(np.minimum, depths)[_last_nodes(tree, words)]

    words, edges = walker.edge_tests(2 * count, lengths)
    first = first_conflicts(words, excused=True)
    edges = np.unique(edges, return_inverse=True)[1]
    failed, tried = np.bincount(edges, np.isfinite(first)), np.bincount(edges)
    wrong = failed > (0 if oracle.crisp else np.maximum(tried / 2, 2))
    first_conflicts(walker.all_prefixes(count))

    words = walker.walks(start[: -(-count // 4)], teacher.max_len)[0]
    ends, sizes = first_conflicts(words), (words >= 0).sum(axis=1)
    reaching = ((n, ends[sizes >= n]) for n in range(sizes.max() + 1))
    return Trials(
        bounds=Bounds(
            _missed(run, fresh, rule), _extra(run, pdfa, count, scope), scope, CONFIDENCE
        ),
        agreement=tuple(
            Agreement(length=n, walks=len(e), share=float((e > n).mean())) for n, e in reaching
        ),
        conflicts=conflicts,
        contradicted=int(first[wrong[edges]].min()) if wrong.any() else None,
        gap=_gap(run, fresh.subtree(fresh.depth <= scope), rule),
    )


def _missed(run: Extraction, fresh: PrefixTree, rule: PDFA) -> float:
    """Of the strings that the model allows. One that was cut short must be a prefix of a word."""
    states, whole = fresh.states(rule.delta), run.fresh.tree
    stopped = fresh.ends * (fresh.probs[:, -1] > run.oracle.cuts[-1])
    leaves = np.bincount(whole.parent[1:], minlength=len(whole)) == 0
    unfinished = dataclasses.replace(whole, ends=(whole.visits - whole.ends).clip(0) * leaves)
    cut_short = run.oracle.allowed_part(unfinished).ends
    right = stopped * rule.allowed[states, -1] + cut_short * np.isfinite(to_end(rule))[states]
    count = min(run.options.sample_sizes(run.teacher.spells_text)[1], NARROWEST)
    total = (stopped + cut_short).sum()
    return _upper_bound(
        count * (total - right @ fresh.followed(states, rule.allowed)), count * total
    )


def _extra(run: Extraction, pdfa: PDFA, count: int, scope: int) -> float:
    """Of the strings that the automaton draws within the scope, those that the model forbids."""
    start, endless = np.zeros(count, np.intp), run.teacher.endless
    words = Walker(run.rng, pdfa).walks(start, scope + 1, pdfa.hardened_probs)[0]
    words = words if endless else words[words[:, -1] < 0]
    if not len(words):
        return 1.0
    tree = run.oracle.tree(words := words[:, :scope])
    nodes = _last_nodes(tree, words)
    stops = endless | (tree.probs[nodes, -1] > run.oracle.cuts[-1])
    allowed = stops & (tree.depth[nodes] == (words >= 0).sum(axis=1))
    return _upper_bound(int((~allowed).sum()), len(words))


def _upper_bound(errors: float, trials: float) -> float:
    """Clopper and Pearson's."""
    if trials - errors < 1e-6:
        return 1.0
    return float(betaincinv(max(errors, 0) + 1, trials - errors, CONFIDENCE))


def _gap(run: Extraction, fresh: PrefixTree, rule: PDFA) -> float:
    states = fresh.states(rule.delta)
    nodes = np.flatnonzero(fresh.followed(states, rule.allowed))
    nodes = nodes[np.argsort(states[nodes], kind="stable")]
    seen, starts = np.unique(states[nodes], return_index=True)
    groups = np.split(run.oracle.margins(fresh.probs[nodes]), starts[1:])
    medians, allowed = np.array([np.median(group, axis=0) for group in groups]), rule.allowed[seen]
    return float(medians[allowed].min(initial=np.inf) - medians[~allowed].max(initial=-np.inf))


def _last_nodes(tree: PrefixTree, words: np.ndarray) -> np.ndarray:
    """The node of each word's longest prefix that is in the tree."""
    last = nodes = np.zeros(len(words), np.intp)
    for symbols in words.T:
        nodes = tree.children(np.where(symbols < 0, -1, nodes), symbols)
        last = np.maximum(last, nodes)
    return last


def _shortest(run: Extraction, tree: PrefixTree, rule: PDFA) -> list[Conflict]:
    nodes, steps, states = run.oracle.conflicts(tree, rule)
    leaks = ~rule.allowed[states, steps]
    chosen = [*np.flatnonzero(leaks)[:TRIED], *np.flatnonzero(~leaks)[:TRIED]]
    return [Conflict(tree.word(nodes[i]), int(steps[i]), bool(leaks[i])) for i in chosen]
