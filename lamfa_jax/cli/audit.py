"""`lamfa audit`: a model against the rule that it was meant to learn."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from absl import flags

from lamfa_jax.auditing.options import AuditOptions
from lamfa_jax.cli import flag_groups, hf_flags, output
from lamfa_jax.cli.bars import progress_bars
from lamfa_jax.cli.hf_flags import HF
from lamfa_jax.cli.intended_flags import INTENDED, intended_arguments
from lamfa_jax.cli.reading_flags import READING
from lamfa_jax.cli.run_flags import DATA, FILE, MODEL, RUN, TRAINING
from lamfa_jax.cli.run_language_model import TrainingJob
from lamfa_jax.results.audit import Audit
from lamfa_jax.results.summary import Row, percent

EXIT_BELOW = 1
_ROUNDING = 1e-9
USAGE = """Measures how far a model is from the rule that it was meant to learn, and shows where.

usage: lamfa audit --intended=RULE [FLAGS]

example: lamfa audit --dataset=div3 --model=lstm --min_conformance=0.99
         lamfa audit --data=walks.txt --intended=streets.tsv --out_dir=runs/streets
         lamfa audit --hf_model=distilgpt2 --prompt='09:41\\n17:05\\n' --intended='\\d\\d:\\d\\d'

The model is trained or reused as by `lamfa run`, or loaded as by `lamfa extract`. With --dataset
or --regex, the rule is by default that language.
The exit code is 1 if conformance is below --min_conformance, and 2 on an error."""


@dataclasses.dataclass(frozen=True)
class _Guard:
    min_conformance: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.min_conformance <= 1:
            raise ValueError(f"min_conformance is a share from 0 to 1, not {self.min_conformance}")


_GUARD = flag_groups.Group(
    "Guarding a pipeline", _Guard, {"min_conformance": "Exit with 1 if conformance is lower."}
)
_AUDIT = flag_groups.Group(
    "The audit",
    AuditOptions,
    {
        "num_samples": "Every prefix that one in so many samples has is read. By default it suits "
        "the model.",
        "min_prob": "List the illegal steps that are likelier than this.",
        "threshold": "In the compression and distinction tests, the model accepts a likelier step.",
        "time_limit": "Seconds for the audit, compilation included; inf for no limit.",
    },
)
_RUN = RUN.only(RUN.title, *(name for name in RUN.help if name != "select_by_truth"))
_TRAINED = (DATA, FILE, READING, MODEL, TRAINING)
GROUPS = (INTENDED, _GUARD, _AUDIT, _RUN, HF, *_TRAINED)


def run(values: flags.FlagValues, paths: Sequence[str]) -> int:
    """Checks the rule before any training."""
    flag_groups.refuse_paths(paths)
    least = _GUARD.build(values).min_conformance
    arguments = vars(_AUDIT.build(values, seed=values.seed))
    output.check_out_dir(values, [*Audit.file_names(), output.FLAGS_FILE], Audit.INDEX)
    result, rows = (_trained if values.hf_model is None else _pretrained)(values, arguments)
    shown = result.conformance_bounds[0] if result.undecided else result.conformance
    if below := shown < least - _ROUNDING:
        found = (
            "undecided, so it may be" if result.undecided else f"{percent(result.conformance)} is"
        )
        rows.append(("failed", f"{found} below {percent(least)}"))
    output.deliver(output.Outcome(result, rows, {}), values, output.recorded(values))
    return EXIT_BELOW * below


def _trained(values: flags.FlagValues, arguments: dict[str, Any]) -> tuple[Audit, list[Row]]:
    flag_groups.refuse_flags(values, HF.names, "needs --hf_model")
    job = TrainingJob(values)
    dataset = job.prepare()
    rule = intended_arguments(values, dataset.symbols)
    if not rule and dataset.truth is None:
        raise ValueError("give the rule as --intended: a regex, an automaton or a table of edges")
    with job.working() as progress:
        from lamfa_jax.auditing.api import audit  # These two import JAX.
        from lamfa_jax.models.api import fit

        arguments = arguments | job.arguments(dataset) | (rule or {"intended": dataset.truth})
        trained = fit(dataset, job.model, job.training, job.run.checkpoints, progress)
        result = audit(trained.params, trained.apply_fn, progress=progress, **arguments)
    return result, [job.training_row(trained)]


def _pretrained(values: flags.FlagValues, arguments: dict[str, Any]) -> tuple[Audit, list[Row]]:
    names = [name for group in _TRAINED for name in group.names if name != "max_len"]
    flag_groups.refuse_flags(values, [*names, "checkpoint_dir"], "does not go with --hf_model")
    asked, max_len = HF.build(values).arguments(), values.sample_max_len or values.max_len
    if not (rule := intended_arguments(values, None)):
        raise ValueError("give the rule as --intended: a regex, an automaton or a table of edges")
    with progress_bars() as progress:
        writer, limit = hf_flags.load(values.hf_model, asked, arguments["time_limit"], progress)
        from lamfa_jax.auditing.api import audit

        arguments = arguments | rule | {"time_limit": limit, "max_len": max_len}
        result = audit(
            None, writer, progress=progress, batch_size=values.sample_batch_size, **arguments
        )
    return result, hf_flags.source_rows(values.hf_model, writer)
