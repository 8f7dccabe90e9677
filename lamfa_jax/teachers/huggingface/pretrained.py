"""Loads a Hugging Face model and its tokenizer, without running anything that came with them."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lamfa_jax.teachers.extras import import_extra

_WEIGHTS = "model.safetensors"
_INDEX = ".index.json"
_ADAPTER, _ADAPTER_WEIGHTS = "adapter_config.json", "adapter_model.safetensors"  # PEFT's.
_NO_SAFETENSORS = "it has no safetensors weights; other formats can run code, so are never loaded"


def load(model: Any, tokenizer: Any) -> tuple[Any, Any]:
    """A causal model and its tokenizer. Each is given as a name, a folder or the thing itself."""
    import_extra("torch", "hf")
    transformers = import_extra("transformers", "hf")
    if isinstance(model, str | os.PathLike):
        tokenizer = model if tokenizer is None else tokenizer
        with _loading(model) as name:
            model = _load_model(transformers, name)
    if not isinstance(model, transformers.PreTrainedModel):
        raise ValueError(
            f"from_hf takes a name, a folder or a transformers model, not a {type(model).__name__}"
        )
    _require_causal(model.config, generates=model.can_generate())
    tokenizer = (model.name_or_path or None) if tokenizer is None else tokenizer
    if isinstance(tokenizer, str | os.PathLike):
        with _loading(tokenizer) as name:
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, trust_remote_code=False)
    if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
        raise ValueError("give the model's tokenizer too: from_hf(model, tokenizer, prompt=...)")
    if len(tokenizer) <= len(set(tokenizer.all_special_ids)):
        raise ValueError(f"{tokenizer.name_or_path} has no tokenizer: save one beside the model")
    return model, tokenizer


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


def _load_model(transformers: Any, name: str) -> Any:
    if transformers.utils.is_peft_available() and (about := _find(transformers, name, _ADAPTER)):
        # transformers would take a pickled adapter, and fetch its base model past these checks.
        if not _find(transformers, name, _ADAPTER_WEIGHTS):
            raise ValueError(_NO_SAFETENSORS)
        if not os.path.exists(os.path.join(name, "config.json")):  # It holds no base model.
            base = json.loads(Path(about).read_text("utf-8"))["base_model_name_or_path"]
            with _loading(base):
                model = _load_model(transformers, base)
            model.load_adapter(name)
            return model
    config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    _require_causal(config, generates=True)
    _require_safetensors(transformers, name, config)
    model, loaded = transformers.AutoModelForCausalLM.from_pretrained(
        name,
        trust_remote_code=False,
        use_safetensors=True,
        attn_implementation=None,  # A config may name a kernel to fetch and run.
        dtype="float32",  # Most processors are slow on 16-bit weights.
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
