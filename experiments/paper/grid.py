"""What the grid holds. An entry in `LANGUAGES` or `MODELS` adds a row to every table and figure.

    LANGUAGES["no_aaa"] = Language(DataConfig(regex="(a{0,2}b)*a{0,2}", ood_share=0.02), "local")
    MODELS["wide_gru"] = ModelConfig("gru", width=16)

Walks on that language are short: without their longest fifth, a network would learn a finite one.
"""

import dataclasses
import datetime
from collections.abc import Callable
from typing import TYPE_CHECKING

from lamfa_jax.data.dataset import DataConfig, Dataset
from lamfa_jax.data.languages import FIRST_DATE, LAST_DATE
from lamfa_jax.models.config import ModelConfig, TrainConfig

if TYPE_CHECKING:
    from lamfa_jax.models.api import Trained

# For an architecture of your own, a top-level function from (data, recipe, checkpoint folder) to
# the network. It must not read the data's `truth` or `ood`.
Trainer = Callable[[Dataset, TrainConfig, str | None], "Trained"]
DEPENDENCIES = ("local", "global")


@dataclasses.dataclass(frozen=True)
class Language:
    """A row of the grid. The grid sets the data's seed, and drops the empty string."""

    data: DataConfig  # A regex needs an `ood_share` above 0.
    dependency: str  # One of DEPENDENCIES.
    # Where the data fills only a part of its regex, every word that it could hold.
    members: Callable[[], list[tuple[str, ...]]] | None = None


def real_dates() -> list[tuple[str, ...]]:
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
