"""What the grid holds. An entry in `LANGUAGES` or `MODELS` adds a row to every table and figure."""

import dataclasses
import datetime
from collections.abc import Callable
from typing import TYPE_CHECKING

from lamfa_jax.automata.table import Word
from lamfa_jax.data.dataset import DataConfig, Dataset
from lamfa_jax.data.languages import FIRST_DATE, LAST_DATE
from lamfa_jax.models.config import ModelConfig, TrainConfig

if TYPE_CHECKING:
    from lamfa_jax.models.api import Trained

# For an architecture from outside the library: (data, recipe, checkpoint folder) -> the network.
Trainer = Callable[[Dataset, TrainConfig, str | None], "Trained"]
DEPENDENCIES = ("local", "global")


@dataclasses.dataclass(frozen=True)
class Language:
    """A row of the grid. The grid sets the data's seed, and drops the empty string."""

    data: DataConfig  # A regex needs an `ood_share` above 0.
    dependency: str  # One of DEPENDENCIES.
    # Where the data fills only a part of its regex, every word that it could hold.
    members: Callable[[], list[Word]] | None = None


def real_dates() -> list[Word]:
    days = range(FIRST_DATE.toordinal(), LAST_DATE.toordinal() + 1)
    return [tuple(f"{datetime.date.fromordinal(day):%m/%d/%Y}") for day in days]


LANGUAGES: dict[str, Language] = {
    "alter": Language(DataConfig("alter"), "local"),
    "mdY": Language(DataConfig("mdY"), "local", real_dates),
    "end0": Language(DataConfig("end0"), "local"),
    "parity0": Language(DataConfig("parity0"), "global"),
    "div3": Language(DataConfig("div3"), "global"),
}

MODELS: dict[str, ModelConfig | Trainer] = {
    "lstm": ModelConfig("lstm"),
    "gpt_tiny": ModelConfig("gpt_tiny"),
    "gpt_nano": ModelConfig("gpt_nano"),
}
