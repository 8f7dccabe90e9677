"""The lines of a text file or a pipe, decoded as they arrive, in bounded memory."""

import codecs
import io
import itertools
import unicodedata
from collections.abc import Iterator
from typing import Generic, TypeVar

MAX_LINE = 1_000_000  # Characters.
PEEK_ITEMS = 1_000
PEEK_CHARACTERS = 1_000_000

_CHUNK = 1 << 16
_MARKS = (  # UTF-32 comes first, since its little-endian mark begins with UTF-16's.
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_PACKED = {
    b"\x1f\x8b": "compressed with gzip",
    b"\xfd7zX": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"PK\x03\x04": "a zip archive or a spreadsheet",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"PAR1\x15": "a Parquet file",
}

Item = TypeVar("Item", bound=tuple)


class LineError(ValueError):
    """A fault of one line. Whoever opened the file adds its name."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(f"line {line}: {cause}")


class Peekable(Generic[Item]):
    """Items `(line, text, ...)`, whose first few can be looked at before they are read."""

    def __init__(self, items: Iterator[Item]) -> None:
        self._items = items
        self._seen: list[Item] = []

    def peek(self) -> Iterator[Item]:
        """The first items. Only those that the caller asks for are waited for."""
        size = 0
        for index in range(PEEK_ITEMS):
            self._seen += itertools.islice(self._items, index + 1 - min(len(self._seen), index + 1))
            if index == len(self._seen) or size > PEEK_CHARACTERS:
                return
            size += len(self._seen[index][1])
            yield self._seen[index]

    def __iter__(self) -> Iterator[Item]:
        return itertools.chain(self._seen, self._items)


def decode_lines(
    stream: io.BufferedIOBase, encoding: str | None
) -> tuple[str, Iterator[tuple[int, str]]]:
    """The encoding, and each line with its number: in Unicode's form NFC, with no line end."""
    first = stream.read1(_CHUNK)
    while len(first) < 4 and b"\n" not in first and (more := stream.read1(_CHUNK)):
        first += more
    for magic, kind in _PACKED.items():
        if first.startswith(magic):
            raise LineError(1, f"the file is {kind}, not text; unpack it, or save it as CSV")
    encoding = encoding or _encoding_of(first)
    chunks = itertools.chain([first], iter(lambda: stream.read1(_CHUNK), b""), [b""])
    return encoding, _split(chunks, encoding)


def _encoding_of(first: bytes) -> str:
    for mark, encoding in _MARKS:
        if first.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows in the zero byte of each ASCII character.
    even, odd = first[:1024:2].count(0), first[1:1024:2].count(0)
    if abs(even - odd) > len(first[:1024]) / 4:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "utf-8"


def _split(chunks: Iterator[bytes], encoding: str) -> Iterator[tuple[int, str]]:
    decoder = codecs.getincrementaldecoder(encoding)()
    line_ends = io.IncrementalNewlineDecoder(None, translate=True)
    number, rest = 1, ""
    for chunk in chunks:
        fault = None
        try:
            text = decoder.decode(chunk, final=not chunk)
        except UnicodeDecodeError as error:
            text = error.object[: error.start].decode(encoding, "replace")
            fault = f"this is not {encoding} text; save the file as UTF-8, or give --encoding"
        if "\0" in text:
            text = text[: text.index("\0")]
            fault = "a NUL character: the file is binary or damaged, or needs --encoding"
        *lines, rest = (rest + line_ends.decode(text, bool(fault) or not chunk)).split("\n")
        if len(lines[0] if lines else rest) > MAX_LINE:
            raise LineError(number, f"longer than the limit of {MAX_LINE:,} characters")
        if rest and not chunk and not fault:
            lines.append(rest)
        for line in lines:
            # Files that were joined end to end have a byte-order mark at the start of each.
            yield number, unicodedata.normalize("NFC", line.removeprefix("\ufeff"))
            number += 1
        if fault:
            raise LineError(number, fault)
