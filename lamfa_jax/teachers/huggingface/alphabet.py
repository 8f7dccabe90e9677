"""Chooses the alphabet and the longest word of a model of text, from a small sample of bytes.

The alphabet grows as the words do. A word is dropped at a character that too few words need, so
the model is never asked about the free text that a few of them drift into.
"""

import collections
import math
from collections.abc import Mapping

import numpy as np

from lamfa_jax.teachers.deadline import Expired, until
from lamfa_jax.teachers.huggingface.byte_model import END, ByteModel
from lamfa_jax.teachers.sampling import sample_levels
from lamfa_jax.teachers.teacher import Outputs

MAX_CHARACTERS = 256
MAX_LEN = 128
_WORDS = 400
_RAREST_CHARACTER = 1e-3  # The share of the words that a character must add to the alphabet's...
_MOST_LOST = 0.045  # ...unless more than this share would leave the alphabet.


def choose_alphabet(model: ByteModel, stop: bytes, expired: Expired) -> tuple[tuple[str, ...], int]:
    """The characters that matter, and a length with some room above that of nearly all words.

    Once time has `expired`, they are those of the text that was drawn so far.
    """
    alphabet: set[str] = set()
    exits: dict[str, float] = collections.defaultdict(float)  # Share of the words, by character.
    ended = np.zeros(MAX_LEN + 1)  # Share of the words, by length.

    def stops(text: bytes) -> bool:
        return bool(stop) and text.endswith(stop)

    def read(words: np.ndarray, parents: np.ndarray) -> Outputs:
        texts = {bytes(word.tolist()): row for row, word in enumerate(words)}
        going = [
            text
            for text in texts
            if not stops(text) and len(word := _whole(text)) <= MAX_LEN and alphabet >= set(word)
        ]
        model.trim()
        model.prepare(going)
        probs = np.zeros((len(words), END + 2), np.float32)
        for text in going:
            probs[texts[text], :-1] = model.next(text)
        return probs, None

    rng, longest = np.random.default_rng(0), MAX_LEN  # The alphabet is the same for every seed.
    with until(lambda: bool(alphabet) and expired()):
        for level in sample_levels(rng, read, _WORDS, 4 * MAX_LEN):
            for row, byte in np.argwhere(level.probs).tolist():
                text, share = bytes(level.words[row].tolist()), level.probs[row, byte]
                length, share = len(_whole(text)), share * level.visits[row]
                if byte == END or stops(text := text + bytes([byte])):
                    ended[length] += share
                elif (character := _whole(text)[length:]) and character not in alphabet:
                    exits[character] += share
            while added := _most_wanted(exits, len(alphabet)):
                alphabet.update(added)
                for character in added:
                    del exits[character]
        if ended.any():
            usual = int(ended.cumsum().searchsorted(0.97 * ended.sum()))
            longest = min(math.ceil(1.25 * usual) + 4, MAX_LEN)
    return tuple(sorted(alphabet)), longest


def _whole(text: bytes) -> str:
    return text.decode(errors="ignore")


def _most_wanted(exits: Mapping[str, float], chosen: int) -> list[str]:
    bar = _RAREST_CHARACTER
    if sum(exits.values()) > _MOST_LOST or not chosen:
        bar = min(bar, max(exits.values(), default=0) / 2)
    wanted = sorted((c for c in exits if exits[c] >= bar), key=lambda c: (-exits[c], c))
    return wanted[: MAX_CHARACTERS - chosen]
