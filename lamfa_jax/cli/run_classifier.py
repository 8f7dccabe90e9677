"""The job of `lamfa run --method=lstar`."""

import dataclasses
import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from absl import flags

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.table import Word
from lamfa_jax.checks import check_count, check_time_limit
from lamfa_jax.cli import output
from lamfa_jax.cli.flag_groups import refuse_flags
from lamfa_jax.cli.hosts import HOSTS
from lamfa_jax.cli.job import Job
from lamfa_jax.cli.reading_flags import READING
from lamfa_jax.cli.run_flags import LSTAR, PAPER
from lamfa_jax.data.labelled import Labelled, LabelledConfig, make_labelled
from lamfa_jax.data.languages import Rule
from lamfa_jax.data.sequences import read_examples
from lamfa_jax.learners.lstar.arguments import MAX_STATES, regex_language
from lamfa_jax.models.config import DEFAULT_ACCEPTOR, check_recurrent
from lamfa_jax.results.result import LStarResult
from lamfa_jax.results.scoring import describe_difference
from lamfa_jax.results.summary import Row, counted, percent, show_word

if TYPE_CHECKING:
    from lamfa_jax.models.acceptor_api import TrainedAcceptor

LSTAR_DEFAULTS = {"model": DEFAULT_ACCEPTOR, "time_limit": 50.0, "max_states": 1000}
_FOR_LANGUAGE_MODELS = (
    *("ood_share", "heads", "recipe", "sample_max_len", "sample_batch_size", "select_by_truth"),
    *("select", "num_samples", "min_prob", "max_nodes", *PAPER.names),
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Score:
    """The field `score` of result.json. The last three need a regular intended language."""

    network_accuracy: float | None  # On the test words; None if there are none.
    automaton_accuracy: float | None
    exact: bool | None
    difference: Word | None  # A shortest word in just one of the two languages.
    exact_hypothesis: int | None  # The index of the one that is the intended language.


class ClassifierJob(Job):
    """Trains an acceptor on labelled strings, and extracts by `extract_lstar`."""

    def __init__(self, values: flags.FlagValues) -> None:
        reason = "does not apply to --method=lstar, which trains an acceptor"
        refuse_flags(values, _FOR_LANGUAGE_MODELS, reason)
        for name, default in LSTAR_DEFAULTS.items():
            if not values[name].present:
                values[name].value = default
        check_recurrent(values.model)
        check_count("max_states", values.max_states, 1, MAX_STATES)
        check_time_limit(values.time_limit)
        self.options = LSTAR.build(values)
        if self.options.intended is not None and values.data is None:
            raise ValueError("--lstar_intended needs --data; a dataset or a regex is its own")
        super().__init__(values)
        own = None if values.data is None else read_examples(values.data, READING.build(values))
        source = ("dataset", "regex", "num_strings", "keep_empty", "max_len", "seed")
        self.data = LabelledConfig(**{name: getattr(values, name) for name in source}, examples=own)
        self.time_limit = None if math.isinf(values.time_limit) else values.time_limit
        self.flags = output.recorded(values, leaving_out=[*_FOR_LANGUAGE_MODELS, *HOSTS.names])
        self.file_names = LStarResult.file_names()

    def perform(self, mesh: object) -> output.Outcome:
        data = make_labelled(self.data)
        pattern = self.options.intended
        rule = data.rule if pattern is None else Rule(regex_language(pattern, data.symbols))
        output.announce(self._data_rows(data), data.warnings)
        with self.working() as progress:
            from lamfa_jax.learners.lstar.api import extract_lstar  # These two import JAX.
            from lamfa_jax.models.acceptor_api import fit_acceptor

            acceptor = fit_acceptor(data, self.model, self.training, self.run.checkpoints, progress)
            is_auto = self.options.method == "auto"
            examples = acceptor.examples if is_auto else acceptor.starting_examples
            result = extract_lstar(
                acceptor,
                examples=examples,
                intended=rule.intended if rule else None,
                method=self.options.method,
                effort=self.options.effort,
                time_limit=self.time_limit,
                max_states=self.flags["max_states"],
                seed=self.run.seed,
                progress=progress,
            )
        scored = score(result, acceptor, data, rule.exact if rule else None)
        training = dataclasses.asdict(acceptor.figures) | {"origin": acceptor.origin}
        fields = {"training": training, "score": scored}
        if self.data.examples is not None:
            fields["data"] = {"reading": self.data.examples.reading, "max_len": data.max_len}
        rows = list(self._rows(acceptor, len(examples), result, scored))
        return output.Outcome(result, rows, fields)

    def _data_rows(self, data: Labelled) -> Iterator[Row]:
        if (own := self.data.examples) is not None:
            yield "read", f"{own.name}: {own.description}"
            yield "labels", own.meaning
        labels = [*data.train.values(), *data.validation.values(), *data.test.values()]
        sizes = f"{len(labels):,} distinct strings ({sum(labels):,} accepted)"
        alphabet = counted(len(data.symbols), "symbol")
        held_out = f"{len(data.validation):,} held out to validate and {len(data.test):,} to test"
        yield "data", f"{sizes} of {alphabet}; {held_out}; max_len {data.max_len}"

    def _rows(
        self, acceptor: "TrainedAcceptor", num_examples: int, result: LStarResult, scored: Score
    ) -> Iterator[Row]:
        figures, symbols = acceptor.figures, acceptor.symbols
        right = percent(1 - figures.train_errors / figures.train_size)
        fit = f"right on {right} of its {figures.train_size:,} training strings"
        yield self.model_row(figures.num_params, fit, acceptor.origin, figures.seconds)
        starts = [show_word(word, symbols) for word in acceptor.starting_examples]
        more = num_examples - len(starts)
        yield "examples", " and ".join(starts) + (f", then {more:,} more" if more else "")
        if scored.network_accuracy is None or scored.automaton_accuracy is None:
            yield "test", "none: the strings are too few to hold any out"
        else:
            words = f"{figures.test_size:,} strings ({figures.test_accepted:,} accepted)"
            network = f"the network is right on {percent(scored.network_accuracy)} of {words}"
            yield "test", f"{network}, the automaton on {percent(scored.automaton_accuracy)}"
        if scored.exact is not None:
            text = describe_difference(result.dfa, scored.difference)
            if not scored.exact and scored.exact_hypothesis is not None:
                text += f"; hypothesis {scored.exact_hypothesis} is the true language"
            yield "truth", text


def score(
    result: LStarResult, acceptor: "TrainedAcceptor", data: Labelled, truth: DFA | None
) -> Score:
    """Compares the network and the automaton with the test words, and with `truth`."""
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
