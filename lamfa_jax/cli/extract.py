"""`lamfa extract`: the regex of what a Hugging Face model writes after a prompt."""

import dataclasses
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

from absl import flags

from lamfa_jax.checks import check_count
from lamfa_jax.cli import flag_groups, output, runtime
from lamfa_jax.cli.bars import progress_bars
from lamfa_jax.cli.run_flags import EXTRACTION, PAPER, extraction_arguments
from lamfa_jax.progress import Progress
from lamfa_jax.results.result import Result
from lamfa_jax.results.summary import Row
from lamfa_jax.teachers.extras import import_extra

MAX_PROMPT = 100_000  # Characters in a file.
_SHOWN_PROMPT = 40
_ALPHABET_SHARE, _LEAST_SHARE = 0.25, 0.1  # Of --time_limit.
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\"}
USAGE = r"""Extracts the automaton of what a Hugging Face model writes after a prompt.

usage: lamfa extract --hf_model=NAME --prompt=TEXT [FLAGS]

example: lamfa extract --hf_model=distilgpt2 --prompt='09:41\n17:05\n23:58\n06:30\n'

In --prompt and --stop, \n is a line break, \r a carriage return, \t a tab and \\ a backslash.
--time_limit starts once the model is loaded. Flags are shown with their defaults."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """The settings that are not those of `Options`."""

    hf_model: str | None = None
    prompt: str | None = None
    prompt_file: str | None = None
    stop: str = r"\n"
    max_len: int | None = None
    seed: int = 0
    out_dir: str | None = None

    def __post_init__(self) -> None:
        if not self.hf_model:
            raise ValueError("name a model, as in --hf_model=distilgpt2")
        if self.prompt is None and self.prompt_file is None:
            raise ValueError("give --prompt=TEXT or --prompt_file=FILE; --prompt= is an empty one")
        if self.max_len is not None:
            check_count("max_len", self.max_len, 1)

    def whole_prompt(self) -> str:
        lines = "" if self.prompt_file is None else read_prompt(self.prompt_file)
        return lines + unescaped(self.prompt or "")


REQUEST = flag_groups.Group(
    "The model and the run",
    Request,
    {
        "hf_model": "A causal language model's name on the hub, or its folder.",
        "prompt": "The text before every word.",
        "prompt_file": "Lines to put before --prompt, each with a line break after it and no "
        f"escapes, up to {MAX_PROMPT:,} characters. Blank lines at the end are dropped.",
        "stop": "A word ends before this, or at the end-of-text token. If empty, only there.",
        "max_len": "The most characters in a word. By default, a few more than most words have.",
        "seed": "Decides the samples.",
        "out_dir": "Folder for result.json, the settings, the automaton and its diagram. "
        "By default nothing is saved.",
    },
)
GROUPS = (REQUEST, EXTRACTION, PAPER)


def run(values: flags.FlagValues, paths: Sequence[str]) -> int:
    """Checks all that it can before loading the model."""
    flag_groups.refuse_paths(paths)
    request, arguments = REQUEST.build(values), extraction_arguments(values)
    prompt = request.whole_prompt()
    output.check_out_dir(values, [*Result.file_names(), output.FLAGS_FILE], Result.INDEX)
    with progress_bars() as progress:
        params, model, limit = load(request, prompt, arguments["time_limit"], progress)
        from lamfa_jax.learners.api import extract_dfa

        arguments |= {"time_limit": limit, "max_len": request.max_len, "progress": progress}
        result = extract_dfa(params, model, **arguments)
    rows = source_rows(request, prompt)
    source = {"model": request.hf_model, "prompt": prompt, "stop": unescaped(request.stop)}
    output.deliver(output.Outcome(result, rows, {"hf": source}), values, output.recorded(values))
    return 0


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


def source_rows(request: Request, prompt: str) -> list[Row]:
    shown = "..." * (len(prompt) > _SHOWN_PROMPT) + repr(prompt[-_SHOWN_PROMPT:])
    return [("model", f"{request.hf_model}"), ("prompt", f"{shown} ({len(prompt):,} characters)")]


def load(request: Request, prompt: str, limit: float, progress: Progress) -> tuple[Any, Any, float]:
    """Starts JAX, and gives `(params, apply_fn)` and what is left of the time `limit`."""
    if not os.environ.get("LAMFA_DEBUG"):
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    progress("loading", 0, 1)
    runtime.start_jax()
    from lamfa_jax.teachers.huggingface import from_hf

    if not sys.stderr.isatty():
        import_extra("transformers", "hf").logging.disable_progress_bar()
    stop, share = unescaped(request.stop), _ALPHABET_SHARE * limit
    params, model = from_hf(request.hf_model, prompt=prompt, stop=stop, time_limit=share)
    # If one slow call has used up the time, the work still needs some to give an answer.
    return params, model, max(limit - model.seconds, _LEAST_SHARE * limit)
