"""A JSON Schema's regex takes what `json` and `jsonschema` take, or the schema is refused."""

import datetime
import enum
import json
import random
import re
import uuid
from typing import Literal

import numpy as np
import pytest

from lamfa_jax import DFA, audit
from lamfa_jax.auditing.rule import make_rule
from lamfa_jax.auditing.schema import schema_regex
from lamfa_jax.cli.main import main
from lamfa_jax.results.storage import automaton_json

jsonschema, pydantic, _ = map(pytest.importorskip, ["jsonschema", "pydantic", "outlines_core"])

TEXT, WHOLE, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
SYMBOLS = [*map(chr, range(32, 127)), *"\t\n\ré😀\x85"]
WORDS = [
    "",
    "a",
    "ab",
    "b",
    "ba",
    "xaby",
    'a"',
    "\\",
    "a\nb",
    "é",
    "😀",
    "é😀",
    "\x85",
    "a/b",
    "12",
]
SCALARS = [*WORDS, 0, -7, 12, 1.0, 1.5, 1e-7, True, False, None]
KEYS = ["a", "b.", 'c"', "é"]
LEAVES = [
    *({"type": kind} for kind in ("string", "integer", "number", "boolean", "null")),
    {"type": ["string", "null"], "minLength": 1, "maxLength": 2},
    {"type": "string", "enum": ["é😀", 'a"', "a\nb", 12, "\\"]},
    {"enum": [12, None, True, 1.5]},
    {"const": "a/b"},
    *(
        {"type": "string", "pattern": pattern}
        for pattern in ["ab", "^a|b$", "^.{1,2}$", r"^[^a]+$", r'["\\é]', "(^a|y$)", r"^\d*$", ""]
    ),
]


def closed(required=None, **properties):
    required = list(properties) if required is None else required
    return {"properties": properties, "required": required, "additionalProperties": False} | {
        "type": "object"
    }


def random_schema(rng, depth=2):
    kind = rng.randrange(6) if depth else None
    inner = [random_schema(rng, depth - 1) for _ in range(rng.randint(1, 3) if depth else 0)]
    keys = rng.sample(KEYS, len(inner))
    if kind in (0, 1):
        return closed(
            [x for x in keys if rng.random() < 0.6], **dict(zip(keys, inner, strict=True))
        )
    if kind == 2:
        counts = rng.choice([{}, {"minItems": 1}, {"maxItems": 1}, {"minItems": 2, "maxItems": 2}])
        return {"type": "array", "items": inner[0], **counts}
    if kind == 3:
        return {"type": "array", "prefixItems": inner, "items": False, "minItems": 1}
    if kind == 4:
        return {"type": "object", "additionalProperties": inner[0]}
    return {"anyOf": inner} if kind == 5 else rng.choice(LEAVES)


def near(rng, schema):
    """A value of about the schema's shape."""
    if "anyOf" in schema:
        return near(rng, rng.choice(schema["anyOf"]))
    if "properties" in schema:
        members = [x for x in schema["properties"].items() if rng.random() < 0.85]
        members += [("other", FLAG)] * (rng.random() < 0.1)
        return {key: near(rng, x) for key, x in rng.sample(members, len(members))}
    if "additionalProperties" in schema:
        return {key: near(rng, schema["additionalProperties"]) for key in rng.sample(WORDS, 2)}
    if "items" in schema:
        items = [*schema.get("prefixItems", [schema["items"]] * 3), FLAG]
        return [near(rng, x) for x in items[: rng.randint(0, len(items))]]
    fitting = list(filter(jsonschema.Draft202012Validator(schema).is_valid, SCALARS))
    return rng.choice(fitting if rng.random() < 0.7 else SCALARS)


def matches(schema, text):
    return bool(re.fullmatch(schema_regex(schema).pattern, text))


def obeys(schema, text):
    try:
        return jsonschema.Draft202012Validator(schema).is_valid(json.loads(text))
    except json.JSONDecodeError:
        return False


