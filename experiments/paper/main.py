"""The grid's program: run what is missing, then write the tables and figures."""

import io
import os
import pathlib
import sys
import traceback
from collections.abc import Sequence

from experiments.paper import records, report, runner
from experiments.paper.plan import FLAGS, Flags, make_tasks
from experiments.paper.results import Results
from lamfa_jax.cli import flag_groups, runtime
from lamfa_jax.cli.flag_groups import HELP_FLAGS
from lamfa_jax.cli.main import EXIT_ERROR, EXIT_INTERRUPTED

EXIT_FAILED_CELL = 1
_CHOOSING = ("languages", "models", "seeds", "sgd", "ablations", "steps", "shard")
_USAGE = """Runs the grid of the LaMFA paper, and writes our tables beside the published ones.

usage: ./run_all.sh [grid] [FLAGS]
       python -m experiments.paper [FLAGS]

example: ./run_all.sh --languages=end0,div3 --models=lstm --seeds=0,1,2"""


def main(args: Sequence[str]) -> int:
    """Returns 0, or 1 if a cell failed, or 2 for bad input. A missed target is only reported."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # The tables hold ± and ε.
    if HELP_FLAGS.intersection(args):
        print(_USAGE, flag_groups.describe([FLAGS]), sep="\n")
        return 0
    try:
        values = flag_groups.parse([FLAGS], args)
        flags = FLAGS.build(values)
        for name in _CHOOSING if flags.tables_only else ():
            if values[name].present:
                raise ValueError(f"--tables_only takes every record in --out_dir, so not --{name}")
        return _run(flags)
    except KeyboardInterrupt:
        print("grid: interrupted. The same command resumes.", file=sys.stderr)
        return EXIT_INTERRUPTED
    except (ValueError, OSError) as error:
        if os.environ.get("LAMFA_DEBUG"):
            traceback.print_exc()
        cause = str(error)
        if isinstance(error, OSError) and error.filename:
            cause = f"{error.filename}: {error.strerror}"
        print(f"grid: error: {cause}", file=sys.stderr)
        return EXIT_ERROR


def _run(flags: Flags) -> int:
    out_dir = _path("out_dir", flags.out_dir)
    page = None if flags.page is None else _path("page", flags.page)
    if page:
        report.check_page(page)
    if flags.tables_only:
        found = records.load_all(out_dir)
    else:
        found = runner.run(make_tasks(flags), out_dir, _checkpoint_dir(flags))
    results = Results(found)
    print(report.write(results, out_dir, page))
    return EXIT_FAILED_CELL if results.failures else 0


def _checkpoint_dir(flags: Flags) -> str | None:
    if flags.checkpoint_dir is None:
        return str(runtime.cache_folder() / "checkpoints")
    return str(_path("checkpoint_dir", flags.checkpoint_dir)) if flags.checkpoint_dir else None


def _path(flag: str, text: str) -> pathlib.Path:
    if not text:
        raise ValueError(f"--{flag} needs a path")
    try:
        return pathlib.Path(text).expanduser()
    except RuntimeError:
        raise ValueError(f"--{flag}={text} names a home folder that does not exist") from None
