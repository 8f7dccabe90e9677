"""What the experiments' programs share: lists in flags, errors without a traceback, and costs."""

import argparse
import collections
import contextlib
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

COSTS = ("seconds", "of CPU", "peak MB")
_MEASURED_LAMFA = """import sys, time
from experiments.program import peak_bytes
from lamfa_jax.cli.main import main
status = main(sys.argv[1:])
print(time.process_time(), peak_bytes(), file=sys.stderr)
sys.exit(status > 1)"""


def parser(doc: str | None, tables: Collection[str] = ()) -> argparse.ArgumentParser:
    formatter = argparse.RawDescriptionHelpFormatter
    flags = argparse.ArgumentParser(description=doc, formatter_class=formatter, allow_abbrev=False)
    if tables:
        add_list(flags, "--tables", tables)
    return flags


def listed(text: str) -> list[str]:
    return list(dict.fromkeys(item.strip() for item in text.split(",")))


def at_least(least: float) -> Callable[[str], Any]:
    """The type of a flag that takes a number like `least`, and no smaller."""

    def number(text: str) -> float:
        if not (value := type(least)(text)) >= least:
            raise argparse.ArgumentTypeError(f"must be at least {least}, not {text}")
        return value

    return number


def add_list(flags: argparse.ArgumentParser, name: str, choices: Collection[str]) -> None:
    """A flag that takes some of `choices`, with commas between them, and by default all."""

    def parse(text: str) -> list[str]:
        if set(listed(text)) - set(choices):
            raise argparse.ArgumentTypeError(f"takes some of {', '.join(choices)}, not {text!r}")
        return listed(text)

    flags.add_argument(name, type=parse, default=list(choices), help=",".join(choices))


def run(main: Callable[[Sequence[str]], int | None], args: Sequence[str]) -> int:
    """The exit status: that of `main`, or 2 for bad input, or 130 after Ctrl-C."""
    try:
        return main(args) or 0
    except KeyboardInterrupt as interrupt:
        print("interrupted.", *getattr(interrupt, "__notes__", ()), file=sys.stderr)
        return 130
    except (OSError, ValueError, ModuleNotFoundError) as error:
        if os.environ.get("LAMFA_DEBUG"):
            raise
        hint = "; install lamfa-jax[benchmark]" * isinstance(error, ModuleNotFoundError)
        print(f"error: {error}{hint}", file=sys.stderr)
        return 2


def data_folder(data_dir: Path | None, name: str) -> Path:
    if data_dir is None or not (data_dir / name).is_dir():
        raise ValueError(f"this table needs --data_dir, with a folder {name}/ in it")
    return data_dir / name


@contextlib.contextmanager
def kept_or_temporary(folder: Path | None) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as temporary:
        yield (folder or Path(temporary)).expanduser().absolute()


def cost_of_lamfa(*args: object) -> list[str]:
    """The seconds, CPU seconds and peak megabytes of the command, in a process of its own."""
    began, command = time.monotonic(), [sys.executable, "-c", _MEASURED_LAMFA, *map(str, args)]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    if done.returncode:
        raise ValueError(f"lamfa {args[0]} failed:\n{done.stderr}")
    cpu, peak = map(float, done.stderr.split()[-2:])
    return [f"{time.monotonic() - began:.1f}", f"{cpu:.1f}", f"{peak / 1e6:,.0f}"]


def peak_bytes() -> int:
    """The most memory that this process has held."""
    if sys.platform == "linux":  # There `ru_maxrss` starts at the size of the parent process.
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def machine() -> str:
    import jax

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    text, kind = f"{cores} CPU core{'s' * (cores != 1)}", jax.devices()[0].device_kind
    return text if kind == "cpu" else f"{text} and {jax.device_count()} × {kind}"


class StageClock:
    """Pass it as `progress=`. The time from one report to the next goes to the former's stage."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = collections.defaultdict(float)
        self._last: tuple[str, float] | None = None

    def __call__(self, stage: str, done: int, total: int) -> None:
        now = time.perf_counter()
        if self._last:
            self.seconds[self._last[0]] += now - self._last[1]
        self._last = stage, now
