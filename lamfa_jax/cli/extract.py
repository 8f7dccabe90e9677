"""`lamfa extract`: the regex of what a Hugging Face model writes after a prompt."""

import dataclasses
import os
import re
import sys
from collections.abc import Sequence
from typing import Any

from lamfa_jax.checks import check_count
from lamfa_jax.cli import flag_groups, runtime
from lamfa_jax.cli.arguments import HELP_FLAGS
from lamfa_jax.cli.bars import progress_bars
from lamfa_jax.cli.run import FLAGS_FILE
from lamfa_jax.cli.run_flags import EXTRACTION, PAPER
from lamfa_jax.data.lines import LineError, decode_lines
from lamfa_jax.results import records, storage
from lamfa_jax.results.result import Result
from lamfa_jax.results.summary import format_rows
from lamfa_jax.teachers.extras import import_extra

MAX_PROMPT = 100_000  # Characters in a file.
_SHOWN_PROMPT = 40
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\"}
_USAGE = r"""Extracts the automaton of what a Hugging Face model writes after a prompt.

usage: lamfa extract --hf_model=NAME --prompt=TEXT [FLAGS]

example: lamfa extract --hf_model=distilgpt2 --prompt='09:41\n17:05\n23:58\n06:30\n'

In --prompt and --stop, \n is a line break, \r a carriage return, \t a tab and \\ a backslash.
Flags are shown with their defaults."""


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


REQUEST = flag_groups.Group(
    "The model and the run",
    Request,
    {
        "hf_model": "A causal language model's name on the hub, or its folder.",
        "prompt": "The text before every word.",
        "prompt_file": "Lines to put before --prompt, each with a line break after it.",
        "stop": "A word ends before this, or at the end-of-text token. If empty, only there.",
        "max_len": "The most characters in a word. By default, a few more than most words have.",
        "seed": "Decides the samples.",
        "out_dir": "Folder for result.json, the settings, the automaton and its diagram. "
        "By default nothing is saved.",
    },
)
GROUPS = (REQUEST, EXTRACTION, PAPER)


def main(args: Sequence[str]) -> int:
    """Checks all that it can before loading the model, and prints the result before saving it."""
    if HELP_FLAGS.intersection(args):
        print(_USAGE, flag_groups.describe(GROUPS), sep="\n")
        return 0
    values = flag_groups.parse(GROUPS, args)
    request = REQUEST.build(values)
    arguments = dataclasses.asdict(EXTRACTION.build(values, seed=request.seed))
    paper = PAPER.build(values)
    if arguments["method"] != "auto":
        arguments["paper"] = paper
    elif paper != PAPER.settings():
        raise ValueError("the --paper_ flags need --method=lamfa or --method=kmeans")
    prompt = "" if request.prompt_file is None else read_prompt(request.prompt_file)
    prompt += unescaped(request.prompt or "")
    if request.out_dir is not None:
        storage.check_writable(request.out_dir, [FLAGS_FILE])

    result = _extract(request, prompt, arguments)
    shown = "..." * (len(prompt) > _SHOWN_PROMPT) + repr(prompt[-_SHOWN_PROMPT:])
    rows = [("model", request.hf_model), ("prompt", f"{shown} ({len(prompt):,} characters)")]
    try:
        print(result.summary(), format_rows(rows), sep="\n", flush=True)
    finally:  # A closed pipe must not cost the files.
        if request.out_dir is not None:
            given = {name: values[name].value for name in sorted(values) if name != "out_dir"}
            files = {FLAGS_FILE: records.dumps(records.encode(given))}
            source = {"model": request.hf_model, "prompt": prompt, "stop": unescaped(request.stop)}
            storage.save_result(result, request.out_dir, files, {"hf": source})
            print(format_rows([("saved", request.out_dir)]))
    return 0


def unescaped(text: str) -> str:
    """The text with its four escapes replaced. Any other backslash stands for itself."""
    return re.sub(r"\\([nrt\\])", lambda match: _ESCAPES[match[1]], text)


def read_prompt(path: str) -> str:
    """A file's lines, each ended by one line break, whatever the encoding and the editor."""
    lines, size = [], 0
    with open(path, "rb") as stream:
        try:
            for number, line in decode_lines(stream, None)[1]:
                lines.append(line + "\n")
                if (size := size + len(line) + 1) > MAX_PROMPT:
                    raise LineError(number, f"past the limit of {MAX_PROMPT:,} characters")
        except LineError as error:
            reason = re.sub(r", or \w+ --encoding", "", str(error))  # There is no such flag here.
            raise ValueError(f"{path}, {reason}") from error
    while lines and lines[-1].isspace():  # Unseen in an editor, they would change what follows.
        lines.pop()
    if not lines:
        raise ValueError(f"{path} is empty; for an empty prompt, write --prompt=")
    return "".join(lines)


def _extract(request: Request, prompt: str, arguments: dict[str, Any]) -> Result:
    if not os.environ.get("LAMFA_DEBUG"):
        os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    with progress_bars() as progress:
        progress("loading", 0, 1)
        runtime.start_jax()
        from lamfa_jax.learners.api import extract_dfa  # These two import JAX.
        from lamfa_jax.teachers.huggingface import from_hf

        if not sys.stderr.isatty():
            import_extra("transformers", "hf").logging.disable_progress_bar()
        params, model = from_hf(request.hf_model, prompt=prompt, stop=unescaped(request.stop))
        return extract_dfa(params, model, max_len=request.max_len, progress=progress, **arguments)
