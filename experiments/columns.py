"""The regex of each column of a folder, by us, by rexpy and by grex.

python -m experiments.columns --data_dir=DATA

DATA/columns holds NAME.txt, a value to a line, and shapes.tsv, each name with its true regex. Each
method sees four fifths of a column. It passes if its regex accepts 95% of the rest, rejects 95% of
them once an edit has taken them out of the true shape, and has at most 150 characters.
"""

import collections
import random
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from experiments import markdown, program
from lamfa_jax.learners.formats import learn_format

Learner = Callable[[list[str]], str]
_BAR, _LONGEST = 0.95, 150


def learners() -> dict[str, Learner]:
    from grex import RegExpBuilder
    from tdda import rexpy

    def by_grex(values: list[str]) -> str:
        builder = RegExpBuilder.from_test_cases(values).with_conversion_of_digits()
        return builder.with_conversion_of_words().with_conversion_of_repetitions().build()

    return {
        "lamfa": lambda values: learn_format(collections.Counter(values)).pattern,
        "rexpy": lambda values: "|".join(rexpy.extract(values)),
        "grex": by_grex,
    }


def mistyped(rng: random.Random, values: Sequence[str], shape: str, count: int) -> list[str]:
    """Values with one character put in, taken out or changed, that no longer have the shape."""
    characters, found = ["", *sorted({*"".join(values), *"0Aa-"})], list[str]()
    while len(found) < count:
        text = list(rng.choice(values))
        at, kind = rng.randrange(len(text)), rng.randrange(3)
        text[at : at + (kind > 0)] = rng.choice(characters) * (kind < 2)
        if not re.fullmatch(shape, typo := "".join(text)):
            found.append(typo)
    return found


def rows(folder: Path, methods: dict[str, Learner], rate: float, seed: int) -> Iterator[list]:
    for line in (folder / "shapes.tsv").read_text("utf-8").splitlines():
        (name, shape), rng = line.split("\t"), random.Random(seed)
        values = (folder / f"{name}.txt").read_text("utf-8").splitlines()
        rng.shuffle(values)
        held_out, seen = values[: len(values) // 5], values[len(values) // 5 :]
        wrong = mistyped(rng, held_out, shape, 1_000)
        typos = mistyped(rng, seen, shape, round(rate * len(seen)))
        for method, learn in methods.items():
            began = time.process_time()
            pattern = learn([*seen, *typos])
            seconds, matches = time.process_time() - began, re.compile(pattern).fullmatch
            good, bad, named, lost = (
                sum(not matches(x) for x in some) for some in (held_out, wrong, typos, seen)
            )
            shares = 1 - good / len(held_out), bad / len(wrong)
            passes = min(shares) >= _BAR and len(pattern) <= _LONGEST
            shown = f"`{pattern}`" if len(pattern) <= _LONGEST else f"{len(pattern):,} characters"
            figures = *(f"{x:.1%}" for x in shares), f"{named}/{len(typos)}", lost, f"{seconds:.2f}"
            yield [name, method, "pass" if passes else "FAIL", *figures, shown]


def main(args: Sequence[str]) -> None:
    parser = program.parser(__doc__)
    program.add_list(parser, "--methods", ("lamfa", "rexpy", "grex"))
    parser.add_argument("--data_dir", type=Path, help="Holds columns/.")
    parser.add_argument("--typos", type=program.at_least(0.0), default=0.0, help="Share to mix in.")
    parser.add_argument("--seed", type=program.at_least(0), default=0, help="Of split and edits.")
    flags = parser.parse_args(args)
    methods = {name: learn for name, learn in learners().items() if name in flags.methods}
    found = rows(program.data_folder(flags.data_dir, "columns"), methods, flags.typos, flags.seed)
    columns = "accepts", "rejects", "typos named", "others named", "CPU s", "regex"
    markdown.show("Columns", ["column", "method", "", *columns], found)


if __name__ == "__main__":
    sys.exit(program.run(main, sys.argv[1:]))
