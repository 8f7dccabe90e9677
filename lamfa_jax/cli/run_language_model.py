"""The job of `lamfa run`, `watch` and `audit` on a language model."""

import functools
from typing import TYPE_CHECKING, Any

from absl import flags

from lamfa_jax.checks import check_choice, check_count
from lamfa_jax.cli import data_report, output
from lamfa_jax.cli.flag_groups import refuse_flags
from lamfa_jax.cli.hosts import HOSTS
from lamfa_jax.cli.job import Job
from lamfa_jax.cli.reading_flags import READING
from lamfa_jax.cli.run_flags import ACCEPTOR_DATASETS, DATA, LSTAR, extraction_arguments
from lamfa_jax.data.dataset import Dataset, make_dataset
from lamfa_jax.data.sequences import read_sequences
from lamfa_jax.learners.options import METHODS
from lamfa_jax.models.config import suitable_model
from lamfa_jax.results import scoring
from lamfa_jax.results.data_result import HELD_OUT_FILE, held_out_file
from lamfa_jax.results.result import Result
from lamfa_jax.results.summary import Row

if TYPE_CHECKING:
    from jax.sharding import Mesh

    from lamfa_jax.models.api import Trained

_FIGURES = ("num_params", "train_loss", "validation_loss", "entropy_floor", "steps", "seconds")


class TrainingJob(Job):
    """Trains a language model on the strings of a language or a file."""

    def __init__(self, values: flags.FlagValues) -> None:
        own = None if values.data is None else read_sequences(values.data, READING.build(values))
        if own and not values["model"].present:
            values["model"].value = suitable_model(own.words)
        super().__init__(values)
        self.data = DATA.build(values, seed=values.seed, sequences=own)

    def prepare(self) -> Dataset:
        """Splits the data and, if it is a user's file, says how that was read."""
        dataset = make_dataset(self.data)
        if own := self.data.sequences:
            output.announce(data_report.reading_rows(own, dataset), own.warnings)
        return dataset

    def arguments(self, dataset: Dataset) -> dict[str, Any]:
        """The keywords that size the questions to the model. This imports JAX."""
        from lamfa_jax.learners.api import DEFAULT_MAX_LEN, MAX_LEN

        max_len = self.run.sample_max_len
        check_count("sample_max_len", max_len, 1, MAX_LEN, optional=True)
        if max_len is None:
            max_len = min(dataset.max_len, MAX_LEN) if dataset.max_len > DEFAULT_MAX_LEN else None
        elif self.model.preset.family == "gpt" and max_len > dataset.max_len:
            raise ValueError(
                f"--sample_max_len={max_len} is past the {dataset.max_len} symbols that "
                f"{self.model.name} reads on this data; lower it, or use a recurrent model"
            )
        return {"max_len": max_len, "batch_size": self.run.sample_batch_size}

    def training_row(self, trained: "Trained") -> Row:
        floor = f"an entropy floor of {trained.entropy_floor:.3f}"
        fit = f"loss {trained.train_loss:.3f} against {floor}"
        return self.model_row(trained.num_params, fit, trained.origin, trained.seconds)


class LanguageModelJob(TrainingJob):
    """Also extracts its rule, by `extract_dfa`."""

    def __init__(self, values: flags.FlagValues) -> None:
        check_choice("method", values.method, (*METHODS, "lstar"))
        if values.dataset in ACCEPTOR_DATASETS:
            raise ValueError(f"--dataset={values.dataset} needs --method=lstar")
        refuse_flags(values, filter(values.__contains__, LSTAR.names), "needs --method=lstar")
        if values.method == "auto" and values["select_by_truth"].present and values.select_by_truth:
            raise ValueError(
                "--select_by_truth needs --method=lamfa or --method=kmeans; "
                "auto never sees the true language"
            )
        self.extraction = extraction_arguments(values)
        super().__init__(values)
        self.flags = output.recorded(values, leaving_out=[*LSTAR.names, *HOSTS.names])
        self.file_names = Result.file_names() + [HELD_OUT_FILE] * bool(self.data.sequences)

    def shared(self) -> object:
        """A file's path may differ from host to host, and its content may not."""
        words = self.data.sequences.words if self.data.sequences else None
        return self.flags | {"data": words, "keeps_models": self.run.checkpoints is not None}

    def arguments(self, dataset: Dataset) -> dict[str, Any]:
        """The keywords for `extract_dfa`."""
        arguments = self.extraction | super().arguments(dataset)
        if "paper" in arguments and self.run.select_by_truth and dataset.truth is not None:
            arguments["is_valid"] = dataset.truth.accepts
        return arguments

    def perform(self, mesh: "Mesh | None") -> output.Outcome:
        dataset = self.prepare()
        with self.working() as progress:
            from lamfa_jax.learners.api import extract_dfa  # These two import JAX.
            from lamfa_jax.models.api import fit

            arguments, kept = self.arguments(dataset), self.run.checkpoints
            trained = fit(dataset, self.model, self.training, kept, progress, mesh=mesh)
            arguments |= {"progress": progress, "mesh": mesh}
            extract = functools.partial(extract_dfa, trained.params, trained.apply_fn, **arguments)
            result = extract()
            if self.data.sequences and arguments["min_prob"] is None and "paper" not in arguments:
                result = data_report.keeping_rare_steps(result, dataset.train, extract)
        return self._outcome(dataset, trained, result)

    def _outcome(self, dataset: Dataset, trained: "Trained", result: Result) -> output.Outcome:
        rows = [self.training_row(trained)]
        training = {name: getattr(trained, name) for name in (*_FIGURES, "origin")}
        fields: dict[str, Any] = {"training": training}
        files = {}
        if dataset.truth is not None:
            score = scoring.score(result, dataset.truth, dataset.validation, seed=self.run.seed)
            rows += scoring.score_rows(score, result)
            fields["score"] = score
        if self.data.sequences:
            figures = data_report.measure(self.data.sequences, dataset, result)
            rows += data_report.rejection_rows(figures, result.dfa.symbols)
            fields["data"] = figures
            files[HELD_OUT_FILE] = held_out_file(dataset.validation)
        return output.Outcome(result, rows, fields, files)
