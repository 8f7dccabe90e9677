"""From the rule to the answer: its probabilities, and the frontier of other sizes."""

from collections.abc import Callable

import numpy as np

from lamfa_jax.automata.explore import StateLimitError, explore
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.kernels.prefix_tree import PrefixTree, sum_rows
from lamfa_jax.learners import ablation
from lamfa_jax.learners.auto.discrimination import DiscriminationTree
from lamfa_jax.learners.auto.loop import ROOM, learn_rule, without_length_limit
from lamfa_jax.learners.auto.merging import merged_states
from lamfa_jax.learners.auto.search import Divergence, Table
from lamfa_jax.learners.extraction import Answer, Extraction
from lamfa_jax.learners.hypothesis import make_pdfa, normalized, soft_counts
from lamfa_jax.learners.oracle import BATCH_CELLS
from lamfa_jax.learners.walks import TESTS

SHARE = 0.002  # Of the divergence, that a faithful state must remove.


def extract_auto(run: Extraction) -> Answer:
    if run.options.select == "faithful":
        found = learn_rule(run)[0] if run.oracle.crisp else None
        pdfa = _faithful(run, found) if found and run.oracle.crisp else _averaged(run)
        return Answer(
            pdfa, frontier(run, run.sample.tree.thinned(run.rng, 10 * TESTS), [pdfa.delta])
        )
    rule, evidence = learn_rule(run)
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
    return [_hardened(run, table.delta, tree) for table in search.best.values()]


def _faithful(run: Extraction, rule: PDFA) -> PDFA:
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
    whole, tree = run.sample.tree, _thinned(run)
    weights = normalized(tree.visits**0.25)
    search = Divergence(tree, normalized(tree.probs) * weights[:, None], run.limits.expired)
    share = SHARE + 10 * weights.max()
    table, price = _closest(run, search, starts, room, lambda table: share * table.loss)
    both = rule, _product(rule, table.delta, most)
    best = min(both, key=lambda pdfa: search.fit(pdfa.delta).cost(price))
    return fitted(run, best, whole, whole.visits**0.25)


def _averaged(run: Extraction) -> PDFA:
    """The same for a noisy model, which is surest of the prefixes that it writes most.

    A state must save half of what the average one still loses, or it only follows the noise.
    """
    tree, room = _thinned(run), min(4 * ROOM, run.options.max_states)
    search = Divergence(tree, normalized(tree.probs) * tree.visits[:, None], run.limits.expired)
    starts = [merged_states(tree, room if ablation.runs("folding") else 1, run.limits.expired)]
    table, _ = _closest(run, search, starts, room, lambda table: table.loss / table.size / 2)
    return _hardened(run, table.delta, run.sample.tree)


def _thinned(run: Extraction) -> PrefixTree:
    return run.sample.tree.thinned(run.rng, BATCH_CELLS // max(run.teacher.num_symbols, 2 * ROOM))


def _closest(
    run: Extraction,
    search: Divergence,
    starts: list[np.ndarray],
    room: int,
    due: Callable[[Table], float],
) -> tuple[Table, float]:
    """The best table, and the price of a state, which falls along with the loss."""
    tables, price = [search.fit(delta) for delta in starts], np.inf
    while (lower := min(map(due, tables)) + 1e-9) < price / 2:
        tables, price = [search.improve(table.delta, lower, room) for table in tables], lower
    table = min(tables, key=lambda table: table.cost(price))
    if table.size == run.options.max_states and table.loss > 1e-6:
        run.limits.reached("state_limit")
    return table, price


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


def _hardened(run: Extraction, delta: np.ndarray, tree: PrefixTree) -> PDFA:
    """A state allows the steps whose mean probability is above the cut."""
    counts = soft_counts(tree, delta)
    return make_pdfa(run.teacher, delta, normalized(counts) > run.oracle.cuts, counts)


def fitted(run: Extraction, rule: PDFA, tree: PrefixTree, weights: np.ndarray) -> PDFA:
    """The rule with the mean outputs of its states. One that is never visited keeps its own."""
    states = tree.states(rule.delta)
    totals = sum_rows(
        states, tree.probs, rule.num_states, weights * tree.followed(states, rule.allowed)
    )
    odds = np.where(totals.any(axis=1, keepdims=True), totals, rule.probs)
    return make_pdfa(run.teacher, rule.delta, rule.allowed, odds)
