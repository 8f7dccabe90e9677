"""A result's folder: writing it whole, and reading it back. docs/files.md has the format."""

import contextlib
import dataclasses
import hashlib
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import lamfa_jax
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.results import atomic, records
from lamfa_jax.results.result import FrontierPoint, Result

FORMAT = "lamfa-result"
AUTOMATON_FORMAT = "lamfa-automaton"
VERSION = 1  # Goes up only when an older release would misread the files.

RESULT = "result.json"
FRONTIER = "frontier.npz"
FILES = (
    RESULT,
    FRONTIER,
    "settings.json",
    "automaton.json",
    "automaton.dot",
    "automaton.svg",
    "report.html",
)
_PROBE_BYTES = 1 << 18  # More than a result of a few dozen states takes.

Folder = str | os.PathLike[str]


class FolderKind(NamedTuple):
    """A folder's JSON file, which lists the files that belong with it, and that file's format."""

    index_name: str
    format: str


_RESULT_FOLDER = FolderKind(RESULT, FORMAT)


def save_result(
    result: Result,
    folder: Folder,
    extra_files: Mapping[str, str | bytes] | None = None,
    extra_fields: Mapping[str, Any] | None = None,
) -> None:
    """Writes the result to `folder`, whole or not at all, in place of any earlier one.

    `extra_files` are saved with it, and `extra_fields` go at the top level of result.json.
    Raises ValueError rather than overwrite a file that is not part of a result, and
    OSError, naming the folder, if it cannot be written.
    """
    save_files(folder, _render(result, extra_files or {}, extra_fields or {}), _RESULT_FOLDER)


def save_files(folder: Folder, files: Mapping[str, bytes], kind: FolderKind) -> None:
    """Puts `files` in place of those that the folder's index lists, whole or not at all."""
    with _writing(folder, files, kind) as (path, earlier):
        atomic.replace_files(path, files, remove=earlier - set(files))


def check_writable(folder: Folder, extra_files: Iterable[str] = ()) -> None:
    """Raises what `save_result` would, as far as can be known now. Leaves nothing behind."""
    check_files(folder, [*FILES, *extra_files], _RESULT_FOLDER)


def check_files(folder: Folder, names: Iterable[str], kind: FolderKind) -> None:
    """As `check_writable`, for `save_files`."""
    path = _as_path(folder)
    absent = [part for part in (path, *path.parents) if not os.path.lexists(part)]
    try:
        with _writing(path, names, kind):
            atomic.rehearse(path, _PROBE_BYTES)
    finally:
        for part in absent:
            with contextlib.suppress(OSError):
                part.rmdir()


def load_result(folder: Folder) -> Result:
    """Reads what `Result.save` wrote, given the folder or its result.json.

    Raises ValueError, naming the file and the cause, if it is missing, damaged, not a
    result, or from a newer release.
    """
    path = _as_path(folder)
    file = path if path.is_file() else path / RESULT
    try:
        with atomic.opened(file.parent):
            data = _read_document(file)
            check_version(file, data)
            frontier = _read_frontier(file.with_name(FRONTIER), data.get("frontier_sha256"))
    except FileNotFoundError as error:
        raise ValueError(f"no saved result in {path}: {error.filename} does not exist") from error
    except OSError as error:
        raise ValueError(f"cannot read {error.filename or path}: {error.strerror}") from error
    try:
        return records.decode_record(Result, data, "", frontier=frontier)
    except ValueError as error:
        raise ValueError(f"{file} is damaged: {error}") from error


def automaton_json(automaton: DFA | PDFA) -> bytes:
    """The content of automaton.json, for either kind of automaton."""
    head = {"format": AUTOMATON_FORMAT, "version": VERSION}
    return records.dumps(head | records.encode(automaton))


def _as_path(folder: Folder) -> Path:
    if not os.fspath(folder):
        raise ValueError("the folder's name is empty; use '.' for the current folder")
    return Path(os.path.expanduser(folder))


def _render(
    result: Result, extra_files: Mapping[str, str | bytes], extra_fields: Mapping[str, Any]
) -> dict[str, bytes]:
    """The content of every file, by name."""
    from lamfa_jax.reports.dot import to_dot  # Reports come after results in the layout.
    from lamfa_jax.reports.page import to_html
    from lamfa_jax.reports.svg import to_svg

    for name in extra_files:
        if name in FILES or not _is_plain_name(name):
            raise ValueError(f"{name!r} cannot be the name of an extra file")
    frontier = _pack_frontier(result.frontier)
    fields = records.encode(dataclasses.replace(result, frontier=()))
    automata = {name: fields.pop(name) for name in ("dfa", "pdfa")}
    head = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"lamfa-jax {lamfa_jax.__version__}",
        "regex": result.regex,
        "verdict": result.verdict,
        "num_states": result.dfa.num_states,
    }
    tail = {
        "frontier": [{"num_states": point.num_states, "kl": point.kl} for point in result.frontier],
        "frontier_sha256": hashlib.sha256(frontier).hexdigest(),
        "files": sorted([*FILES, *extra_files]),
    }
    for name in extra_fields:
        if name in head | fields | tail | automata:
            raise ValueError(f"{name!r} is already a field of {RESULT}")
    document = head | records.encode(extra_fields) | fields | records.encode(tail) | automata
    files: dict[str, str | bytes] = {
        RESULT: records.dumps(document),
        FRONTIER: frontier,
        "settings.json": records.dumps(fields["settings"]),
        "automaton.json": automaton_json(result.dfa),
        "automaton.dot": to_dot(result.dfa),
        "automaton.svg": to_svg(result.dfa),
        "report.html": to_html(result),
        **extra_files,
    }
    return {name: x.encode("utf-8") if isinstance(x, str) else x for name, x in files.items()}


