"""Dataclasses to strict JSON and back, driven by their fields and type hints.

A field that is added to a record needs a default, which older files then load with.
"""

import dataclasses
import functools
import json
import math
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from lamfa_jax.automata import json_format
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA

# Strict JSON has no such numbers, so they are stored as the strings that `float` reads.
_NOT_FINITE = ("inf", "-inf", "nan")
_IN_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "a string"}
_hints = functools.cache(typing.get_type_hints)


def encode(value: Any, store: Callable[[np.ndarray], Any] = np.ndarray.tolist) -> Any:
    """The value in JSON's types. `store` stands in for each table of an automaton."""
    if isinstance(value, DFA | PDFA):
        return json_format.to_json(value, store)
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: encode(item, store) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [encode(item, store) for item in value]
    if hasattr(value, "tolist"):  # A NumPy or JAX number.
        return encode(value.tolist(), store)
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def decode(
    hint: Any, data: Any, where: str, fetch: Callable[[Any], np.ndarray] = np.asarray
) -> Any:
    """The inverse of `encode` for a value of type `hint`. A ValueError names the bad field."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (types.UnionType, typing.Union):
        (present,) = set(arguments) - {type(None)}
        return None if data is None else decode(present, data, where, fetch)
    if origin is typing.Literal:
        _expect(data in arguments, where, f"one of {', '.join(map(repr, arguments))}", data)
        return data
    if origin is tuple:
        _expect(isinstance(data, list), where, "a list", data)
        return tuple(decode(arguments[0], x, f"{where}[{i}]", fetch) for i, x in enumerate(data))
    if hint in (DFA, PDFA):
        try:
            automaton = json_format.from_json(data, fetch)
        except ValueError as error:
            raise ValueError(f"{where}: {error}") from error
        _expect(isinstance(automaton, hint), where, f"a {hint.__name__}", automaton)
        return automaton
    if dataclasses.is_dataclass(hint):
        return decode_record(hint, data, where, fetch)
    if hint is float and (type(data) is int or data in _NOT_FINITE):
        return float(data)
    _expect(type(data) is hint, where, _IN_WORDS[hint], data)
    return data


def decode_record(
    cls: Any, data: Any, where: str, fetch: Callable[[Any], np.ndarray] = np.asarray, **known: Any
) -> Any:
    """Builds a dataclass from `known` fields and `data`, whose other keys are ignored."""
    _expect(isinstance(data, dict), where, "an object", data)
    for field in dataclasses.fields(cls):
        path = f"{where}.{field.name}".lstrip(".")
        if field.name in known:
            continue
        if field.name in data:
            known[field.name] = decode(_hints(cls)[field.name], data[field.name], path, fetch)
        elif field.default is field.default_factory is dataclasses.MISSING:
            raise ValueError(f"{path} is missing")
    return cls(**known)


def dumps(data: Any) -> bytes:
    """Strict JSON in UTF-8, indented, with each row of a table on one line."""
    # Only a lone surrogate has no UTF-8 form, and its backslash form is also its JSON form.
    return (_indented(data, "") + "\n").encode("utf-8", "backslashreplace")


def _indented(data: Any, margin: str) -> str:
    inner = margin + "  "
    if isinstance(data, dict) and data:
        lines = [f"{inner}{_indented(key, '')}: {_indented(x, inner)}" for key, x in data.items()]
        return "{\n" + ",\n".join(lines) + f"\n{margin}}}"
    if isinstance(data, list) and data and isinstance(data[0], dict | list):
        return "[\n" + ",\n".join(inner + _indented(x, inner) for x in data) + f"\n{margin}]"
    return json.dumps(data, ensure_ascii=False, allow_nan=False)


def _expect(holds: bool, where: str, expected: str, found: Any) -> None:
    if not holds:
        raise ValueError(f"{where} must be {expected}, not {found!r:.60}")
