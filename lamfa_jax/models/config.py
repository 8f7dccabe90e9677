"""Model presets, and the settings of a model and of its training. Needs no JAX."""

import dataclasses
import math
import numbers
from collections.abc import Iterable

from lamfa_jax.automata.table import Word
from lamfa_jax.checks import check_choice, check_count

RECIPES = ("adamw", "paper")
DEFAULT_MODEL, DEFAULT_ACCEPTOR = "gpt_nano", "lstm"
# The larger network is for an alphabet wider than the smaller one's state, given this many
# symbols in the distinct words to learn from.
_LARGE_TEXT = 100_000
_WIDE_ALPHABET = 32


@dataclasses.dataclass(frozen=True)
class OnTrees:
    """The defaults for a GPT whose words have few enough prefixes to train on their tree.

    On `div3`, tempering and strong decay are what make the extracted language exact. The decay is
    kept to trees, since on `mdY` it cost a `gpt_tiny` some real dates. SOAP, a curriculum
    by length and other initial values were tried, and added nothing clear.
    """

    prefixes: int  # In a step.
    tempering: float  # A prefix weighs as its visits to this power.
    steps: int
    learning_rate: float
    restarts: int
    weight_decay: float


@dataclasses.dataclass(frozen=True)
class Preset:
    """A network's size, and the defaults of the `adamw` recipe for it."""

    family: str  # "lstm", "gru" or "gpt".
    width: int
    layers: int
    heads: int | None
    steps: int
    learning_rate: float
    batch_size: int
    restarts: int
    weight_decay: float
    on_trees: OnTrees | None = None


_TINY_TREES = OnTrees(1024, 0.6, steps=8000, learning_rate=0.015, restarts=2, weight_decay=0.2)
_NANO_TREES = OnTrees(512, 0.5, steps=2000, learning_rate=0.004, restarts=1, weight_decay=1.0)
PRESETS = {  # Family, width, layers, heads; steps, rate, batch, restarts, decay.
    "lstm": Preset("lstm", 6, 1, None, 6000, 0.03, 128, 4, 0.01),
    "gru": Preset("gru", 6, 1, None, 6000, 0.03, 128, 4, 0.01),
    "gpt_tiny": Preset("gpt", 6, 1, 2, 10_000, 0.02, 128, 1, 0.01, _TINY_TREES),
    "gpt_nano": Preset("gpt", 48, 3, 3, 1000, 0.005, 64, 1, 0.01, _NANO_TREES),
    "lstm_small": Preset("lstm", 32, 1, None, 3000, 0.02, 128, 1, 0.01),
    "lstm_medium": Preset("lstm", 128, 1, None, 2000, 0.01, 64, 0, 0.1),
}


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    """A preset, and any sizes that replace its own."""

    name: str = DEFAULT_MODEL
    width: int | None = None
    layers: int | None = None
    heads: int | None = None

    def __post_init__(self) -> None:
        check_choice("model", self.name, PRESETS)
        for field in ("width", "layers", "heads"):
            check_count(field, getattr(self, field), least=1, optional=True)
        preset = self.preset
        if preset.heads and preset.family != "gpt":
            raise ValueError(f"heads applies only to GPTs, not to {self.name}")
        if preset.heads and preset.width % preset.heads:
            raise ValueError(f"width {preset.width} is not a multiple of {preset.heads} heads")

    @property
    def preset(self) -> Preset:
        """The named preset with these sizes."""
        base = PRESETS[self.name]
        return dataclasses.replace(
            base,
            width=int(self.width or base.width),
            layers=int(self.layers or base.layers),
            heads=int(self.heads) if self.heads else base.heads,
        )


@dataclasses.dataclass(frozen=True)
class TrainConfig:
    """How to train. None takes the default for the recipe, the preset and the data."""

    recipe: str = "adamw"  # Or "paper", for the paper's SGD.
    steps: int | None = None  # In each attempt.
    learning_rate: float | None = None  # At its peak.
    batch_size: int | None = None  # Strings in a step, on average.
    restarts: int | None = None  # Further attempts, made while far above the entropy floor.
    weight_decay: float | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("recipe", self.recipe, RECIPES)
        check_count("steps", self.steps, least=0, optional=True)
        check_count("batch_size", self.batch_size, least=1, optional=True)
        check_count("restarts", self.restarts, least=0, optional=True)
        check_count("seed", self.seed, least=0)
        rate, decay = self.learning_rate, self.weight_decay
        if rate is not None and not (_is_finite(rate) and rate > 0):
            raise ValueError(f"learning_rate must be a positive number, not {rate!r}")
        if decay is not None and not (_is_finite(decay) and decay >= 0):
            raise ValueError(f"weight_decay must be a number of at least 0, not {decay!r}")


def suitable_model(words: Iterable[Word]) -> str:
    """The preset for a user's words. It is recurrent, so it reads words of any length."""
    distinct = set(words)
    large = sum(map(len, distinct)) >= _LARGE_TEXT and len(set().union(*distinct)) > _WIDE_ALPHABET
    return "lstm_medium" if large else "lstm_small"


def check_recurrent(name: object) -> None:
    """Raises ValueError unless an acceptor can be made of the preset of this name."""
    names = [name for name, preset in PRESETS.items() if preset.family != "gpt"]
    if name not in names:
        raise ValueError(f"an acceptor's model is one of {', '.join(names)}, not {name!r}")


def _is_finite(value: object) -> bool:
    return isinstance(value, numbers.Real) and math.isfinite(value)
