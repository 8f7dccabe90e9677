"""An acceptor's size and the plan of its training, from the settings of a run. Needs no JAX."""

import dataclasses

from lamfa_jax.models.config import PRESETS, ModelConfig, TrainConfig

DEFAULT_ACCEPTOR = "lstm"
ACCEPTOR_MODELS = tuple(name for name, preset in PRESETS.items() if preset.family != "gpt")
_LEAST_WIDTH = 32  # Unless a width is given. The smallest language models cannot fit email.


def check_recurrent(name: object) -> None:
    """Raises ValueError unless an acceptor can be made of the model of this name."""
    if name not in ACCEPTOR_MODELS:
        raise ValueError(
            f"an acceptor's model is one of {', '.join(ACCEPTOR_MODELS)}, not {name!r}"
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class Shape:
    """All that it takes to rebuild an acceptor around its parameters."""

    family: str  # "lstm" or "gru".
    symbols: tuple[str, ...]
    width: int
    layers: int

    @classmethod
    def of(cls, model: ModelConfig, symbols: tuple[str, ...]) -> "Shape":
        check_recurrent(model.name)
        preset = model.preset
        width = preset.width if model.width else max(preset.width, _LEAST_WIDTH)
        return cls(family=preset.family, symbols=symbols, width=width, layers=preset.layers)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Plan:
    """The settings of training, with the defaults filled in."""

    steps: int = 4000  # At most, in each attempt.
    learning_rate: float = 0.02
    batch_size: int = 64
    restarts: int = 2
    weight_decay: float = 0.01
    seed: int = 0

    @classmethod
    def of(cls, config: TrainConfig) -> "Plan":
        defaults = vars(cls())
        given = {name: getattr(config, name) for name in defaults}
        # JSON takes no NumPy number, and would tell 1 from 1.0.
        return cls(**{name: type(defaults[name])(x) for name, x in given.items() if x is not None})
