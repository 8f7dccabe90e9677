"""`from_hf`: a model, its tokenizer and its prompts, as a writer of answers."""

import dataclasses
import itertools
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

from lamfa_jax.checks import check_time_limit
from lamfa_jax.teachers.huggingface import prompts
from lamfa_jax.teachers.huggingface.decoding import Decoding
from lamfa_jax.teachers.huggingface.pretrained import load
from lamfa_jax.teachers.huggingface.token_bytes import Spelling, token_bytes
from lamfa_jax.teachers.huggingface.writer import Start, Writer
from lamfa_jax.teachers.vocabulary import Framing

_CONTEXT_NAMES = ("max_position_embeddings", "max_seq_len", "max_target_positions")
MAX_STOP_LENGTH = 32


def from_hf(
    model: Any,
    tokenizer: Any = None,
    *,
    prompt: str | Sequence[str] | None = None,
    chat: bool = False,
    system: str | None = None,
    messages: Sequence[Mapping[str, str]] | Sequence[Sequence[Mapping[str, str]]] | None = None,
    stop: str | None = None,
    temperature: float = 1.0,
    top_k: int | None = None,
    top_p: float | None = None,
    dtype: Any = None,
    device: Any = None,
    time_limit: float | None = None,
) -> tuple[None, Writer]:
    """`(params, apply_fn)` of what a causal model writes after a prompt, or answers in a chat.

    Args:
      model: A name on the hub, a folder, or a loaded model on any device and of any type.
        Only safetensors weights are loaded, and no code from the repository is run.
      tokenizer: The same three kinds. By default, that of the model's name or folder.
      prompt: The text before every answer, which may end within a token or in a space. In a chat,
        the user's last turn. With a list of them, the answers are pooled.
      chat: Whether to use the tokenizer's chat template. `messages` implies it.
      system: A chat's first turn.
      messages: A conversation, as `{"role": ..., "content": ...}` for each turn, or a list of
        conversations. If the last turn is the assistant's, the model goes on with it.
      stop: An answer ends before this string, or at one of the model's end tokens. By default
        a line break, or in a chat none.
      temperature: As in `generate`, like the next two, but 0 is greedy. The model's own
        generation config is not consulted.
      top_k: By default, no limit.
      top_p: By default, no limit.
      dtype: The type to load the weights as: "float32" (the default), "bfloat16", "float16" or
        "auto", which is the one that they were saved in.
      device: Where to load them, such as "cuda:0". By default, the CPU.
      time_limit: Seconds for the sample that chooses the alphabet, if a method needs one.
    """
    asked = prompts.gather(prompt, messages, system, chat=chat)
    chat = not isinstance(asked[0], str)
    stop = "\n" * (not chat) if stop is None else stop
    prompts.check_text("stop", stop)
    if len(stop) > MAX_STOP_LENGTH:
        raise ValueError(f"stop has {len(stop)} characters, and the most is {MAX_STOP_LENGTH}")
    decoding = Decoding(temperature=temperature, top_k=top_k, top_p=top_p)
    check_time_limit(time_limit)
    model, tokenizer = load(model, tokenizer, dtype, device, chat=chat)
    from lamfa_jax.teachers.huggingface.token_reader import TokenReader  # It imports PyTorch.

    began, size = time.monotonic(), model.get_input_embeddings().weight.shape[0]
    eos_ids, spelling = _end_tokens(model, tokenizer, chat=chat), token_bytes(tokenizer, size)
    framings = [_framing(tokenizer, one, eos_ids, stop) for one in asked]
    context = _context(model)
    starts = [_start(x, y.lead, spelling, context) for x, y in zip(asked, framings, strict=True)]
    columns = zip(*(start.tokens for start in starts), strict=False)
    shared = tuple(x[0] for x in itertools.takewhile(lambda x: len(set(x)) == 1, columns))
    reader = TokenReader(model, shared, context - len(shared))
    return None, Writer(
        reader=reader,
        starts=[dataclasses.replace(x, tokens=x.tokens[len(shared) :]) for x in starts],
        spelling=spelling._replace(texts=(spelling.texts + [b""] * reader.size)[: reader.size]),
        framing=dataclasses.replace(
            framings[0], eos_ids=tuple(token for token in eos_ids if token < reader.size)
        ),
        stop=stop,
        decoding=decoding,
        chat=chat,
        examples=prompts.examples(asked, stop),
        weights=sum(weights.numel() for weights in model.parameters()),
        accelerated=model.device.type != "cpu",
        seconds=time.monotonic() - began,
        alphabet_seconds=time_limit,
    )


def _framing(tokenizer: Any, prompt: prompts.Prompt, ends: tuple[int, ...], stop: str) -> Framing:
    if isinstance(prompt, str):
        first, tokens = prompts.plain_tokens(tokenizer, prompt)
    else:
        first, tokens = None, prompts.chat_tokens(tokenizer, prompt)
    return Framing(first, ends, tuple(tokens), (), stop)


def _end_tokens(model: Any, tokenizer: Any, *, chat: bool) -> tuple[int, ...]:
    configured = getattr(model.generation_config, "eos_token_id", None)
    ids = [tokenizer.eos_token_id, *(configured if isinstance(configured, list) else [configured])]
    ids += prompts.end_of_turn(tokenizer) if chat else []
    return tuple(sorted({token for token in ids if token is not None}))


def _start(
    prompt: prompts.Prompt, tokens: tuple[int, ...], spelling: Spelling, context: float
) -> Start:
    if max(tokens) >= (size := len(spelling.texts)):
        raise ValueError(f"the tokenizer gives the id {max(tokens)}, but the model has {size} ids")
    if len(tokens) >= context:
        raise ValueError(
            f"the prompt takes {len(tokens):,} tokens, and the model's context holds {context:,}: "
            "shorten the prompt"
        )
    last, skip, begun = spelling.texts[tokens[-1]], int(spelling.skips[tokens[-1]]), b""
    if isinstance(prompt, str):
        lost = prompt.endswith(" ") and not last.endswith(b" ")
        if lost and any(text.startswith(b" ") for text in spelling.texts):  # The next token's.
            begun = b" "
        elif last and len(tokens) > 1 and not prompt.endswith("\n"):
            # Its last token may be the start of a longer one: " " of " 12", "20" of "2024".
            tokens, begun = tokens[:-1], last
    opens = not prompt if isinstance(prompt, str) else prompt[-1]["role"] != "assistant"
    drops, room = opens and spelling.drops_first_space, context - len(tokens)
    return Start(prompts.title(prompt), tokens, room, begun, len(begun) or skip, drops)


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