def test_random_schemas_agree_with_jsonschema():
    rng, answers = random.Random(0), []
    for schema in [*LEAVES, *(random_schema(rng) for _ in range(25))]:
        pattern, notes = schema_regex(schema)
        assert not notes
        for _ in range(40):
            style = {"indent": rng.choice([None, 2, "\t"]), "ensure_ascii": rng.random() < 0.5}
            text = json.dumps(near(rng, schema), **style) + rng.choice(["", "\r\n"])
            answers.append(obeys(schema, text))
            assert bool(re.fullmatch(pattern, text)) == answers[-1], (schema, text)
            cut = rng.randrange(len(text))
            typo = text[:cut] + rng.choice(["", *',"}\\0\n']) + text[cut + rng.randrange(2) :]
            assert obeys(schema, typo) or not re.fullmatch(pattern, typo), (schema, typo)
    assert 0.3 < np.mean(answers) < 0.8


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    colour: Colour = Colour.RED


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    weight: float


class Owner(pydantic.BaseModel):
    """Every sort of field."""

    id: uuid.UUID
    name: str = pydantic.Field(max_length=40, description="In full")
    born: datetime.date
    seen: datetime.datetime | None = None
    pet: Cat | Dog = pydantic.Field(discriminator="kind")
    friends: list[Cat] = pydantic.Field(default_factory=list)
    home: tuple[float, float]
    scores: dict[str, int]
    site: pydantic.AnyUrl


def test_every_word_of_a_large_pydantic_model_is_valid():
    rule, rng = make_rule(Owner.model_json_schema(), SYMBOLS, None, None), random.Random(0)
    assert "only its own order" in rule.notes[0]
    owner = Owner(
        id=uuid.UUID(int=77),
        name='Zoé "Z"',
        born="2024-02-29",
        seen="2020-01-31T09:30:00.5+01:00",
        pet=Dog(kind="dog", weight=1e22),
        friends=[Cat(kind="cat")] * 2,
        home=(1, -2.5),
        scores={"a": 1, "b": 2},
        site="https://example.org/a?b=%20",
    )
    assert rule.dfa.accepts(owner.model_dump_json(indent=2))
    for _ in range(30):
        state, text = 0, ""
        while not rule.dfa.accepting[state]:
            steps = rule.dfa.steps(state)
            state = rng.choice(sorted(set(steps.values())))
            text += rng.choice([x for x in steps if steps[x] == state])
        assert obeys(Owner.model_json_schema(), text), text


def test_five_keys_come_in_any_order():
    schema = closed(name=TEXT, age=WHOLE, city=TEXT, height={"type": "number"}, married=FLAG)
    assert matches(schema, '{"married":true,"city":"","height":1E5,"age":3,"name":"\\u00E9"}')
    assert not matches(schema, '{"married":true,"city":"","height":1E5,"age":3}')


def test_dates_are_those_of_the_calendar():
    pattern = re.compile(schema_regex({"type": "string", "format": "date"}).pattern)
    for year in (1900, 2000, 2023, 2024):
        days = {str(datetime.date(year, 1, 1) + datetime.timedelta(n))[5:] for n in range(365)}
        tried = (f"{month:02}-{day:02}" for month in range(14) for day in range(33))
        assert {x for x in tried if pattern.fullmatch(f'"{year}-{x}"')} == days | {"12-31"}


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("time", "23:59:01.25-08:00", "24:00:00Z"),
        ("email", "Ann.Lee+x@my-host.org", "ann@@host.org"),
        ("uri", "https://example.org/?q=1#x", 'https://example.org/"'),
        ("ipv4", "10.0.255.1", "10.0.256.1"),
    ],
)
def test_formats(name, good, bad):
    assert matches({"format": name}, f'"{good}"') and not matches({"format": name}, f'"{bad}"')


def chain(length, link):
    defs = {str(i): link({"$ref": f"#/$defs/{i + 1}"}) for i in range(length)}
    return {"$ref": "#/$defs/0", "$defs": defs | {str(length): FLAG}}


