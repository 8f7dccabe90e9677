"""From the rule to the answer: its probabilities, and the frontier of other sizes."""

import numpy as np

from lamfa_jax.automata.explore import StateLimitError, explore
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.kernels.prefix_tree import PrefixTree, sum_rows
from lamfa_jax.learners import ablation
from lamfa_jax.learners.auto.discrimination import DiscriminationTree
from lamfa_jax.learners.auto.loop import ROOM, learn_rule, without_length_limit
from lamfa_jax.learners.auto.search import Divergence
from lamfa_jax.learners.extraction import Answer, Extraction
from lamfa_jax.learners.hypothesis import make_pdfa, normalized
from lamfa_jax.learners.oracle import BATCH_CELLS
from lamfa_jax.learners.walks import TESTS

SHARE = 0.002  # Of the divergence, that a faithful state must remove.


def extract_auto(run: Extraction) -> Answer:
    rule, evidence = learn_rule(run)
    if run.options.select == "faithful":
        return _faithful(run, rule)
    shorter = without_length_limit(run, rule, evidence)
    pdfa = fitted(run, shorter or rule, run.legal, run.legal.visits)
    others = frontier(run, run.legal.thinned(run.rng, 10 * TESTS), [rule.delta, pdfa.delta])
    if not shorter:
        return Answer(pdfa, others)
    note = (
        f"the model avoids words longer than about {run.oracle.longest} symbols, as after training "
        'on short ones; the rule leaves that limit out, and select="faithful" keeps it'
    )
    return Answer(pdfa, others, notes=(note,), horizon=run.oracle.longest * 3 // 4)


def frontier(run: Extraction, tree: PrefixTree, starts: list[np.ndarray]) -> list[PDFA]:
    """The closest tables that the search passes, as the price of a state falls and rises."""
    run.progress("searching", 0, 1)
    search = Divergence(tree, normalized(tree.probs) * tree.visits[:, None], run.limits.expired)
    one = search.fit(np.zeros((1, tree.num_symbols), np.intp))
    prices, most = (one.loss + 1e-6) / 2.0 ** np.arange(1, 9), min(run.options.max_states, ROOM)
    small = {delta.tobytes(): delta for delta in starts if len(delta) <= 2 * ROOM}
    for delta, steps in [(one.delta, prices), *((d, prices[::-1]) for d in small.values())]:
        for price in steps:
            delta = search.improve(delta, price, most).delta
    return [_hardened(run, table.delta, tree, tree.visits) for table in search.best.values()]


def _faithful(run: Extraction, rule: PDFA) -> Answer:
    """States also differ where their probabilities do, by a tolerance that halves down to noise."""
    most, starts = run.options.max_states, [rule.delta]
    room = min(max(4 * ROOM, 2 * rule.num_states), most)
    for tolerance in 0.4 / 2 ** np.arange(4 * ablation.runs("tolerance")):
        states = DiscriminationTree(run.rng, run.oracle, tolerance)
        delta = states.hypothesis(room, room).delta
        if states.full:
            break
        starts[1:] = [*starts[1:][-1:], delta]
    # Every prefix has noise of its own, which only averages out if the common ones count less.
    whole = run.sample.tree
    tree = whole.thinned(run.rng, BATCH_CELLS // max(whole.num_symbols, 2 * ROOM))
    weights = normalized(tree.visits**0.25)
    search = Divergence(tree, normalized(tree.probs) * weights[:, None], run.limits.expired)
    tables, price = [search.fit(delta) for delta in starts], np.inf
    share = SHARE + 10 * weights.max()
    while (due := share * min(table.loss for table in tables) + 1e-9) < price / 2:
        tables, price = [search.improve(table.delta, due, room) for table in tables], due
    table = min(tables, key=lambda table: table.cost(price))
    if table.size == most and table.loss > 1e-6:
        run.limits.reached("state_limit")
    pdfa = _hardened(run, table.delta, whole, whole.visits**0.25)
    if run.oracle.crisp:
        both = rule, _product(rule, table.delta, most)
        best = min(both, key=lambda pdfa: search.fit(pdfa.delta).cost(price))
        pdfa = fitted(run, best, whole, whole.visits**0.25)
    return Answer(pdfa, frontier(run, whole.thinned(run.rng, 10 * TESTS), [table.delta]))


def _product(rule: PDFA, delta: np.ndarray, most: int) -> PDFA:
    """The rule, with its states split as those of `delta` are, if that is not too large."""
    ours, theirs, allowed = rule.delta.tolist(), delta.tolist(), rule.allowed.tolist()

    def successors(pair: tuple[int, int]) -> list[tuple[int, int]]:
        targets = zip(ours[pair[0]], theirs[pair[1]], allowed[pair[0]], strict=False)
        return [(q, r) if is_allowed else (0, 0) for q, r, is_allowed in targets]

    try:
        pairs, both = explore((0, 0), successors, max_states=most)
    except StateLimitError:
        return rule
    states = [q for q, _ in pairs]
    return PDFA(rule.symbols, both, rule.probs[states], rule.allowed[states], rule.stream_length)


def _hardened(run: Extraction, delta: np.ndarray, tree: PrefixTree, weights: np.ndarray) -> PDFA:
    """A state allows the steps that the model allows on most of its visits."""
    states = tree.states(delta)
    votes = sum_rows(states, np.sign(tree.probs - run.oracle.cuts), len(delta), weights)
    return make_pdfa(
        run.teacher, delta, votes > 0, sum_rows(states, tree.probs, len(delta), weights)
    )


def fitted(run: Extraction, rule: PDFA, tree: PrefixTree, weights: np.ndarray) -> PDFA:
    """The rule with the mean outputs of its states. One that is never visited keeps its own."""
    states = tree.states(rule.delta)
    totals = sum_rows(
        states, tree.probs, rule.num_states, weights * tree.followed(states, rule.allowed)
    )
    odds = np.where(totals.any(axis=1, keepdims=True), totals, rule.probs)
    return make_pdfa(run.teacher, rule.delta, rule.allowed, odds)
