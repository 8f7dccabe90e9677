"""Loads a Hugging Face model and its tokenizer, without running anything that came with them."""

import contextlib
import copy
import functools
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from lamfa_jax.checks import check_choice
from lamfa_jax.teachers.extras import import_extra
from lamfa_jax.teachers.huggingface.prompts import require_template
from lamfa_jax.teachers.outputs import headline

_WEIGHTS = "model.safetensors"
_INDEX = ".index.json"
_ADAPTER, _ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"  # PEFT's.
_NO_SAFETENSORS = "it has no safetensors weights; other formats can run code, so are never loaded"


def load(model: Any, tokenizer: Any, dtype: Any, device: Any, *, chat: bool) -> tuple[Any, Any]:
    """A causal model and its tokenizer. Each is given as a name, a folder or the thing itself.

    Whatever can be refused without the weights is refused before they are fetched.
    """
    torch, transformers = import_extra("torch", "hf"), import_extra("transformers", "hf")
    kind, place = _dtype(torch, dtype), _device(torch, device)
    if isinstance(model, str | os.PathLike):
        with _loading(model) as name:
            fetch = _fetcher(transformers, name, kind, place)
        tokenizer = _tokenizer(transformers, model if tokenizer is None else tokenizer, chat=chat)
        with _loading(model):
            return fetch().to(place), tokenizer
    if not isinstance(model, transformers.PreTrainedModel):
        raise ValueError(
            f"from_hf takes a name, a folder or a transformers model, not a {type(model).__name__}"
        )
    _require_causal(model.config, generates=model.can_generate())
    other_type = dtype is not None and kind not in ("auto", model.dtype)
    if other_type or (device is not None and place != model.device):
        raise ValueError(
            f"the model is loaded already, as {model.dtype} on {model.device}: "
            "dtype and device go with a name or a folder"
        )
    tokenizer = (model.name_or_path or None) if tokenizer is None else tokenizer
    return model, _tokenizer(transformers, tokenizer, chat=chat)


def _dtype(torch: Any, dtype: Any) -> Any:
    """By default float32, since most processors are slow on 16-bit weights."""
    name = str(dtype or "float32").removeprefix("torch.")
    check_choice("dtype", name, ("float32", "bfloat16", "float16", "float64", "auto"))
    return getattr(torch, name, name)


def _device(torch: Any, device: Any) -> Any:
    try:
        probe = torch.zeros(1, device="cpu" if device is None else device)
        probe.item()
    except Exception as error:  # Each backend has its own kind.
        raise ValueError(f"cannot use the device {device!r}: {headline(error)}") from error
    return probe.device


def _tokenizer(transformers: Any, tokenizer: Any, *, chat: bool) -> Any:
    if isinstance(tokenizer, str | os.PathLike):
        with _loading(tokenizer) as name:
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise ValueError("give the model's tokenizer too: from_hf(model, tokenizer, prompt=...)")
    if len(tokenizer) <= len(set(tokenizer.all_special_ids)):
        raise ValueError(f"{tokenizer.name_or_path} has no tokenizer: save one beside the model")
    if chat:
        require_template(tokenizer)
    return tokenizer


@contextlib.contextmanager
def _loading(name: str | os.PathLike[str]) -> Iterator[str]:
    try:
        yield os.fspath(name)
    except MemoryError:
        raise
    except Exception as error:  # The hub, safetensors and tokenizers each have their own kinds.
        reason = str(error).strip().partition("\n")[0]
        if "trust_remote_code" in str(error):
            reason = "it needs code from its repository, which is never run"
        elif not os.path.isdir(name) and os.fspath(name).startswith((".", "/", "~")):
            reason = "there is no such folder"
        elif os.path.isdir(name) and not {"config.json", _ADAPTER} & set(os.listdir(name)):
            reason = "the folder has no config.json; write one with save_pretrained"
        raise ValueError(f"cannot load {os.fspath(name)!r}: {reason}") from error


