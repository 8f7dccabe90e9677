"""The CPU time and memory that it takes to read a file of sequences, in each format.

python -m experiments.reading [--sequences=200000] [--against=ANOTHER_CHECKOUT]

Each file is read in a process of its own, and the time includes whatever reading it imports.
Peak memory is read from /proc, so this needs Linux.
Sequences have 10 to 30 random events of 14, so nearly all are distinct and repeats save nothing.
"""

import argparse
import datetime
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from experiments import markdown

_READ = """
import json, re, sys, time
from lamfa_jax.data.reading import Reading
from lamfa_jax.data.sequences import read_sequences
began = time.process_time()
words = read_sequences(sys.argv[1], Reading(**json.loads(sys.argv[2]))).words
cpu = time.process_time() - began
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(json.dumps([cpu, peak / 1024, sum(map(len, words))]))
"""
_LOG = {"column": "event", "group_by": "id"}

Case = tuple[str, Iterable[str], dict[str, str]]  # The first line, the others, and the flags.


def cases(words: Sequence[list[str]]) -> dict[str, Case]:
    """By the name of the file."""
    start, numbered = datetime.datetime(2024, 1, 1), list(enumerate(words))
    timed = (
        f"{start + datetime.timedelta(seconds=n + step)},{n},{event}"
        for n, word in numbered
        for step, event in enumerate(word)
    )
    return {
        "lines.txt": ("", map(" ".join, words), {}),
        "lists.jsonl": ("", map(json.dumps, words), {}),
        "pautomac.txt": (f"{len(words)} 14", (f"{len(w)} {' '.join(w)}" for w in words), {}),
        "table.csv": ("id,s", (f"{n},{' '.join(w)}" for n, w in numbered), {"column": "s"}),
        "log.csv": ("id,event", (f"{n},{event}" for n, w in numbered for event in w), _LOG),
        "timed_log.csv": ("time,id,event", timed, _LOG),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sequences", type=int, default=200_000)
    parser.add_argument("--against", type=Path, help="Another checkout, to measure in turns.")
    args, rng = parser.parse_args(), random.Random(0)
    events = [f"e{n}" for n in range(14)]
    words = [rng.choices(events, k=rng.randint(10, 30)) for _ in range(args.sequences)]
    roots = [Path(__file__).parents[1], *filter(None, [args.against])]
    columns = ["File", "Here", "Against"][: 1 + len(roots)]
    markdown.show(f"Reading {len(words):,} sequences", columns)
    for name, (header, rows, flags) in cases(words).items():
        with tempfile.TemporaryDirectory() as folder:
            with open(path := Path(folder, name), "w") as file:
                file.writelines(f"{row}\n" for part in ([header], rows) for row in part)
            cells = []
            for root in roots:
                command = [sys.executable, "-c", _READ, str(path), json.dumps(flags)]
                cpu, megabytes, symbols = json.loads(subprocess.check_output(command, cwd=root))
                if symbols != sum(map(len, words)):
                    raise RuntimeError(f"{root} misread {name}")
                cells.append(f"{cpu:.2f} CPU s, {megabytes:.0f} MB")
        markdown.show_row([name, *cells])


if __name__ == "__main__":
    main()
