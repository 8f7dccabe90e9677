"""The rule of a model that forbids nothing outright, as one trained on natural text.

Its steps fade from likely to absurd with no gap, so no automaton is exactly its language.
The answer is the one that describes its words most briefly while covering nearly all of them.
"""

import dataclasses
import math

import numpy as np

from lamfa_jax.automata.regex import to_regex
from lamfa_jax.kernels.prefix_tree import PrefixTree, sum_rows
from lamfa_jax.learners.answer import Answer
from lamfa_jax.learners.auto import extract_auto
from lamfa_jax.learners.candidates import Candidates
from lamfa_jax.learners.cut import Cut
from lamfa_jax.learners.outputs import fit_pdfa, make_pdfa
from lamfa_jax.learners.rule import Rule
from lamfa_jax.learners.study import Study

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
_CELLS = 2**22  # Nodes times symbols.
_LARGEST_TABLE = 64
_DOUBT = "the model has no gap between allowed steps and noise, so this is the rule of most words"
_TOO_VARIED = (
    "no rule was found that covers 90% of the samples; more lines in the prompt, or a larger "
    "max_len, may help"
)


@dataclasses.dataclass(frozen=True)
class _Option:
    rule: Rule  # Minimal.
    cut: float
    coverage: float
    price: float


def has_gap(study: Study) -> bool:
    """Whether the cut is the model's own, and not an effect of leaving rare tokens out."""
    tree, cut = study.sample.tree, study.cut.value
    unclear = (tree.probs > cut / 2) & (tree.probs < max(2 * cut, _RARE_STEP))
    return cut > 0 and np.average(unclear.sum(axis=1), weights=tree.visits) < _CLEAR_GAP


def with_first_cut(study: Study) -> Study:
    """The study with a cut that nearly all sampled words clear at every step."""
    tree = study.sample.tree
    weakest = tree.along_paths(np.minimum, tree.step_probs)
    last = _finished(study, tree)
    clear = (cut for cut in _CUTS if last[weakest > cut].sum() >= _SAFE_COVERAGE * last.sum())
    return dataclasses.replace(study, cut=Cut(min(next(clear, _CUTS[-1]), _FIRST_CUT), margin=1.5))


