"""A model of tokens, seen as a model of bytes.

The probability of a text sums over the token sequences that spell it, the last token of
which may run past its end. Only the likely sequences are followed. What the others hold
is missing from the next-byte probabilities, which are thus never too high in sum.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lamfa_jax.teachers.deadline import checkpoint
from lamfa_jax.teachers.huggingface.token_bytes import Spelling

Tokens = tuple[int, ...]
Read = Callable[[Sequence[Tokens]], Iterator[tuple[Tokens, np.ndarray]]]

END = 256  # The column of the end-of-text tokens, after those of the bytes.
RAREST_TOKEN = 1e-5
MOST_TOKENS = 4_096  # After any one sequence.
RAREST_SPELLING = 0.005  # A sequence is continued if it holds this share of its text's probability.
_STATE_BYTES = 2_000


class _Path(NamedTuple):
    """A sequence of whole tokens, and the next tokens that agree with the rest of the text."""

    tokens: Tokens
    weight: float  # The probability of `tokens`, over that of the text.
    ranks: np.ndarray  # Of the next tokens, in the order of their bytes.
    probs: np.ndarray
    read: int  # How many of their bytes the text holds already.


@dataclasses.dataclass
class _State:
    paths: list[_Path]
    next: np.ndarray  # [257]


class ByteModel:
    def __init__(
        self,
        read: Read,
        spelling: Spelling,
        eos_ids: Sequence[int],
        room: float,
        max_bytes: int = 2**29,
    ) -> None:
        """`room` tokens fit after the prompt. Past `max_bytes`, what was learned is forgotten."""
        self._read, self._max_bytes = read, max_bytes
        spelled, self._skips = spelling.texts, spelling.skips.tolist()
        self._eos_ids = list(eos_ids)
        self._room = room
        usable = [i for i, text in enumerate(spelled) if text and i not in eos_ids]
        self._ids = np.array(sorted(usable, key=spelled.__getitem__), np.intp)
        self._rank = np.full(len(spelled), -1, np.int32)
        self._rank[self._ids] = np.arange(len(usable))
        # Each token's bytes end in -1, which sorts first, as a token does before its extensions.
        ended = [(*spelled[token], -1) for token in self._ids.tolist()]
        self._bytes = np.fromiter(itertools.chain.from_iterable(ended), np.int16)
        self._offsets = np.cumsum([0, *map(len, ended)])
        self._states: dict[bytes, _State] = {}
        self._size = 0

    def start(self, options: Iterable[tuple[np.ndarray, int]]) -> None:
        """Sets the first token: [V] probabilities, and how many of its bytes precede the text."""
        root = _State([], np.zeros(END + 1, np.float32))
        whole: list[tuple[Tokens, float, _State]] = []
        for probs, read in options:
            root.next[END] += probs[self._eos_ids].sum()
            self._extend(root, _Path((), 1.0, *self._likeliest(probs), read), whole)
        self._continue(whole)
        self._states = {b"": root}

    def prepare(self, texts: Iterable[bytes]) -> None:
        """Works out what follows each text and its prefixes, with the model's rows in batches."""
        missing: set[bytes] = set()
        for text in texts:
            while text not in self._states and text not in missing:
                missing.add(text)
                text = text[:-1]
        for _, level in itertools.groupby(sorted(missing, key=lambda t: (len(t), t)), key=len):
            checkpoint()
            whole: list[tuple[Tokens, float, _State]] = []
            states = {text: self._after(self._states[text[:-1]], text[-1], whole) for text in level}
            self._continue(whole)
            self._states.update(states)  # Only now, so that an interruption leaves none half made.
            self._size += _STATE_BYTES * len(states)

    def next(self, text: bytes) -> np.ndarray:
        """[257] the probability of each byte, and of the end, after a prepared text."""
        return self._states[text].next

    def trim(self) -> bool:
        """Forgets all texts if they take too much memory, and says whether it did."""
        if self._size <= self._max_bytes:
            return False
        self._states, self._size = {b"": self._states[b""]}, 0
        return True

    def _after(self, parent: _State, byte: int, whole: list) -> _State:
        state = _State([], np.zeros(END + 1, np.float32))
        if share := float(parent.next[byte]):
            for tokens, weight, ranks, probs, read in parent.paths:
                low, high = self._bytes[self._offsets[ranks] + read].searchsorted([byte, byte + 1])
                if low < high:
                    path = _Path(tokens, weight / share, ranks[low:high], probs[low:high], read + 1)
                    self._extend(state, path, whole)
        return state

    def _extend(self, state: _State, path: _Path, whole: list) -> None:
        """Adds a path to a state. Those of its tokens that end here go to `whole`."""
        following = self._bytes[self._offsets[path.ranks] + path.read]
        ended = int(following.searchsorted(0))
        for rank, prob in zip(path.ranks[:ended], path.probs[:ended].tolist(), strict=True):
            if path.weight * prob >= RAREST_SPELLING and len(path.tokens) < self._room:
                whole.append(((*path.tokens, int(self._ids[rank])), path.weight * prob, state))
        if ended < len(following):
            path = path._replace(ranks=path.ranks[ended:], probs=path.probs[ended:])
            state.paths.append(path)
            state.next += path.weight * np.bincount(following[ended:], path.probs, END + 1)

    def _continue(self, whole: list[tuple[Tokens, float, _State]]) -> None:
        """Asks the model what follows each sequence, and adds that to its state."""
        while whole:  # A token that only marks a word's end adds no byte, and is whole at once.
            waiting, whole = {tokens: (weight, state) for tokens, weight, state in whole}, []
            for tokens, probs in self._read(list(waiting)):
                weight, state = waiting[tokens]
                state.next[END] += weight * probs[self._eos_ids].sum()
                path = _Path(tokens, weight, *self._likeliest(probs), self._skips[tokens[-1]])
                self._extend(state, path, whole)

    def _likeliest(self, probs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ranks, in order, and the probabilities of the tokens that are worth following."""
        tokens = np.flatnonzero(probs >= RAREST_TOKEN)
        tokens = tokens[self._rank[tokens] >= 0]
        if len(tokens) > MOST_TOKENS:
            tokens = tokens[np.argpartition(-probs[tokens], MOST_TOKENS)[:MOST_TOKENS]]
        ranks = np.sort(self._rank[tokens])
        self._size += 8 * len(ranks)
        return ranks, probs[self._ids[ranks]].astype(np.float32)
