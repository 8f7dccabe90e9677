"""Cuts strings into fields, from the top down, by the cheapest description.

Pieces are one field, or two parts in turn, or a list, or one of two kinds. Each way is first priced
by the shapes of its parts alone. The best is followed, and at one level on each path some others.
"""

import collections
import functools
import math
import re
from collections.abc import Callable, Iterator, Sequence

from lamfa_jax.learners.formats.descriptions import (
    CERTAINTY,
    CHARACTER,
    Description,
    Piece,
    Prior,
    choice,
    dropping,
    either,
    familiar,
    joined,
    literal,
    weight_of,
)
from lamfa_jax.learners.formats.fields import fields

Pieces = Sequence[Piece]
Describe = Callable[[Pieces, str], Description]  # Pieces, and the marks that they all lack.
Way = Callable[[Describe], Description]

_MARKS = 5  # The commonest are tried as separators.
_RIVALS = 3
_UNANIMOUS = 0.95  # Where this share has the same marks, they are cut only at the first.
_MIXED = 1.0  # A guess at what a string pays for a field of both digits and letters.
_DEEPEST = 48
_WORK = 40_000  # Pieces priced, after which no rival is followed; at four times that, no way.
_DOUBT = 0.75  # Nats for each string, by which a guess may be too high.
_LIST_MARKS = ",;|\n"  # They make a list, even if its length never varies.
_RUN = re.compile(r"[0-9]+|[^\W0-9_]+|[\s\S]")
_HEX = re.compile(r"[\W0-9A-F]{2,}|[\W0-9a-f]{2,}")
_WORD = re.compile(r"[^\W_]+|[\s\S]")


