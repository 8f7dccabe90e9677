"""Asks a Hugging Face model what follows many continuations of one prompt, reading each token once.

The continuations form a tree. A batch is one row that holds the tree's new tokens, with
a mask that shows each token the prompt and its own ancestors. The prompt's keys and values
are thus neither recomputed nor copied for each continuation, and nothing is padded.

That is exact only while a model goes by the mask and the positions alone. Many do so just up to
some length: a window, chunked attention, a switch of RoPE. So each tree that reaches further
than those before it is checked against the model's own reading of one row, and after one
mismatch the model is given whole rows only.
"""

import collections
import inspect
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import transformers

from lamfa_jax.devices import says_out_of_memory
from lamfa_jax.teachers.deadline import checkpoint
from lamfa_jax.teachers.outputs import ModelError, headline
from lamfa_jax.teachers.pytorch import device_of, evaluating

Tokens = tuple[int, ...]

_BATCH_LOGITS = 2**23
_BATCH_TOKENS = 768
_FIRST_PROBE, _PROBE_WIDTH = 16, 1_024
_ROUNDING = 1e-4  # Of a token's log-probability, on average, in float32.


class TokenReader:
    def __init__(self, model: Any, prompt: Tokens, room: float, cache_bytes: int = 2**30) -> None:
        """`room` tokens fit after the prompt.

        Past `cache_bytes` of keys and values, the least recently used tokens are read anew.
        """
        self._model, self._cache_bytes = model, cache_bytes
        self._prompt = prompt
        self._device = device_of(model)
        accepted = inspect.signature(model.forward).parameters
        self._selects = "logits_to_keep" in accepted
        self._cache_name = "cache" if "cache" in accepted else "past_key_values"  # By version.
        self._past: list[torch.Tensor] = []  # The prompt's [H, P, D]: each layer's keys and values.
        self._cache: collections.OrderedDict[Tokens, torch.Tensor] = collections.OrderedDict()
        self._deepest: float = 0  # The most tokens after the prompt that a tree may have.
        self._checked: list[tuple[int, int]] = []  # The depth of each tree, and its other nodes.
        self._probes, self._room = True, room
        self.calls = self.tokens_read = 0
        with evaluating(model):
            self._first = _finite(self._try_trees())
        self.size = self._first.shape[1]  # Of a row of logits.
        self._rows = max(1, _BATCH_LOGITS // self.size)

    @property
    def reads_trees(self) -> bool:
        return self._deepest > 0

    def logits(self, rows: Sequence[Tokens]) -> Iterator[tuple[list[Tokens], torch.Tensor]]:
        """Yields batches of distinct continuations, with the [B, V] logits of what is next."""
        if () in rows:
            yield [()], self._first
        for batch, as_tree in self._batches([tokens for tokens in rows if tokens]):
            checkpoint()
            with evaluating(self._model):
                logits = self._checked_tree(batch) if as_tree else self._whole_rows(batch)
            if logits is None:
                yield from self.logits(batch)
            else:
                yield batch, _finite(logits)

    def _batches(self, continuations: Sequence[Tokens]) -> Iterator[tuple[list[Tokens], bool]]:
        deepest = self._deepest
        batch: list[Tokens] = []
        nodes: set[Tokens] = set()
        for tokens in sorted(tokens for tokens in continuations if len(tokens) <= deepest):
            if len(batch) == self._rows or len(nodes) >= _BATCH_TOKENS + len(tokens):
                yield sorted(batch, key=len), True
                batch, nodes = [], set()
            batch.append(tokens)
            nodes.update(_prefixes(tokens))
        if batch:
            yield sorted(batch, key=len), True
        rest = sorted((tokens for tokens in continuations if len(tokens) > deepest), key=len)
        for length, group in itertools.groupby(rest, key=len):
            size = max(1, min(self._rows, _BATCH_TOKENS // (len(self._prompt) + length)))
            while batch := list(itertools.islice(group, size)):
                yield batch, False

    def _whole_rows(self, batch: list[Tokens]) -> torch.Tensor:
        rows = self._tensor([self._prompt + tokens for tokens in batch])
        try:
            output = self._call(
                rows, attention_mask=torch.ones_like(rows), use_cache=False, **self._keeping(1)
            )
        except (RuntimeError, IndexError) as error:
            if says_out_of_memory(error):
                raise
            raise ModelError(
                f"the model failed on rows of {rows.shape[1]} tokens ({headline(error)}): "
                "if they pass its context, shorten the prompt or lower max_len"
            ) from error
        return output.logits[:, -1].float()

    def _call(self, rows: torch.Tensor, **arguments: Any) -> Any:
        self.calls, self.tokens_read = self.calls + 1, self.tokens_read + rows.numel()
        return self._model(rows, **arguments)

    def _one_row(self, tokens: Tokens, cache: Any) -> torch.Tensor:
        """[1, V] as `generate` would read them, with the model's own mask and positions."""
        output = self._call(self._tensor([tokens]), **self._using(cache), **self._keeping(1))
        return output.logits[:, -1].float()

    def _keeping(self, last: int) -> dict[str, int]:
        """Lets the model skip all logits but those of the `last` tokens."""
        return {"logits_to_keep": last} if self._selects else {}

    def _using(self, cache: Any) -> dict[str, Any]:
        return {self._cache_name: cache, "use_cache": True}

    def _try_trees(self) -> torch.Tensor:
        """Makes a cache of the prompt, reads a small tree in two batches, and gives [1, V] logits.

        Prompts that share no token leave nothing to cache, nor any logits but their number.
        """
        if not self._prompt:
            self._deepest = 0
            return self._whole_rows([(0,)])
        try:
            cache = transformers.DynamicCache(config=self._model.config)
            window = min(getattr(layer, "sliding_window", math.inf) for layer in cache.layers)
            first = self._one_row(self._prompt, cache)
            self._past = _parts(cache)
        except Exception:  # Each kind of model refuses a cache in its own way.
            return self._whole_rows([()])
        self._deepest = window - len(self._prompt) - 1  # The tree's mask would override a window.
        a, b, c = first[0].argsort(descending=True, stable=True)[[0, 1, -1]].tolist()
        for rows in ([(a,), (b, c)], [(a, b, c), (b, c, a), (c, c, b)]):
            self._checked_tree(
                list(dict.fromkeys(row[: int(min(self._deepest, 3))] for row in rows))
            )
        return first

    def _checked_tree(self, batch: list[Tokens]) -> torch.Tensor | None:
        """The logits after continuations in rising length, or None if trees turn out wrong."""
        if not self.reads_trees:
            return None
        depth = len(batch[-1])
        others = len({node for tokens in batch for node in _prefixes(tokens)}) - depth
        if self._probes and self._checked and not self._is_checked(depth, others):
            self._probe(batch[-1])
        try:
            logits = self._tree(batch)
            if self._is_checked(depth, others) or self._check(batch[-1], others, logits[-1]):
                return logits
        except Exception:  # A mask of this shape, or this many columns.
            pass
        self._deepest = 0
        return None

    def _is_checked(self, depth: int, others: int) -> bool:
        return any(depth <= deep and others <= wide for deep, wide in self._checked)

    def _check(self, row: Tokens, others: int, logits: torch.Tensor) -> bool:
        """The first check vouches for the cache, so the others need not read the prompt again."""
        own = (self._one_row(row, self._recall([])) if self._checked else self._whole_rows([row]))[
            0
        ]
        gaps = (logits.log_softmax(-1) - own.log_softmax(-1)).abs().nan_to_num()
        if agrees := gaps @ own.softmax(-1) < max(
            _ROUNDING, 16 * torch.finfo(self._model.dtype).eps
        ):
            self._checked.append((len(row), others))
        return bool(agrees)

    def _probe(self, row: Tokens) -> None:
        """Checks a tree twice as deep, and wide with hidden columns, which spares many checks."""
        row = (row * _FIRST_PROBE)[
            : int(min(max(2 * len(row), _FIRST_PROBE), self._deepest, self._room))
        ]
        kept, self._cache = self._cache, collections.OrderedDict()
        try:
            for part in dict.fromkeys([row[:1], row[:-1] or row]):  # Keys may go stale.
                self._tree([part])
            self._probes = self._check(row, _PROBE_WIDTH, self._tree([row], _PROBE_WIDTH)[-1])
        except Exception:
            self._probes = False
        finally:
            self._cache = kept

    def _tree(self, batch: list[Tokens], hidden: int = 0) -> torch.Tensor:
        ancestors = dict.fromkeys(node for tokens in batch for node in _prefixes(tokens[:-1]))
        asked = set(batch)
        old = [node for node in ancestors if node in self._cache and node not in asked]
        new = [*(n for n in ancestors if n not in self._cache and n not in asked), *batch]
        cache = self._recall(old, hidden)
        output = self._call(
            self._tensor([[node[-1] for node in new]]),
            position_ids=self._tensor([[len(self._prompt) + len(node) - 1 for node in new]]),
            attention_mask=self._mask(old + [()] * hidden, new),
            **self._using(cache),
            **self._keeping(len(batch)),
        )
        self._remember(new, cache)
        return output.logits[0, -len(batch) :].float()

    def _mask(self, old: list[Tokens], new: list[Tokens]) -> torch.Tensor:
        """[1, 1, new, prompt + old + new], to be added to the attention scores."""
        column = {node: len(self._prompt) + index for index, node in enumerate([*old, *new])}
        hidden = np.ones((len(new), len(self._prompt) + len(old) + len(new)), bool)
        hidden[:, : len(self._prompt)] = False
        for row, node in enumerate(new):
            hidden[row, [column[prefix] for prefix in _prefixes(node)]] = False
        dtype = self._model.dtype
        mask = torch.from_numpy(hidden).to(self._device, dtype) * torch.finfo(dtype).min
        return mask[None, None]

    def _recall(self, nodes: list[Tokens], hidden: int = 0) -> Any:
        """A cache that holds the prompt, the last token of each node, then `hidden` zeros."""
        parts = self._past
        if nodes:
            widths = [part.shape[0] * part.shape[2] for part in parts]
            stored = torch.stack([self._cache[node] for node in nodes]).split(widths, dim=1)
            parts = [
                torch.cat([part, more.reshape(len(nodes), len(part), -1).transpose(0, 1)], dim=1)
                for part, more in zip(parts, stored, strict=True)
            ]
        parts = [torch.nn.functional.pad(x, (0, 0, 0, hidden)) if hidden else x for x in parts]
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
        while len(self._cache) * rows[0].nbytes > self._cache_bytes:
            self._cache.popitem(last=False)

    def _tensor(self, values: Any) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.long, device=self._device)


def _finite(logits: torch.Tensor) -> torch.Tensor:
    if not logits.amax(-1).isfinite().all():
        raise ModelError("the model returned NaN or +inf in its logits: check its weights")
    return logits


def _prefixes(tokens: Tokens) -> Iterator[Tokens]:
    return (tokens[:end] for end in range(1, len(tokens) + 1))


def _parts(cache: Any) -> list[torch.Tensor]:
    return [part[0] for layer in cache.layers for part in (layer.keys, layer.values)]
