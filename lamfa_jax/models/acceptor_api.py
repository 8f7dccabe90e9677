"""Trains an acceptor on labelled words, or picks up the checkpoint of an earlier run."""

import dataclasses
import functools
import hashlib
import json
import logging
import os
import pathlib
from collections.abc import Iterable, Mapping
from typing import Any

from lamfa_jax.automata.table import Word
from lamfa_jax.data.labelled import Labelled, LabelledConfig, make_labelled
from lamfa_jax.data.sequences import read_examples
from lamfa_jax.devices import choose_devices
from lamfa_jax.models import checkpoints
from lamfa_jax.models.config import DEFAULT_ACCEPTOR, ModelConfig, TrainConfig, check_recurrent
from lamfa_jax.models.labels import ACCEPTOR_VERSION, LabelTrainer, acceptor_network
from lamfa_jax.models.networks import Architecture
from lamfa_jax.models.recipe import ACCEPTOR_PLAN, ACCEPTOR_RECIPE_VERSION
from lamfa_jax.models.recurrent import Stepper
from lamfa_jax.models.trainer import Origin, Run, train
from lamfa_jax.progress import Progress, silent
from lamfa_jax.teachers.acceptor import Acceptor
from lamfa_jax.teachers.language_model import Params

_LEAST_WIDTH = 32  # Unless a width is given. The smallest language models cannot fit email.
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Figures:
    """How training went. Each word counts once."""

    num_params: int
    train_size: int
    train_errors: int
    test_size: int
    test_accepted: int  # By their labels.
    test_errors: int
    steps: int  # Over all attempts.
    seconds: float  # Spent on training, by this run and those that it took over from.


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TrainedAcceptor(Acceptor):
    """An acceptor, with what its training found."""

    # The paper's: the shortest training word that the network accepts, and the shortest that
    # it rejects.
    starting_examples: tuple[Word, ...]
    examples: tuple[Word, ...]  # Those, and other training words of every length.
    params: Params
    figures: Figures
    origin: Origin
    checkpoint: pathlib.Path | None  # The run's folder.

    @property
    def test_accuracy(self) -> float | None:
        """The share of the held-out words that it labels rightly, or None if there are none."""
        size = self.figures.test_size
        return 1 - self.figures.test_errors / size if size else None


def train_acceptor(
    dataset: str | None = None,
    model: str = DEFAULT_ACCEPTOR,
    *,
    regex: str | None = None,
    data: str | os.PathLike[str] | Iterable[tuple[Iterable[str | int], bool]] | None = None,
    reading: Mapping[str, Any] | None = None,
    seed: int = 0,
    keep_empty: bool = True,
    steps: int | None = None,
    checkpoint_dir: str | os.PathLike[str] | None = None,
) -> TrainedAcceptor:
    """Trains a network to accept or reject, and returns an `Acceptor` for `extract_lstar`.

    It also has `examples`, for that function's argument, and `test_accuracy`. `reading`, `seed`,
    `steps` and `checkpoint_dir` are as in `train_model`.

    Args:
      dataset: "tomita1" to "tomita7", "a_star", "ab_plus", "first_equals_last", "email",
        "parentheses", or any language of `train_model`.
      model: "lstm" or "gru", with 32 units, or "lstm_medium", with 128.
      regex: A pattern to label strings by, in place of `dataset`.
      data: Your own examples, in place of `dataset`: a labelled file's path, or a list of
        (sequence, label). A sequence is a string of characters or a list of symbols.
      keep_empty: If false, a language rejects the empty string, and `data` loses it.
    """
    check_recurrent(model)
    model_config, config = ModelConfig(model), TrainConfig(steps=steps, seed=seed)
    own = None if data is None and reading is None else read_examples(data, reading)
    source = LabelledConfig(dataset, regex, keep_empty=keep_empty, seed=seed, examples=own)
    labelled = make_labelled(source)
    for message in labelled.warnings:
        _log.warning("%s: %s", labelled.name, message)
    return fit_acceptor(labelled, model_config, config, checkpoint_dir)


def fit_acceptor(
    data: Labelled,
    model: ModelConfig,
    config: TrainConfig,
    checkpoint_dir: str | os.PathLike[str] | None = None,
    progress: Progress = silent,
) -> TrainedAcceptor:
    """Trains on `data.train`, choosing among steps and attempts by `data.validation`."""
    check_recurrent(model.name)
    preset, plan = model.preset, ACCEPTOR_PLAN.overridden(config)
    width = preset.width if model.width else max(preset.width, _LEAST_WIDTH)
    shape = Architecture(preset.family, width, preset.layers, data.symbols)
    words = json.dumps([list(part.items()) for part in (data.train, data.validation, data.test)])
    settings = {
        "acceptor": {name: x for name, x in vars(shape).items() if x is not None},
        "training": dataclasses.asdict(plan),
        "recipe_version": ACCEPTOR_RECIPE_VERSION,
        "data_sha256": hashlib.sha256(words.encode()).hexdigest(),
    }
    trainer = functools.partial(LabelTrainer, acceptor_network(shape), plan, data)
    label = f"{data.name}-{model.name}-acceptor-seed{plan.seed}"
    return _acceptor(train(trainer, settings, label, checkpoint_dir, choose_devices(), progress))


def load_acceptor(folder: str | os.PathLike[str]) -> TrainedAcceptor:
    """Opens the finished acceptor in a run's folder, with no need of its data or settings."""
    path = pathlib.Path(folder)
    return _acceptor(Run(checkpoints.load_finished(path), "reused", path))


def _acceptor(run: Run) -> TrainedAcceptor:
    record, params = run.snapshot
    if "acceptor_version" not in record:
        raise checkpoints.CheckpointError(f"the checkpoint {run.folder} is not an acceptor's")
    with checkpoints.reading(run.folder):
        version = record["acceptor_version"]
        checkpoints.check_version(run.folder, "acceptor version", version, ACCEPTOR_VERSION)
        shape = Architecture(**record["settings"]["acceptor"])
        stepper = Stepper(acceptor_network(shape), params)
        return TrainedAcceptor(
            symbols=shape.symbols,
            initial_state=stepper.initial_state,
            step=stepper.step,
            accepts=stepper.accepts,
            starting_examples=tuple(map(tuple, record["starting_examples"])),
            examples=tuple(map(tuple, record["examples"])),
            params=params,
            figures=Figures(**record["figures"]),
            origin=run.origin,
            checkpoint=run.folder,
        )