class Search:
    def __init__(self, prior: Prior) -> None:
        self._prior, self._work = prior, 0
        self._found: dict[tuple, Description] = {}

    def describe(self, pieces: Pieces, until: str = "") -> Description:
        return self._best(pieces, until, rivals=_RIVALS, depth=0)

    def _best(self, pieces: Pieces, until: str, *, rivals: int, depth: int) -> Description:
        key = tuple(pieces), until, rivals
        if key not in self._found:
            search = functools.partial(self._searched, rivals=rivals, depth=depth)
            self._found[key] = self._optional(pieces, until, search)
        return self._found[key]

    def _optional(self, pieces: Pieces, until: str, describe: Describe) -> Description:
        filled, empty = [x for x in pieces if x.text], [x for x in pieces if not x.text]
        if not filled:
            return literal("") if empty else dropping(())
        found = describe(filled, until)
        if not empty:
            return found
        both = either(found, literal("")).plus(choice([weight_of(filled), weight_of(empty)]))
        absent = literal("").plus(0, (piece.row for piece in filled))
        return self._prior.cheapest([found.plus(0, (x.row for x in empty)), absent, both])

    def _searched(self, pieces: Pieces, until: str, *, rivals: int, depth: int) -> Description:
        best, total = self._field(pieces, until), self._prior.total
        ways = list(self._ways(pieces, until)) if depth < _DEEPEST else []
        guesses = {way: total(way(self._estimate)) for way in ways}
        for rank, way in enumerate(sorted(ways, key=guesses.__getitem__)[: 1 + rivals]):
            hopeless = guesses[way] > total(best) + _DOUBT * weight_of(pieces) * (1 + bool(rank))
            if (
                hopeless
                or self._work > _WORK * (1 if rank else 4)
                or (rank and self._prior.expired())
            ):
                break
            deeper = functools.partial(self._best, rivals=0 if rank else rivals, depth=depth + 1)
            best = self._prior.cheapest([best, way(deeper)])
        return best

    def _field(self, pieces: Pieces, until: str) -> Description:
        if (key := (tuple(pieces), until)) not in self._found:
            self._work += 20 + sum(1 + len(piece.text) // 16 for piece in pieces)
            self._found[key] = self._prior.cheapest(fields(pieces, self._prior, until))
        return self._found[key]

    def _estimate(self, pieces: Pieces, until: str) -> Description:
        """Has a price, and no pattern to speak of: that of one field, or of a list of shapes."""

        def listed(filled: Pieces, shape_of: Callable[[str], str]) -> Description:
            weight, nats, dropped = weight_of(filled), 0.0, []
            for shape, some in _grouped(filled, shape_of).items():
                share, rows = weight_of(some), [piece.row for piece in some]
                marks = sum(map(_is_mark, shape))
                kept = CHARACTER * (3 * len(shape) - 2 * marks + 1)
                kept += share * (math.log(weight / share) - CERTAINTY * marks)
                kept += share * _MIXED * (len(shape) - marks) * (shape_of is _outline)
                if kept < self._prior.price(rows):
                    nats += kept
                else:
                    dropped += rows
            return familiar("(?!)").plus(nats, dropped)

        def priced(filled: Pieces, until: str) -> Description:
            shapes = listed(filled, shaped), listed(filled, _outline)
            return self._prior.cheapest([self._field(filled, until), *shapes])

        return self._optional(pieces, until, priced)

    def _ways(self, pieces: Pieces, until: str) -> Iterator[Way]:
        outline, usual = _commonest(pieces, _outline), _commonest(pieces, shaped)
        if len(usual) == 1 and all(shaped(x.text) == usual for x in pieces):
            if usual == "0" and len(widths := list(_grouped(pieces, len).values())) == 2:
                yield functools.partial(_either, widths[0], widths[1], until)
            return
        hexes = [piece for piece in pieces if _HEX.fullmatch(piece.text)]
        # Letters that come and go among digits are digits too, and tell no pieces apart.
        is_hex = weight_of(hexes) >= _UNANIMOUS * weight_of(pieces)
        is_hex &= len(_grouped(hexes, shaped)) > len(_grouped(hexes, _outline)) + 1
        if is_hex and outline == "a":
            return
        alike = weight_of(x for x in pieces if _outline(x.text) == outline)
        marks = collections.defaultdict[str, float](float)
        for text, some in _grouped(pieces, _outline).items():
            for mark in dict.fromkeys(text.replace("a", "")):
                marks[mark] += weight_of(some)
        separators = sorted(marks, key=lambda mark: -marks[mark])[:_MARKS]
        heads = _grouped(pieces, lambda text: shaped(text)[0])
        firsts = sorted(heads, key=lambda kind: -weight_of(heads[kind]))
        runs, separators_to_list = firsts[:2], separators
        if alike >= _UNANIMOUS * weight_of(pieces):
            separators_to_list = [mark for mark in separators if mark in _LIST_MARKS]
            separators = [*outline[1:2]] * (outline[0] == "a")
            runs = runs * (outline == "a") if outline[0] == "a" else [outline[0]]
        else:
            yield from self._cut(pieces, until, until, _first_word)
            yield from self._cut(pieces, until, until, _before_last_mark)
        for kind in runs:
            yield from self._cut(pieces, until, until, functools.partial(_first_run, kind))
        for mark in separators:
            yield from self._cut(pieces, until + mark, until, functools.partial(_before, mark))
        for mark in separators_to_list:
            yield from self._lists(pieces, until, mark)
        kinds: list[Callable[[str], bool]] = [
            lambda text: _outline(text) == outline,
            lambda text: shaped(text)[0] == firsts[0],
            lambda text: shaped(text) == usual,
        ]
        tried = {len(pieces)}
        for kind_of in kinds[: 1 if is_hex else None]:
            groups = _grouped(pieces, kind_of)
            if len(groups[True]) not in tried:
                tried.add(len(groups[True]))
                yield functools.partial(_either, groups[True], groups[False], until)

    def _cut(
        self, pieces: Pieces, left_until: str, until: str, place: Callable[[str], int]
    ) -> Iterator[Way]:
        cuts = [place(piece.text) for piece in pieces]
        left = [x._replace(text=x.text[:cut]) for x, cut in zip(pieces, cuts, strict=True)]
        right = [x._replace(text=x.text[cut:]) for x, cut in zip(pieces, cuts, strict=True)]

        def way(describe: Describe) -> Description:
            first = describe(left, left_until)
            return joined(first, describe([x for x in right if x.row not in first.dropped], until))

        if any(cuts) and any(piece.text for piece in right):
            yield way

    def _lists(self, pieces: Pieces, until: str, mark: str) -> Iterator[Way]:
        """`x(, x)*`, or `(,x)+` if the pieces begin with the mark."""
        having = [piece for piece in pieces if mark in piece.text]
        spaced = 2 * weight_of(x for x in having if mark + " " in x.text) > weight_of(having)
        separator = mark + " " * (spaced and mark != " ")
        leads = 2 * weight_of(x for x in pieces if x.text.startswith(separator)) > weight_of(pieces)
        by_count, items, dropped = collections.defaultdict(list), list[Piece](), []
        for piece in pieces:
            texts = piece.text.split(separator)
            if (leads and texts[0]) or any(mark in text for text in texts):
                dropped.append(piece.row)
                continue
            by_count[len(texts) - 1].append(piece)
            items += [piece._replace(text=text) for text in texts[leads:]]
        if not by_count or max(by_count) <= leads:
            return
        low, high, _, rare = self._prior.counts(by_count)
        is_list = mark in _LIST_MARKS and not leads
        if high <= leads or (low == high and not is_list):
            return
        most: int | None = high
        if self._prior.unbounded(low, high, by_count[high]) or (
            low < high - (not is_list) and self._prior.open_ended
        ):
            low, most, rare = int(leads), None, []
        summed = collections.Counter[tuple[str, int]]()
        for text, row, weight in items:
            summed[text, row] += weight  # type: ignore[assignment]
        items = [Piece(*key, weight) for key, weight in summed.items() if key[1] not in rare]

        def way(describe: Describe) -> Description:
            item = describe(items, until + mark)
            rest = joined(literal(separator), item).repeated(low, most)
            found = rest if leads else joined(item, rest).plus(len(item.printed.text) - item.nats)
            found = found.plus(0, dropped + rare)
            kept = {
                n: weight_of(x for x in some if x.row not in found.dropped)
                for n, some in by_count.items()
            }
            marks = len(separator) * sum(n * weight for n, weight in kept.items())
            gaps = most is not None and len([*filter(None, kept.values())]) <= most - low
            return found.plus(
                choice([*kept.values()]) + gaps * weight_of(pieces) - CERTAINTY * marks
            )

        yield way


def _either(first: Pieces, second: Pieces, until: str, describe: Describe) -> Description:
    one, other = describe(first, until), describe(second, until)
    kept = (
        [x for x in first if x.row not in one.dropped],
        [x for x in second if x.row not in other.dropped],
    )
    for pieces, rival in zip(kept, (other, one), strict=True):
        # Options that overlap are hard to read, and in a list make `re` try every combination.
        if any(map(re.compile(rival.printed.text).fullmatch, (piece.text for piece in pieces))):
            return dropping([*first, *second])
    return either(one, other).plus(choice([*map(weight_of, kept)]))


def _grouped(pieces: Pieces, key: Callable[[str], object]) -> dict:
    groups = collections.defaultdict(list)
    for piece in pieces:
        groups[key(piece.text)].append(piece)
    return groups


@functools.lru_cache(2**14)
def shaped(text: str) -> str:
    """A 0 for each run of digits, an "a" for each of letters, and the marks as they are."""
    return re.sub(r"[^\W0-9_]+", "a", re.sub("[0-9]+", "0", text))


@functools.lru_cache(2**14)
def _outline(text: str) -> str:
    """An "a" for each run of digits and letters, and the marks."""
    return re.sub(r"[^\W_]+", "a", text)


def _commonest(pieces: Pieces, key: Callable[[str], str]) -> str:
    groups = _grouped(pieces, key)
    return max(groups, key=lambda kind: weight_of(groups[kind]))


def _is_mark(kind: str) -> bool:
    return kind not in "a0"


def _first_run(kind: str, text: str) -> int:
    return len(_RUN.findall(text[:999])[0]) if shaped(text)[0] == kind else 0


def _first_word(text: str) -> int:
    return len(_WORD.findall(text[:999])[0])


def _before(mark: str, text: str) -> int:
    return len(text.partition(mark)[0])


def _before_last_mark(text: str) -> int:
    return len(text) - _is_mark(shaped(text)[-1])
