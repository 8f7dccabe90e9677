"""A JSON Schema as a regex, from outlines-core.

outlines-core skips the keywords that it does not know, and cuts nesting short, without a word.
So a schema is first reduced to the forms that it reads exactly, and anything else is refused.
"""

import contextlib
import functools
import itertools
import json
import math
import os
import re
import string
from collections.abc import Mapping
from typing import Any, NamedTuple

from lamfa_jax.auditing.schema_strings import ANY_TEXT, escaped, string_regex
from lamfa_jax.automata.explore import Budget, StateLimitError
from lamfa_jax.automata.pattern import MAX_PATTERN_LENGTH, Pattern, RegexError
from lamfa_jax.automata.text import read_text
from lamfa_jax.teachers.extras import import_extra

Schema = dict[str, Any]
MAX_PARTS = 5_000  # With every $ref written out.
_SPACE = r"[ \t\n\r]*"
_IN_ORDER = "the schema is too large to allow every order of keys, so only its own order obeys"
_TOO_LARGE = "the schema is too large for an automaton; drop some of its keys or length limits"
_NOT_REGULAR = "which may nest without bound, so the schema is not regular"
# For each type, the keywords that are honoured, and those that are not.
_NUMERIC = "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"
_KEYWORDS = {
    "object": (
        "properties required additionalProperties",
        "minProperties maxProperties patternProperties propertyNames dependencies "
        "dependentRequired dependentSchemas unevaluatedProperties",
    ),
    "array": (
        "items prefixItems additionalItems minItems maxItems",
        "uniqueItems contains unevaluatedItems",
    ),
    "string": ("pattern format minLength maxLength", ""),
    "integer": ("", _NUMERIC),
    "number": ("", _NUMERIC),
    "boolean": ("", ""),
    "null": ("", ""),
}
_REFUSED = ("not", "if", "nullable", "$dynamicRef", "$recursiveRef")
_COMBINED = ("$ref", "allOf", "anyOf", "oneOf")
_NESTED = {"properties", "additionalProperties", "items", "prefixItems", "additionalItems"}
_ASSERTING = {"type", "enum", "const", *_REFUSED, *_COMBINED}.union(
    *(words.split() for both in _KEYWORDS.values() for words in both)
)


class SchemaRegex(NamedTuple):
    pattern: str  # In Python's syntax, for a full match.
    notes: tuple[str, ...] = ()


def find_schema(intended: Any) -> Mapping[str, Any] | None:
    """The schema that a dict, a JSON text or a JSON file holds. An automaton's JSON is none."""
    if not isinstance(intended, str | os.PathLike):
        return intended if isinstance(intended, Mapping) else None
    with contextlib.suppress(OSError, ValueError, RecursionError):  # Other readers name the cause.
        is_file = os.path.isfile(path := os.path.expanduser(intended))
        data = json.loads(read_text(path) if is_file else os.fspath(intended))
        if isinstance(data, dict) and not str(data.get("format")).startswith("lamfa-"):
            keys = {"$schema", "properties", "enum", "const", *_COMBINED} & data.keys()
            typed = isinstance(kind := data.get("type"), list) or kind in [*_KEYWORDS]
            return data if keys or typed or (is_file and "delta" not in data) else None
    return None


def schema_regex(schema: Mapping[str, Any]) -> SchemaRegex:
    """The regex of the JSON texts that obey a schema, with any white space and no unlisted key.

    Keys may come in any order if the automaton can hold that, and otherwise a note says so.
    Raises ValueError, naming the place, if the schema is malformed, not regular or unsupported.
    """
    try:
        return _schema_regex(json.dumps(dict(schema)))
    except TypeError as error:
        raise ValueError(f"a dict must be a JSON Schema, but {error}") from error
    except RecursionError:
        raise ValueError("the schema nests too deeply") from None


@functools.lru_cache(maxsize=4)
def _schema_regex(text: str) -> SchemaRegex:
    try:
        reduced = _Reducer(json.loads(text)).root()
        with contextlib.suppress(StateLimitError, RegexError):
            return SchemaRegex(_regex(reduced, any_order=True))
        return SchemaRegex(_regex(reduced, any_order=False), (_IN_ORDER,))
    except (StateLimitError, RegexError) as error:
        raise ValueError(f"{_TOO_LARGE} ({error.args[0]})") from None


def _regex(reduced: Schema, any_order: bool) -> str:
    outlines = import_extra("outlines_core.json_schema", "schema")
    regex = outlines.build_regex_from_schema(json.dumps(_ordered(reduced, any_order)[0]), _SPACE)
    # It refuses some of JSON: 1e5, the integer 1.0, and \u escapes.
    wider = {
        outlines.NUMBER: r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?",
        outlines.INTEGER: r"-?(0|[1-9][0-9]*)(\.0+)?",
        outlines.STRING: f'"{ANY_TEXT}"',
    }
    narrow = "|".join([*map(re.escape, wider), "[^\0-\x7f]"])
    regex = re.sub(narrow, lambda x: wider.get(x[0]) or rf"({x[0]}|\\{escaped(x[0])})", regex)
    pattern = Pattern(f"{_SPACE}({regex}){_SPACE}")
    pattern.table(sorted({*string.printable, *regex}))  # Raises if it is too large.
    return pattern.text