def test_references_are_followed_to_any_depth():
    schema = chain(8, lambda inner: closed(a={"allOf": [inner], "title": "A"}))
    assert matches(schema, '{"a":' * 8 + "true" + "}" * 8)
    assert not matches(schema, '{"a":' * 3 + "{}" + "}" * 3)


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        (closed([], next={"$ref": "#"}), "#/properties/next: .* is recursive.* not regular"),
        (chain(2, lambda _: {"items": {"$ref": "#/$defs/1"}}), "is recursive"),
        ({"type": "object"}, "other keys with any value.* not regular"),
        (closed(a=TEXT) | {"additionalProperties": True}, "not regular"),
        (closed(a={"type": "array"}), "#/properties/a: .*items of any value.* not regular"),
        ({"prefixItems": [FLAG]}, "not regular"),
        (closed(a={"title": "A"}), "no type.* not regular"),
        (closed(age=WHOLE | {"minimum": 0}), "#/properties/age: minimum is not supported"),
        ({"items": FLAG, "uniqueItems": True}, "uniqueItems is not supported"),
        (TEXT | {"not": {"const": "a"}}, "not is not supported"),
        ({"oneOf": [WHOLE, {"type": "number"}]}, "oneOf may overlap"),
        ({"allOf": [closed(a=FLAG), closed(b=FLAG)]}, "combining schemas"),
        (closed(["b"], a=FLAG), "required key 'b'"),
        ({"$ref": "other.json"}, "not within this schema"),
        ({"format": "colour"}, "format 'colour' is not one of date"),
        ({"pattern": "^a+$", "maxLength": 3}, "beside a pattern"),
        ({"pattern": "a", "maxLength": 3}, "beside a pattern"),
        ({"pattern": "(?=a)"}, "lookaround is not supported"),
        (closed(a={"type": "str"}), "#/properties/a/type: 'str' is not valid"),
        ({"prefixItems": [{"type": "str"}], "items": False}, "'str' is not valid"),
        ({"type": "string", "enum": [1]}, "no value obeys it"),
        ({(0, "a"): 1}, "must be a JSON Schema"),
        ({"maxLength": 20_000}, "too large"),
        (chain(40, lambda inner: closed(a=inner, b=inner)), "too large"),
        (chain(40, lambda inner: {"items": inner}), "too large"),
    ],
)
def test_a_schema_that_cannot_be_honoured_is_refused(schema, cause):
    with pytest.raises(ValueError, match=cause):
        schema_regex(schema)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_schema_is_a_dict_a_text_or_a_file(tmp_path, encoding):
    schema, file = {"enum": ["é", 1]}, tmp_path / "rule.json"
    file.write_text(json.dumps(schema, indent=2, ensure_ascii=False), encoding, newline="\r\n")
    for form in (schema, json.dumps(schema), file, str(file)):
        found = make_rule(form, '"é1 ', None, None).dfa
        assert found.difference(DFA.from_regex(' *("é"|1) *')) is None
    file.write_bytes(automaton_json(found))
    assert make_rule(file, '"é1 ', None, None).dfa.difference(found) is None


def test_an_audit_measures_the_share_that_is_valid():
    # After the start, "0" or "1"; then either of them, or the end. A leading zero is no integer.
    logits = np.float32([[-30, -30, 0, 0], [0] * 4, [0, -30, 0, 0], [0, -30, 0, 0]])[[1, 0, 2, 3]]
    symbols = [None, None, "0", "1"]
    found = audit(logits, lambda table, x: table[x], WHOLE, symbols=symbols, bos_id=1, eos_id=0)
    assert found.conformance == pytest.approx(1 / 2 + 1 / 6, abs=0.005)


def test_the_command_refuses_a_schema_before_it_looks_for_the_model(tmp_path, capsys):
    (file := tmp_path / "tree.json").write_text(
        json.dumps({"items": {"$ref": "#"}, "type": "array"})
    )
    assert main(["audit", f"--hf_model={tmp_path}/absent", "--prompt=", f"--intended={file}"]) == 2
    assert "is recursive" in capsys.readouterr().err
