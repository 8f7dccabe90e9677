"""Chooses the alphabet and the longest word of a model of text, from a small sample."""

import collections
import math

import numpy as np

from lamfa_jax.teachers.byte_model import END, ByteModel

MAX_CHARACTERS = 256
_PILOT_WORDS = 400
_RAREST_CHARACTER = 1e-3  # The share of the words that a character must add to the alphabet's...
_MOST_LOST = 0.045  # ...unless more than this share would leave the alphabet.
_LONGEST_PILOT = 128


class Pilot:
    """Finds the characters that matter, by sampling words while an alphabet grows.

    A word waits at its first character outside the alphabet until that one is added,
    so the model is never asked about the free text that a few words drift into.
    """

    def __init__(self, model: ByteModel, stop: bytes) -> None:
        self._model = model
        self._stop = stop
        self._rng = np.random.default_rng(0)  # The alphabet is the same for every seed.
        self._waiting: dict[str, dict[bytes, int]] = collections.defaultdict(dict)
        self._exits: dict[str, float] = collections.defaultdict(float)
        self._alphabet: set[str] = set()
        self._lengths: list[int] = []
        going = {b"": _PILOT_WORDS}
        while True:
            while going:
                going = self._step(going)
            if not (added := self._most_wanted()):
                break
            for character in added:
                self._alphabet.add(character)
                del self._exits[character]
                going |= self._waiting.pop(character, {})

    @property
    def symbols(self) -> tuple[str, ...]:
        return tuple(sorted(self._alphabet))

    @property
    def max_len(self) -> int:
        """A length with some room above that of nearly all words."""
        usual = np.quantile(self._lengths, 0.97) if self._lengths else _LONGEST_PILOT
        return min(math.ceil(1.25 * usual) + 4, _LONGEST_PILOT)

    def _most_wanted(self) -> list[str]:
        exits = self._exits
        bar = _RAREST_CHARACTER
        if sum(exits.values()) > _MOST_LOST or not self._alphabet:
            bar = min(bar, max(exits.values(), default=0) / 2)
        wanted = sorted((c for c in exits if exits[c] >= bar), key=lambda c: (-exits[c], c))
        return wanted[: MAX_CHARACTERS - len(self._alphabet)]

    def _step(self, going: dict[bytes, int]) -> dict[bytes, int]:
        self._model.trim()
        self._model.prepare(going)
        onward: dict[bytes, int] = {}
        for text, count in going.items():
            probs = self._model.next(text).astype(np.float64)
            drawn = self._rng.multinomial(count, [*probs / max(probs.sum(), 1), 0]).tolist()
            word = text.decode(errors="ignore")
            self._lengths += [len(word)] * drawn[END]
            for byte in np.flatnonzero(probs[:END]).tolist():
                longer, visits = text + bytes([byte]), drawn[byte]
                if self._stop and longer.endswith(self._stop):
                    self._lengths += [len(word)] * visits
                    continue
                character = longer.decode(errors="ignore")[len(word) :]
                if character and character not in self._alphabet:
                    self._exits[character] += count * probs[byte] / _PILOT_WORDS
                    if visits:
                        self._waiting[character][longer] = visits
                elif visits and len(word) < _LONGEST_PILOT and len(longer) < 4 * _LONGEST_PILOT:
                    onward[longer] = visits
        return onward
