"""The adapter for Hugging Face causal language models."""

import math
from typing import Any

import numpy as np
import scipy.special

from lamfa_jax.teachers.byte_model import ByteModel
from lamfa_jax.teachers.characters import CharacterModel, TextModel
from lamfa_jax.teachers.language_model import LanguageModel
from lamfa_jax.teachers.outputs import ModelError
from lamfa_jax.teachers.pilot import Pilot
from lamfa_jax.teachers.pretrained import load
from lamfa_jax.teachers.pytorch import flops_per_token
from lamfa_jax.teachers.token_bytes import drops_first_space, token_bytes
from lamfa_jax.teachers.vocabulary import Framing

MAX_STOP_LENGTH = 32


def from_hf(
    model: Any, tokenizer: Any = None, *, prompt: str, stop: str = "\n"
) -> tuple[None, LanguageModel]:
    """`(params, apply_fn)` of the characters that a causal model writes after `prompt`.

    Args:
      model: A name on the hub, a folder, or a loaded model on any device and of any type.
        Only safetensors weights are loaded, and no code from the repository is run.
      tokenizer: The same three kinds. By default, that of the model's name or folder.
      prompt: The text before every word. It may end within a token, or in a space.
      stop: A word ends before this string, or at the model's end-of-text token.
        If empty, only that token ends it.
    """
    _check_texts(prompt, stop)
    model, tokenizer = load(model, tokenizer)
    framing = _framing(model, tokenizer, prompt)
    byte_model = _byte_model(model, tokenizer, prompt, framing)
    pilot = Pilot(byte_model, stop.encode())
    if not (symbols := pilot.symbols):
        raise ModelError("after this prompt the model always stops at once: change prompt or stop")
    return None, TextModel(
        CharacterModel(byte_model, stop.encode(), symbols).logits,
        symbols=(*symbols, None, None, None),
        eos_id=len(symbols),
        bos_id=len(symbols) + 1,
        jittable=False,
        flops_per_token=flops_per_token(model),
        max_len=pilot.max_len,
        stop=stop,
        framing=framing,
    )


def _check_texts(prompt: str, stop: str) -> None:
    for name, text in (("prompt", prompt), ("stop", stop)):
        if not isinstance(text, str):
            raise ValueError(f"{name} must be a string, not {text!r:.60}")
        if text.encode(errors="ignore").decode() != text:
            raise ValueError(f"{name} is not valid Unicode: check the encoding that it came in")
    if len(stop) > MAX_STOP_LENGTH:
        raise ValueError(f"stop has {len(stop)} characters, and the most is {MAX_STOP_LENGTH}")


def _byte_model(model: Any, tokenizer: Any, prompt: str, framing: Framing) -> ByteModel:
    from lamfa_jax.teachers.token_reader import TokenReader  # That module imports PyTorch.

    tokens = framing.lead
    size = model.get_input_embeddings().weight.shape[0]
    if max(tokens) >= size:
        raise ValueError(f"the tokenizer gives the id {max(tokens)}, but the model has {size} ids")
    context = getattr(model.config.get_text_config(), "max_position_embeddings", None)
    context = context if context and context > 0 else math.inf
    if len(tokens) >= context:
        raise ValueError(
            f"the prompt takes {len(tokens):,} tokens, and the model's context holds {context:,}: "
            "shorten the prompt"
        )
    spelled = token_bytes(tokenizer, size)
    # The prompt's last token may be the start of a longer one: " " of " 12", "20" of "2024".
    begun = spelled[tokens[-1]] if len(tokens) > 1 and not prompt.endswith("\n") else b""
    lead = tokens[:-1] if begun else tokens
    reader = TokenReader(model, lead)
    logits = reader.first_logits
    if np.isnan(logits).any() or np.isposinf(logits).any():
        raise ModelError("the model returned NaN or +inf in its logits: check its weights")
    spelled = (spelled + [b""] * len(logits))[: len(logits)]
    eos_ids = [token for token in framing.eos_ids if token < len(logits)]
    byte_model = ByteModel(reader.read, spelled, eos_ids, room=context - len(lead))
    agrees = np.array([text.startswith(begun) for text in spelled])
    probs = scipy.special.softmax(np.where(agrees, logits, -np.inf))
    if not prompt and drops_first_space(tokenizer, spelled):
        spaced = np.array([text.startswith(b" ") for text in spelled])
        byte_model.start([(probs * spaced, 1), (probs * ~spaced, 0)])
    else:
        byte_model.start([(probs, len(begun))])
    return byte_model


def _framing(model: Any, tokenizer: Any, prompt: str) -> Framing:
    """The prompt's tokens, after a start token if one is usual, and never before an end token."""
    tokens = tokenizer.encode(prompt, add_special_tokens=False, verbose=False)
    start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    if not tokens and start is None:
        raise ValueError("the tokenizer has no start token, so the prompt must not be empty")
    usual = tokenizer.encode(prompt, verbose=False)[:1] == [start] != tokens[:1]
    configured = getattr(model.generation_config, "eos_token_id", None)
    ids = [tokenizer.eos_token_id, *(configured if isinstance(configured, list) else [configured])]
    eos_ids = tuple(sorted({token for token in ids if token is not None}))
    return Framing(start if usual or not tokens else None, eos_ids, tuple(tokens), assumed=())
