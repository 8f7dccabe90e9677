"""Times whole programs with empty caches, of this source tree or of another version's."""

import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from experiments.speed.measuring import duration

OURS = Path(__file__).parents[2]
COLUMNS = ("run", "median (range)", "times the first row")
# It keeps to what every release has.
_FIRST_EXTRACTION = """import sys, time
from lamfa_jax import extract_dfa
from lamfa_jax.models.api import load
trained = load(sys.argv[1])
model, named = trained.apply_fn, {}
if sys.argv[2] == "False":
    model, named = model.apply, {x: getattr(model, x) for x in ("symbols", "bos_id", "eos_id")}
began = time.perf_counter()
extract_dfa(trained.params, model, **named)
print(time.perf_counter() - began)"""


def first_extraction(source: Path, folder: Path, cache: bool) -> float:
    """Seconds, once the network in `folder` is loaded."""
    return float(_together(source, [["-c", _FIRST_EXTRACTION, str(folder), str(cache)]]))


def lamfa_run(source: Path, flags: Sequence[str], processes: int = 1) -> float:
    """Seconds until the last process has ended. Several meet over loopback."""
    commands = [["-m", "experiments.main", *flags]]
    if processes > 1:
        with socket.create_server(("127.0.0.1", 0)) as free:
            team = [f"--coordinator=127.0.0.1:{free.getsockname()[1]}"]
        team += [f"--num_processes={processes}"]
        commands = [[*commands[0], *team, f"--process_id={i}"] for i in range(processes)]
    began = time.perf_counter()
    _together(source, commands)
    return time.perf_counter() - began


def rows(runs: Mapping[str, Callable[[], float]], turns: int) -> Iterator[list[str]]:
    """The runs take turns, so that a slow spell falls on all."""
    series = list(zip(*([run() for run in runs.values()] for _ in range(turns)), strict=True))
    for name, seconds in zip(runs, series, strict=True):
        spread = [duration(f(seconds)) for f in (statistics.median, min, max)]
        ratio = statistics.median(seconds) / statistics.median(series[0])
        yield [name, "{} ({} – {})".format(*spread), f"{ratio:.2f}"]


def _together(source: Path, commands: list[list[str]]) -> str:
    """What the first of some Python processes prints."""
    with tempfile.TemporaryDirectory() as cache:
        env = {k: v for k, v in os.environ.items() if "COMPILATION_CACHE" not in k}
        env |= {"XDG_CACHE_HOME": cache, "PYTHONPATH": str(source.absolute())}
        started = [
            subprocess.Popen([sys.executable, "-P", *command], env=env, stdout=subprocess.PIPE)
            for command in commands
        ]
        printed = [process.communicate()[0].decode() for process in started]
    if any(process.returncode for process in started):
        raise ValueError(f"a run of the version in {source} failed")
    return printed[0]