@contextlib.contextmanager
def _writing(
    folder: Folder, names: Iterable[str], kind: FolderKind
) -> Iterator[tuple[Path, set[str]]]:
    """Opens the folder for writing `names`. Gives its path and the earlier result's files."""
    path = _as_path(folder)
    try:
        if os.path.lexists(path) and not path.is_dir():
            raise ValueError(f"cannot save to {path}: it is not a folder")
        path.mkdir(parents=True, exist_ok=True)
        with atomic.opened(path):
            earlier = earlier_files(path, kind)
            for name in names:
                if name not in earlier and os.path.lexists(path / name):
                    raise ValueError(
                        f"cannot save to {path}: that would overwrite {path / name}, which is "
                        "not part of a readable result; move it, or choose another folder"
                    )
            yield path, earlier
    except OSError as error:
        reason = f"cannot save the result: {error.strerror or error}"
        raise OSError(error.errno, reason, str(path)) from error


def earlier_files(folder: Path, kind: FolderKind = _RESULT_FOLDER) -> set[str]:
    """The files that the folder's index lists as its own. Only these may be replaced."""
    try:
        names = _read_document(folder / kind.index_name, kind.format).get("files")
    except (FileNotFoundError, IsADirectoryError, ValueError):
        return set()
    listed = names if isinstance(names, list) else []
    return {name for name in listed if _is_plain_name(name) and not (folder / name).is_dir()}


def _is_plain_name(name: Any) -> bool:
    return isinstance(name, str) and name[:1] not in ("", ".") and Path(name).name == name


def _read_document(file: Path, expected: str = FORMAT) -> dict[str, Any]:
    # Given bytes, `json` copes with the byte-order marks and UTF-16 that editors leave.
    return parse_document(file, file.read_bytes(), (expected,))


def parse_document(file: Path, content: str | bytes, formats: Sequence[str]) -> dict[str, Any]:
    """The JSON object in `content`, if it has one of the `formats`. Errors name `file`."""
    try:
        data = json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{file} is damaged: it is not valid JSON ({error})") from error
    if not isinstance(data, dict) or data.get("format") not in formats:
        kinds = " or ".join(name.removeprefix("lamfa-") for name in formats)
        raise ValueError(f'{file} is not a lamfa {kinds}: it lacks "format": "{formats[0]}"')
    return data


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data:
            raise ValueError(f"the key {key!r} appears twice")
        data[key] = value
    return data


def check_version(file: Path, data: dict[str, Any]) -> None:
    """Raises ValueError unless this release reads the document's version."""
    version = data.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"{file} is damaged: version must be an integer from 1, not {version!r}")
    if version > VERSION:
        raise ValueError(
            f"{file} comes from a newer release: it has format version {version}, and "
            f"lamfa-jax {lamfa_jax.__version__} reads up to {VERSION}; upgrade lamfa-jax"
        )


def _pack_frontier(frontier: tuple[FrontierPoint, ...]) -> bytes:
    """The frontier as compressed arrays: as JSON text, it could take tens of megabytes."""
    tables: dict[str, Any] = {}

    def store(table: np.ndarray) -> str:
        name = f"table{len(tables)}"
        tables[name] = table
        return name

    index = json.dumps(records.encode(frontier, store), allow_nan=False).encode("utf-8")
    packed = io.BytesIO()
    np.savez_compressed(packed, index=np.frombuffer(index, np.uint8), **tables)
    return packed.getvalue()


def _read_frontier(file: Path, sha256: Any) -> tuple[FrontierPoint, ...]:
    packed = file.read_bytes()
    if hashlib.sha256(packed).hexdigest() != sha256:
        raise ValueError(
            f"{file} is damaged, or belongs to another result: "
            f"it does not match frontier_sha256 in {RESULT}"
        )
    with np.load(io.BytesIO(packed), allow_pickle=False) as tables:
        index = json.loads(tables["index"].tobytes())
        return records.decode(tuple[FrontierPoint, ...], index, "frontier", tables.__getitem__)
