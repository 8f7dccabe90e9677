"""Sets the price of leaving a string out, for the lines of a file and for a model's answers."""

import collections
import dataclasses
import functools
import math
import random
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from lamfa_jax.learners.formats.descriptions import Description, Piece, Prior
from lamfa_jax.learners.formats.json_values import describe_json, parsed
from lamfa_jax.learners.formats.search import Search, shaped

_EVIDENCE = 150  # More strings weigh no more than so many, or the pattern would grow with them.
_LEAST_EVIDENCE, _HEAVIEST = 30, 3  # Fewer weigh as so many, but none as more than 3.
_ROWS = 200  # The commonest strings are read, and as many of the others.
_TYPO, _STRANGER = 7.0, 40.0  # The price of a line that is one edit from the format, and of others.
_SLIP = 3.0
_LEFT_OUT = 0.04  # At most this share of the lines that are not empty.
_ROUNDS = 6
FAMILIAR_SYMBOLS = 10  # Fewer fill no class...
_TELLING = 500  # ...and are all there are, if distinct lines have so many characters.
_EXAMPLE = 0.04  # The share of the weight that each example answer gets...
_EXAMPLES = 0.25  # ...and that all of them get at most.
_ALIKE, _WRITTEN = 0.05, 5e-4  # The share of the answers that are like an example, or are it.
_CORE = 0.5  # Of the usual price.
_EDITS = "0aA"  # With the format's own marks, what an edit may put in.
_ZEROS = str.maketrans("23456789", "11111111")


@dataclasses.dataclass(frozen=True)
class Format:
    pattern: str  # In Python's syntax, to be matched against a whole string.
    outliers: tuple[str, ...]  # The strings that it does not match, commonest first.
    coverage: float  # The share of the counts that it matches.


def learn_format(
    counts: Mapping[str, float],
    *,
    expired: Callable[[], bool] = bool,
) -> Format:
    """The format of a file's lines, which covers nearly all of them.

    A rare line that is one edit from the format is a typo, and one that no other resembles is junk.
    Others have to be far rarer to be left out, since they are more likely to be of another kind.
    """
    rows, total = _some(counts), sum(counts.values())
    scale, prices = _unit(total), dict.fromkeys(rows, _TYPO)
    used = set("".join(counts))
    is_whole = len(used) < FAMILIAR_SYMBOLS and sum(map(len, counts)) >= _TELLING
    prior = Prior((), scale, alphabet="".join(sorted(used)) * is_whole, expired=expired)
    for _ in range(_ROUNDS):
        weights = {text: count * scale for text, count in rows.items()}
        found = _format(_pattern(weights, prices, prior), counts)
        short = (1 - found.coverage) * total > _LEFT_OUT * (total - counts.get("", 0))
        left = _some({text: counts[text] for text in found.outliers})
        near = functools.partial(_is_near, re.compile(found.pattern))
        kinds = collections.defaultdict[str, float](float)
        for text, count in left.items():
            kinds[shaped(text)] += count
        alike = {x for x in left if kinds[shaped(x)] > 1 and prices.get(x, 0) < _STRANGER}
        strange = [x for x in left if short or (x in alike and not near(x))]
        if not strange or expired():
            break
        for text in left:
            rows[text] = max(rows.get(text, 0), left[text])
            prices.setdefault(text, _TYPO)
        for text in strange:
            prices[text] = max(_STRANGER, 5 * prices[text])
    return found


def noisy_format(counts: Mapping[str, float], expired: Callable[[], bool] = bool) -> Format:
    """The same for a network's samples, where every rare kind of string is a slip."""
    scale = _unit(sum(counts.values()))
    weights = {text: count * scale for text, count in _some(counts).items()}
    prices = dict.fromkeys(weights, _SLIP)
    return _format(_pattern(weights, prices, Prior((), scale, expired=expired)), counts)


def answer_formats(
    counts: Mapping[str, float],
    coverage: float,
    examples: Sequence[str] = (),
    known_words: Collection[str] | None = None,
    enough: float | None = None,
    expired: Callable[[], bool] = bool,
) -> Iterator[Format]:
    """Formats of a model's answers that leave out less and less.

    The answers are to few questions, so a number's width or a name is no part of the format.

    Args:
      coverage: The share that is asked for. A kind of answer as common as the rest is taken in.
      examples: Answers that the prompt shows. They tell which parts of an answer vary.
      known_words: If given, the words of a closed list must mostly be among these, in lower case.
      enough: The share of `counts` that would meet `coverage`, if they are not all answers.
    """
    rows, total = _some(counts), sum(counts.values())
    scale = _unit(total)
    weights = collections.Counter({text: count * scale for text, count in rows.items()})
    shown = _resembling([*map(_values_hidden, examples)], rows)
    for text in shown:
        weights[text] += total * scale * min(_EXAMPLE, _EXAMPLES / len(shown))  # type: ignore[assignment]
    words = None if known_words is None else frozenset(known_words)
    prior = Prior((), scale, open_ended=True, known_words=words, expired=expired)

    def learned(factor: float) -> Format:
        price = factor * (1 - math.log(1 - coverage))
        prices = {text: max(price, _STRANGER * (text in shown)) for text in weights}
        return _format(_widened(_pattern(weights, prices, prior), rows), counts)

    usual = learned(1)
    if shown and usual.coverage < (enough or coverage) and not expired():
        # Since enough is out of reach, the slips need not blur the format that the examples have.
        core = learned(_CORE)
        within = {*usual.outliers} <= {*core.outliers} and 2 * core.coverage > usual.coverage
        if within and all(re.fullmatch(core.pattern, x) for x in shown):
            yield core
    yield usual
    yield from (learned(factor) for factor in (2, 4) if not expired())


