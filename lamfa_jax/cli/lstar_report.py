"""What a run of L* tells besides its result: the data, the training, and how right the rule is."""

import dataclasses
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.table import Word
from lamfa_jax.data.labelled import Labelled
from lamfa_jax.data.labelled_files import Examples
from lamfa_jax.results.result import LStarResult
from lamfa_jax.results.summary import Row, format_rows, percent, show_word

if TYPE_CHECKING:
    from lamfa_jax.models.acceptor_api import TrainedAcceptor


@dataclasses.dataclass(frozen=True, kw_only=True)
class Score:
    """The field `score` of result.json. The last three need a regular intended language."""

    network_accuracy: float | None  # On the test words; None if there are none.
    automaton_accuracy: float | None
    exact: bool | None
    difference: Word | None  # A shortest word in just one of the two languages.
    exact_hypothesis: int | None  # The index of the one that is the intended language.


def score(
    result: LStarResult, acceptor: "TrainedAcceptor", data: Labelled, truth: DFA | None
) -> Score:
    right = sum(result.dfa.accepts(word) == label for word, label in data.test.items())
    difference = exact_hypothesis = None
    if truth is not None:
        difference = result.dfa.difference(truth)
        alike = (i for i, dfa in enumerate(result.hypotheses) if dfa.num_states == truth.num_states)
        same = (i for i in alike if result.hypotheses[i].difference(truth) is None)
        exact_hypothesis = next(same, None)
    return Score(
        network_accuracy=acceptor.test_accuracy,
        automaton_accuracy=right / len(data.test) if data.test else None,
        exact=None if truth is None else difference is None,
        difference=difference,
        exact_hypothesis=exact_hypothesis,
    )


def announce(examples: Examples | None, data: Labelled) -> None:
    """Prints what will be trained on, while there is still time to stop and say otherwise."""
    rows = []
    if examples is not None:
        rows += [("read", f"{examples.name}: {examples.description}"), ("labels", examples.meaning)]
    labels = [label for part in (data.train, data.validation, data.test) for label in part.values()]
    sizes = f"{len(labels):,} distinct strings ({sum(labels):,} accepted)"
    alphabet = f"{len(data.symbols):,} symbol{'s' * (len(data.symbols) > 1)}"
    held_out = f"{len(data.validation):,} held out to validate and {len(data.test):,} to test"
    rows.append(("data", f"{sizes} of {alphabet}; {held_out}; max_len {data.max_len}"))
    print(format_rows(rows), flush=True)
    for warning in data.warnings:
        print(f"lamfa: warning: {warning}", file=sys.stderr)


def rows(
    model: str, acceptor: "TrainedAcceptor", result: LStarResult, scored: Score
) -> Iterator[Row]:
    """Further rows of the result's summary."""
    figures = acceptor.figures
    origin = {
        "trained": f"trained in {figures.seconds:.0f} s",
        "resumed": f"resumed, {figures.seconds:.0f} s in all",
        "reused": "reused",
    }[acceptor.origin]
    right = percent(1 - figures.train_errors / figures.train_size)
    fit = f"right on {right} of its {figures.train_size:,} training strings"
    yield "model", f"{model}, {figures.num_params:,} parameters; {fit}; {origin}"
    starts = " and ".join(show_word(word, acceptor.symbols) for word in acceptor.starting_examples)
    more = len(acceptor.examples) - len(acceptor.starting_examples)
    others = f", then {more:,} more" if more and result.settings.method == "auto" else ""
    yield "examples", starts + others
    if scored.network_accuracy is None or scored.automaton_accuracy is None:
        yield "test", "none: the strings are too few to hold any out"
    else:
        network, automaton = percent(scored.network_accuracy), percent(scored.automaton_accuracy)
        words = f"{figures.test_size:,} strings ({figures.test_accepted:,} accepted)"
        yield "test", f"the network is right on {network} of {words}, the automaton on {automaton}"
    if scored.exact:
        yield "truth", "exact: the automaton accepts just the true language"
    elif scored.difference is not None:
        action = "accepts" if result.dfa.accepts(scored.difference) else "rejects"
        word = show_word(scored.difference, acceptor.symbols)
        index = scored.exact_hypothesis
        earlier = "" if index is None else f"; hypothesis {index} is the true language"
        yield "truth", f"differs: the automaton wrongly {action} {word}{earlier}"
