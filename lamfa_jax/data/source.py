"""A file or a pipe as blocks of whole lines, decoded as they arrive, in bounded memory."""

import codecs
import collections
import gzip
import io
import itertools
import json
import os
from collections.abc import Collection, Iterator
from typing import Any

from lamfa_jax.data.reading import LineError, Reading

MAX_LINE = 1_000_000  # Characters. A block has as many bytes.
MAX_ARRAY = 100_000_000  # Characters of a JSON array, which is read whole and may be one line.
SAMPLE = 1_000  # Lines, from which a file's layout is worked out.

Line = tuple[int, str]


class Source:
    """An open file, its `reading`, an `earlier` one of such a file, and the symbols expected."""

    def __init__(
        self, name: str, stream: Any, reading: Reading, earlier: Reading, alphabet: Collection[str]
    ) -> None:
        self.reading, self.earlier, self.alphabet = reading, earlier, alphabet
        self.name, self.ending = name, os.path.splitext(name.lower().removesuffix(".gz"))[1]
        self.notes: collections.Counter[str] = collections.Counter()  # Lines, by what befell them.
        self.stream = gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
        self.start = self.stream.peek(8)[:8]
        self.encoding = reading.encoding or json.detect_encoding(self.start)
        if not reading.encoding and self.encoding == "utf-8" and stream.seekable():
            self.encoding = self._utf8_or(earlier.encoding)
        self._read = self.stream.read if stream.seekable() else self.stream.read1
        self._blocks, self._seen, self._first = self._decode(), "", 1
        # A live stream of sequences to check is answered from its first line on.
        self._live = alphabet and not (stream.seekable() or reading.group_by or earlier.group_by)

    def head(self, least: int = 1) -> list[Line]:
        """The first lines that are not blank. On a live stream, it waits for `least` of them."""
        while True:
            lines = enumerate(io.StringIO(self._seen), self._first)
            found = list(itertools.islice(((n, t[:-1]) for n, t in lines if t.strip()), SAMPLE))
            enough = len(found) >= (least if self._live else SAMPLE) or len(self._seen) > MAX_LINE
            if enough or not (block := next(self._blocks, None)):
                return found
            self._seen += block[1]

    def skip(self, last: int) -> None:
        """Goes on as if the file began below that line of its head."""
        self._seen = self._seen.split("\n", max(last + 1 - self._first, 0))[-1]
        self._first = max(last + 1, self._first)

    def blocks(self) -> Iterator[Line]:
        """The whole text, once, with each block's first line number. The first holds the head."""
        self.head()
        return itertools.chain([(self._first, self._seen)], self._blocks)

    def lines(self, keep_spaces: bool = False) -> Iterator[dict[int, str]]:
        """The lines of each block that are not blank, by number."""
        for first, block in self.blocks():
            lines = enumerate(block.split("\n")[:-1], first)
            kept = {n: text for n, text in lines if (text if keep_spaces else text.strip())}
            self.notes["skipped as blank"] += block.count("\n") - len(kept)
            yield kept

    def _utf8_or(self, earlier: str | None) -> str:
        """An earlier file's code page, if the first block is not UTF-8."""
        if not earlier or earlier.lower().startswith("utf"):
            return "utf-8"
        start, block = self.stream.tell(), self.stream.read(MAX_LINE)
        self.stream.seek(start)
        try:
            codecs.getincrementaldecoder("utf-8")().decode(block)
        except UnicodeDecodeError:
            return earlier
        return "utf-8"

    def _decode(self) -> Iterator[Line]:
        line_ends, number, rest = io.IncrementalNewlineDecoder(None, translate=True), 1, ""
        longest = MAX_ARRAY if self.ending == ".json" else MAX_LINE
        advice = "unpack it, save it as CSV or text in UTF-8, or give --encoding, such as cp1252"
        try:
            for text in codecs.iterdecode(iter(lambda: self._read(MAX_LINE), b""), self.encoding):
                # Files that were joined end to end have a byte-order mark at the start of each.
                text = rest + line_ends.decode(text).replace("\ufeff", "")
                if (at := text.find("\0")) >= 0:
                    raise LineError(number + text.count("\n", 0, at), f"a NUL character; {advice}")
                if len(text.partition("\n")[0]) > longest:
                    raise LineError(number, f"longer than the limit of {longest:,} characters")
                block, end, rest = text.rpartition("\n")
                if end:
                    yield number, block + end
                    number += block.count("\n") + 1
        except UnicodeDecodeError as error:
            number += error.object[: error.start].decode(error.encoding, "replace").count("\n")
            raise LineError(number, f"this is not {self.encoding} text; {advice}") from None
        if rest:
            yield number, rest + "\n"
