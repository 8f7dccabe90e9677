"""The flags of `lamfa run`, and the checked job that they describe. Needs no JAX."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Any

from absl import flags

from lamfa_jax.checks import check_choice, check_count
from lamfa_jax.cli import flag_groups, runtime
from lamfa_jax.cli.flag_groups import Group
from lamfa_jax.cli.reading_flags import READING
from lamfa_jax.data.acceptor_languages import RULES
from lamfa_jax.data.dataset import DataConfig
from lamfa_jax.data.languages import LANGUAGES
from lamfa_jax.data.sequences import read_sequences
from lamfa_jax.learners.lstar import arguments as lstar
from lamfa_jax.learners.options import MAX_BATCH, METHODS, Options, PaperOptions
from lamfa_jax.models.config import PRESETS, ModelConfig, TrainConfig, suitable_model

DEFAULT_DATASET = "parity0"
FLAGS_FILE = "flags.json"
_ACCEPTOR_DATASETS = [name for name in RULES if name not in LANGUAGES]


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The settings that belong to the program and to no one stage."""

    seed: int = 0
    out_dir: str | None = None
    checkpoint_dir: str | None = None
    sample_max_len: int | None = None
    sample_batch_size: int | None = None
    select_by_truth: bool = True

    def __post_init__(self) -> None:
        if self.sample_batch_size is not None:
            check_count("sample_batch_size", self.sample_batch_size, 1, MAX_BATCH)

    @property
    def checkpoints(self) -> str | None:
        """Where models are kept, or None if they are not."""
        if self.checkpoint_dir is None:
            return str(runtime.cache_folder() / "checkpoints")
        return self.checkpoint_dir or None


@dataclasses.dataclass(frozen=True)
class _LStar:
    method: str = "auto"
    intended: str | None = None
    effort: int = 1

    def __post_init__(self) -> None:
        if self.method not in lstar.METHODS:
            raise ValueError(f"method must be auto, paper or random, not {self.method!r}")
        check_count("effort", self.effort, 1, lstar.MAX_EFFORT)


@dataclasses.dataclass(frozen=True)
class _File:
    data: str | None = None


@dataclasses.dataclass(frozen=True, kw_only=True)
class Job:
    """Everything that one run does."""

    data: DataConfig
    model: ModelConfig
    training: TrainConfig
    options: Options
    paper: PaperOptions
    run: RunOptions
    flags: dict[str, Any]  # The value of each flag that bears on the result.

    @property
    def checkpoint_dir(self) -> str | None:
        return self.run.checkpoints


DATA = Group(
    "Data",
    DataConfig,
    {
        "dataset": f"A built-in language: {', '.join(LANGUAGES)}. By default {DEFAULT_DATASET}. "
        f"With --method=lstar, also {', '.join(_ACCEPTOR_DATASETS)}.",
        "regex": "Draw the strings from this pattern instead.",
        "num_strings": "Strings to draw. By default the language's own number, or 50,000.",
        "keep_empty": "Drop the empty string from the data and from the true language.",
        "ood_share": "Share held out as out of distribution. By default 0.2, or 0 for a regex.",
        "max_len": "The longest string to draw; by default 88. With --data, a longer line trains "
        "as a prefix, and the default comes from the file.",
    },
)
FILE = Group(
    "Your own data",
    _File,
    {"data": "Train on the sequences of this file instead, or of standard input for -."},
)
MODEL = Group(
    "Model",
    ModelConfig,
    {
        "name": f"One of {', '.join(PRESETS)}. With --data, by default an LSTM that suits it.",
        "width": "Hidden size, in place of the model's own.",
        "layers": "Number of layers, in place of the model's own.",
        "heads": "Number of attention heads, in place of a GPT's own.",
    },
    renamed={"name": "model"},
)
TRAINING = Group(
    "Training (by default, the recipe's values for the model)",
    TrainConfig,
    {
        "recipe": "adamw, or paper for the paper's SGD.",
        "steps": "Optimiser steps in each attempt.",
        "learning_rate": "Peak learning rate.",
        "batch_size": "Strings in a step.",
        "restarts": "Further attempts, made while the loss is far above the entropy floor.",
        "weight_decay": "Weight decay.",
    },
)
EXTRACTION = Group(
    "Extraction",
    Options,
    {
        "method": "auto, lamfa (the paper's), kmeans (the paper's, without merging), or lstar, "
        "which trains an acceptor and not a language model.",
        "select": "simple takes the rule at the frontier's knee; faithful adds states while they "
        "fit the model better.",
        "num_samples": "Strings to sample from the model.",
        "min_prob": "Forbid steps no likelier than this. By default the method picks the cut.",
        "time_limit": "Seconds for extraction, compilation included; inf for no limit.",
        "max_states": "The most states to try.",
        "max_nodes": "The most distinct prefixes to sample.",
    },
)
PAPER = Group(
    "The paper's constants, for --method=lamfa and --method=kmeans",
    PaperOptions,
    {
        "k": "Number of clusters. By default it is searched for.",
        "k_step": "Step of the search for k.",
        "max_k": "Where that search ends at the latest.",
        "k_gain": "The search ends when the score gains fewer percentage points than this.",
        "temperature": "Sharpens the distribution of the next cluster.",
        "output_threshold": "A cluster cannot emit a token less likely than this.",
        "edge_threshold": "A sharpened transition less likely than this is dropped.",
    },
    prefix="paper_",
)
LSTAR = Group(
    "For --method=lstar, whose defaults are --model=lstm --time_limit=50 --max_states=1000",
    _LStar,
    {
        "method": "How to look for counterexamples: auto, paper or random.",
        "intended": "With --data, a regex of the intended language, to list the wrong strings.",
        "effort": "Multiplies the number and the length of the tests of each hypothesis.",
    },
    prefix="lstar_",
)
RUN = Group(
    "The run",
    RunOptions,
    {
        "seed": "Decides the data, the training and the samples.",
        "out_dir": "Folder for result.json, the settings, the automaton and its diagram. "
        "By default nothing is saved.",
        "checkpoint_dir": "Folder for trained models, which a rerun reuses or resumes. By default "
        "lamfa/checkpoints in $XDG_CACHE_HOME or ~/.cache. If empty, none is kept.",
        "sample_max_len": "The longest string to sample from the model. By default 88, or the "
        "data's if that is longer, within a GPT's context.",
        "sample_batch_size": "The most rows in one call of the model during extraction. By default "
        "it suits the model and the hardware.",
        "select_by_truth": "With lamfa or kmeans, select by fit to the model, and not by the "
        "paper's valid rate, which takes the true language.",
    },
)
GROUPS = (DATA, FILE, READING, MODEL, RUN, EXTRACTION, TRAINING, PAPER, LSTAR)


