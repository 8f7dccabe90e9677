"""The flags of `lamfa run`, which `watch` and `extract` share. Needs no JAX."""

import dataclasses
from typing import Any

from absl import flags

from lamfa_jax.checks import check_count
from lamfa_jax.cli import runtime
from lamfa_jax.cli.flag_groups import Group, refuse_flags
from lamfa_jax.data.dataset import DataConfig
from lamfa_jax.data.languages import LANGUAGES, RULES
from lamfa_jax.learners.lstar import arguments as lstar
from lamfa_jax.learners.options import MAX_BATCH, Options, PaperOptions
from lamfa_jax.models.config import PRESETS, ModelConfig, TrainConfig

DEFAULT_DATASET = "parity0"
ACCEPTOR_DATASETS = [name for name in RULES if name not in LANGUAGES]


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


DATA = Group(
    "Data",
    DataConfig,
    {
        "dataset": f"A built-in language: {', '.join(LANGUAGES)}. By default {DEFAULT_DATASET}.",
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
    {"data": "Learn from the sequences of this file instead, or of standard input for -."},
)
MODEL = Group(
    "Model",
    ModelConfig,
    {
        "name": f"One of {', '.join(PRESETS)}. With --data, by default none, or an LSTM that "
        "suits it if another flag needs a model.",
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
        "method": "auto, lamfa (the paper's), or kmeans (the paper's, without merging).",
        "select": "simple gives the rule; faithful adds states while they fit the model's "
        "probabilities better.",
        "num_samples": "Strings to sample from the model. By default 1,000 or 10,000, by method.",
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
        "k_gain": "A larger k is taken only if it gains more percentage points than this.",
        "temperature": "Sharpens the distribution of the next cluster.",
        "output_threshold": "A cluster cannot emit a token less likely than this.",
        "edge_threshold": "A sharpened transition less likely than this is dropped.",
    },
    prefix="paper_",
)
LSTAR = Group(
    "For --method=lstar",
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


def extraction_arguments(values: flags.FlagValues) -> dict[str, Any]:
    """The keywords of `extract_dfa` that `EXTRACTION` and `PAPER` spell."""
    arguments = dataclasses.asdict(EXTRACTION.build(values, seed=values.seed))
    if values.method != "auto":
        return arguments | {"paper": PAPER.build(values)}
    refuse_flags(values, PAPER.names, "needs --method=lamfa or --method=kmeans")
    return arguments
