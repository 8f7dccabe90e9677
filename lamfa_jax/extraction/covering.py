"""The rule of a model that forbids nothing outright, as one trained on natural text.

Its steps fade from likely to absurd with no gap, so no automaton is exactly its language.
The answer is the one that describes its words most briefly while covering nearly all of them.
"""

import dataclasses
import math

import numpy as np

from lamfa_jax.extraction.answer import Answer
from lamfa_jax.extraction.auto import extract_auto
from lamfa_jax.extraction.candidates import Candidates
from lamfa_jax.extraction.cut import Cut
from lamfa_jax.extraction.outputs import fit_pdfa, make_pdfa, soft_counts
from lamfa_jax.extraction.rule import Rule
from lamfa_jax.extraction.study import Study
from lamfa_jax.kernels.prefix_tree import PrefixTree, sum_rows

COVERAGE = 0.92  # Nine in ten, with room for the error of a sample.
_CUTS = (0.05, 0.03, 0.02, 0.015, 0.01, 0.007, 0.005, 0.003, 0.002, 1e-3, 5e-4, 2e-4, 1e-4, 2e-5)
_FIRST_CUT = 0.003
_RARE_STEP = 1e-3
_CLEAR_GAP = 0.05  # Steps near the cut, or above it and rare, for each step that is taken.
# In nats per word, beside what a word costs when each allowed step is equally likely.
_STATE_PRICE = 0.05
_UNCOVERED_PRICE = 30.0
_DOUBT = "the model has no gap between allowed steps and noise, so this is the rule of most words"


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
    clear = (cut for cut in _CUTS if last[weakest > cut].sum() >= COVERAGE * last.sum())
    return dataclasses.replace(study, cut=Cut(min(next(clear, _CUTS[-1]), _FIRST_CUT), margin=1.5))


def extract_covering(study: Study) -> tuple[Study, Answer]:
    """Hardens each table of the default method at each cut. Gives the study with the best cut."""
    found = extract_auto(study)
    tree = unpruned(study.sample.tree)
    cuts = _CUTS if study.options.min_prob is None else (study.cut.value,)
    tables = [found.pdfa, *(pdfa for _, pdfa in found.frontier)]
    by_table = [_options(study, tree, pdfa.delta.astype(np.intp), cuts) for pdfa in tables]
    options = [option for options in by_table for option in options]
    enough = [option for option in options if option.coverage >= COVERAGE]
    # Where no rule covers enough, one that covers next to nothing is still no answer.
    most = max(option.coverage for option in options)
    enough = enough or [option for option in options if option.coverage >= COVERAGE * most]
    best = min(enough, key=lambda option: option.price)

    chosen = dataclasses.replace(study, cut=Cut(best.cut, margin=1.5))
    frontier = []
    for kl, pdfa in found.frontier:
        delta = pdfa.delta.astype(np.intp)
        rule = _hardened(study, delta, soft_counts(tree, delta), best.cut)
        frontier.append((kl, make_pdfa(chosen, rule, pdfa.probs)))
    followed = tree.subtree(_followed(tree, best.rule, tree.states(best.rule.delta)))
    answer = Answer(fit_pdfa(chosen, best.rule, followed), frontier, Candidates(chosen), _DOUBT)
    return chosen, answer


def unpruned(tree: PrefixTree) -> PrefixTree:
    """The tree with its shares taken of all words, those that leave the alphabet included."""
    stays = np.maximum(1 - tree.outside.astype(np.float64), 1e-30)
    steps = stays[tree.parent]
    steps[0] = 1
    kept = np.maximum(tree.along_paths(np.multiply, steps), 1e-30)
    return dataclasses.replace(tree, visits=tree.visits * kept, ends=tree.ends * kept * stays)


def covered(study: Study, tree: PrefixTree, rule: Rule) -> float:
    """The share of the tree's words that the rule accepts."""
    states = tree.states(rule.delta)
    accepted = _followed(tree, rule, states) & (rule.allowed[states, -1] | rule.endless)
    return min(float(_finished(study, tree)[accepted].sum()), 1.0)


def _finished(study: Study, tree: PrefixTree) -> np.ndarray:
    """[N] the share of the words that end at each node. A stream's end at `max_len`."""
    if study.teacher.endless:
        return tree.visits * (tree.depth == tree.depth[-1])
    return tree.ends


def _followed(tree: PrefixTree, rule: Rule, states: np.ndarray) -> np.ndarray:
    taken = rule.allowed[states[tree.parent], tree.symbol]
    taken[0] = True
    return tree.along_paths(np.logical_and, taken)


def _options(
    study: Study, tree: PrefixTree, delta: np.ndarray, cuts: tuple[float, ...]
) -> list[_Option]:
    states, finished = tree.states(delta), _finished(study, tree)
    flows = sum_rows(states, tree.probs * tree.visits[:, None].astype(np.float32), len(delta))
    options = []
    for cut in cuts:
        rule = _hardened(study, delta, flows, cut)
        choices = np.log(np.maximum(rule.allowed.sum(axis=1), 1))
        shares = (
            finished * _followed(tree, rule, states) * (rule.allowed[states, -1] | rule.endless)
        )
        coverage = float(shares.sum())
        nats = shares @ tree.along_paths(np.add, choices[states]) / max(coverage, 1e-30)
        rule = rule.minimize()
        price = nats + _STATE_PRICE * len(rule) + _UNCOVERED_PRICE * (1 - coverage)
        options.append(_Option(rule, cut, coverage, price if coverage else math.inf))
    return options


def _hardened(study: Study, delta: np.ndarray, flows: np.ndarray, cut: float) -> Rule:
    """Allows the steps whose mean probability clears the cut, and that can lead to an end."""
    visits = flows.sum(axis=1, keepdims=True)
    allowed = (flows > cut * visits) & (visits > cut)
    rule = Rule(delta, allowed, study.teacher.endless)
    onward = np.column_stack([np.isfinite(rule.to_end)[delta], np.ones(len(delta), bool)])
    return Rule(delta, allowed & onward, rule.endless)
