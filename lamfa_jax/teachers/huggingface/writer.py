"""A model with its prompts and its decoding: what follows each start of an answer, by tokens."""

import codecs
import dataclasses
import math
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lamfa_jax.teachers.deadline import Expired, never
from lamfa_jax.teachers.huggingface.alphabet import choose_alphabet
from lamfa_jax.teachers.huggingface.byte_model import ByteModel, Tokens
from lamfa_jax.teachers.huggingface.characters import CharacterModel
from lamfa_jax.teachers.huggingface.decoding import Decoding
from lamfa_jax.teachers.huggingface.prompts import Examples
from lamfa_jax.teachers.huggingface.token_bytes import Spelling
from lamfa_jax.teachers.language_model import LanguageModel, TextModel
from lamfa_jax.teachers.outputs import ModelError
from lamfa_jax.teachers.vocabulary import Framing

if TYPE_CHECKING:
    from lamfa_jax.teachers.huggingface.token_reader import TokenReader

SMALL_MODEL = 25_000_000  # Weights. A larger one is taken to have been trained on natural text.


@dataclasses.dataclass(frozen=True)
class Start:
    """Where one prompt's answers begin."""

    title: str
    tokens: Tokens  # After those that all prompts share.
    room: float  # For the tokens of an answer.
    begun: bytes = b""  # The first token must start with these, the last bytes of the prompt.
    skip: int = 0  # So many of its bytes are no part of the answer...
    drops_space: bool = False  # ...or else a leading space is not.


@dataclasses.dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Writer(LanguageModel):
    """What `from_hf` returns. As a `LanguageModel` it is its `characters`, made when first used."""

    apply: Any = dataclasses.field(init=False)
    symbols: Any = dataclasses.field(init=False)
    bos_id: Any = dataclasses.field(init=False)
    eos_id: Any = dataclasses.field(init=False)
    jittable: bool = False
    reader: "TokenReader"
    starts: Sequence[Start]
    spelling: Spelling
    framing: Framing  # Of the first prompt.
    stop: str
    decoding: Decoding
    chat: bool
    examples: Examples
    weights: int
    accelerated: bool
    seconds: float  # Since the model was loaded.
    alphabet_seconds: float | None
    _made: dict[Any, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        if name not in ("apply", "symbols", "bos_id", "eos_id"):
            raise AttributeError(name)
        return getattr(self.characters(), name)

    def __repr__(self) -> str:
        return f"Writer({len(self.starts)} prompts, {self.decoding.describe()})"

    @property
    def is_small(self) -> bool:
        return self.weights <= SMALL_MODEL

    @property
    def may_be_formal(self) -> bool:
        """Whether it is used like a network that was trained on a formal language."""
        plain = not self.chat and len(self.starts) == 1 and self.decoding == Decoding()
        return self.is_small and plain

    def read(self, asked: Sequence[tuple[int, Tokens]]) -> Iterator[tuple[int, np.ndarray]]:
        """For each (prompt, tokens), in any order: its place in `asked`, and [V] probabilities."""
        places: dict[Tokens, list[int]] = {}
        for place, (prompt, tokens) in enumerate(asked):
            places.setdefault(self.starts[prompt].tokens + tokens, []).append(place)
        for batch, logits in self.reader.logits(list(places)):
            found = [(place, row) for row, tokens in enumerate(batch) for place in places[tokens]]
            logits = logits[[row for _, row in found]]
            for (place, _), row in zip(found, logits, strict=True):
                prompt, tokens = asked[place]
                if not tokens and (begun := self.starts[prompt].begun):
                    row[self._others(begun)] = -math.inf
            probs = self.decoding.probs(logits).cpu().numpy()
            yield from zip((place for place, _ in found), probs, strict=True)

    def _others(self, begun: bytes) -> np.ndarray:
        if begun not in self._made:
            self._made[begun] = np.flatnonzero(
                [not x.startswith(begun) for x in self.spelling.texts]
            )
        return self._made[begun]

    def written(self, prompt: int, tokens: Tokens, held: bytes) -> tuple[str, bytes, bool]:
        """The characters that the last token adds, the bytes now held back, and whether it ends.

        Bytes are held back while they may be part of a character or of the stop string.
        """
        data, ends = self.spelling.texts[tokens[-1]], tokens[-1] in self.framing.eos_ids
        if len(tokens) > 1:
            data = data[self.spelling.skips[tokens[-2]] :]
        else:
            start = self.starts[prompt]
            data = data.removeprefix(b" ") if start.drops_space else data[start.skip :]
        data, stop, kept = held + data * (not ends), self.stop.encode(), 0
        if stop and stop in data:
            data, ends = data.partition(stop)[0], True
        elif not ends:
            kept = next((n for n in range(len(stop) - 1, 0, -1) if data.endswith(stop[:n])), 0)
        text, used = codecs.utf_8_decode(data[: len(data) - kept], "replace", ends)
        return text, data[used:], ends

    def characters(self, expired: Expired = never) -> TextModel:
        """The same as a model of the commoner characters, which any method can take."""
        if len(self.starts) > 1:
            raise ValueError("several prompts go only with the default method, select and min_prob")
        if TextModel not in self._made:
            end = time.monotonic() + (self.alphabet_seconds or math.inf)
            model, stop = self._bytes(), self.stop.encode()
            symbols, max_len = choose_alphabet(
                model, stop, lambda: time.monotonic() > end or expired()
            )
            if not symbols:
                raise ModelError(
                    "after this prompt the model always stops at once: change prompt or stop"
                )
            self._made[TextModel] = TextModel(
                CharacterModel(model, stop, symbols).logits,
                symbols=(*symbols, None, None, None),
                eos_id=len(symbols),
                bos_id=len(symbols) + 1,
                jittable=False,
                flops_per_token=2.0 * self.weights,
                max_len=max_len,
                stop=self.stop,
                framing=self.framing,
            )
        return self._made[TextModel]

    def _bytes(self) -> ByteModel:
        def read(rows: Sequence[Tokens]) -> Iterator[tuple[Tokens, np.ndarray]]:
            return ((rows[at], probs) for at, probs in self.read([(0, row) for row in rows]))

        start, [(_, probs)] = self.starts[0], read([()])
        model = ByteModel(read, self.spelling, self.framing.eos_ids, start.room)
        if start.drops_space:
            spaced = np.array([text.startswith(b" ") for text in self.spelling.texts])
            model.start([(probs * spaced, 1), (probs * ~spaced, 0)])
        else:
            model.start([(probs, start.skip)])
        return model