def extract_covering(study: Study) -> tuple[Study, Answer]:
    """Hardens each table of the default method at each cut. Gives the study with the best cut."""
    found = extract_auto(study)
    tree = unpruned(study.sample.tree)
    tree = tree.thinned(study.rng, max(_CELLS // tree.num_symbols, 5_000))
    cuts = _CUTS if study.options.min_prob is None else (study.cut.value,)
    tables = [found.pdfa, *(p for _, p in found.frontier if p.num_states <= _LARGEST_TABLE)]
    by_table = [_options(study, tree, pdfa.delta.astype(np.intp), cuts) for pdfa in tables]
    options = [option for options in by_table for option in options]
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
    best = _cheapest(study, enough)

    chosen = dataclasses.replace(study, cut=Cut(best.cut, margin=1.5))
    frontier = []
    for kl, pdfa in found.frontier:
        delta = pdfa.delta.astype(np.intp)
        rule = _hardened(study, tree, delta, tree.states(delta), best.cut)
        frontier.append((kl, make_pdfa(chosen, rule, pdfa.probs)))
    followed = tree.subtree(tree.followed(tree.states(best.rule.delta), best.rule.allowed))
    pdfa = fit_pdfa(chosen, best.rule, followed)
    notes = (_TOO_VARIED,) if best.coverage < COVERAGE else ()
    return chosen, Answer(pdfa, frontier, Candidates(chosen), _DOUBT, notes)


def unpruned(tree: PrefixTree) -> PrefixTree:
    """The tree with its shares taken of all words, those that leave the alphabet included."""
    stays = np.maximum(1 - tree.outside.astype(np.float64), 1e-30)
    steps = stays[tree.parent]
    steps[0] = 1
    kept = np.maximum(tree.along_paths(np.multiply, steps), 1e-30)
    return dataclasses.replace(tree, visits=tree.visits * kept, ends=tree.ends * kept * stays)


def covered(tree: PrefixTree, rule: Rule, states: np.ndarray) -> float:
    """The share of the model's words that the rule accepts, from an unpruned tree.

    It multiplies each level's mean chance of an allowed step, which varies far less
    than a count of the sampled words does.
    """
    shares, allowed = tree.visits * tree.followed(states, rule.allowed), rule.allowed[states]
    visits = np.maximum(np.bincount(tree.depth, shares), 1e-300)
    goes = np.bincount(tree.depth, shares * (tree.probs * allowed)[:, :-1].sum(axis=1)) / visits
    stops = np.bincount(tree.depth, shares * tree.probs[:, -1] * allowed[:, -1]) / visits
    reached = np.cumprod([1, *goes[:-1]])
    return min(float(reached[-1] if rule.endless else reached @ stops), 1.0)


def _finished(study: Study, tree: PrefixTree) -> np.ndarray:
    """[N] the share of the words that end at each node. A stream's end at `max_len`."""
    if study.teacher.endless:
        return tree.visits * (tree.depth == tree.depth[-1])
    return tree.ends


def _accepted(tree: PrefixTree, rule: Rule, states: np.ndarray) -> np.ndarray:
    return tree.followed(states, rule.allowed) & (rule.allowed[states, -1] | rule.endless)


def _options(
    study: Study, tree: PrefixTree, delta: np.ndarray, cuts: tuple[float, ...]
) -> list[_Option]:
    states, finished = tree.states(delta), _finished(study, tree)
    options = []
    for cut in cuts:
        rule = _hardened(study, tree, delta, states, cut)
        shares = finished * _accepted(tree, rule, states)
        coverage = covered(tree, rule, states)
        choices = np.log(np.maximum(rule.allowed.sum(axis=1), 1))
        nats = shares @ tree.along_paths(np.add, choices[states]) / max(shares.sum(), 1e-30)
        rule = rule.minimize()
        price = nats + _STATE_PRICE * len(rule) + _UNCOVERED_PRICE * (1 - coverage)
        options.append(_Option(rule, cut, coverage, price if coverage else math.inf))
    return options


def _hardened(
    study: Study, tree: PrefixTree, delta: np.ndarray, states: np.ndarray, cut: float
) -> Rule:
    """Allows the steps whose mean probability clears the cut, and that can lead to an end.

    The mean is then taken again without the prefixes that this forbids. Otherwise the
    free text that follows a rare step would lend its letters to the state it falls into.
    """
    followed = np.ones(len(tree), bool)
    for _ in range(_ROUNDS):
        shares = (tree.visits * followed).astype(np.float32)
        flows = sum_rows(states, tree.probs, len(delta), shares)
        visits = flows.sum(axis=1, keepdims=True)
        rule = Rule(delta, (flows > cut * visits) & (visits > cut), study.teacher.endless)
        followed, before = tree.followed(states, rule.allowed), followed
        if (followed == before).all():
            break
    onward = np.column_stack([np.isfinite(rule.to_end)[delta], np.ones(len(delta), bool)])
    return Rule(delta, rule.allowed & onward, rule.endless)


def _cheapest(study: Study, options: list[_Option]) -> _Option:
    """The best option once the length of its regex counts too. Where several tie, the first."""
    distinct = {option.rule.key(): option for option in reversed(options)}
    finalists = sorted(distinct.values(), key=lambda option: option.price)[:_FINALISTS]
    best, lowest = finalists[0], math.inf
    for option in finalists:
        if option.price >= lowest or study.limits.expired():
            break
        pattern = to_regex(option.rule.to_dfa(study.teacher.vocabulary.symbols)).pattern
        size = _LONGEST_REGEX if pattern is None else min(len(pattern), _LONGEST_REGEX)
        if (price := option.price + _CHARACTER_PRICE * size) < lowest:
            best, lowest = option, price
    return best
