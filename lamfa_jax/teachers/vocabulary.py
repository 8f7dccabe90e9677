"""What a model's token ids mean, from the caller, the model or the defaults."""

import dataclasses
import enum
import functools
import numbers
from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np

from lamfa_jax.automata.table import checked_symbols

DEFAULT_BOS_ID = 1
DEFAULT_EOS_ID = 0
MAX_SYMBOLS = 2_048


class Omitted(enum.Enum):
    """Marks an argument as not given, where None has a meaning of its own."""

    OMITTED = "omitted"

    def __repr__(self) -> str:
        return "<from the model>"


OMITTED = Omitted.OMITTED


@dataclasses.dataclass(frozen=True)
class Framing:
    """The tokens around a word."""

    bos_id: int | None
    eos_ids: tuple[int, ...]
    prompt: tuple[int, ...]
    assumed: tuple[str, ...]
    stop: str | None = None  # For a model of text, the string before which a word also ends.

    @property
    def lead(self) -> tuple[int, ...]:
        """The tokens that the model reads before every word."""
        return self.prompt if self.bos_id is None else (self.bos_id, *self.prompt)


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """The split of a model's V tokens into S symbols, end tokens and the rest."""

    size: int
    symbols: tuple[str, ...]
    symbol_ids: tuple[int, ...]
    eos_ids: tuple[int, ...]

    @functools.cached_property
    def ids(self) -> np.ndarray:
        """[S] the token of each symbol."""
        return np.array(self.symbol_ids, np.int32)

    @property
    def num_outside(self) -> int:
        return self.size - len(self.symbols) - len(self.eos_ids)


def resolve_framing(model: Any, bos_id: Any, eos_id: Any, prompt: Any) -> Framing:
    """Fills in omitted ids from `model`, a `LanguageModel` or None, or else by default."""
    assumed = []
    if bos_id is OMITTED:
        bos_id = model.bos_id if model else DEFAULT_BOS_ID
        assumed += [] if model else ["bos_id"]
    if eos_id is OMITTED:
        eos_id = model.eos_id if model else DEFAULT_EOS_ID
        assumed += [] if model else ["eos_id"]
    if eos_id is None or (np.ndim(eos_id) == 0 and not isinstance(eos_id, set | frozenset)):
        eos_id = () if eos_id is None else (eos_id,)
    framing = Framing(
        bos_id=None if bos_id is None else _token_ids("bos_id", [bos_id])[0],
        eos_ids=tuple(sorted(set(_token_ids("eos_id", eos_id)))),
        prompt=_token_ids("prompt", prompt),
        assumed=tuple(assumed),
    )
    if not framing.lead:
        raise ValueError("with bos_id=None the model has nothing to read first: give a prompt")
    return framing


def resolve_vocabulary(
    symbols: Sequence[str | None] | None, framing: Framing, size: int
) -> Vocabulary:
    """Checks the ids against a model with `size` logits, and names its symbols."""
    names = [str(token) for token in range(size)] if symbols is None else in_token_order(symbols)
    if len(names) != size:
        raise ValueError(
            f"symbols has {len(names)} entries, but the model returns {size} logits: name every "
            "token id, start and end included, with None for those outside the alphabet"
        )
    # A start token is only ever read, so it may come just after the tokens that are predicted.
    starts = () if framing.bos_id in (None, size) else (framing.bos_id,)
    for name, ids in (("bos_id", starts), ("eos_id", framing.eos_ids), ("prompt", framing.prompt)):
        for token in ids:
            if token is not None and token >= size:
                raise ValueError(
                    f"{name} has the token id {token}, but the model has {size} tokens"
                )
    special = {framing.bos_id, *framing.eos_ids}
    named = {i: name for i, name in enumerate(names) if name is not None and i not in special}
    if not named:
        raise ValueError(
            f"none of the model's {size} tokens is left as a symbol beside bos_id="
            f"{framing.bos_id} and eos_id={list(framing.eos_ids)}: check those two and symbols"
        )
    return Vocabulary(size, checked_symbols(named.values()), tuple(named), framing.eos_ids)


def in_token_order(symbols: Iterable[str | None]) -> tuple[str | None, ...]:
    """The symbols as a tuple, unless they come in a form whose order is not that of the ids."""
    if isinstance(symbols, Mapping | Set) or not isinstance(symbols, Iterable):
        raise ValueError(
            f"symbols must list the text of token 0, 1 and so on, which a {type(symbols).__name__} "
            "does not; for a dict from text to id, use sorted(vocabulary, key=vocabulary.get)"
        )
    return tuple(symbols)


def _token_ids(name: str, values: Any) -> tuple[int, ...]:
    try:
        ids = [value.item() if hasattr(value, "item") else value for value in values]
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be a sequence of token ids, not {values!r}") from None
    for token in ids:
        if not isinstance(token, numbers.Integral) or isinstance(token, bool) or int(token) < 0:
            raise ValueError(f"{name} takes token ids, whole numbers from 0, not {token!r}")
    return tuple(int(token) for token in ids)
