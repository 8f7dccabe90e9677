"""The rule of a model that forbids nothing outright, as one trained on natural text.

Its steps fade from likely to absurd with no gap, so no automaton is exactly its language.
The answer is the one that describes its words most briefly while covering nearly all of them.
"""

import dataclasses
import math

import numpy as np

from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.regex import to_regex
from lamfa_jax.kernels.prefix_tree import PrefixTree, sum_rows
from lamfa_jax.learners.auto.selection import fitted, frontier
from lamfa_jax.learners.extraction import Answer, Extraction
from lamfa_jax.learners.hypothesis import accepting, make_pdfa, minimized, to_end
from lamfa_jax.learners.lamfa.clustering import from_clusters
from lamfa_jax.learners.oracle import BATCH_CELLS, LOWEST_CUT, Oracle

COVERAGE = 0.9
_SAFE_COVERAGE = 0.92  # With room for the error of a sample.
_CUTS = (0.05, 0.03, 0.02, 0.015, 0.01, 0.007, 0.005, 0.003, 0.002, 1e-3, 5e-4, 2e-4, 1e-4, 2e-5)
_FIRST_CUT = 0.003
_RARE_STEP = 1e-3
_CLEAR_GAP = 0.05  # Steps near the cut, or above it and rare, for each step that is taken.
# In nats per word, beside what a word costs when each allowed step is equally likely.
_STATE_PRICE = 0.05
_CHARACTER_PRICE = 0.01
_UNCOVERED_PRICE = 30.0
_SHORTFALL_PRICE = 60.0  # More, for what is missing from the safe coverage.
_LONGEST_REGEX = 300  # Past this, one is as unreadable as another.
_FINALISTS = 24
_ROUNDS = 3
_SEARCH_NODES = 8_000
_CLUSTERS = 24
_DOUBT = "the model has no gap between allowed steps and noise, so this is the rule of most words"
_TOO_VARIED = (
    "no rule was found that covers 90% of the samples; more lines in the prompt, or a larger "
    "max_len, may help"
)


@dataclasses.dataclass(frozen=True)
class _Option:
    rule: PDFA  # Minimal.
    cut: float
    coverage: float
    price: float


def has_gap(run: Extraction) -> bool:
    """Whether the cut is the model's own, and not an effect of leaving rare tokens out."""
    tree, cut = run.sample.tree, run.oracle.cuts
    unclear = (tree.probs > cut / 2) & (tree.probs < np.maximum(2 * cut, _RARE_STEP))
    forbids = ((tree.probs <= cut) & tree.probs.any(axis=0)).any()
    return bool(forbids and np.average(unclear.sum(axis=1), weights=tree.visits) < _CLEAR_GAP)


def with_first_cut(run: Extraction) -> Extraction:
    """The run with a cut that nearly all sampled words clear at every step."""
    tree = run.sample.tree
    weakest = tree.along_paths(np.minimum, tree.step_probs)
    last = _finished(run, tree)
    clear = (cut for cut in _CUTS if last[weakest > cut].sum() >= _SAFE_COVERAGE * last.sum())
    return _with_cut(run, min(next(clear, _CUTS[-1]), _FIRST_CUT))


def _with_cut(run: Extraction, cut: float) -> Extraction:
    cuts = np.full_like(run.oracle.cuts, max(cut, LOWEST_CUT))
    return dataclasses.replace(
        run, oracle=Oracle(run.teacher, cuts, run.sample, run.limits.expired)
    )


