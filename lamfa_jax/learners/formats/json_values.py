"""Describes JSON by its own grammar, so that every word of the pattern parses."""

import collections
import json
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lamfa_jax.automata.regex.printer import Binding
from lamfa_jax.learners.formats.descriptions import (
    Description,
    Piece,
    Prior,
    choice,
    dropping,
    either,
    familiar,
    joined,
    literal,
)
from lamfa_jax.learners.formats.search import Search

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[^\s,:\[\]{}"]+|\s+|.', re.DOTALL)
_CHARACTER = r'[^"\\\x00-\x1f]'
_ESCAPE = r'\\["\\/bfnrt]|\\u[0-9a-fA-F]{4}'
_FENCED = re.compile(r"(\s*(?:```\w*\n)?)([\[{].*[\]}])((?:\n```)?\s*)", re.DOTALL)
_DEEPEST = 16


class _Value(NamedTuple):
    """Its `glue` is the text around its `parts`, keys included."""

    kind: str
    glue: tuple[str, ...]
    parts: tuple["_Value", ...] = ()


_Seen = tuple[_Value, Piece]


def parsed(text: str) -> _Value | None:
    """An object or an array, which may stand in a Markdown fence."""
    if not (match := _FENCED.fullmatch(text)):
        return None
    try:
        json.loads(match[2], parse_constant=int)  # Which refuses NaN and Infinity.
        tokens = iter(_TOKEN.findall(match[2]))
        return _Value("{", (match[1], match[3]), (_read(next(tokens), tokens, 0),))
    except (ValueError, RecursionError):
        return None


def _read(first: str, tokens: Iterator[str], depth: int) -> _Value:
    if first not in "[{":
        kinds = {'"': "string", "t": "boolean", "f": "boolean", "n": "null"}
        return _Value(kinds.get(first[0], "number"), (first,))
    if depth > _DEEPEST:
        raise ValueError
    glue, parts = [first], []
    for token in tokens:
        is_key = first == "{" and not glue[-1].rstrip().endswith(":")
        if token.isspace() or token in ",:]}" or is_key:
            glue[-1] += token
            if token in "]}":
                break
        else:
            parts.append(_read(token, tokens, depth + 1))
            glue.append("")
    return _Value(first, tuple(glue), tuple(parts))


def describe_json(pieces: Sequence[Piece], prior: Prior) -> Description:
    values = [(parsed(piece.text), piece) for piece in pieces]
    found = _describe([(value, piece) for value, piece in values if value], prior)
    return found.plus(0, (piece.row for value, piece in values if not value))


def _describe(seen: Sequence[_Seen], prior: Prior) -> Description:
    """One option for each layout that is common enough to pay for it."""
    groups = collections.defaultdict(list)
    for value, piece in seen:
        groups[_layout(value)].append((value, piece))
    lists = [key for key in groups if key[0] == "[" and len(key) > 3]
    for key in [key for key in groups if key[0] == "[" and len(key) == 3]:  # Lists of one.
        if longer := next((x for x in lists if x[:3] == key), None):
            groups[longer] += groups.pop(key)
    options, whole = list[Description](), sum(piece.weight for _, piece in seen)
    for group in sorted(groups.values(), key=lambda some: -sum(x.weight for _, x in some)):
        weight = sum(piece.weight for _, piece in group)
        found = _of_layout(group, prior).plus(choice([weight, max(whole - weight, 0)]) / 2)
        left = dropping(piece for _, piece in group)
        options.append(prior.cheapest([found, left]) if options else found)
    return either(*options)


def _layout(value: _Value) -> tuple[str, ...]:
    if value.kind == "[" and value.parts:
        return "[", value.glue[0], value.glue[-1], *sorted(set(value.glue[1:-1]))
    return (value.kind, *value.glue) if value.kind in "{[" else (value.kind,)


def _of_layout(seen: list[_Seen], prior: Prior) -> Description:
    kind, glue, parts = seen[0][0]
    texts = [piece._replace(text=value.glue[0]) for value, piece in seen]
    if kind == "string":
        return _string([piece._replace(text=piece.text[1:-1]) for piece in texts], prior)
    if kind == "number":
        return _number(texts, prior)
    if kind in ("boolean", "null"):
        return familiar("true|false", Binding.UNION) if kind == "boolean" else literal("null")
    if kind == "[" and parts:
        items = [(x, p._replace(weight=p.weight / len(v.parts))) for v, p in seen for x in v.parts]
        item, commas = _describe(items, prior), _layout(seen[0][0])[3:] or (", ",)
        more = joined(either(*map(literal, commas)), item).repeated(0, None)
        return joined(literal(glue[0]), item, more.plus(-item.nats), literal(glue[-1]))
    found = literal(glue[0])
    for index, text in enumerate(glue[1:]):
        kept = [(value.parts[index], x) for value, x in seen if x.row not in found.dropped]
        found = joined(found, _describe(kept, prior), literal(text))
    return found


def _string(pieces: list[Piece], prior: Prior) -> Description:
    """Free text, unless it is one of a few words or has a format of digits."""
    escaping = [piece.row for piece in pieces if "\\" in piece.text]
    plain = familiar(_CHARACTER, loose=True).repeated(0, None).plus(0, escaping)
    rich = familiar(f"{_CHARACTER}|{_ESCAPE}", Binding.UNION, loose=True).repeated(0, None)
    options = [x.plus(sum(piece.weight for piece in pieces)) for x in (plain, rich.plus(20))]
    inner = Search(prior).describe([x for x in pieces if "\\" not in x.text]).plus(0, escaping)
    if not inner.loose and (prior.known_words is not None or not prior.open_ended
                            or not any(x.text[:1].isalpha() for x in pieces)):  # fmt: skip
        options.append(inner)
    return joined(literal('"'), prior.cheapest(options), literal('"'))


def _number(pieces: list[Piece], prior: Prior) -> Description:
    def part(pattern: str) -> Description:
        having = [x for x in pieces if re.search("^-" if pattern == "-" else pattern, x.text)]
        found = familiar(pattern, Binding.ATOM if pattern == "-" else Binding.CONCAT)
        if len(having) == len(pieces) and pattern != "-":
            return found
        return prior.cheapest([literal("").plus(0, (x.row for x in having)), found.repeated(0, 1)])

    whole = familiar("0|[1-9][0-9]*", Binding.UNION)
    return joined(part("-"), whole, part(r"\.[0-9]+"), part("[eE][+-]?[0-9]+"))
