"""Checks minimisation and both directions of regex conversion on MLRegTest's automata.

    python -m experiments.automata_check --data_dir=FOLDER

FOLDER holds `counts.tsv` and `att/*.att` from MLRegTest (van der Poel et al.;
github.com/heinz-jeffrey/subregular-learning, CC BY 4.0). Each automaton must minimise to its
published size, as given and with every state tripled. Its regex is compiled back and compared
exactly, and run through Python's `re` on every word of up to five symbols.
"""

import csv
import itertools
import pathlib
import re
import time
from collections.abc import Sequence

import numpy as np
from absl import app, flags

from lamfa_jax.automata.att import read_att
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.regex import MAX_LENGTH, compile_regex, spell, to_regex

_DATA_DIR = flags.DEFINE_string("data_dir", None, "Folder with counts.tsv and att/.", required=True)
_MAX_LENGTH = flags.DEFINE_integer("max_length", MAX_LENGTH, "Longest regex.", lower_bound=1)
_NAME = "{Alph}.{Tier}.{Class}.{k}.{j}.{i}"


def tripled(dfa: DFA) -> DFA:
    """The same language on three copies of each state, since the files are already small."""
    delta = np.tile(dfa.delta, (3, 1))
    copy = np.random.default_rng(0).integers(3, size=delta.shape)
    return DFA(dfa.symbols, delta + copy * len(dfa.delta), np.tile(dfa.accepting, 3))


def is_exact(dfa: DFA, pattern: str) -> bool:
    words = (word for n in range(6) for word in itertools.product(dfa.symbols, repeat=n))
    return compile_regex(pattern, dfa.symbols).difference(dfa) is None and all(
        bool(re.fullmatch(pattern, spell(dfa.symbols, word))) == dfa.accepts(word) for word in words
    )


def main(argv: Sequence[str]) -> int:
    folder = pathlib.Path(_DATA_DIR.value)
    paths = sorted(folder.glob("att/*.att"))
    if argv[1:] or not paths or not (folder / "counts.tsv").is_file():
        raise app.UsageError("give just flags, and a --data_dir with counts.tsv and att/*.att")
    lines = (folder / "counts.tsv").read_text("utf-8-sig").splitlines()
    published = {_NAME.format(**row): row["Size"] for row in csv.DictReader(lines, delimiter="\t")}
    sized, exact, lengths, seconds = 0, 0, [], []
    for path in paths:
        dfa, size = read_att(path), published.get(path.stem)
        if {str(x.minimize().num_states) for x in (dfa, tripled(dfa))} == {size}:
            sized += 1
        else:
            print(f"{path.stem}: {dfa.minimize().num_states} states; the published size is {size}")
        start = time.process_time()
        pattern = to_regex(dfa, _MAX_LENGTH.value).pattern
        seconds.append(time.process_time() - start)
        if pattern:
            lengths.append(len(pattern))
            if is_exact(dfa, pattern):
                exact += 1
            else:
                print(f"{path.stem}: the regex is wrong")
    print(f"published size: {sized} of {len(paths)}")
    print(f"regex within {_MAX_LENGTH.value:,} characters: {len(lengths)} of {len(paths)}")
    print(f"exact round trip: {exact} of {len(lengths)}")
    for name, values in (("regex length", lengths or [0]), ("CPU seconds in to_regex", seconds)):
        print(f"{name}, least, median and most:", *np.percentile(values, [0, 50, 100]).round(2))
    return int(sized < len(paths) or exact < len(lengths))


if __name__ == "__main__":
    app.run(main)
