"""XES (IEEE 1849), as a log with one event a row. A trace's keys get `case:` in front."""

import collections
import itertools
from collections.abc import Iterator
from xml.parsers import expat

from lamfa_jax.data.reading import ACTIVITY, CASE, LIFECYCLE, TIMESTAMP, Batch, LineError, Table
from lamfa_jax.data.source import MAX_LINE, Source

Event = tuple[int, dict[str, str]]  # Its line, and its attributes.


def fits(source: Source) -> bool:
    return source.start.removeprefix(b"\xef\xbb\xbf").startswith((b"<?xml", b"<log ", b"<log>"))


def read(source: Source) -> Table:
    """The columns are the keys of the first events. A time counts if all of those have one."""
    parts = filter(None, _Parser(source).parts())
    first = next(parts, [])
    names = dict.fromkeys([CASE, ACTIVITY, *(key for _, event in first for key in event)])
    names[LIFECYCLE] = None
    if not all(TIMESTAMP in event for _, event in first):
        names.pop(TIMESTAMP, None)

    def batch(part: list[Event]) -> Batch:
        return [line for line, _ in part], {n: [event.get(n) for _, event in part] for n in names}

    return Table(map(batch, itertools.chain([first], parts)), list(names))


class _Parser:
    def __init__(self, source: Source) -> None:
        self._source, self._xml = source, expat.ParserCreate(source.reading.encoding, " ")
        self._xml.StartElementHandler, self._xml.EndElementHandler = self._start, self._end
        self._xml.EntityDeclHandler = lambda *_: self._refuse("XES declares no entities")
        self._path: list[str] = []
        self._case: dict[str, str] = {}
        self._open: list[Event] = []  # Of this trace, whose own keys may still follow.
        self._done: list[Event] = []
        self._names = collections.Counter[str]()

    def parts(self) -> Iterator[list[Event]]:
        try:
            while block := self._source.stream.read(MAX_LINE):
                self._xml.Parse(block)
                part, self._done = self._done, []
                yield part
            self._xml.Parse(b"", True)
            yield self._done
        except expat.ExpatError as error:
            cause = f"this is not valid XML ({expat.ErrorString(error.code)})"
            raise LineError(error.lineno, cause) from None
        except LineError:
            raise
        except (LookupError, ValueError) as error:
            self._refuse(f"its encoding cannot be read ({error}); save it as UTF-8")

    def _refuse(self, cause: str) -> None:
        raise LineError(self._xml.CurrentLineNumber, cause)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        path, tag = self._path, tag.rpartition(" ")[2]
        if not path and tag != "log":
            self._refuse(f"XES starts with <log>, not <{tag[:40]}>")
        key, value = attributes.get("key"), attributes.get("value", "")
        if path == ["log", "trace"] and tag == "event":
            self._open.append((self._xml.CurrentLineNumber, {}))
        elif path == ["log", "trace"] and key:
            self._case[f"case:{key}"] = value
        elif path == ["log", "trace", "event"] and key:
            self._open[-1][1][key] = value
        path.append(tag)

    def _end(self, _: str) -> None:
        if self._path == ["log", "trace"]:
            name = self._case.get(CASE, "").strip() or "trace"
            self._names[name] += 1  # Two traces of one name are still two.
            self._case[CASE] = name + f" #{self._names[name]}" * (self._names[name] > 1)
            self._source.notes["skipped as a trace with no event"] += not self._open
            self._done += [(line, event | self._case) for line, event in self._open]
            self._case, self._open = {}, []
        self._path.pop()
