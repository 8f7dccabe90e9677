"""`from_hf`: a model, its tokenizer and a prompt, as a model of the characters that follow."""

import math
import time
from typing import Any

import numpy as np
import scipy.special

from lamfa_jax.checks import check_time_limit
from lamfa_jax.teachers.huggingface.alphabet import choose_alphabet
from lamfa_jax.teachers.huggingface.byte_model import ByteModel
from lamfa_jax.teachers.huggingface.characters import CharacterModel
from lamfa_jax.teachers.huggingface.pretrained import load
from lamfa_jax.teachers.huggingface.token_bytes import token_bytes
from lamfa_jax.teachers.language_model import TextModel
from lamfa_jax.teachers.outputs import ModelError
from lamfa_jax.teachers.pytorch import flops_per_token
from lamfa_jax.teachers.vocabulary import Framing

_CONTEXT_NAMES = ("max_position_embeddings", "max_seq_len", "max_target_positions")
MAX_STOP_LENGTH = 32


def from_hf(
    model: Any,
    tokenizer: Any = None,
    *,
    prompt: str,
    stop: str = "\n",
    time_limit: float | None = None,
) -> tuple[None, TextModel]:
    """`(params, apply_fn)` of the characters that a causal model writes after `prompt`.

    Args:
      model: A name on the hub, a folder, or a loaded model on any device and of any type.
        Only safetensors weights are loaded, and no code from the repository is run.
      tokenizer: The same three kinds. By default, that of the model's name or folder.
      prompt: The text before every word. It may end within a token, or in a space.
      stop: A word ends before this string, or at the model's end-of-text token.
        If empty, only that token ends it.
      time_limit: Seconds, once the model is loaded, for the sample that chooses its alphabet
        and its longest word. By default there is no limit.
    """
    _check_texts(prompt, stop)
    check_time_limit(time_limit)
    model, tokenizer = load(model, tokenizer)
    start = time.monotonic()
    end = start + (time_limit or math.inf)
    framing = _framing(model, tokenizer, prompt, stop)
    byte_model = _byte_model(model, tokenizer, prompt, framing)
    symbols, max_len = choose_alphabet(byte_model, stop.encode(), lambda: time.monotonic() > end)
    if not symbols:
        raise ModelError("after this prompt the model always stops at once: change prompt or stop")
    return None, TextModel(
        CharacterModel(byte_model, stop.encode(), symbols).logits,
        symbols=(*symbols, None, None, None),
        eos_id=len(symbols),
        bos_id=len(symbols) + 1,
        jittable=False,
        flops_per_token=flops_per_token(model),
        max_len=max_len,
        stop=stop,
        framing=framing,
        seconds=time.monotonic() - start,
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
    from lamfa_jax.teachers.huggingface.token_reader import TokenReader  # It imports PyTorch.

    tokens, context = framing.lead, _context(model)
    size = model.get_input_embeddings().weight.shape[0]
    if max(tokens) >= size:
        raise ValueError(f"the tokenizer gives the id {max(tokens)}, but the model has {size} ids")
    if len(tokens) >= context:
        raise ValueError(
            f"the prompt takes {len(tokens):,} tokens, and the model's context holds {context:,}: "
            "shorten the prompt"
        )
    spelling = token_bytes(tokenizer, size)
    last, skip = spelling.texts[tokens[-1]], spelling.skips[tokens[-1]]
    has_spaces = any(text.startswith(b" ") for text in spelling.texts)
    if prompt.endswith(" ") and not last.endswith(b" ") and has_spaces:  # It is the next token's.
        lead, begun = tokens, b" "
    elif last and len(tokens) > 1 and not prompt.endswith("\n"):
        # The prompt's last token may be the start of a longer one: " " of " 12", "20" of "2024".
        lead, begun = tokens[:-1], last
    else:
        lead, begun = tokens, b""
    reader = TokenReader(model, lead)
    logits = reader.first_logits
    texts = (spelling.texts + [b""] * len(logits))[: len(logits)]
    eos_ids = [token for token in framing.eos_ids if token < len(logits)]
    room = context - len(lead)
    byte_model = ByteModel(reader.read, spelling._replace(texts=texts), eos_ids, room)
    agrees = np.array([text.startswith(begun) for text in texts])
    probs = scipy.special.softmax(np.where(agrees, logits, -np.inf))
    if not prompt and spelling.drops_first_space:
        spaced = np.array([text.startswith(b" ") for text in texts])
        byte_model.start([(probs * spaced, 1), (probs * ~spaced, 0)])
    else:
        byte_model.start([(probs, len(begun) or skip)])
    return byte_model


def _context(model: Any) -> float:
    """The most tokens in a row. RoBERTa and its kin number positions from after the padding's."""
    config = model.config.get_text_config(decoder=True)
    stated = [getattr(config, name, None) or 0 for name in _CONTEXT_NAMES]
    stated += [
        table.num_embeddings - table.padding_idx - 1
        for name, table in model.named_modules()
        if name.endswith("position_embeddings") and getattr(table, "padding_idx", None) is not None
    ]
    return min((size for size in stated if size > 0), default=math.inf)


def _framing(model: Any, tokenizer: Any, prompt: str, stop: str) -> Framing:
    """The ids that the tokenizer gives the prompt, less those that it adds after a whole text."""
    tokens = tokenizer.encode(prompt, add_special_tokens=False, verbose=False)
    starts = _start_tokens(tokenizer)
    if tokens[: len(starts)] == starts:  # The prompt spells them out itself.
        starts = []
    if not starts and not tokens:
        starts = [i for i in (tokenizer.bos_token_id, tokenizer.eos_token_id) if i is not None][:1]
        if not starts:
            raise ValueError("the tokenizer has no start token, so the prompt must not be empty")
    configured = getattr(model.generation_config, "eos_token_id", None)
    ids = [tokenizer.eos_token_id, *(configured if isinstance(configured, list) else [configured])]
    eos_ids = tuple(sorted({token for token in ids if token is not None}))
    return Framing(starts[0] if starts else None, eos_ids, (*starts[1:], *tokens), (), stop)


def _start_tokens(tokenizer: Any) -> list[int]:
    """Those that it puts before a text, which need not be its BOS: XGLM's is `</s>`."""
    special = set(tokenizer.all_special_ids)
    for token in range(len(tokenizer)):
        text = tokenizer.decode([token])
        bare = tokenizer.encode(text, add_special_tokens=False)
        if bare and not special.intersection(bare):
            whole = tokenizer.encode(text)
            return whole[: whole.index(bare[0])]
    return []