def _resembling(examples: list[str], answers: Mapping[str, float]) -> list[str]:
    """Those that the model writes too, or others like them. A heading or a question is neither."""

    def kind(text: str) -> tuple[str, frozenset[str]]:
        runs = re.sub(r"[^\W0-9]", "a", re.sub("[0-9]", "0", text))
        return "A" if text[:1].isupper() else runs[:1], frozenset(runs) - {" "}

    kinds, total = collections.defaultdict[Any, float](float), sum(answers.values())
    for text, count in answers.items():
        kinds[kind(text)] += count / total
    return [x for x in examples if kinds[kind(x)] > _ALIKE or answers.get(x, 0) > _WRITTEN * total]


def _unit(total: float) -> float:
    return min(max(_LEAST_EVIDENCE / total, 1), _HEAVIEST, _EVIDENCE / total)


def _pattern(weights: Mapping[str, float], prices: Mapping[str, float], prior: Prior) -> str:
    """The second search sees no string that the first left out, which may have misled it."""
    pieces = [Piece(text, row, float(weight)) for row, (text, weight) in enumerate(weights.items())]
    prior = dataclasses.replace(prior, prices=[x.weight * prices[x.text] for x in pieces])
    if 2 * sum(x.weight for x in pieces if parsed(x.text)) > sum(weights.values()):
        return describe_json(pieces, prior).printed.text
    first = Search(prior).describe(pieces)
    matches = re.compile(first.printed.text).fullmatch
    options: list[Description] = [first]
    if left := {piece.row for piece in pieces if not matches(piece.text)}:
        options.append(
            Search(prior).describe([x for x in pieces if x.row not in left]).plus(0, left)
        )
    return prior.cheapest(options).printed.text


def _widened(pattern: str, rows: Mapping[str, float]) -> str:
    """A first number that is not padded, nor part of a time or a code, has its width by chance."""
    padded = sum(count for text, count in rows.items() if re.match(r"[^0-9]*0[0-9]", text))
    before, digits, after = pattern.partition("[0-9]")
    width = r"\{2\}(?![-:/]|[^(]*\)[*+{])" if digits in after else r"\{[23]\}(?![^(]*\)[*+{])"
    return (
        before + digits + re.sub("^" + width, "+", after)
        if 50 * padded < sum(rows.values())
        else pattern
    )


def _format(pattern: str, counts: Mapping[str, float]) -> Format:
    matches = re.compile(pattern).fullmatch
    outliers = sorted((text for text in counts if not matches(text)), key=lambda x: -counts[x])
    missed = sum(map(counts.__getitem__, outliers))
    return Format(pattern, tuple(outliers), 1 - missed / sum(counts.values()))


def _values_hidden(text: str) -> str:
    """The text with a 1 for each digit, but for a 0 that leads a number. JSON keeps its keys."""
    if text.rstrip("`\n ")[-1:] in ("}", "]") and parsed(text):
        return text
    return re.sub(r"(?<=[0-9])0", "1", text.translate(_ZEROS))


def _some(counts: Mapping[str, float]) -> dict[str, float]:
    """With their values hidden: the commonest, and a sample that stands for the others."""
    texts = list(counts)
    if len(texts) > 100 * _ROWS:  # Most of the time would go to hiding values.
        common = {x: counts[x] for x in texts if counts[x] > 1}
        common = dict(collections.Counter(common).most_common(_ROWS))
        rest = [text for text in texts if text not in common]
        drawn = random.Random(0).choices(rest, [counts[x] for x in rest], k=25 * _ROWS)
        share = sum(map(counts.__getitem__, rest)) / len(drawn)
        counts = common | {x: share * n for x, n in collections.Counter(drawn).items()}
    summed = collections.defaultdict[str, float](float)
    for text, count in sorted(counts.items()):
        summed[_values_hidden(text)] += count
    if len(summed) <= 2 * _ROWS:
        return dict(summed)
    texts = random.Random(0).sample(list(summed), len(summed))
    texts.sort(key=lambda text: -summed[text])
    rest = random.Random(0).sample(texts[_ROWS:], _ROWS)
    scale = sum(map(summed.__getitem__, texts[_ROWS:])) / sum(map(summed.__getitem__, rest))
    return {x: summed[x] for x in texts[:_ROWS]} | {x: summed[x] * scale for x in rest}


def _is_near(pattern: re.Pattern[str], text: str) -> bool:
    """Whether one character put in, taken out or changed makes it match."""
    characters = ["", *{*_EDITS, *pattern.pattern}]
    return len(text) < 200 and any(
        pattern.fullmatch(text[:at] + character + text[at + skip :])
        for at in range(len(text) + 1)
        for character in characters
        for skip in (0, 1)
    )
