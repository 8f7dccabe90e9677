"""What may stand between a JSON string's quotes, given its schema, as a regex."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any

from lamfa_jax.automata.pattern import Item, Pattern, code_points, compiled, widths
from lamfa_jax.automata.regex.classes import EVERY, class_of, without
from lamfa_jax.automata.regex.printer import quantifier

_HEX = "[0-9a-fA-F]"
_UNESCAPED = r'[^"\\\x00-\x1f]'
ANY_TEXT = rf'({_UNESCAPED}|\\(["\\/bfnrt]|u{_HEX}{{4}}))*'
# Where characters are counted, a surrogate pair is one.
_PAIR = rf"[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}"
_CODE = rf"u(([0-9a-ce-fA-CE-F]{_HEX}|[dD][0-7]){_HEX}{{2}}|{_PAIR})"
_CHARACTER = rf'({_UNESCAPED}|\\(["\\/bfnrt]|{_CODE}))'
_PAST_ASCII = (
    rf"u(00[89a-fA-F]{_HEX}|(0[1-9a-fA-F]|[1-9a-ce-fA-CE-F]{_HEX}|[dD][0-7]){_HEX}{{2}}|{_PAIR})"
)
_MAX_LISTED = 256  # A class with more characters outside ASCII takes them only unescaped.

# outlines-core's own formats take February 31, and refuse "+01:00" and capitals in an address.
_LEAP = "(0[48]|[2468][048]|[13579][26])"
_DATE = (
    r"(\d{4}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    rf"|(\d\d{_LEAP}|{_LEAP}00)-02-29)"
)
_HOUR = r"([01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_HOUR}:[0-5]\d(\.\d+)?([Zz]|[+-]{_HOUR})?"
_WORD, _LABEL = r"[\w!#$%&'*+/=?^`{|}~-]+", "[A-Za-z0-9]+(-+[A-Za-z0-9]+)*"
_BYTE = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}[Tt]{_TIME}",
    "uuid": f"{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}}",
    "email": rf"{_WORD}(\.{_WORD})*@{_LABEL}(\.{_LABEL})+",
    "uri": rf"[A-Za-z][A-Za-z0-9+.-]*:([\w.~:/?#\[\]@!$&'()*+,;=-]|%{_HEX}{{2}})+",
    "ipv4": rf"{_BYTE}(\.{_BYTE}){{3}}",
}


def string_regex(schema: Mapping[str, Any]) -> str:
    """Raises ValueError for keywords that it cannot honour."""
    low, high = int(schema.get("minLength", 0)), schema.get("maxLength", math.inf)
    if low > high:
        raise ValueError("minLength is above maxLength")
    source = schema.get("pattern")
    if (name := schema.get("format")) is not None:
        if name not in FORMATS:
            raise ValueError(f"the format {name!r:.40} is not one of {', '.join(FORMATS)}")
        if source is not None:
            raise ValueError("format and pattern are not supported together; keep one")
        source = f"^{FORMATS[name]}$"
    if source is None:
        counts = (low, None if high == math.inf else int(high))
        return ANY_TEXT if counts == (0, None) else _CHARACTER + quantifier(*counts)
    options = Pattern(source).options
    regex, (least, most) = _encoded(options, True, True), widths(options)
    if least < low or (math.inf if ANY_TEXT in regex else most) > high:
        raise ValueError(
            "minLength and maxLength are not supported beside a pattern or format that allows "
            "other lengths; count within a pattern, as in ^[a-z]{1,8}$"
        )
    return f"({regex})"


def escaped(char: str) -> str:
    """The regex of a character's escape in JSON, without the first backslash."""
    text = re.escape(json.dumps(char)[2:-1])
    return text if len(text) < 3 else re.sub("[a-f]", lambda x: f"[{x[0]}{x[0].upper()}]", text)


def _encoded(options: list[list[Item]], before: bool, after: bool) -> str:
    """A pattern may match anywhere, so any text may lie `before` and `after`, but for anchors."""

    def written(item: Item, before: bool, after: bool) -> str:
        token = item.token
        if token["group"] and item.counts == (1, 1):
            return f"({_encoded(item.options, before, after)})"
        text = _atom(token[0]) if token["atom"] else f"({_encoded(item.options, False, False)})"
        if token["group"] and _has_anchor(item):
            raise ValueError("an anchor in an optional group of a pattern is not supported")
        before, after = before and not token["start"], after and not token["end"]
        return ANY_TEXT * before + text + quantifier(*item.counts) + ANY_TEXT * after

    return "|".join(
        "".join(written(x, before and x is items[0], after and x is items[-1]) for x in items)
        or ANY_TEXT * (before or after)
        for items in options
    )


def _has_anchor(item: Item) -> bool:
    inner = (x for option in item.options for x in option)
    return bool(item.token["start"] or item.token["end"]) or any(map(_has_anchor, inner))


def _atom(atom: str) -> str:
    r"""The ways to write the atom's characters in JSON. As in ECMA-262, `\d` and `\w` are ASCII."""
    runs = code_points(atom, re.ASCII)
    if runs == EVERY:
        return _CHARACTER
    plain = without(runs, without(EVERY, code_points(_UNESCAPED)))
    must = compiled(atom, re.ASCII).findall('"\\' + "".join(map(chr, range(32))))
    escapes = [*map(escaped, must), *"/" * any(ord("/") in run for run in runs)]
    wide = without(runs, [range(128)])
    if wide == without(EVERY, [range(128)]):
        escapes.append(_PAST_ASCII)
    elif sum(map(len, wide)) <= _MAX_LISTED:
        escapes += [escaped(chr(code)) for run in wide for code in run]
    listed = class_of(plain).encode("ascii", "backslashreplace").decode()
    options = [listed] * bool(plain) + [rf"\\({'|'.join(escapes)})"] * bool(escapes)
    return f"({'|'.join(options)})" if escapes else listed
