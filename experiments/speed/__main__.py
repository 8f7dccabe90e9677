"""Times us and each peer on the same work. The peers come with the extra `lamfa-jax[benchmark]`.

    python -m experiments.speed --tables=lloyd,peak
    python -m experiments.speed --checkpoint_dir=FOLDER --page=runs/speed.md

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
from experiments.speed import measuring, ours, peers
from experiments.speed.measuring import Job, isolated

LANGUAGES = ("parity0", "mdY")
_LLOYD_STEPS, _STATES_K = 20, 48


@dataclasses.dataclass(frozen=True)
class Setup:
    network: Callable[[str], Path]  # The folder of a language's trained GPT-nano.
    scratch: Path
    repeats: int

    def table(self, jobs: Mapping[str, Job]) -> str:
        return markdown.table(measuring.COLUMNS, measuring.rows(jobs, self.repeats))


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


TABLES = {
    table.__name__: table
    for table in (machine, sampling, lloyd, hidden_states, extraction, scale, wide, peak)
}


def main(args: Sequence[str]) -> None:
    parser = program.parser(__doc__, TABLES)
    parser.add_argument("--repeats", type=program.at_least(1), default=3, help="Fewest warm runs.")
    parser.add_argument("--checkpoint_dir", type=Path, help="Keeps networks for the next run.")
    parser.add_argument("--page", type=Path, help="A page whose marked regions get the tables.")
    flags = parser.parse_args(args)
    if flags.page:
        markdown.open_page(flags.page, flags.tables)
    os.environ["JAX_ENABLE_COMPILATION_CACHE"] = "false"  # For the jobs' processes.
    with tempfile.TemporaryDirectory() as scratch:
        network = cache(lambda name: isolated(ours.train, name, flags.checkpoint_dir or scratch))
        for name in flags.tables:
            table = TABLES[name](Setup(network, Path(scratch), flags.repeats))
            text = "\n\n".join(filter(None, [TABLES[name].__doc__, table]))
            print(f"## {name}\n\n{text}\n", flush=True)
            if flags.page:
                markdown.rewrite_page(flags.page, {name: text})


if __name__ == "__main__":
    sys.exit(program.run(main, sys.argv[1:]))
