"""Characters and their classes as a regex writes them. A set is its runs of code points."""

import itertools
import string
import sys
from collections.abc import Callable, Iterable, Sequence

Runs = tuple[range, ...]  # In order, and apart.
EVERY: Runs = (range(sys.maxunicode + 1),)
SPECIAL = "\\.^$*+?{}[]|()"
SPECIAL_IN_CLASS = "\\^-[]"
_CONTROLS = {"\t": r"\t", "\n": r"\n", "\r": r"\r"}
# A shorter run is split at the ends of 0-9, A-Z and a-z, since few can read `[/-9]`.
_LONG_RUN = 32


def without(runs: Runs, others: Iterable[range]) -> Runs:
    for cut in others:
        halves = (
            (range(x.start, min(x.stop, cut.start)), x[max(cut.stop - x.start, 0) :]) for x in runs
        )
        runs = tuple(filter(None, itertools.chain(*halves)))
    return runs


def escape(char: str, special: str = SPECIAL) -> str:
    """In Python's syntax."""
    if char in special:
        return "\\" + char
    if char.isprintable():
        return char
    return _CONTROLS.get(char) or char.encode("unicode_escape").decode("ascii")


def _in_class(char: str) -> str:
    return escape(char, SPECIAL_IN_CLASS)


def class_of(runs: Runs, escaped: Callable[[str], str] = _in_class, unused: Runs = ()) -> str:
    """A class, negated if it runs to the end of Unicode. It names none of the `unused`."""
    taken, left = without(runs, unused), without(without(EVERY, runs), unused)
    if not (taken and left):
        return f"[{'^' * bool(left)}{''.join(class_spans(EVERY, escaped))}]"
    negated = taken[-1][-2:] == EVERY[0][-2:]  # V8 misreads one that leaves only the last.
    return f"[{'^' * negated}{''.join(class_spans(left if negated else taken, escaped))}]"


def class_spans(
    runs: Iterable[Sequence[int]], escaped: Callable[[str], str] = _in_class
) -> list[str]:
    """The characters and ranges that list these runs in a class."""
    spans = []
    for run in runs:
        if len(run) >= _LONG_RUN:
            spans.append(f"{escaped(chr(run[0]))}-{escaped(chr(run[-1]))}")
            continue
        for kind, same in itertools.groupby(map(chr, run), _kind):
            texts = list(map(escaped, same))
            is_range = kind != "punctuation" and len(texts) >= (3 if kind == "digit" else 4)
            spans += [f"{texts[0]}-{texts[-1]}"] if is_range else texts
    return spans


def _kind(char: str) -> str:
    if char in string.digits:
        return "digit"
    return "punctuation" if char in f"{string.punctuation} " else "other"
