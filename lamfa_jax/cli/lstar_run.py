"""`lamfa run --method=lstar`: train an acceptor, and learn its automaton by L*."""

import dataclasses
from typing import TYPE_CHECKING

from absl import flags

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.cli import lstar_report, runtime
from lamfa_jax.cli.bars import progress_bars
from lamfa_jax.cli.lstar_flags import LStarJob, lstar_job
from lamfa_jax.cli.run_flags import FLAGS_FILE
from lamfa_jax.data.acceptor_languages import Rule
from lamfa_jax.data.labelled import Labelled, make_labelled
from lamfa_jax.learners.lstar.arguments import regex_language
from lamfa_jax.results import records, storage
from lamfa_jax.results.result import LStarResult
from lamfa_jax.results.summary import format_rows

if TYPE_CHECKING:
    from lamfa_jax.models.acceptor_api import TrainedAcceptor


def main(values: flags.FlagValues) -> int:
    """Checks all that it can, runs the job, and prints the result even if it cannot be saved."""
    job = lstar_job(values)
    if job.run.out_dir is not None:
        storage.check_writable(job.run.out_dir, [FLAGS_FILE, storage.HYPOTHESES])
    try:
        data = make_labelled(job.data)
        rule = data.rule
        if job.intended is not None:
            rule = Rule(regex_language(job.intended, data.symbols))
        lstar_report.announce(job.data.examples, data)
        acceptor, result = _train_and_extract(job, data, rule)
        _report(job, data, acceptor, result, rule.exact if rule else None)
    except KeyboardInterrupt as interrupt:
        if job.run.checkpoints:
            interrupt.add_note("The same command resumes from the last checkpoint.")
        raise
    return 0


def _train_and_extract(
    job: LStarJob, data: Labelled, rule: Rule | None
) -> tuple["TrainedAcceptor", LStarResult]:
    with progress_bars() as progress:
        progress("loading", 0, 1)
        runtime.start_jax()
        from lamfa_jax.learners.lstar.api import extract_lstar  # These two import JAX.
        from lamfa_jax.models.acceptor_api import fit_acceptor

        acceptor = fit_acceptor(data, job.model, job.training, job.run.checkpoints, progress)
        is_auto = job.arguments["method"] == "auto"
        return acceptor, extract_lstar(
            acceptor,
            examples=acceptor.examples if is_auto else acceptor.starting_examples,
            intended=rule.intended if rule else None,
            progress=progress,
            **job.arguments,
        )


def _report(
    job: LStarJob,
    data: Labelled,
    acceptor: "TrainedAcceptor",
    result: LStarResult,
    truth: DFA | None,
) -> None:
    score = lstar_report.score(result, acceptor, data, truth)
    rows = lstar_report.rows(job.model.name, acceptor, result, score)
    training = dataclasses.asdict(acceptor.figures) | {"origin": acceptor.origin}
    fields = {"training": training, "score": score}
    if job.data.examples is not None:
        fields["data"] = {"reading": job.data.examples.reading, "max_len": data.max_len}
    try:
        print(result.summary(), format_rows(rows), sep="\n", flush=True)
    finally:  # A closed pipe must not cost the files.
        if job.run.out_dir is not None:
            files = {FLAGS_FILE: records.dumps(records.encode(job.flags))}
            storage.save_result(result, job.run.out_dir, files, fields)
    if job.run.out_dir is not None:
        print(format_rows([("saved", job.run.out_dir)]))
