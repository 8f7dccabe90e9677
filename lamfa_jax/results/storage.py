"""A result's folder: writing it whole, and reading it back. docs/files.md has the format."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import lamfa_jax
from lamfa_jax import views
from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.automata.regex import RegexResult
from lamfa_jax.results import atomic, packing, records
from lamfa_jax.results.result import FrontierPoint, LStarResult, Result

FORMAT = "lamfa-result"
LSTAR_FORMAT = "lamfa-lstar-result"
RESULT_FORMATS = (FORMAT, LSTAR_FORMAT)
AUTOMATON_FORMAT = "lamfa-automaton"
VERSION = 1  # Goes up only when an older release would misread the files.

RESULT = "result.json"
FRONTIER = "frontier.npz"
HYPOTHESES = "hypotheses.npz"  # An L* result has this in place of the frontier.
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
    result: Result | LStarResult,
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


def load_result(folder: Folder) -> Result | LStarResult:
    """Reads what a result's `save` wrote, given the folder or its result.json.

    Raises ValueError, naming the file and the cause, if it is missing, damaged, not a
    result, or from a newer release.
    """
    path = _as_path(folder)
    file = path if path.is_file() else path / RESULT
    try:
        with atomic.opened(file.parent):
            data = _read_document(file)
            check_version(file, data)
            if is_lstar := data["format"] == LSTAR_FORMAT:
                packed = packing.unpack(tuple[DFA, ...], file.with_name(HYPOTHESES), data)
            else:
                packed = packing.unpack(tuple[FrontierPoint, ...], file.with_name(FRONTIER), data)
    except FileNotFoundError as error:
        raise ValueError(f"no saved result in {path}: {error.filename} does not exist") from error
    except OSError as error:
        raise ValueError(f"cannot read {error.filename or path}: {error.strerror}") from error
    try:
        if is_lstar:
            return _lstar_result(data, packed)
        return records.decode_record(Result, data, "", frontier=packed)
    except ValueError as error:
        raise ValueError(f"{file} is damaged: {error}") from error


def _lstar_result(data: dict[str, Any], hypotheses: tuple[DFA, ...]) -> LStarResult:
    result = records.decode_record(LStarResult, data, "", hypotheses=hypotheses)
    count = len(result.counterexamples)
    if count != len(result.refutations) or len(hypotheses) - count not in (0, 1):
        raise ValueError("counterexamples, refutations and hypotheses do not pair up")
    if result.simplest not in (None, *range(len(hypotheses))):
        raise ValueError(f"simplest must be the index of a hypothesis, not {result.simplest}")
    if "regex" not in data:
        raise ValueError("regex is missing")
    texts = (records.decode(str | None, data.get(name), name) for name in ("regex", "regex_reason"))
    vars(result)["_regex"] = RegexResult(*texts)  # As saved, even if this release finds another.
    return result


def automaton_json(automaton: DFA | PDFA) -> bytes:
    """The content of automaton.json, for either kind of automaton."""
    head = {"format": AUTOMATON_FORMAT, "version": VERSION}
    return records.dumps(head | records.encode(automaton))


def _as_path(folder: Folder) -> Path:
    if not os.fspath(folder):
        raise ValueError("the folder's name is empty; use '.' for the current folder")
    return Path(os.path.expanduser(folder))


def _render(
    result: Result | LStarResult,
    extra_files: Mapping[str, str | bytes],
    extra_fields: Mapping[str, Any],
) -> dict[str, bytes]:
    """The content of every file, by name."""
    renderer = views.renderer()
    own: dict[str, Any]
    if isinstance(result, LStarResult):
        kind, packed_name, packed = LSTAR_FORMAT, HYPOTHESES, packing.pack(result.hypotheses)
        fields = records.encode(dataclasses.replace(result, hypotheses=()))
        own = {"hypotheses": [{"num_states": dfa.num_states} for dfa in result.hypotheses]}
        own["regex_reason"] = result.regex_reason
        report = renderer.to_html(result)
    else:
        kind, packed_name, packed = FORMAT, FRONTIER, packing.pack(result.frontier)
        fields = records.encode(dataclasses.replace(result, frontier=()))
        own = {"frontier": [{"num_states": x.num_states, "kl": x.kl} for x in result.frontier]}
        report = renderer.to_html(result)
    names = [packed_name if name == FRONTIER else name for name in FILES]
    for name in extra_files:
        if name in names or not _is_plain_name(name):
            raise ValueError(f"{name!r} cannot be the name of an extra file")
    automata = {name: fields.pop(name) for name in ("dfa", "pdfa") if name in fields}
    head = {
        "format": kind,
        "version": VERSION,
        "written_by": f"lamfa-jax {lamfa_jax.__version__}",
        "regex": result.regex,
        "verdict": result.verdict,
        "num_states": result.dfa.num_states,
    }
    tail = own | packing.checksum(packed_name, packed) | {"files": sorted([*names, *extra_files])}
    for name in extra_fields:
        if name in head | fields | tail | automata:
            raise ValueError(f"{name!r} is already a field of {RESULT}")
    document = head | records.encode(extra_fields) | fields | records.encode(tail) | automata
    files: dict[str, str | bytes] = {
        RESULT: records.dumps(document),
        packed_name: packed,
        "settings.json": records.dumps(fields["settings"]),
        "automaton.json": automaton_json(result.dfa),
        "automaton.dot": renderer.to_dot(result.dfa),
        "automaton.svg": renderer.to_svg(result.dfa),
        "report.html": report,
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
    formats = RESULT_FORMATS if expected == FORMAT else (expected,)
    return parse_document(file, file.read_bytes(), formats)


def parse_document(file: Path, content: str | bytes, formats: Sequence[str]) -> dict[str, Any]:
    """The JSON object in `content`, if it has one of the `formats`. Errors name `file`."""
    try:
        data = json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{file} is damaged: it is not valid JSON ({error})") from error
    if not isinstance(data, dict) or data.get("format") not in formats:
        kinds = " or ".join(name.removeprefix("lamfa-") for name in formats if name != LSTAR_FORMAT)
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
