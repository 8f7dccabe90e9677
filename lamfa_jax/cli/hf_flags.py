"""The flags that name a Hugging Face model and what to ask it, for `extract` and `audit`."""

import dataclasses
import json
import os
import re
import sys
from typing import Any

from lamfa_jax.cli import flag_groups, runtime
from lamfa_jax.progress import Progress
from lamfa_jax.results.summary import Row, counted
from lamfa_jax.teachers.extras import import_extra

MAX_PROMPT = 100_000  # Characters in a file.
_SHOWN_PROMPT = 40
_LEAST_SHARE = 0.1  # Of --time_limit.
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    hf_model: str | None = None
    prompt: str | None = None
    prompt_file: str | None = None
    prompts: str | None = None
    chat: bool = False
    system: str | None = None
    messages: str | None = None
    stop: str | None = None
    temperature: float = 1.0
    top_k: int | None = None
    top_p: float | None = None
    dtype: str = "float32"
    device: str = "cpu"

    def __post_init__(self) -> None:
        if not self.hf_model:
            raise ValueError("name a model, as in --hf_model=distilgpt2")
        if {self.prompt, self.prompt_file, self.prompts, self.messages} == {None}:
            raise ValueError(
                "give --prompt=TEXT, or a file as --prompt_file, --prompts or --messages; "
                "--prompt= is an empty one"
            )
        if self.system is not None and not self.chat and self.messages is None:
            raise ValueError("--system needs --chat")

    def arguments(self) -> dict[str, Any]:
        """The keywords of `from_hf`, with the files read."""
        lead = "" if self.prompt_file is None else read_prompt(self.prompt_file)
        prompt: Any = lead + unescaped(self.prompt or "")
        if self.prompts is not None:
            if self.prompt is not None and "{}" not in self.prompt:
                raise ValueError("with --prompts, --prompt must hold {} where each of them goes")
            frame = "{}" if self.prompt is None else unescaped(self.prompt)
            prompt = [lead + frame.replace("{}", text) for text in read_prompts(self.prompts)]
        elif self.prompt is None:
            is_chat = self.chat or self.messages is not None  # A turn has no closing line break.
            prompt = None if self.prompt_file is None else prompt.removesuffix("\n" * is_chat)
        texts = {name: getattr(self, name) for name in ("system", "stop")}
        same = ("chat", "temperature", "top_k", "top_p", "dtype", "device")
        return {
            "prompt": prompt,
            "messages": None if self.messages is None else read_messages(self.messages),
            **{name: text and unescaped(text) for name, text in texts.items()},
            **{name: getattr(self, name) for name in same},
        }


HF = flag_groups.Group(
    "A Hugging Face model",
    Request,
    {
        "hf_model": "A causal language model's name on the hub, or its folder.",
        "prompt": "The text before every answer. In a chat, the user's last turn.",
        "prompt_file": "Lines to put before --prompt, each with a line break after it and no "
        f"escapes, up to {MAX_PROMPT:,} characters. Blank lines at the end are dropped.",
        "prompts": "A file of several prompts, one to a line with the escapes of --prompt, or as "
        "JSON strings. Each takes the place of {} in --prompt, if that is given.",
        "chat": "Ask through the tokenizer's chat template.",
        "system": "The chat's system turn.",
        "messages": 'A JSON file of a conversation: [{"role": ..., "content": ...}, ...]. With one '
        "on each line, there are several. It implies --chat.",
        "stop": r"An answer ends before this, or at an end token. By default \n; in a chat, none.",
        "temperature": "As in generate, like the next two. 0 is greedy.",
        "top_k": "By default, no limit.",
        "top_p": "By default, no limit.",
        "dtype": "float32, bfloat16, float16, or auto for the type that the weights were saved in.",
        "device": "Where PyTorch runs the model, such as cuda:0.",
    },
)


def unescaped(text: str) -> str:
    """The text with its four escapes replaced. Any other backslash stands for itself."""
    return re.sub(r"\\([nrt\\])", lambda match: _ESCAPES[match[1]], text)


def read_prompt(path: str) -> str:
    """A file's lines, each ended by one line break, whatever the encoding and the editor."""
    lines = [line + "\n" for line in flag_groups.read_lines(path)]
    if sum(map(len, lines)) - 1 > MAX_PROMPT:
        raise ValueError(f"{path} is past the limit of {MAX_PROMPT:,} characters")
    while lines and lines[-1].isspace():  # Unseen in an editor, they would change what follows.
        lines.pop()
    if not lines:
        raise ValueError(f"{path} is empty; for an empty prompt, write --prompt=")
    return "".join(lines)


def read_prompts(path: str) -> list[str]:
    if path.lower().endswith((".json", ".jsonl")):
        found = [x.get("prompt", x) if isinstance(x, dict) else x for x in _json_items(path)]
        if wrong := [x for x in found if not isinstance(x, str)]:
            raise ValueError(
                f"{path} must hold strings, not {wrong[0]!r:.60}; conversations go in --messages"
            )
    else:
        found = [unescaped(line) for line in flag_groups.read_lines(path) if line.strip()]
    if not found:
        raise ValueError(f"{path} holds no prompt")
    return found


def read_messages(path: str) -> list[Any]:
    """Turns or conversations, which may each stand under the key "messages"."""
    return [x.get("messages", x) if isinstance(x, dict) else x for x in _json_items(path)]


def _json_items(path: str) -> list[Any]:
    """The values that follow each other in a file or, if it is one list, its items."""
    text, values, at = "\n".join(flag_groups.read_lines(path)), [], 0
    try:
        while start := re.compile(r"\S").search(text, at):
            value, at = json.JSONDecoder().raw_decode(text, start.start())
            values.append(value)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from error
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def load(
    name: str, arguments: dict[str, Any], limit: float, progress: Progress
) -> tuple[Any, float]:
    """Gives the `apply_fn`, and what is left of the time `limit`."""
    if not os.environ.get("LAMFA_DEBUG"):
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    progress("loading", 0, 1)
    runtime.start_jax()
    from lamfa_jax.teachers.huggingface import from_hf

    if not sys.stderr.isatty():
        import_extra("transformers", "hf").logging.disable_progress_bar()
    _, writer = from_hf(name, **arguments)
    # If one slow call has used up the time, the work still needs some to give an answer.
    return writer, max(limit - writer.seconds, _LEAST_SHARE * limit)


def source_rows(name: str, writer: Any) -> list[Row]:
    text = writer.starts[0].title
    shown = "..." * (len(text) > _SHOWN_PROMPT) + repr(text[-_SHOWN_PROMPT:])
    shown += f" ({counted(len(writer.framing.lead), 'token')}{', as a chat' * writer.chat})"
    more = f", and {len(writer.starts) - 1:,} more" * (len(writer.starts) > 1)
    return [("model", name), ("prompt", shown + more)]
