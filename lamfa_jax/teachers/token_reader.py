"""Asks a Hugging Face model what follows many continuations of one prompt, reading each token once.

The continuations form a tree. A batch is one row that holds the tree's new tokens, with
a mask that shows each token the prompt and its own ancestors. The prompt's keys and values
are thus neither recomputed nor copied for each continuation, and nothing is padded.
"""

import collections
import inspect
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers

from lamfa_jax.teachers.outputs import ModelError
from lamfa_jax.teachers.pytorch import device_of, evaluating

Tokens = tuple[int, ...]

MAX_CACHE_BYTES = 2**29  # Keys and values of continuations; the least recently used are read anew.
_BATCH_LOGITS = 2**23
_BATCH_TOKENS = 768


class TokenReader:
    """A model that fails a trial of the tree, such as a recurrent one, reads whole rows instead."""

    def __init__(self, model: Any, prompt: Tokens) -> None:
        self._model = model
        self._prompt = prompt
        self._device = device_of(model)
        accepted = inspect.signature(model.forward).parameters
        self._selects = "logits_to_keep" in accepted
        self._cache_name = "cache" if "cache" in accepted else "past_key_values"  # By version.
        self._window = getattr(model.config.get_text_config(), "sliding_window", None) or np.inf
        self._past: list[torch.Tensor] = []  # The prompt's [H, P, D]: each layer's keys and values.
        self._cache: collections.OrderedDict[Tokens, torch.Tensor] = collections.OrderedDict()
        with evaluating(model):
            self.first_logits = self._whole_rows([()])[0].float().cpu().numpy()
            self._rows = max(1, _BATCH_LOGITS // len(self.first_logits))
            self.reads_trees = self._passes_trial()

    def read(self, continuations: Sequence[Tokens]) -> Iterator[tuple[list[Tokens], np.ndarray]]:
        """Yields batches of the non-empty continuations, with [B, V] next-token probabilities."""
        for batch, as_tree in self._batches(continuations):
            with evaluating(self._model):
                logits = self._tree(batch) if as_tree else self._whole_rows(batch)
                probs = logits.float().softmax(-1).cpu().numpy()
            if np.isnan(probs[:, 0]).any():
                raise ModelError("the model returned NaN or +inf in its logits: check its weights")
            yield batch, probs

    def _batches(self, continuations: Sequence[Tokens]) -> Iterator[tuple[list[Tokens], bool]]:
        # The tree's mask would override a sliding window.
        deepest = self._window - len(self._prompt) - 1 if self.reads_trees else 0
        batch: list[Tokens] = []
        nodes: set[Tokens] = set()
        for tokens in sorted(tokens for tokens in continuations if len(tokens) <= deepest):
            if len(batch) == self._rows or len(nodes) >= _BATCH_TOKENS:
                yield batch, True
                batch, nodes = [], set()
            batch.append(tokens)
            nodes.update(_prefixes(tokens))
        if batch:
            yield batch, True
        rest = sorted((tokens for tokens in continuations if len(tokens) > deepest), key=len)
        for length, group in itertools.groupby(rest, key=len):
            size = max(1, min(self._rows, _BATCH_TOKENS // (len(self._prompt) + length)))
            while batch := list(itertools.islice(group, size)):
                yield batch, False

    def _whole_rows(self, batch: list[Tokens]) -> torch.Tensor:
        rows = self._tensor([self._prompt + tokens for tokens in batch])
        mask = torch.ones_like(rows)
        return self._model(rows, attention_mask=mask, **self._options(None, 1)).logits[:, -1]

    def _options(self, past: Any, kept: Any) -> dict[str, Any]:
        """The model adds to the cache `past`, and may skip the logits that are not `kept`."""
        options = {"use_cache": True, self._cache_name: past}
        options = {"use_cache": False} if past is None else options
        return options | {"logits_to_keep": kept} if self._selects else options

    def _tree(self, batch: list[Tokens]) -> torch.Tensor:
        ancestors = dict.fromkeys(node for tokens in batch for node in _prefixes(tokens[:-1]))
        asked = set(batch)
        old = [node for node in ancestors if node in self._cache and node not in asked]
        new = [*batch, *(n for n in ancestors if n not in self._cache and n not in asked)]
        past = self._recall(old)
        output = self._model(
            self._tensor([[node[-1] for node in new]]),
            position_ids=self._tensor([[len(self._prompt) + len(node) - 1 for node in new]]),
            attention_mask=self._mask(old, new),
            **self._options(past, self._tensor(range(len(batch)))),
        )
        self._remember(new, past)
        return output.logits[0, : len(batch)]

    def _mask(self, old: list[Tokens], new: list[Tokens]) -> torch.Tensor:
        """[1, 1, new, prompt + old + new], to be added to the attention scores."""
        column = {node: len(self._prompt) + index for index, node in enumerate([*old, *new])}
        hidden = np.ones((len(new), len(self._prompt) + len(column)), bool)
        hidden[:, : len(self._prompt)] = False
        for row, node in enumerate(new):
            hidden[row, [column[prefix] for prefix in _prefixes(node)]] = False
        dtype = self._model.dtype
        mask = torch.from_numpy(hidden).to(self._device, dtype) * torch.finfo(dtype).min
        return mask[None, None]

    def _recall(self, nodes: list[Tokens]) -> Any:
        """A cache that holds the prompt, then the last token of each node."""
        parts = self._past
        if nodes:
            widths = [part.shape[0] * part.shape[2] for part in parts]
            stored = torch.stack([self._cache[node] for node in nodes]).split(widths, dim=1)
            parts = [
                torch.cat([part, more.reshape(len(nodes), len(part), -1).transpose(0, 1)], dim=1)
                for part, more in zip(parts, stored, strict=True)
            ]
        for node in nodes:
            self._cache.move_to_end(node)
        cache = transformers.DynamicCache()
        for layer, (keys, values) in enumerate(zip(parts[::2], parts[1::2], strict=True)):
            cache.update(keys[None], values[None], layer)
        return cache

    def _remember(self, nodes: list[Tokens], cache: Any) -> None:
        parts = [part[:, -len(nodes) :].transpose(0, 1).flatten(1) for part in _parts(cache)]
        rows = torch.cat(parts, dim=1)
        for node, row in zip(nodes, rows, strict=True):
            self._cache[node] = row.clone()  # A view would keep the whole batch alive.
        while len(self._cache) * rows[0].nbytes > MAX_CACHE_BYTES:
            self._cache.popitem(last=False)

    def _passes_trial(self) -> bool:
        """Whether a small tree, read in two batches, gives the logits of its whole rows."""
        a, b, c = np.argsort(-self.first_logits, kind="stable")[[0, 1, -1]].tolist()
        try:
            past = transformers.DynamicCache()
            self._model(self._tensor([self._prompt]), **self._options(past, 1))
            self._past = _parts(past)
            self._tree([(a,), (b, c)])
            rows: list[Tokens] = [(a, b, c), (b, c, a), (c, c, b)]
            found, expected = self._tree(rows).float(), self._whole_rows(rows).float()
        except Exception:  # Each kind of model refuses a cache or a mask in its own way.
            return False
        error = (found.log_softmax(-1) - expected.log_softmax(-1)).abs() * expected.softmax(-1)
        return bool(error.sum(-1).max() < max(1e-4, 16 * torch.finfo(self._model.dtype).eps))

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.long, device=self._device)


def _prefixes(tokens: Tokens) -> Iterator[Tokens]:
    return (tokens[:end] for end in range(1, len(tokens) + 1))


def _parts(cache: Any) -> list[torch.Tensor]:
    return [part[0] for layer in cache.layers for part in (layer.keys, layer.values)]