def extract_covering(run: Extraction) -> tuple[Extraction, Answer]:
    """Hardens each table of the frontier at each cut. Also gives the run with the best cut.

    The tables come from the sample alone, as such a model is too costly to ask much.
    """
    small = run.legal.thinned(run.rng, _SEARCH_NODES)
    size = min(_CLUSTERS, run.options.max_states)
    by_length = (
        np.minimum(np.arange(size) + 1, size - 1).repeat(small.num_symbols).reshape(size, -1)
    )
    by_cluster = from_clusters(run.options.seed, small, size, run.teacher.devices)
    tables = frontier(run, small, [by_length, by_cluster])
    if run.options.select == "faithful":
        return run, Answer(max(tables, key=lambda pdfa: pdfa.num_states), tables, _DOUBT)
    tree = unpruned(run.sample.tree)
    tree = tree.thinned(run.rng, max(BATCH_CELLS // tree.num_symbols, _SEARCH_NODES))
    cuts = _CUTS if run.options.min_prob is None else (run.options.min_prob,)
    options = [_option(run, tree, pdfa.delta, cut) for pdfa in tables for cut in cuts]
    enough = [
        dataclasses.replace(
            o, price=o.price + _SHORTFALL_PRICE * max(_SAFE_COVERAGE - o.coverage, 0)
        )
        for o in options
        if o.coverage >= COVERAGE
    ]
    # Where no rule covers enough, one that covers next to nothing is still no answer.
    most = max(option.coverage for option in options)
    enough = enough or [option for option in options if option.coverage >= COVERAGE * most]
    best = _cheapest(run, enough)
    others = [_hardened(run, tree, pdfa.delta, best.cut) for pdfa in tables]
    notes = (_TOO_VARIED,) if best.coverage < COVERAGE else ()
    pdfa = fitted(run, best.rule, tree, tree.visits)
    return _with_cut(run, best.cut), Answer(pdfa, others, _DOUBT, notes)


def unpruned(tree: PrefixTree) -> PrefixTree:
    """The tree with its shares taken of all words, those that leave the alphabet included."""
    stays = np.maximum(1 - tree.outside.astype(np.float64), 1e-30)
    steps = stays[tree.parent]
    steps[0] = 1
    kept = np.maximum(tree.along_paths(np.multiply, steps), 1e-30)
    return dataclasses.replace(tree, visits=tree.visits * kept, ends=tree.ends * kept * stays)


def covered(tree: PrefixTree, rule: PDFA) -> float:
    """The share of the model's words that the rule accepts, from an unpruned tree.

    It multiplies each level's mean chance of an allowed step, which varies far less
    than a count of the sampled words does.
    """
    states = tree.states(rule.delta)
    shares, allowed = tree.visits * tree.followed(states, rule.allowed), rule.allowed[states]
    visits = np.maximum(np.bincount(tree.depth, shares), 1e-300)
    goes = np.bincount(tree.depth, shares * (tree.probs * allowed)[:, :-1].sum(axis=1)) / visits
    stops = np.bincount(tree.depth, shares * tree.probs[:, -1] * allowed[:, -1]) / visits
    reached = np.cumprod([1, *goes[:-1]])
    return min(float(reached[-1] if rule.stream_length is not None else reached @ stops), 1.0)


def _finished(run: Extraction, tree: PrefixTree) -> np.ndarray:
    """[N] the share of the words that end at each node. A stream's end at `max_len`."""
    if run.teacher.endless:
        return tree.visits * (tree.depth == tree.depth[-1])
    return tree.ends


def _option(run: Extraction, tree: PrefixTree, delta: np.ndarray, cut: float) -> _Option:
    rule, states = _hardened(run, tree, delta, cut), tree.states(delta)
    shares = _finished(run, tree) * tree.followed(states, rule.allowed) * accepting(rule)[states]
    choices = np.log(np.maximum(rule.allowed.sum(axis=1), 1))
    nats = shares @ tree.along_paths(np.add, choices[states]) / max(shares.sum(), 1e-30)
    coverage, rule = covered(tree, rule), minimized(rule)
    price = nats + _STATE_PRICE * rule.num_states + _UNCOVERED_PRICE * (1 - coverage)
    return _Option(rule, cut, coverage, price if coverage else math.inf)


def _hardened(run: Extraction, tree: PrefixTree, delta: np.ndarray, cut: float) -> PDFA:
    """Allows the steps whose mean probability clears the cut, and that can lead to an end.

    The mean is then taken again without the prefixes that this forbids. Otherwise the
    free text that follows a rare step would lend its letters to the state it falls into.
    """
    states, followed = tree.states(delta), np.ones(len(tree), bool)
    for _ in range(_ROUNDS):
        flows = sum_rows(
            states, tree.probs, len(delta), (tree.visits * followed).astype(np.float32)
        )
        visits = flows.sum(axis=1, keepdims=True)
        allowed = (flows > cut * visits) & (visits > cut)
        followed = tree.followed(states, allowed)
    allowed[:, :-1] &= np.isfinite(to_end(make_pdfa(run.teacher, delta, allowed, flows)))[delta]
    return make_pdfa(run.teacher, delta, allowed, flows)


def _cheapest(run: Extraction, options: list[_Option]) -> _Option:
    """The best option once the length of its regex counts too. Where several tie, the first."""
    distinct = {
        (option.rule.delta.tobytes(), option.rule.allowed.tobytes()): option
        for option in reversed(options)
    }
    finalists = sorted(distinct.values(), key=lambda option: option.price)[:_FINALISTS]
    best, lowest = finalists[0], math.inf
    for option in finalists:
        if option.price >= lowest or run.limits.expired():
            break
        pattern = to_regex(option.rule.to_dfa()).pattern
        size = _LONGEST_REGEX if pattern is None else min(len(pattern), _LONGEST_REGEX)
        if (price := option.price + _CHARACTER_PRICE * size) < lowest:
            best, lowest = option, price
    return best