def _ordered(schema: Schema, any_order: bool) -> tuple[Schema, int]:
    """The schema with an option for each order of keys, and about how long its regex is."""
    copies, size = 1, 0

    def part(inner: Schema) -> Schema:
        nonlocal size
        inner, more = _ordered(inner, any_order)
        size += more
        return inner

    if "properties" in schema:
        members = [(key, part(value)) for key, value in schema["properties"].items()]
        size += sum(len(key) + 4 * len(_SPACE) for key, _ in members)
        copies = 1 if schema["required"] else (len(members) + 1) // 2
        copies *= math.factorial(min(len(members), 20)) if any_order else 1
        if copies * size <= MAX_PATTERN_LENGTH:
            orders = itertools.permutations(members) if any_order else [members]
            schema = {"anyOf": [schema | {"properties": dict(order)} for order in orders]}
    elif keys := schema.keys() & {"anyOf", "prefixItems"}:
        schema = {key: [*map(part, schema[key])] for key in keys}
    elif keys := schema.keys() & {"items", "additionalProperties"}:
        schema, copies = schema | {key: part(schema[key]) for key in keys}, 2
    else:
        size = len(json.dumps(schema)) // 2
    if copies * size > MAX_PATTERN_LENGTH:
        raise StateLimitError(f"its regex would have over {MAX_PATTERN_LENGTH:,} characters")
    return schema, copies * size


class _Place(NamedTuple):
    path: str
    resolver: Any  # Of references, by the library `referencing`.
    within: tuple[int, ...] = ()  # The ids of the definitions that are being written out.

    def at(self, step: str | int) -> "_Place":
        return self._replace(path=f"{self.path}/{step}")

    def error(self, problem: str) -> ValueError:
        return ValueError(f"in the schema at {self.path}: {problem}")


