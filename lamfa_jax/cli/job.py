"""What a run has in common, whether it trains a language model or a classifier."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from absl.flags import FlagValues

from lamfa_jax.cli import flag_groups, interrupts, runtime
from lamfa_jax.cli.bars import progress_bars
from lamfa_jax.cli.output import Outcome
from lamfa_jax.cli.reading_flags import READING
from lamfa_jax.cli.run_flags import DEFAULT_DATASET, MODEL, RUN, TRAINING
from lamfa_jax.progress import Progress
from lamfa_jax.results.summary import Row

if TYPE_CHECKING:
    from jax.sharding import Mesh

_RESUMES = "The same command resumes from the last checkpoint."


class Job:
    """Making one checks the flags and reads the user's file, without JAX. Raises ValueError."""

    flags: dict[str, Any]  # The value of each flag that bears on the result.
    file_names: list[str]  # What it saves, beside result.json and flags.json.

    def __init__(self, values: FlagValues) -> None:
        if values.data is None:
            flag_groups.refuse_flags(values, READING.names, "needs --data")
            if values.dataset is None and values.regex is None:
                values["dataset"].value = DEFAULT_DATASET
        self.model = MODEL.build(values)
        self.training = TRAINING.build(values, seed=values.seed)
        self.run = RUN.only("", *filter(values.__contains__, RUN.help)).build(values)

    def shared(self) -> object:
        """What must be the same on every host."""
        return self.flags

    def perform(self, mesh: "Mesh | None") -> Outcome:
        """Trains the model and extracts its automaton."""
        raise NotImplementedError

    @contextlib.contextmanager
    def working(self) -> Iterator[Progress]:
        """Starts JAX, under a progress bar."""
        advice = _RESUMES if self.run.checkpoints else ""
        with interrupts.advising(advice), progress_bars() as progress:
            progress("loading", 0, 1)
            runtime.start_jax()
            yield progress

    def model_row(self, num_params: int, fit: str, origin: str, seconds: float) -> Row:
        """The summary's row on training."""
        how = {
            "trained": f"trained in {seconds:.0f} s",
            "resumed": f"resumed, {seconds:.0f} s in all",
            "reused": "reused",
        }[origin]
        return "model", f"{self.model.name}, {num_params:,} parameters; {fit}; {how}"
