"""The adapter for PyTorch modules."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lamfa_jax.teachers.extras import import_extra
from lamfa_jax.teachers.language_model import LanguageModel, Output


def from_torch(
    module: Any,
    *,
    symbols: Sequence[str | None],
    bos_id: int | None,
    eos_id: int | Sequence[int] | None,
    context: int | None = None,
) -> tuple[Any, LanguageModel]:
    """`(params, apply_fn)` of a PyTorch module, which runs on its own device and in its own type.

    `module(tokens [B, T])` returns logits `[B, T, V]`: alone, as `.logits`, or first in a
    tuple. A second item `[B, T, D]` is taken as features, and anything else, such as a
    recurrent state or a loss, is ignored. The other arguments are those of `LanguageModel`.
    """
    torch = import_extra("torch", "torch")
    if not isinstance(module, torch.nn.Module):
        raise ValueError(f"from_torch takes a torch.nn.Module, not a {type(module).__name__}")
    model = LanguageModel(
        functools.partial(_apply, torch, {}),
        symbols=symbols,
        bos_id=bos_id,
        eos_id=eos_id,
        context=context,
        jittable=False,
        flops_per_token=flops_per_token(module),
    )
    return module, model


def flops_per_token(module: Any) -> float:
    """One multiplication and one addition for each weight."""
    return 2.0 * sum(weights.numel() for weights in module.parameters())


def device_of(module: Any) -> Any:
    """Where the module's first layer is."""
    tensors = itertools.chain(module.parameters(), module.buffers())
    return next((tensor.device for tensor in tensors), "cpu")


@contextlib.contextmanager
def evaluating(module: Any) -> Iterator[None]:
    """Turns dropout and gradients off, then gives each submodule its own mode back."""
    training = [part for part in module.modules() if part.training]
    try:
        if training:
            module.eval()
        with import_extra("torch", "torch").no_grad():
            yield
    finally:
        for part in training:
            part.training = True


def _apply(torch: Any, known: dict[str, bool], module: Any, tokens: np.ndarray) -> Output:
    rows = torch.tensor(np.asarray(tokens), dtype=torch.long, device=device_of(module))
    with evaluating(module):
        logits, second = _parts(module(rows))
        if "features" not in known:
            # A recurrent state [layers, B, D] looks like features whenever B = T.
            sample = second if second is None else _parts(module(rows[:1, :1].repeat(3, 1)))[1]
            known["features"] = getattr(sample, "shape", ())[:-1] == (3, 1)
    if not torch.is_tensor(logits):
        return logits  # The caller says what was expected.
    return (_to_numpy(logits), _to_numpy(second)) if known["features"] else _to_numpy(logits)


def _parts(output: Any) -> tuple[Any, Any]:
    if isinstance(output, Mapping):
        return output.get("logits", output), None
    if isinstance(output, tuple | list) and not hasattr(output, "logits"):
        return output[0], output[1] if len(output) > 1 else None
    return getattr(output, "logits", output), None


def _to_numpy(tensor: Any) -> np.ndarray:
    """Keeps a 16-bit type, which tells the checks how much rounding to expect."""
    tensor = tensor.detach().cpu()
    if str(tensor.dtype) == "torch.bfloat16":
        from jax.numpy import bfloat16  # NumPy has no such type of its own.

        return tensor.float().numpy().astype(bfloat16)
    return tensor.numpy()
