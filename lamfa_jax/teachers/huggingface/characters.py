"""A model of bytes, seen as a model of words: the characters before a stop string."""

from collections.abc import Sequence

import numpy as np

from lamfa_jax.teachers.deadline import checkpoint
from lamfa_jax.teachers.huggingface.byte_model import END, ByteModel

_RAREST_BYTE = 1e-5  # The model is not asked how a character or a stop goes on after a rarer one.
_MAX_ROWS = 2**18


class CharacterModel:
    """Token ids are the S characters, then stopping, starting and everything else."""

    def __init__(self, model: ByteModel, stop: bytes, symbols: Sequence[str]) -> None:
        self._model = model
        self._stop = stop
        self._spelled = [symbol.encode() for symbol in symbols]
        self._first_bytes = [spelled[0] for spelled in self._spelled]
        # Any other character is one byte, whose probability needs no look ahead.
        self._hard = [i for i, c in enumerate(self._spelled) if len(c) > 1 or c in stop]
        self._rows: dict[bytes, np.ndarray] = {}

    def logits(self, params: None, tokens: np.ndarray) -> np.ndarray:
        """[B, T, S + 3] for rows that begin with the start token."""
        if self._model.trim() or len(self._rows) > _MAX_ROWS:
            self._rows.clear()
        # No UTF-8 text has the byte 0xFF, so nothing follows a token that is no character.
        spelled = [*self._spelled, b"\xff", b"\xff", b"\xff"]
        words = []
        for row in np.asarray(tokens).tolist():
            words.append(b"")
            for token in row[1:]:
                words.append(words[-1] + spelled[token])
        missing = [word for word in dict.fromkeys(words) if word not in self._rows]
        self._model.prepare(missing)
        self._look_ahead(missing)
        for word in missing:
            checkpoint()
            self._rows[word] = self._row(word)
        return np.stack([self._rows[word] for word in words]).reshape(*np.shape(tokens), -1)

    def _look_ahead(self, words: list[bytes]) -> None:
        """Prepares the texts that `_row` will read, a byte at a time."""
        wanted = []
        for word in words:
            wanted += [(word, rest) for rest in self._stop_endings(word, len(word) + 1)]
            for spelled in map(self._spelled.__getitem__, self._hard):
                endings = self._stop_endings(word + spelled, len(word) + 1)
                wanted += [(word, spelled + rest) for rest in [b"", *endings]]
        while wanted := [
            (text + rest[:1], rest[1:])
            for text, rest in wanted
            if len(rest) > 1 and self._model.next(text)[rest[0]] >= _RAREST_BYTE
        ]:
            self._model.prepare(text for text, _ in wanted)

    def _row(self, word: bytes) -> np.ndarray:
        """Given that the text begins with `word`, and that no stop string begins within it."""
        following = self._model.next(word)
        probs = np.zeros(len(self._spelled) + 3)
        given = self._unstopped(word, b"", len(word))
        if given > _RAREST_BYTE:
            probs[:-3] = following[self._first_bytes]
            for index in self._hard:
                probs[index] = self._unstopped(word, self._spelled[index], len(word) + 1)
            probs[-3] = given - self._unstopped(word, b"", len(word) + 1) + following[END]
            probs = np.maximum(probs / given, 0)
        probs[-1] = max(1 - probs.sum(), 0)
        with np.errstate(divide="ignore"):
            return np.log(probs).astype(np.float32)

    def _unstopped(self, word: bytes, more: bytes, before: int) -> float:
        """The probability of `more` after `word`, with no stop that begins before byte `before`."""
        if self._stop and 0 <= (word + more).find(self._stop) < before:
            return 0.0
        stopped = (self._prob(word, more + end) for end in self._stop_endings(word + more, before))
        return self._prob(word, more) - sum(stopped)

    def _stop_endings(self, text: bytes, before: int) -> list[bytes]:
        """The disjoint ways to finish a stop string that begins before byte `before` of `text`."""
        stop, endings = self._stop, list[bytes]()
        for start in range(max(len(text) - len(stop) + 1, 0), min(before, len(text) + 1)):
            ending = stop[len(text) - start :]
            if stop.startswith(text[start:]) and not ending.startswith(tuple(endings)):
                endings.append(ending)
        return endings

    def _prob(self, text: bytes, more: bytes) -> float:
        prob = 1.0
        for end, byte in enumerate(more):
            step = float(self._model.next(text + more[:end])[byte])
            if step < _RAREST_BYTE and end + 1 < len(more):
                return 0.0
            prob *= step
        return prob
