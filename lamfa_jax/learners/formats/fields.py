"""Describes pieces as one field: a familiar class, a closed list of words, or free text."""

import collections
import functools
import math
import re
from collections.abc import Iterator, Sequence

from lamfa_jax.automata.regex.printer import Binding
from lamfa_jax.learners.formats.descriptions import (
    CERTAINTY,
    CHARACTER,
    Description,
    Piece,
    Prior,
    dropping,
    either,
    familiar,
    listed,
    literal,
    weight_of,
)

DIGITS, CAPITALISED = "[0-9]", "[A-Z][a-z]+"
# Each class, and the nats that a string pays for its breadth.
_CLASSES = {
    DIGITS: 0.0,
    "[A-Z]": 0.0,
    "[a-z]": 0.0,
    CAPITALISED: 0.0,
    "[0-9A-F]": 0.5,
    "[0-9a-f]": 0.5,
    "[A-Za-z]": 0.5,
    "[0-9A-Fa-f]": 1.0,
    "[A-Z0-9]": 1.0,
    "[a-z0-9]": 1.0,
    "[A-Za-z0-9]": 1.5,
    r"\w": 2.0,
}
_MATCHERS = [re.compile(name.removesuffix("+") + "+").fullmatch for name in _CLASSES]
FREE_TEXT = 5.0  # The same for any characters at all.
_MIXED_RUN = 0.3  # More, in a class of digits and letters, for each run past the first...
_MOST_RUNS = 4  # ...up to so many.
_KNOWN_LETTER, _MOST_LETTERS = 0.3, 4  # What a string gets back for a word that is spelled out.
_UNSEEN_WORD = 15.0  # A word that was seen once promises another that a list would lack.
_RARE_CODE = 0.1
_FEW_WORDS = 5  # To choose among so many is free.
_LONGEST_LIST = 90  # Characters.
_PADDED = 0.02  # Numbers have a width if this share of them begins with a needless 0.
_SAME_WIDTH = 0.8  # So have numbers of three digits or more, if this share has the same.
_CODE = re.compile(r"\b[A-Z]{1,3}\b")
_RUNS = re.compile(r"[0-9]+|[^\W0-9_]+")


def fields(pieces: Sequence[Piece], prior: Prior, until: str) -> Iterator[Description]:
    """The ways to describe pieces that are not empty, and that lack the marks in `until`."""
    by_text = collections.defaultdict(list)
    for piece in pieces:
        by_text[piece.text].append(piece)
    yield dropping(pieces)
    yield from _lists(by_text, prior)
    fits = {text: _classes_of(text) for text in by_text}
    seen = set()
    for index, name in enumerate(_CLASSES):
        inside = frozenset(text for text in by_text if fits[text] >> index & 1)
        if inside and inside not in seen:  # Otherwise a narrower class holds the same.
            seen.add(inside)
            outside = [piece.row for piece in pieces if piece.text not in inside]
            yield _run(name, [x for x in pieces if x.text in inside], prior).plus(0, outside)
    yield free_text(pieces, until)


def free_text(pieces: Sequence[Piece], until: str) -> Description:
    marks = "".join(sorted({*until, *"\n" * all("\n" not in x.text for x in pieces)}))
    name = {"": r"[\s\S]", "\n": "."}.get(marks) or f"[^{listed(marks)}]"
    return familiar(name, loose=True).repeated(1, None).plus(FREE_TEXT * weight_of(pieces))


@functools.lru_cache(2**14)
def _classes_of(text: str) -> int:
    return sum(1 << index for index, matches in enumerate(_MATCHERS) if matches(text))


