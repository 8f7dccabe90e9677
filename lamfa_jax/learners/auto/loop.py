"""The loop: propose a hypothesis, test it, and refine it until the tests change nothing."""

from collections.abc import Iterator

import numpy as np

from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.kernels.prefix_tree import PrefixTree
from lamfa_jax.learners import ablation
from lamfa_jax.learners.auto.discrimination import PREFIXES, DiscriminationTree
from lamfa_jax.learners.auto.merging import merged_states
from lamfa_jax.learners.auto.search import Conflicts, Table
from lamfa_jax.learners.extraction import Extraction
from lamfa_jax.learners.hypothesis import (
    access,
    is_cyclic,
    longest_prefix,
    make_pdfa,
    minimized,
    same_rule,
    to_end,
)
from lamfa_jax.learners.oracle import BATCH_CELLS, CLASH, Prefix
from lamfa_jax.learners.walks import SUFFIX_LENGTH, TESTS, Walker, sampled_words, stacked

ROOM = 64  # The states that a noisy model gets at first. They double while half of them pay.
ROUNDS = 4  # At one size. A rule that has not settled by then is following noise.
PRICE = 0.12  # Of a state, in clear conflicts: more than one slip on one test.
NOISE = 4.0  # The price rises to so many times the loss per state that no table explains...
DEAREST = 0.003  # ...up to this share of the loss of one state, so that a weak rule survives.
LOST = 8.0  # In clear conflicts: a sample that is rejected, after a prefix that others share.
MOST_REJECTED = 0.1  # Of the model's own strings: twice what a verdict of regular allows.
TEST_FLOPS = 1e10  # For the rare faults of a crisp model: about a second of one core.


def learn_rule(run: Extraction) -> tuple[PDFA, PrefixTree]:
    """The smallest hypothesis that allows what the model allows, and the tests that it rests on."""
    oracle, tree = run.oracle, DiscriminationTree(run.rng, run.oracle)
    words = sampled_words(run.rng, run.legal, 2 * TESTS)
    evidence = usual = oracle.tree(words)
    while oracle.crisp and not run.limits.expired():
        size, proposal = len(tree), _proposed(run, tree, evidence, ROOM)
        tests = map(oracle.tree, _hard_tests(run, proposal))
        failed = next((t for t in tests if _counterexamples(run, t, proposal)), None)
        if oracle.crisp and (failed is None or tree.full or len(tree) == size > 1):
            if tree.full:
                run.limits.reached("state_limit")
            return minimized(proposal), usual
        evidence = failed or evidence
    return _noisy_rule(run, tree, words)


def _noisy_rule(
    run: Extraction, tree: DiscriminationTree, words: np.ndarray
) -> tuple[PDFA, PrefixTree]:
    """The same loop for a model that slips: all tests so far vote on each proposal's states."""
    oracle, most, lengths = run.oracle, run.options.max_states, (words >= 0).sum(axis=1)
    room, rounds = min(ROOM, most), ROUNDS
    rules: list[PDFA] = []
    while True:
        # A test counts for a tenth of a sample, and less at lengths that the model seldom writes.
        usual = (lengths[:, None] > np.arange(words.shape[1])).mean(axis=0) + 1 / len(lengths)
        sampled = np.arange(len(words))[:, None] < len(lengths)
        evidence = whole = oracle.tree(words, np.where(sampled, 1, usual / 10))
        if rules:  # What follows a slip says nothing of the rule.
            states = evidence.states(rules[-1].delta)
            evidence = evidence.subtree(evidence.followed(states, rules[-1].allowed))
            if ablation.runs("refit") and run.options.min_prob is None:
                oracle.centre_cuts(evidence, rules[-1])
        proposal = _proposed(run, tree, evidence, room)
        starts = [proposal.delta, *(rule.delta for rule in rules[-1:])]
        rules.append(rule := simplest(run, evidence, starts, endless=tree.full))
        rounds -= 1
        if tree.full and 2 * rule.num_states > room:
            if room == most:
                run.limits.reached("state_limit")
                return rule, evidence
            room, rounds = min(2 * room, most), ROUNDS
        elif not rounds or (len(rules) > 1 and same_rule(*rules[-2:])):
            break
        if run.limits.expired():
            return rule, evidence
        if ablation.runs("tests"):
            tests = Walker(run.rng, rule).edge_tests(TESTS, lengths)[0]
            words = stacked(words, tests)[:, : oracle.reach]
    if _rejected(run.legal, rule) <= MOST_REJECTED or not ablation.runs("folding"):
        return rule, evidence
    # Rare steps have taken the tree's room, and outvoted common ones. So the sample has its say.
    starts = [rule.delta, merged_states(run.legal, room, run.limits.expired)]
    return simplest(run, whole, starts, further=_traffic(run, whole)), whole


