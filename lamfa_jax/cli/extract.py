"""`lamfa extract`: the regex of what a Hugging Face model writes after a prompt."""

import dataclasses
from collections.abc import Sequence

from absl import flags

from lamfa_jax.checks import check_count
from lamfa_jax.cli import flag_groups, hf_flags, output
from lamfa_jax.cli.bars import progress_bars
from lamfa_jax.cli.hf_flags import HF
from lamfa_jax.cli.run_flags import EXTRACTION, PAPER, extraction_arguments
from lamfa_jax.learners.options import Options
from lamfa_jax.results.result import Result

USAGE = r"""Finds the format of a Hugging Face model's answers, and how often they break it.

usage: lamfa extract --hf_model=NAME --prompt=TEXT [FLAGS]

example: lamfa extract --hf_model=distilgpt2 --prompt='09:41\n17:05\n23:58\n06:30\n'
         lamfa extract --hf_model=HuggingFaceTB/SmolLM2-135M-Instruct --messages=chat.json

In --prompt, --system and --stop, \n is a line break, \r a carriage return, \t a tab and \\ a
backslash. --time_limit starts once the model is loaded. Flags are shown with their defaults."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Run:
    coverage: float | None = None
    max_len: int | None = None
    seed: int = 0
    out_dir: str | None = None

    def __post_init__(self) -> None:
        check_count("max_len", self.max_len, 1, optional=True)
        Options(coverage=self.coverage)


_RUN = flag_groups.Group(
    "The run",
    _Run,
    {
        "coverage": "The share of the answers that the regex should cover. By default 0.95.",
        "max_len": "The most characters in an answer. By default 160, or 1,000 for JSON.",
        "seed": "Decides the samples.",
        "out_dir": "Folder for result.json, the settings, the automaton and its diagram. "
        "By default nothing is saved.",
    },
)
GROUPS = (HF, _RUN, EXTRACTION, PAPER)


def run(values: flags.FlagValues, paths: Sequence[str]) -> int:
    """Checks all that it can before loading the model."""
    flag_groups.refuse_paths(paths)
    asked, settings = HF.build(values).arguments(), _RUN.build(values)
    arguments = extraction_arguments(values) | {"coverage": settings.coverage}
    output.check_out_dir(values, [*Result.file_names(), output.FLAGS_FILE], Result.INDEX)
    with progress_bars() as progress:
        writer, limit = hf_flags.load(values.hf_model, asked, arguments["time_limit"], progress)
        from lamfa_jax.learners.api import extract_dfa

        arguments |= {"time_limit": limit, "max_len": settings.max_len, "progress": progress}
        result = extract_dfa(None, writer, **arguments)
    rows = hf_flags.source_rows(values.hf_model, writer)
    source = {"model": values.hf_model, **asked, "stop": writer.stop}
    output.deliver(output.Outcome(result, rows, {"hf": source}), values, output.recorded(values))
    return 0
