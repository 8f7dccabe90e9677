"""Our GPT in PyTorch, and the sampling loop that a user of PyTorch would write for it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from experiments.speed.measuring import Work
from lamfa_jax.models.tokens import END, START

_BATCH = 1_000
_SAME_LOGITS = 1e-3


def sampling(
    params: Any, heads: int, max_len: int, tokens: np.ndarray, logits: np.ndarray, count: int
) -> Work:
    """`logits` are those of our GPT on `tokens`."""
    model = TorchGPT(params, heads)
    error = np.abs(model.logits(model.features(torch.tensor(tokens))).numpy() - logits).max()
    if not error < _SAME_LOGITS:
        raise ValueError(f"the PyTorch copy is another model: its logits are {error:.2g} off")
    return Work(lambda: sample(model, count, max_len)[1], lambda kept: f"{len(kept):,} prefixes")


class TorchGPT:
    """Takes the parameters of `lamfa_jax.models.gpt.GPT`, as NumPy arrays."""

    def __init__(self, params: Mapping[str, Any], heads: int) -> None:
        self._params, self._heads = _tensors(params["params"]), heads

    def features(self, tokens: torch.Tensor) -> torch.Tensor:
        """[B, T, D] for rows that begin with the start token."""
        params, (batch, length) = self._params, tokens.shape
        x = params["embed"]["embedding"][tokens] + params["positions"]["embedding"][:length]
        for index in range(sum(name.startswith("block_") for name in params)):
            block = params[f"block_{index}"]
            mixed = _dense(block["qkv"], _norm(block["attention_norm"], x))
            mixed = mixed.view(batch, length, 3, self._heads, -1)
            query, key, value = mixed.permute(2, 0, 3, 1, 4)
            attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
            x = x + _dense(block["attention_out"], attended.transpose(1, 2).reshape(x.shape))
            hidden = _dense(block["mlp_in"], _norm(block["mlp_norm"], x))
            x = x + _dense(block["mlp_out"], functional.gelu(hidden, approximate="tanh"))
        return _norm(params["final_norm"], x)

    def logits(self, features: torch.Tensor) -> torch.Tensor:
        return _dense(self._params["head"], features)


@torch.inference_mode()
def sample(model: TorchGPT, count: int, max_len: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Words [count, max_len + 1], padded with the end token, and every prefix's features [N, D].

    Each step reads the prefixes anew, as minGPT's `generate` does. Finished strings leave the
    batch, and only the last position goes through the head.
    """
    generator = torch.Generator().manual_seed(0)
    words, kept = torch.full((count, max_len + 1), END), []
    for rows in torch.arange(count).split(_BATCH):
        tokens = torch.full((len(rows), 1), START)
        for position in range(max_len + 1):
            kept.append(model.features(tokens)[:, -1].clone())
            drawn = torch.multinomial(model.logits(kept[-1]).softmax(-1), 1, generator=generator)
            words[rows, position] = drawn[:, 0]
            going = drawn[:, 0] != END
            rows, tokens = rows[going], torch.cat([tokens, drawn], dim=1)[going]
            if not len(rows):
                break
    return words, torch.cat(kept)


def _tensors(tree: Any) -> Any:
    if isinstance(tree, Mapping):
        return {name: _tensors(branch) for name, branch in tree.items()}
    return torch.tensor(tree)


def _dense(params: Mapping[str, torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    return functional.linear(x, params["kernel"].T, params.get("bias"))


def _norm(params: Mapping[str, torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    return functional.layer_norm(x, x.shape[-1:], params["scale"], params["bias"], eps=1e-6)
