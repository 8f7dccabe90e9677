"""Runs the grid of the LaMFA paper, and writes our tables beside the published ones.

    ./run_all.sh --languages=end0,div3 --models=lstm --seeds=0,1,2

After a kill, the same command resumes. A cell that fails is marked in the tables, and is tried
again by the next run. The exit status is then 1; it is 2 for bad input.
"""

import io
import sys
from collections.abc import Sequence
from pathlib import Path

from experiments import markdown, program
from experiments.paper import plan, records, report, runner
from experiments.paper.results import Results
from lamfa_jax.cli import runtime

_CHOOSING = {
    "languages": "Entries of experiments/paper/grid.py; by default all.",
    "models": "Entries of that file, or other presets such as gru.",
    "seeds": "Each decides the data, the training and the samples. By default 0.",
    "sgd": "Models to train by the paper's SGD as well, with the first seed. That takes about 15 "
    "minutes for lstm,gpt_tiny and hours for gpt_nano.",
    "ablations": "Models on which to ablate lamfa and auto, with the first seed.",
    "steps": "Optimiser steps in place of the recipe's, for a quick trial.",
    "shard": "I/N runs the I-th of N shares of the cells. Copy the hosts' records/ into one "
    "folder, and run --tables_only there.",
}
_PATHS = {
    "out_dir": "For the records, tables and figures; runs/paper by default. A record is reused "
    "while its settings and the release are the same, so take a new folder after changing code.",
    "checkpoint_dir": "For trained networks; by default lamfa/checkpoints in $XDG_CACHE_HOME or "
    "~/.cache. If empty, none is kept.",
    "page": "Also rewrite the marked tables of this page, and the figures that it shows.",
}


def main(args: Sequence[str]) -> int:
    parser = program.parser(__doc__)
    for name, text in (_CHOOSING | _PATHS).items():
        parser.add_argument(f"--{name}", type=int if name == "steps" else str, help=text)
    parser.add_argument("--tables_only", action="store_true", help="Use the records as they are.")
    flags = parser.parse_args(args)
    chosen = {name: value for name in _CHOOSING if (value := getattr(flags, name)) is not None}
    out_dir = _path("out_dir", "runs/paper" if flags.out_dir is None else flags.out_dir)
    page = None if flags.page is None else _path("page", flags.page)
    if page:
        markdown.open_page(page, report.REGIONS)
    if flags.tables_only and chosen:
        raise ValueError(f"--tables_only takes every record in --out_dir, so not --{min(chosen)}")
    if flags.tables_only:
        results = Results(records.load_all(out_dir))
    else:
        kept = flags.checkpoint_dir and str(_path("checkpoint_dir", flags.checkpoint_dir))
        kept = str(runtime.cache_folder() / "checkpoints") if kept is None else kept
        results = Results(runner.run(plan.make_tasks(**chosen), out_dir, kept or None))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The tables hold ± and ε.
    print(report.write(results, out_dir, page))
    return int(bool(results.failures))


def _path(flag: str, text: str) -> Path:
    if not text:
        raise ValueError(f"--{flag} needs a path")
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise ValueError(f"--{flag}={text} names a home folder that does not exist") from None


if __name__ == "__main__":
    sys.exit(program.run(main, sys.argv[1:]))
