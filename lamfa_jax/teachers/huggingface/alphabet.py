"""Chooses the alphabet and the longest word of a model of text, from a small sample.

Words are drawn while the alphabet grows. A word waits at its first character outside the
alphabet until that one is added, so the model is never asked about the free text that a few
words drift into.
"""

import collections
import math
from collections.abc import Mapping

import numpy as np

from lamfa_jax.teachers.deadline import Expired, until
from lamfa_jax.teachers.huggingface.byte_model import END, ByteModel

MAX_CHARACTERS = 256
MAX_LEN = 128
_WORDS = 400
_RAREST_CHARACTER = 1e-3  # The share of the words that a character must add to the alphabet's...
_MOST_LOST = 0.045  # ...unless more than this share would leave the alphabet.


def choose_alphabet(model: ByteModel, stop: bytes, expired: Expired) -> tuple[tuple[str, ...], int]:
    """The characters that matter, and a length with some room above that of nearly all words.

    Once time has `expired`, they are those of the text that was drawn so far.
    """
    rng = np.random.default_rng(0)  # The alphabet is the same for every seed.
    alphabet: set[str] = set()
    exits: dict[str, float] = collections.defaultdict(float)  # Share of the words, by character.
    waiting: dict[str, dict[bytes, int]] = collections.defaultdict(dict)
    lengths: list[int] = []

    def step(going: dict[bytes, int]) -> dict[bytes, int]:
        model.trim()
        model.prepare(going)
        onward: dict[bytes, int] = {}
        for text, count in going.items():
            probs = model.next(text).astype(np.float64)
            drawn = rng.multinomial(count, [*probs / max(probs.sum(), 1), 0]).tolist()
            word = text.decode(errors="ignore")
            lengths.extend([len(word)] * drawn[END])
            for byte in np.flatnonzero(probs[:END]).tolist():
                longer, visits = text + bytes([byte]), drawn[byte]
                character = longer.decode(errors="ignore")[len(word) :]
                if stop and longer.endswith(stop):
                    lengths.extend([len(word)] * visits)
                elif character and character not in alphabet:
                    exits[character] += count * probs[byte] / _WORDS
                    if visits:
                        waiting[character][longer] = visits
                elif visits and len(word) < MAX_LEN and len(longer) < 4 * MAX_LEN:
                    onward[longer] = visits
        return onward

    going, finished = {b"": _WORDS}, False
    with until(lambda: bool(alphabet) and expired()):
        while going:
            while going:
                going = step(going)
            while not going and (added := _most_wanted(exits, len(alphabet))):
                for character in added:
                    alphabet.add(character)
                    del exits[character]
                    going |= waiting.pop(character, {})
        finished = True
    alphabet.update(_most_wanted(exits, len(alphabet)))
    usual = np.quantile(lengths, 0.97) if lengths and finished else MAX_LEN
    return tuple(sorted(alphabet)), min(math.ceil(1.25 * usual) + 4, MAX_LEN)


def _most_wanted(exits: Mapping[str, float], chosen: int) -> list[str]:
    bar = _RAREST_CHARACTER
    if sum(exits.values()) > _MOST_LOST or not chosen:
        bar = min(bar, max(exits.values(), default=0) / 2)
    wanted = sorted((c for c in exits if exits[c] >= bar), key=lambda c: (-exits[c], c))
    return wanted[: MAX_CHARACTERS - chosen]
