"""`lamfa run`: train a model, extract its automaton, print its regex."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from lamfa_jax.checks import check_count
from lamfa_jax.cli import data_report, flag_groups, hosts, lstar_run, runtime, saved_data
from lamfa_jax.cli.arguments import HELP_FLAGS, paths_among
from lamfa_jax.cli.bars import progress_bars
from lamfa_jax.cli.run_flags import FLAGS_FILE, GROUPS, Job, language_model_job
from lamfa_jax.data.dataset import Dataset, make_dataset
from lamfa_jax.results import records, scoring, storage
from lamfa_jax.results.result import Result
from lamfa_jax.results.summary import Row, format_rows

if TYPE_CHECKING:
    from jax.sharding import Mesh

    from lamfa_jax.models.api import Trained

_USAGE = """Trains a model on a language or a file, extracts its automaton and prints its regex.

usage: lamfa run [FLAGS]
       python -m experiments.main [FLAGS]

example: lamfa run --dataset=div3 --model=lstm --out_dir=runs/div3
         lamfa run --data=events.txt --out_dir=runs/events
         lamfa run --method=lstar --dataset=tomita3

Flags are shown with their defaults. --flagfile=FILE reads more, one a line."""
_TRAINING_FIGURES = (
    "num_params",
    "train_loss",
    "validation_loss",
    "entropy_floor",
    "steps",
    "seconds",
    "origin",
)


def main(args: Sequence[str]) -> int:
    """Checks all that it can, runs the job, and prints the result even if it cannot be saved."""
    if HELP_FLAGS.intersection(args):
        print(_USAGE, flag_groups.describe([*GROUPS, hosts.HOSTS]), sep="\n")
        return 0
    host_values = flag_groups.define([hosts.HOSTS])
    values = flag_groups.parse(GROUPS, paths_among(host_values, args, known_only=True))
    spread = hosts.HOSTS.build(host_values)
    if values.method == "lstar":
        if spread.several:
            raise ValueError("--method=lstar runs on one host: leave out the flags for several")
        return lstar_run.main(values)
    job = language_model_job(values)
    team = hosts.join(spread)
    team.start(_shared_part(job), lambda: _check_out_dir(job))
    try:
        dataset = prepare_dataset(job)
        trained, result = _train_and_extract(job, dataset, team.mesh)
        if team.leads:
            _report(job, dataset, trained, result)
    except KeyboardInterrupt as interrupt:
        if job.checkpoint_dir:
            interrupt.add_note("The same command resumes from the last checkpoint.")
        raise
    return 0


def _shared_part(job: Job) -> object:
    """What must be the same on every host. A file's path need not be."""
    words = job.data.sequences.words if job.data.sequences else None
    return job.flags | {"data": words, "keeps_models": job.checkpoint_dir is not None}


def _check_out_dir(job: Job) -> None:
    if job.run.out_dir is not None:
        held_out = [saved_data.HELD_OUT_FILE] if job.data.sequences else []
        storage.check_writable(job.run.out_dir, [FLAGS_FILE, *held_out])


def prepare_dataset(job: Job) -> Dataset:
    """Splits the job's data and, if it is a user's file, says how that was read."""
    dataset = make_dataset(job.data)
    if job.data.sequences:
        data_report.announce(job.data.sequences, dataset)
    return dataset


def _train_and_extract(job: Job, dataset: Dataset, mesh: "Mesh | None") -> tuple["Trained", Result]:
    with progress_bars() as progress:
        progress("loading", 0, 1)
        runtime.start_jax()
        from lamfa_jax.learners.api import extract_dfa  # These two import JAX.
        from lamfa_jax.models.api import fit

        arguments = extraction_arguments(job, dataset)
        trained = fit(dataset, job.model, job.training, job.checkpoint_dir, progress, mesh=mesh)

        def extract(min_prob: float | None) -> Result:
            chosen: dict[str, Any] = arguments | {"min_prob": min_prob, "progress": progress}
            return extract_dfa(trained.params, trained.apply_fn, mesh=mesh, **chosen)

        result = extract(job.options.min_prob)
        if job.data.sequences and job.options.min_prob is None and job.options.method == "auto":
            result = data_report.keeping_rare_steps(result, dataset.train, extract)
    return trained, result


def extraction_arguments(job: Job, dataset: Dataset) -> dict[str, Any]:
    """The job's keyword arguments for `extract_dfa`. This imports JAX."""
    arguments = dataclasses.asdict(job.options) | {"max_len": _sample_max_len(job, dataset)}
    arguments["batch_size"] = job.run.sample_batch_size
    if job.options.method != "auto":
        arguments["paper"] = job.paper
        if job.run.select_by_truth and dataset.truth is not None:
            arguments["is_valid"] = dataset.truth.accepts
    return arguments


def _sample_max_len(job: Job, dataset: Dataset) -> int | None:
    """Extraction's `max_len`: the library's default, unless the data is longer or a flag says."""
    from lamfa_jax.learners.api import DEFAULT_MAX_LEN, MAX_LEN

    asked = job.run.sample_max_len
    if asked is None:
        return min(dataset.max_len, MAX_LEN) if dataset.max_len > DEFAULT_MAX_LEN else None
    check_count("sample_max_len", asked, 1, MAX_LEN)
    if job.model.preset.family == "gpt" and asked > dataset.max_len:
        raise ValueError(
            f"--sample_max_len={asked} is past the {dataset.max_len} symbols that "
            f"{job.model.name} reads on this data; lower it, or use a recurrent model"
        )
    return asked


def _report(job: Job, dataset: Dataset, trained: "Trained", result: Result) -> None:
    rows = [_training_row(job, trained)]
    fields: dict[str, Any] = {
        "training": {name: getattr(trained, name) for name in _TRAINING_FIGURES}
    }
    if dataset.truth is not None:
        score = scoring.score(result, dataset.truth, dataset.validation, seed=job.run.seed)
        rows += scoring.score_rows(score, result)
        fields["score"] = score
    files: dict[str, str | bytes] = {FLAGS_FILE: records.dumps(records.encode(job.flags))}
    if job.data.sequences:
        figures = data_report.measure(job.data.sequences, dataset, result)
        rows += data_report.rejection_rows(figures)
        fields[saved_data.FIELD] = figures
        files[saved_data.HELD_OUT_FILE] = saved_data.held_out_lines(dataset.validation)
    try:
        print(result.summary(), format_rows(rows), sep="\n", flush=True)
    finally:  # A closed pipe must not cost the files.
        if job.run.out_dir is not None:
            storage.save_result(result, job.run.out_dir, files, fields)
    if job.run.out_dir is not None:
        print(format_rows([("saved", job.run.out_dir)]))


def _training_row(job: Job, trained: "Trained") -> Row:
    origin = {
        "trained": f"trained in {trained.seconds:.0f} s",
        "resumed": f"resumed, {trained.seconds:.0f} s in all",
        "reused": "reused",
    }[trained.origin]
    loss = f"loss {trained.train_loss:.3f} against an entropy floor of {trained.entropy_floor:.3f}"
    return "model", f"{job.model.name}, {trained.num_params:,} parameters; {loss}; {origin}"
