"""Times us and each peer on the same work. The peers come with the extra `lamfa-jax[benchmark]`.

    python -m experiments.speed --tables=lloyd,peak
    python -m experiments.speed --checkpoint_dir=FOLDER --page=runs/speed.md
    python -m experiments.speed --tables=cold,command --baseline=SOURCE_OF_ANOTHER_VERSION

Every row is a new process, with JAX's compile cache off and each library at its default number of
threads. Imports and loading come before the first call. Memory is the process's peak.
"""

import dataclasses
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np

from experiments import markdown, program
from experiments.speed import commands, measuring, ours, peers
from experiments.speed.measuring import Job, isolated

LANGUAGES = ("parity0", "mdY")
_LLOYD_STEPS, _STATES_K = 20, 48
_HOSTS_RUNS = (
    "--dataset=mdY --model=lstm --restarts=0",
    "--dataset=mdY --model=gpt_nano --batch_size=1000 --steps=50 --restarts=0",
)


@dataclasses.dataclass(frozen=True)
class Setup:
    network: Callable[[str], Path]  # The folder of a language's trained GPT-nano.
    scratch: Path
    repeats: int
    sources: Mapping[str, Path]  # Of the versions to compare, ours last.

    def table(self, jobs: Mapping[str, Job]) -> str:
        return markdown.table(measuring.COLUMNS, measuring.rows(jobs, self.repeats))

    def in_turns(self, runs: Mapping[str, Callable[[], float]]) -> str:
        return markdown.table(commands.COLUMNS, commands.rows(runs, self.repeats))


def machine(setup: Setup) -> str:
    return f"Measured on {isolated(program.machine)}."


def sampling(setup: Setup) -> str:
    """10,000 strings from GPT-nano, with the features of every prefix."""
    from experiments.speed import torch_gpt

    jobs: dict[str, Job] = {}
    for language in LANGUAGES:
        weights = isolated(ours.weights, folder := setup.network(language))
        jobs[f"{language}, ours"] = partial(ours.sampling, folder)
        jobs[f"{language}, PyTorch loop"] = partial(torch_gpt.sampling, *weights)
    return setup.table(jobs)


def lloyd(setup: Setup) -> str:
    """20 Lloyd steps from the same centres, on 200,000 normal points of 48 dimensions; k = 64."""
    points = np.random.default_rng(0).standard_normal((ours.POINTS, ours.WIDTH), np.float32)
    np.save(file := setup.scratch / "normal.npy", points)
    jobs = {
        "ours": ours.lloyd_steps,
        "scikit-learn": peers.sklearn_kmeans,
        "faiss": peers.faiss_kmeans,
    }
    return setup.table(
        {name: partial(job, file, ours.K, _LLOYD_STEPS) for name, job in jobs.items()}
    )


def hidden_states(setup: Setup) -> str:
    """k = 48 on the prefixes of 10,000 strings, seeding included. We get each distinct one once."""
    jobs: dict[str, Job] = {}
    for language in LANGUAGES:
        folder, file = setup.network(language), setup.scratch / f"{language}.npy"
        isolated(ours.save_hidden_states, folder, file)
        jobs[f"{language}, ours"] = partial(ours.clustering, folder, file, _STATES_K)
        jobs[f"{language}, scikit-learn"] = partial(peers.sklearn_kmeans, file, _STATES_K)
        jobs[f"{language}, faiss"] = faiss = partial(peers.faiss_kmeans, file, _STATES_K)
        jobs[f"{language}, faiss on its default subsample"] = partial(faiss, subsample=True)
    return setup.table(jobs)


def extraction(setup: Setup) -> str:
    """`extract_dfa` on GPT-nano. The plain start is a jitted sampling loop, then scikit-learn."""
    dates, parity = setup.network("mdY"), setup.network("parity0")
    jobs: dict[str, Job] = {
        "mdY, plain start": partial(ours.plain_start, dates, _STATES_K),
        "mdY, ours": partial(ours.extraction, dates, cache=False),
        "parity0, ours": partial(ours.extraction, parity, cache=False),
        "parity0, ours, with the model's cache": partial(ours.extraction, parity),
    }
    return setup.table(jobs)