def read_job(args: Sequence[str]) -> Job:
    """The job that `args` describe, with its file read. Raises ValueError for bad input."""
    return language_model_job(flag_groups.parse(GROUPS, args))


def language_model_job(values: flags.FlagValues) -> Job:
    """As `read_job`, for flags that are parsed already."""
    _reject_lstar_flags(values)
    check_reading(values)
    sequences = None if values.data is None else read_sequences(values.data, READING.build(values))
    if sequences and not values["model"].present:
        values["model"].value = suitable_model(sequences.words)
    if values.dataset is None and values.regex is None and sequences is None:
        values["dataset"].value = DEFAULT_DATASET
    job = Job(
        data=DATA.build(values, seed=values.seed, sequences=sequences),
        model=MODEL.build(values),
        training=TRAINING.build(values, seed=values.seed),
        options=EXTRACTION.build(values, seed=values.seed),
        paper=PAPER.build(values),
        run=RUN.build(values),
        flags=recorded(values, leaving_out=[*map(LSTAR.flag, LSTAR.help)]),
    )
    if job.options.method == "auto":
        _reject_paper_flags(values)
    return job


def recorded(values: flags.FlagValues, leaving_out: Collection[str]) -> dict[str, Any]:
    """The value of each flag that bears on the result."""
    names = [name for name in sorted(values) if not name.endswith("_dir")]
    return {name: values[name].value for name in names if name not in leaving_out}


def check_reading(values: flags.FlagValues) -> None:
    """Raises ValueError if a flag says how to read a file, and there is none."""
    for name in READING.help:
        if values.data is None and values[name].value != values[name].default:
            raise ValueError(f"--{name} needs --data")


def _reject_lstar_flags(values: flags.FlagValues) -> None:
    if values.method == "lstar":
        raise ValueError("--method=lstar is for `lamfa run` alone")
    check_choice("method", values.method, (*METHODS, "lstar"))
    if values.dataset in _ACCEPTOR_DATASETS:
        raise ValueError(f"--dataset={values.dataset} needs --method=lstar")
    for name in map(LSTAR.flag, LSTAR.help):
        if values[name].value != values[name].default:
            raise ValueError(f"--{name} needs --method=lstar")


def _reject_paper_flags(values: flags.FlagValues) -> None:
    for name in map(PAPER.flag, PAPER.help):
        if values[name].value != values[name].default:
            raise ValueError(f"--{name} needs --method=lamfa or --method=kmeans")
    if values["select_by_truth"].present and values.select_by_truth:
        raise ValueError(
            "--select_by_truth needs --method=lamfa or --method=kmeans; "
            "auto never sees the true language"
        )