def _rejected(sample: PrefixTree, rule: PDFA) -> float:
    """The share of the samples that take a step which the rule forbids."""
    states = sample.states(rule.delta)
    followed = sample.followed(states, rule.allowed)
    leaving = ~followed & followed[sample.parent]
    stopping = followed & ~rule.allowed[states, -1]
    return float(sample.visits[leaving].sum() + sample.ends[stopping].sum())


def _proposed(run: Extraction, tree: DiscriminationTree, evidence: PrefixTree, room: int) -> PDFA:
    """The tree's hypothesis, once the evidence has no more to teach it."""
    most = run.options.max_states
    while True:
        proposal, size = tree.hypothesis(most, min(room, most)), len(tree)
        run.progress("learning", size, most)
        if tree.full or not (found := _counterexamples(run, evidence, proposal)):
            return proposal
        tree.refine(found, proposal)
        if (proposal := tree.hypothesis(most, min(room, most))).num_states == size:
            return proposal


def _hard_tests(run: Extraction, pdfa: PDFA) -> Iterator[np.ndarray]:
    """Batches of words for a crisp model, where one conflict is proof. The cheapest come first."""
    walker, teacher = Walker(run.rng, pdfa), run.teacher
    yield walker.walks(np.zeros(TESTS // 8, np.intp), teacher.max_len)[0]
    if ablation.runs("pumping") and run.oracle.crisp:
        yield walker.pumped(min(4 * walker.num_edges + 16, TESTS), teacher.max_len)
    affordable = max(int(TEST_FLOPS / teacher.flops_per_token) // (2 * SUFFIX_LENGTH), TESTS)
    most = max(BATCH_CELLS // (SUFFIX_LENGTH * len(run.oracle.cuts)), 1)
    left, count = min(affordable, 32 * walker.num_edges), TESTS
    while left > 0 and ablation.runs("tests") and run.oracle.crisp:
        yield walker.edge_tests(count, np.zeros(1, int))[0]
        left, count = left - count, min(2 * count, most, left - count)
    if ablation.runs("sweep") and run.oracle.crisp:
        words = walker.all_prefixes(min(affordable, 8 * most))
        yield from np.array_split(words, -(-len(words) // most))


def _counterexamples(run: Extraction, evidence: PrefixTree, pdfa: PDFA) -> list[Prefix]:
    """For each step of a state on which the model differs again and again, the shortest prefix."""
    oracle = run.oracle
    oracle.notice(oracle.margins(evidence.probs))
    nodes, steps, states = oracle.conflicts(evidence, pdfa, clear=True)
    cells = states * len(oracle.cuts) + steps
    _, first, index = np.unique(cells, return_index=True, return_inverse=True)
    counts = np.bincount(index, evidence.visits[nodes].clip(1))
    recurring = first[counts >= (1 if oracle.crisp else PREFIXES / 2)]
    return [evidence.word(node) for node in np.unique(nodes[recurring])]


def simplest(
    run: Extraction,
    evidence: PrefixTree,
    starts: list[np.ndarray],
    *,
    endless: bool = False,
    further: np.ndarray | float = 0.0,
) -> PDFA:
    """Of the tables near these, the one whose states best pay for themselves.

    No state is split: on the evidence that it is fitted to, a split would follow the noise.
    """
    votes = _votes(run, evidence)
    search = Conflicts(evidence, votes + further, run.limits.expired)
    highest = max(DEAREST * (np.abs(votes).sum() - np.abs(votes.sum(axis=0)).sum()) / 2, PRICE)

    def due(table: Table) -> float:
        return np.clip(NOISE * table.loss / table.size * ablation.runs("noise"), PRICE, highest)

    tables = [search.fit(delta) for delta in starts]
    price = max(PRICE, highest / 4 * endless)
    while True:
        tables = [search.improve(table.delta, price) for table in tables]
        table = min(tables, key=lambda table: table.cost(price))
        if due(table) <= price * 1.25:
            break
        price = min(due(table), 4 * price)
    return minimized(make_pdfa(run.teacher, table.delta, table.totals > 0, 0 * table.totals))


def _votes(run: Extraction, evidence: PrefixTree) -> np.ndarray:
    """[N, S + 1] how firmly each prefix allows (above 0) or forbids each step."""
    votes = np.clip(run.oracle.margins(evidence.probs) / CLASH, -1, 1)
    votes *= np.abs(votes)
    # A prefix is as sure as its weakest step.
    steps = np.where(evidence.depth, votes[evidence.parent, evidence.symbol], 1)
    sure = evidence.along_paths(np.minimum, steps)
    # Symbols that are allowed together, as the ten digits are, share one vote.
    products = votes.T @ votes - np.outer(votes.sum(0), votes.mean(0))
    products = products + 1e-3 * np.eye(votes.shape[1])
    votes /= (products**2 / np.outer(products.diagonal(), products.diagonal())).sum(axis=0)
    votes *= (np.minimum(evidence.visits, np.sqrt(evidence.visits)) * sure)[:, None]
    return votes


def _traffic(run: Extraction, evidence: PrefixTree) -> np.ndarray:
    """[N, S + 1] further votes, so that a common step is not outvoted by many rare prefixes."""
    shared = (evidence.visits - np.sqrt(evidence.visits)).clip(0) * ablation.runs("traffic")
    firm = np.clip(run.oracle.margins(evidence.probs) / CLASH, 0, 1) ** 2
    return (LOST * shared[:, None] * evidence.probs * firm).astype(firm.dtype)


def without_length_limit(run: Extraction, rule: PDFA, evidence: PrefixTree) -> PDFA | None:
    """The rule of the short prefixes, if all that `rule` adds to it is a count of symbols.

    A network that was trained on short strings learns their limit too. A limit that takes one
    chain of states, as in `a{1,20}`, may be meant. One that multiplies the states is not.
    """
    longest = longest_prefix(rule) if run.oracle.crisp else run.oracle.longest
    if not (
        longest < run.teacher.max_len
        and _side_by_side(rule) >= PREFIXES
        and ablation.runs("length")
    ):
        return None
    shorter = simplest(run, evidence.subtree(evidence.depth <= longest // 2), [rule.delta])
    if not is_cyclic(shorter) or _side_by_side(rule) - _side_by_side(shorter) < PREFIXES:
        return None
    nodes, steps, states = run.oracle.conflicts(evidence, shorter)
    via = np.pad(to_end(shorter)[shorter.delta] + 1, ((0, 0), (0, 1)))[states, steps]
    too_long = shorter.allowed[states, steps] & (evidence.depth[nodes] + via > longest * 3 / 4)
    left = np.count_nonzero(~too_long) - len(run.oracle.conflicts(evidence, rule)[0])
    return shorter if too_long.any() and left <= 0 else None


def _side_by_side(rule: PDFA) -> int:
    """The states beyond one at each distance from the start."""
    return rule.num_states - 1 - max(map(len, access(rule).values()))