def cold(setup: Setup) -> str:
    """A process's first `extract_dfa` on mdY: from a plain function, then with its cache."""
    run, sources = partial(commands.first_extraction, folder=setup.network("mdY")), setup.sources
    return "\n\n".join(
        setup.in_turns({name: partial(run, x, cache=cache) for name, x in sources.items()})
        for cache in (False, True)
    )


def command(setup: Setup) -> str:
    """The README's first command, training included."""
    run = partial(commands.lamfa_run, flags=["--dataset=parity0", "--model=gpt_nano"])
    return setup.in_turns({name: partial(run, source) for name, source in setup.sources.items()})


def hosts(setup: Setup) -> str:
    """`lamfa run` on this one machine: an LSTM left to process 0, then a GPT that both train."""
    run = partial(commands.lamfa_run, commands.OURS)
    return "\n\n".join(
        setup.in_turns({f"processes: {n}": partial(run, flags.split(), n) for n in (1, 2)})
        for flags in _HOSTS_RUNS
    )


def scale(setup: Setup) -> str:
    """`extract_dfa` on mdY, with more and more samples."""
    job = partial(ours.extraction, setup.network("mdY"))
    return setup.table({f"{n:,} samples": partial(job, n) for n in (10**4, 10**5, 10**6)})


def wide(setup: Setup) -> str:
    """One cold run on a layer with random weights. It has no rule, so only the costs count."""
    jobs = {"50,000 tokens, 768 features": partial(ours.wide_extraction, 50_000, 768)}
    return markdown.table(measuring.COLUMNS, measuring.rows(jobs, repeats=0, turns=1))


def peak(setup: Setup) -> str:
    """Each kernel's best rate, beside that of the faster float32 matrix product."""
    rates = isolated(ours.kernels, setup.network("mdY"), setup.repeats)
    rows = [[name, f"{x / 1e9:.3g}", f"{x / max(rates.values()):.2%}"] for name, x in rates.items()]
    return markdown.table(["kernel", "GFLOP/s", "share of the peak"], rows)


_OF_CALLS = (sampling, lloyd, hidden_states, extraction, scale, wide, peak)
TABLES = {table.__name__: table for table in (machine, *_OF_CALLS, cold, command, hosts)}


def main(args: Sequence[str]) -> None:
    parser = program.parser(__doc__, TABLES)
    parser.add_argument("--repeats", type=program.at_least(1), default=3, help="Fewest warm runs.")
    parser.add_argument("--checkpoint_dir", type=Path, help="Keeps networks for the next run.")
    parser.add_argument("--page", type=Path, help="A page whose marked regions get the tables.")
    parser.add_argument("--baseline", type=Path, help="The source of a version to compare with.")
    flags = parser.parse_args(args)
    if flags.baseline and not (flags.baseline / "lamfa_jax").is_dir():
        raise ValueError(f"--baseline must have a folder lamfa_jax, and {flags.baseline} has none")
    sources = ({"baseline": flags.baseline} if flags.baseline else {}) | {"ours": commands.OURS}
    if flags.page:
        markdown.open_page(flags.page, flags.tables)
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # For the jobs' processes.
    with tempfile.TemporaryDirectory() as scratch:
        network = cache(lambda name: isolated(ours.train, name, flags.checkpoint_dir or scratch))
        for name in flags.tables:
            table = TABLES[name](Setup(network, Path(scratch), flags.repeats, sources))
            text = "\n\n".join(filter(None, [TABLES[name].__doc__, table]))
            print(f"## {name}\n\n{text}\n", flush=True)
            if flags.page:
                markdown.rewrite_page(flags.page, {name: text})


if __name__ == "__main__":
    sys.exit(program.run(main, sys.argv[1:]))