class _Reducer:
    """Leaves anyOf, enum, and single types, with no references and no ignored keyword."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._budget = schema, Budget(MAX_PARTS)
        self._checked: set[int] = set()
        self._jsonschema = import_extra("jsonschema", "schema")
        self._referencing = import_extra("referencing", "schema")

    def root(self) -> Schema:
        self._check(self._schema, _Place("#", None))
        resource = self._referencing.jsonschema.DRAFT202012.create_resource(self._schema)
        resolver = self._referencing.Registry().resolver_with_root(resource)  # It fetches nothing.
        return self._reduced(self._schema, _Place("#", resolver, (id(self._schema),)))

    def _check(self, schema: Any, place: _Place) -> None:
        """By the draft that lets items be a list too. It skips prefixItems, so they come here."""
        if id(schema) not in self._checked:
            self._checked.add(id(schema))
            try:
                self._jsonschema.Draft201909Validator.check_schema(schema, format_checker=None)
            except self._jsonschema.SchemaError as error:
                place = functools.reduce(_Place.at, error.absolute_path, place)
                raise place.error(f"{error.message:.200}") from None

    def _reduced(self, schema: Any, place: _Place, beside: Schema | None = None) -> Schema:
        """What obeys both `schema` and the keywords `beside` it."""
        self._budget.spend()
        self._check(schema, place)
        schema = _merged(schema, beside or {}, place)
        if key := next((key for key in _COMBINED if key in schema), None):
            return self._combined(key, schema.pop(key), schema, place)
        _refuse(schema, _REFUSED, place)
        if "enum" in schema or "const" in schema:
            _refuse(schema, _NESTED, place)
            listed = schema["enum"] if "enum" in schema else [schema["const"]]
            obeys = self._jsonschema.Draft202012Validator(schema).is_valid
            if not (values := list(filter(obeys, listed))):
                raise place.error("no value obeys it")
            return {"enum": values}
        kinds = schema.get("type") or [
            kind for kind, (known, _) in _KEYWORDS.items() if schema.keys() & known.split()
        ]
        if not kinds:
            raise place.error(f"with no type it allows any value, {_NOT_REGULAR}")
        kinds = [kinds] if isinstance(kinds, str) else kinds
        options = [self._typed(kind, schema, place) for kind in kinds]
        return options[0] if len(options) == 1 else {"anyOf": options}

    def _combined(self, key: str, value: Any, rest: Schema, place: _Place) -> Schema:
        if key == "$ref":
            try:
                found = place.resolver.lookup(value)
            except self._referencing.exceptions.Unresolvable:
                raise place.error(f"$ref {value!r:.60} is not within this schema") from None
            if id(found.contents) in place.within:
                raise place.error(f"$ref {value!r:.60} is recursive, so the schema is not regular")
            within = (*place.within, id(found.contents))
            return self._reduced(found.contents, _Place(value, found.resolver, within), rest)
        if key == "allOf":
            for part in value[1:]:
                rest = _merged(part, rest, place)
            return self._reduced(value[0], place, rest)
        options = [self._reduced(x, place.at(key).at(i), rest) for i, x in enumerate(value)]
        if key == "oneOf" and not all(_apart(*x) for x in itertools.combinations(options, 2)):
            raise place.error("the options of oneOf may overlap, which is not supported; use anyOf")
        return {"anyOf": options}

    def _typed(self, kind: str, schema: Schema, place: _Place) -> Schema:
        _refuse(schema, _KEYWORDS[kind][1].split(), place)
        if kind == "string":
            try:
                return {"type": kind, "pattern": string_regex(schema)}
            except ValueError as error:
                raise place.error(str(error)) from None
        reduce = {"object": self._object, "array": self._array}.get(kind)
        return reduce(schema, place) if reduce else {"type": kind}

    def _object(self, schema: Schema, place: _Place) -> Schema:
        listed, required = schema.get("properties", {}), schema.get("required", [])
        others = schema.get("additionalProperties", "properties" not in schema)
        if others in (True, {}):
            raise place.error(
                f"it allows other keys with any value, {_NOT_REGULAR}; list the properties, and "
                "leave out additionalProperties or give it a type"
            )
        if unlisted := [key for key in required if key not in listed]:
            raise place.error(f"the required key {unlisted[0]!r:.40} is not among its properties")
        if others and listed:
            raise place.error("additionalProperties beside properties is not supported")
        if others:
            values = self._reduced(others, place.at("additionalProperties"))
            return {"type": "object", "additionalProperties": values}
        written = {key: json.dumps(key, ensure_ascii=False)[1:-1] for key in listed}
        inner = place.at("properties")
        members = {written[key]: self._reduced(x, inner.at(key)) for key, x in listed.items()}
        return {"type": "object", "properties": members, "required": [*map(written.get, required)]}

    def _array(self, schema: Schema, place: _Place) -> Schema:
        first, others = schema.get("prefixItems", []), schema.get("items", True)
        if isinstance(others, list):
            first, others = others, schema.get("additionalItems", True)
        if not isinstance(first, list):
            raise place.error("prefixItems must be a list")
        low, high = int(schema.get("minItems", 0)), schema.get("maxItems", math.inf)
        high = min(high, len(first)) if others is False else high
        if low > high:
            raise place.error("no value obeys it")
        if high <= len(first):
            items = [self._reduced(x, place.at("prefixItems").at(i)) for i, x in enumerate(first)]
            lengths = range(low, int(high) + 1)
            return {"anyOf": [{"type": "array", "prefixItems": items[:n]} for n in lengths]}
        if others in (True, {}):
            raise place.error(f"it allows items of any value, {_NOT_REGULAR}; give items a type")
        if first:
            raise place.error("items after prefixItems is not supported")
        counts = {"minItems": low} | ({} if high == math.inf else {"maxItems": int(high)})
        return {"type": "array", "items": self._reduced(others, place.at("items")), **counts}


def _merged(schema: Any, beside: Schema, place: _Place) -> Schema:
    """The asserting keywords of both, if they mean the same in one schema."""
    if schema is False:
        raise place.error("no value obeys it")
    own = {} if schema is True else {key: x for key, x in schema.items() if key in _ASSERTING}
    clashes = [key for key in own if beside.get(key, own[key]) != own[key]]
    clashes += sorted(_NESTED & own.keys()) if _NESTED & beside.keys() else []
    if clashes:
        raise place.error(f"combining schemas that each set {clashes[0]} is not supported")
    return beside | own


def _refuse(schema: Schema, keywords: Any, place: _Place) -> None:
    for key, value in schema.items():
        if key in keywords and not (key in ("uniqueItems", "nullable") and value is False):
            raise place.error(f"{key} is not supported; leave it out, or list the values in enum")


def _apart(a: Schema, b: Schema) -> bool:
    """Whether types, listed values or a required key show that no value obeys both."""
    if "anyOf" in a or "anyOf" in b:
        return all(_apart(x, y) for x in a.get("anyOf", [a]) for y in b.get("anyOf", [b]))
    if "enum" in a and "enum" in b:
        return not any(value in b["enum"] for value in a["enum"])
    if "properties" in a and "properties" in b:
        shared = {*a["required"], *b["required"]} & a["properties"].keys() & b["properties"].keys()
        return any(_apart(a["properties"][key], b["properties"][key]) for key in shared)
    return _kinds(a).isdisjoint(_kinds(b))


def _kinds(schema: Schema) -> set[str]:
    names = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
    if "enum" in schema:
        return {names.get(type(value), "number") for value in schema["enum"]}
    return {schema["type"].replace("integer", "number")}