def _run(name: str, pieces: list[Piece], prior: Prior) -> Description:
    if name == CAPITALISED:
        return familiar(name, Binding.CONCAT, loose=True).plus(2 * CHARACTER)
    by_length = collections.defaultdict(list)
    for piece in pieces:
        by_length[len(piece.text)].append(piece)
    low, high, nats, dropped = prior.counts(by_length)
    weight, nats = weight_of(pieces), nats / 2  # So a range beats an option for each length.
    if name == DIGITS:
        padded = weight_of(x for x in pieces if x.text[0] == "0" != x.text) >= _PADDED * weight
        is_code = any(n > 2 and weight_of(x) > _SAME_WIDTH * weight for n, x in by_length.items())
        varies = prior.open_ended and not (padded or is_code) and (low < high or high == 1)
    else:
        varies = (low < high - 1 and "0-9" not in name) or (
            prior.open_ended and (low < high or name == "[a-z]")
        )
        if "0-9" in name:
            runs = (min(len(_RUNS.findall(x.text)), _MOST_RUNS) for x in pieces)
            nats += _MIXED_RUN * sum(x.weight * (n - 1) for x, n in zip(pieces, runs, strict=True))
    held = listed("".join(re.findall(name, prior.alphabet)))
    shown = name if not held else held if len(held) == 1 else f"[{held}]"
    found = familiar(shown, loose=name != DIGITS).plus(_CLASSES[name] * weight)
    if varies or prior.unbounded(low, high, by_length[high]):
        low = 1 if varies or low <= 3 else low
        if "0-9" not in name or name == DIGITS:  # The length of a word or a number tells nothing.
            nats = min(nats, weight / 2)
        return found.repeated(low, None).plus(nats, (x.row for x in pieces if len(x.text) < low))
    return found.repeated(low, high).plus(nats, dropped)


def _lists(by_text: dict[str, list[Piece]], prior: Prior) -> Iterator[Description]:
    """The commonest word, the two commonest, and so on. A digit is a value, and is in no list."""
    weights = {text: weight_of(pieces) for text, pieces in by_text.items()}
    whole = sum(weights.values())
    words = sorted((x for x in weights if not re.search("[0-9]", x)), key=lambda x: -weights[x])
    if prior.known_words is not None:
        new = [x for x in words if not prior.known_words >= set(_RUNS.findall(x.casefold()))]
        if 2 * sum(map(weights.__getitem__, new)) > whole:
            words = [word for word in words if not _RUNS.search(word)]
    rows = {text: {piece.row for piece in pieces} for text, pieces in by_text.items()}
    prices = {text: prior.price(some) for text, some in rows.items()}
    # Any two short codes are an edit or two apart, so a rare one is no typo, but a sign of others.
    shapes = [_CODE.sub(lambda code: "A" * len(code[0]), word) for word in words]
    codes = [x for x, shape in zip(words, shapes, strict=True) if shape == shapes[0]]
    codes *= bool(words and _CODE.search(words[0]))
    rare = max(3.5 * prior.unit, _RARE_CODE * whole)
    if not prior.open_ended and any(weights[code] < rare for code in codes):
        return
    lowest, best, outside, size, nats = math.inf, (0, 0.0), sum(prices.values()), 0, 0.0
    for count, word in enumerate(words, 1):
        if (size := size + len(word) + 1) > _LONGEST_LIST and count > 1:
            break
        if _RUNS.search(word):
            letters = sum(min(len(run), _MOST_LETTERS) for run in _RUNS.findall(word))
            nats -= weights[word] * (_KNOWN_LETTER * letters + CERTAINTY * len(_RUNS.sub("", word)))
            nats += _UNSEEN_WORD * (weights[word] < 1.5 * prior.unit)
        else:
            nats -= weights[word] * CERTAINTY * (count == 1)
        nats += weights[word] * max(math.log(whole / weights[word] / _FEW_WORDS), 0)
        outside -= prices[word]
        total = nats + CHARACTER * size + outside
        if total < lowest:
            lowest, best = total, (count, nats)
    if chosen := sorted(words[: best[0]]):
        left = [row for text in rows.keys() - chosen for row in rows[text]]
        yield _one_of(chosen).plus(best[1], left)


def _one_of(words: list[str]) -> Description:
    if len(words) > 1 and all(len(word) == 1 for word in words):
        marks = listed("".join(words))
        return familiar(f"[{marks}]").plus(CHARACTER * len(words))
    return either(*map(literal, words))
