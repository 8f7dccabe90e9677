"""The adapter for PyTorch modules."""

import contextlib
import inspect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lamfa_jax.teachers.deadline import checkpoint
from lamfa_jax.teachers.extras import import_extra
from lamfa_jax.teachers.language_model import LanguageModel, Output
from lamfa_jax.teachers.outputs import ModelError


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
    tuple. A second item `[B, T, D]`, or a list of them by layer, is taken as features, and
    anything else, such as a recurrent state or a loss, is ignored. Logits of the last position
    alone, `[B, 1, V]` or `[B, V]`, will do too. The other arguments are those of `LanguageModel`.
    """
    torch = import_extra("torch", "torch")
    if isinstance(module, torch.export.ExportedProgram):
        module = module.module()
    if not isinstance(module, torch.nn.Module):
        raise ValueError(f"from_torch takes a torch.nn.Module, not a {type(module).__name__}")
    _require_any_shape(torch, module)
    model = LanguageModel(
        _Forward(torch),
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
    """Turns dropout and gradients off, and afterwards leaves the module as it was.

    A module's own `train` may change its weights, as LoRA layers merge theirs, or freeze them.
    So the modes are restored through `train`, and then the weights and buffers, which that gives
    back only up to rounding.
    """
    modes = [(part, part.training) for part in module.modules() if hasattr(part, "training")]
    changing = (part for part, training in modes if training and _has_own_train(part))
    weights = {id(x): x for part in changing for x in (*part.parameters(), *part.buffers())}
    saved = [(tensor, tensor.data.clone(), tensor.requires_grad) for tensor in weights.values()]
    try:
        _set_modes([(part, False) for part, _ in modes])
        with import_extra("torch", "torch").no_grad():
            yield
    finally:
        _set_modes(modes)
        for tensor, values, learns in saved:
            tensor.data.copy_(values)
            tensor.requires_grad_(learns)


def _has_own_train(part: Any) -> bool:
    return not part.train.__module__.startswith(("torch.", "transformers."))


def _set_modes(modes: list[tuple[Any, bool]]) -> None:
    """Parents come first, since `train` also sets all that is below them."""
    for part, training in modes:
        if part.training != training:
            with contextlib.suppress(NotImplementedError):  # Exported, in one mode for good.
                part.train(training)
            part.training = training


def _require_any_shape(torch: Any, module: Any) -> None:
    """`torch.export` fixes every size that it is not told to leave free."""
    exported = isinstance(module, torch.fx.GraphModule)
    for node in module.graph.find_nodes(op="placeholder") if exported else ():
        shape = getattr(node.meta.get("val"), "shape", ())
        if any(type(size) is int for size in shape):
            raise ModelError(
                f"the module was exported for tokens of the fixed shape {list(shape)}: export it "
                "with dynamic_shapes=[{0: Dim.DYNAMIC, 1: Dim.DYNAMIC}], or pass the module itself"
            )


class _Forward:
    """The `apply` of a module. Its first calls show what the module returns."""

    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._has_features: bool | None = None
        self._last_only = False

    def __call__(self, module: Any, tokens: np.ndarray) -> Output:
        torch = self._torch
        rows = torch.tensor(np.asarray(tokens), dtype=torch.long, device=device_of(module))
        with evaluating(module):
            if not self._last_only:
                logits, second = _parts(module(rows))
                if not torch.is_tensor(logits):
                    return logits  # The caller says what was expected.
                self._last_only = logits.shape[:-1] in (rows.shape[:1], (len(rows), 1))
                self._last_only &= logits.shape[:-1] != rows.shape
            if self._last_only:
                return _to_numpy(self._every_position(module, rows))
            if self._has_features is None:
                # A recurrent state [layers, B, D] looks like features whenever B = T.
                other = second if second is None else _parts(module(rows[:1, :1].repeat(3, 2)))[1]
                layers = other if isinstance(other, tuple | list) else [other]
                self._has_features = {getattr(x, "shape", ())[:-1] for x in layers} == {(3, 2)}
        if not self._has_features:
            return _to_numpy(logits)
        several = isinstance(second, tuple | list)
        return _to_numpy(logits), list(map(_to_numpy, second)) if several else _to_numpy(second)

    def _every_position(self, module: Any, rows: Any) -> Any:
        """nanoGPT and its heirs give them all when asked for a loss. Others read each prefix."""
        if "targets" in inspect.signature(module.forward).parameters:
            logits, _ = _parts(module(rows, targets=self._torch.zeros_like(rows)))
            if logits.shape[:-1] == rows.shape:
                return logits
        columns = []
        for end in range(1, rows.shape[1] + 1):
            checkpoint()
            columns.append(_parts(module(rows[:, :end].contiguous()))[0].reshape(len(rows), -1))
        return self._torch.stack(columns, dim=1)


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
