"""Every method on every network of a set, summed up in one table."""

import dataclasses
import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from experiments import markdown
from experiments.classifiers import methods
from experiments.classifiers.methods import Outcome, Task
from experiments.classifiers.networks import Network, with_empty
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.table import Word
from lamfa_jax.teachers.acceptor import Acceptor

LENGTHS = (10, 30, 100)
WORDS_A_LENGTH = 500
_STAND_IN_WORDS, _STAND_IN_LONGEST = 1_000, 14  # For a network whose training words are unknown.


@dataclasses.dataclass(frozen=True)
class Score:
    outcome: Outcome
    is_target: bool  # The result is the target language, the empty string aside.
    passed_target: bool  # An earlier hypothesis was, and a real error of the network refuted it.
    found_error: bool  # Some counterexample is one, and is not the empty string.
    agreement: dict[str, float]  # With the network, by set of words.


def network_labels(acceptor: Acceptor, words: Sequence[Word]) -> np.ndarray:
    """Straight from the network, with none of the code that is being measured."""
    index = {symbol: number for number, symbol in enumerate(acceptor.symbols)}
    states = np.tile(acceptor.initial_state, (len(words), 1))
    for position in range(max(map(len, words), default=0)):
        rows = [row for row, word in enumerate(words) if len(word) > position]
        symbols = np.array([index[words[row][position]] for row in rows])
        states[rows] = acceptor.step(states[rows], symbols)
    return np.asarray(acceptor.accepts(states))


def compare(network: Network, names: Sequence[str], time_limit: float, seed: int) -> list[Score]:
    """One score for each method."""
    acceptor, rng = network.acceptor, np.random.default_rng(seed)

    def draw(length: int) -> Word:
        return tuple(acceptor.symbols[i] for i in rng.integers(len(acceptor.symbols), size=length))

    sets = {"training words": network.training_words} if network.training_words else {}
    sets |= {f"length {n}": tuple(draw(n) for _ in range(WORDS_A_LENGTH)) for n in LENGTHS}
    labels = {name: network_labels(acceptor, words) for name, words in sets.items()}
    lengths = rng.integers(1, _STAND_IN_LONGEST + 1, _STAND_IN_WORDS)
    words = sorted(network.training_words or map(draw, lengths), key=len)
    firsts = np.unique(network_labels(acceptor, words), return_index=True)[1]
    task = Task(acceptor, words, [words[index] for index in firsts], time_limit, seed)
    scores = []
    for name in names:
        outcome = methods.run(name, task)
        dfa = outcome.hypotheses[-1]
        agreement = {
            key: float(np.mean(labels[key] == [dfa.accepts(word) for word in sets[key]]))
            for key in sets
        }
        scores.append(_score(network, outcome, agreement))
    return scores


def _score(network: Network, outcome: Outcome, agreement: dict[str, float]) -> Score:
    words = outcome.counterexamples
    labels = network_labels(network.acceptor, words).tolist()
    errs = [bool(w) and x != network.intended(w) for w, x in zip(words, labels, strict=True)]
    pairs = zip(outcome.hypotheses, errs, strict=False)
    passed = any(wrong and _is_target(dfa, network.target) for dfa, wrong in pairs)
    exact = _is_target(outcome.hypotheses[-1], network.target)
    return Score(outcome, exact, passed, any(errs), agreement)


def _is_target(dfa: DFA, target: DFA | None) -> bool:
    if target is None or dfa.num_states > 2 * target.num_states + 2:
        return False
    return with_empty(dfa, False).difference(with_empty(target, False)) is None


def print_comparison(
    title: str, networks: Sequence[Network], names: Sequence[str], time_limit: float, seed: int
) -> dict[str, list[Score]]:
    """Gives each method's scores."""
    rows = [compare(network, names, time_limit, seed) for network in networks]
    by_method = [list(scores) for scores in zip(*rows, strict=True)]
    targets = ["Result is the target", "Or an earlier hypothesis"] * bool(networks[0].target)
    columns = ["Method", *targets, "Error found", "Finished", "States", "Seconds", "Queries"]
    sets = [name.capitalize() for name in rows[0][0].agreement]
    markdown.show(f"{title}: {len(networks)} networks", [*columns, "Steps", *sets])
    for name, scores in zip(names, by_method, strict=True):
        outcomes = [score.outcome for score in scores]
        found = [
            sum(x.is_target for x in scores),
            sum(x.is_target or x.passed_target for x in scores),
        ]
        markdown.show_row(
            [
                methods.LABELS[name],
                *found[: len(targets)],
                sum(score.found_error for score in scores),
                sum(outcome.finished for outcome in outcomes),
                f"{statistics.median(x.hypotheses[-1].num_states for x in outcomes):,.0f}",
                f"{statistics.median(x.seconds for x in outcomes):.3f}",
                f"{statistics.median(x.queries for x in outcomes):,.0f}",
                f"{statistics.median(x.steps for x in outcomes):,.0f}",
                *(
                    f"{statistics.mean(score.agreement[key] for score in scores):.1%}"
                    for key in scores[0].agreement
                ),
            ]
        )
    return dict(zip(names, by_method, strict=True))


def print_ratio(scores: Mapping[str, Sequence[Score]]) -> None:
    if "auto" in scores and "aalpy" in scores:
        ours, theirs = (
            statistics.median(score.outcome.seconds for score in scores[name])
            for name in ("auto", "aalpy")
        )
        print(f"\nAALpy's median time is {theirs / ours:.1f} times the default's.")
