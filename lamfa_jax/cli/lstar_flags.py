"""The flags of `lamfa run --method=lstar`, and the checked job that they describe. Needs no JAX."""

import dataclasses
import math
from typing import Any

from absl import flags

from lamfa_jax.checks import check_count
from lamfa_jax.cli import run_flags
from lamfa_jax.cli.reading_flags import READING
from lamfa_jax.cli.run_flags import DEFAULT_DATASET, LSTAR, MODEL, RUN, TRAINING, RunOptions
from lamfa_jax.data.labelled import LabelledConfig
from lamfa_jax.data.labelled_files import read_examples
from lamfa_jax.learners.lstar.arguments import MAX_STATES
from lamfa_jax.models.acceptor_config import DEFAULT_ACCEPTOR, check_recurrent
from lamfa_jax.models.config import ModelConfig, TrainConfig

_DEFAULTS = {"model": DEFAULT_ACCEPTOR, "time_limit": 50.0, "max_states": 1000}
_FOR_LANGUAGE_MODELS = (
    *("ood_share", "heads", "recipe", "sample_max_len", "sample_batch_size", "select_by_truth"),
    *("select", "num_samples", "min_prob", "max_nodes"),
    *map(run_flags.PAPER.flag, run_flags.PAPER.help),
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class LStarJob:
    """Everything that one run does."""

    data: LabelledConfig
    model: ModelConfig
    training: TrainConfig
    arguments: dict[str, Any]  # For `extract_lstar`.
    intended: str | None  # A regex, for a user's file.
    run: RunOptions
    flags: dict[str, Any]  # The value of each flag that bears on the result.


def lstar_job(values: flags.FlagValues) -> LStarJob:
    """The job that the flags describe, with its file read. Raises ValueError for bad input."""
    for name in _FOR_LANGUAGE_MODELS:
        if values[name].value != values[name].default:
            raise ValueError(f"--{name} does not apply to --method=lstar, which trains an acceptor")
    for name, default in _DEFAULTS.items():
        if not values[name].present:
            values[name].value = default
    check_recurrent(values.model)
    check_count("max_states", values.max_states, 1, MAX_STATES)
    if not values.time_limit > 0:
        raise ValueError(f"time_limit must be a number above 0, not {values.time_limit!r}")
    options = LSTAR.build(values)
    if options.intended is not None and values.data is None:
        raise ValueError("--lstar_intended needs --data; a dataset or a regex is its own")
    run_flags.check_reading(values)
    examples = None if values.data is None else read_examples(values.data, READING.build(values))
    if values.dataset is None and values.regex is None and examples is None:
        values["dataset"].value = DEFAULT_DATASET
    source = ("dataset", "regex", "num_strings", "keep_empty", "max_len", "seed")
    return LStarJob(
        data=LabelledConfig(**{name: getattr(values, name) for name in source}, examples=examples),
        model=MODEL.build(values),
        training=TRAINING.build(values, seed=values.seed),
        arguments={
            "method": options.method,
            "effort": options.effort,
            "time_limit": None if math.isinf(values.time_limit) else values.time_limit,
            "max_states": values.max_states,
            "seed": values.seed,
        },
        intended=options.intended,
        run=RUN.build(values),
        flags=run_flags.recorded(values, leaving_out=_FOR_LANGUAGE_MODELS),
    )