def _fetcher(transformers: Any, name: str, dtype: Any, device: Any) -> Callable[[], Any]:
    """Checks the model, and gives the function that loads it."""
    if transformers.utils.is_peft_available() and (about := _find(transformers, name, _ADAPTER)):
        # transformers would take a pickled adapter, and fetch its base model past these checks.
        if not _find(transformers, name, _ADAPTER_WEIGHTS):
            raise ValueError(_NO_SAFETENSORS)
        if not os.path.exists(os.path.join(name, "config.json")):  # It holds no base model.
            base = json.loads(Path(about).read_text("utf-8"))["base_model_name_or_path"]
            with _loading(base):
                fetch = _fetcher(transformers, base, dtype, device)

            def adapted() -> Any:
                (model := fetch()).load_adapter(name)
                return model

            return adapted
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    _require_causal(config, generates=True)
    _require_memory(transformers, config, dtype, device)
    return functools.partial(_fetch, transformers, name, config, dtype)


def _require_memory(transformers: Any, config: Any, dtype: Any, device: Any) -> None:
    import torch

    if getattr(config, "quantization_config", None):  # Its size is the quantizer's secret.
        return
    with torch.device("meta"):
        empty = transformers.AutoModelForCausalLM.from_config(
            copy.deepcopy(config), attn_implementation=None, trust_remote_code=False
        )
    dtype = (config.dtype or torch.float32) if dtype == "auto" else dtype
    needed, free = empty.num_parameters() * dtype.itemsize, _free_bytes(torch, device)
    if needed > free:
        raise ValueError(
            f"it is too big for memory: its weights take {needed / 1e9:,.1f} GB as "
            f"{str(dtype).removeprefix('torch.')}, and {free / 1e9:,.1f} GB are free on {device}"
            + "; dtype bfloat16 would halve that"
            * (dtype.itemsize == 4 and needed < 2 * free)
        )


def _free_bytes(torch: Any, device: Any) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    free = import_extra("psutil", "hf").virtual_memory().available
    with contextlib.suppress(OSError, ValueError):  # A container's limit, if there is one.
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return free


def _fetch(transformers: Any, name: str, config: Any, dtype: Any) -> Any:
    _require_safetensors(transformers, name, config)
    model, loaded = transformers.AutoModelForCausalLM.from_pretrained(
        name,
        trust_remote_code=False,
        use_safetensors=True,
        attn_implementation=None,  # A config may name a kernel to fetch and run.
        dtype=dtype,
        output_loading_info=True,
    )
    if missing := sorted(loaded["missing_keys"]):
        raise ValueError(f"its weights lack {missing[0]}, so it is no whole causal language model")
    return model


def _require_causal(config: Any, *, generates: bool) -> None:
    # BERT and its kin load as causal models too, though they were not trained as such.
    masked = any(name.endswith("ForMaskedLM") for name in config.architectures or ())
    if masked or config.is_encoder_decoder or not generates:
        raise ValueError(
            f"this {config.model_type} is no causal language model; "
            "use one like GPT-2, of the kind that AutoModelForCausalLM loads"
        )


def _require_safetensors(transformers: Any, name: str, config: Any) -> None:
    """`use_safetensors` is not enough: a config or an index can still point to a pickle."""
    named = getattr(config, "transformers_weights", None)
    first = named or (_WEIGHTS if _find(transformers, name, _WEIGHTS) else _WEIGHTS + _INDEX)
    files = [first]
    if first.endswith(_INDEX) and (index := _find(transformers, name, first)):
        files = list(json.loads(Path(index).read_text("utf-8"))["weight_map"].values())
    if not all(file.endswith(".safetensors") for file in files):
        raise ValueError(_NO_SAFETENSORS)


def _find(transformers: Any, name: str, file: str) -> str | None:
    return transformers.utils.cached_file(name, file, _raise_exceptions_for_missing_entries=False)
