"""Folders on disk: an index in JSON, and the files that it lists. docs/files.md has the format."""

import contextlib
import dataclasses
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.automata.pdfa import PDFA
from lamfa_jax.results import atomic, records
from lamfa_jax.version import __version__

VERSION = 1  # Goes up only when an older release would misread the files.
AUTOMATON_FORMAT = "lamfa-automaton"
RESULT = "result.json"
TIMELINE = "watch.json"
# The formats that each index may have, with the archive that holds the rest of such a record.
FORMATS: Mapping[str, Mapping[str, str | None]] = {
    RESULT: {
        "lamfa-result": "frontier.npz",
        "lamfa-lstar-result": "hypotheses.npz",
        "lamfa-audit": None,
    },
    TIMELINE: {"lamfa-watch": None},
}
_PROBE_BYTES = 1 << 18  # More than a result of a few dozen states takes.

Folder = str | os.PathLike[str]
Inputs = Mapping[str, os.stat_result]  # The files that a command has read, by the user's name.


@dataclasses.dataclass(frozen=True)
class Origin:
    """The folder that a record was loaded from, so that saving the record loses nothing of it."""

    files: Mapping[str, bytes] = dataclasses.field(default_factory=dict, repr=False)
    edited: frozenset[str] = frozenset()  # Those that the user changed or added.
    values: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)  # By file.


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Stored:
    """A record that is saved as a folder."""

    INDEX: ClassVar[str]
    FORMAT: ClassVar[str]
    # No field, so it takes no part in comparing or converting, yet `dataclasses.replace` keeps it.
    origin: dataclasses.InitVar[Origin] = Origin()

    def __post_init__(self, origin: Origin) -> None:
        object.__setattr__(self, "origin", origin)

    def save(self, folder: Folder) -> None:
        """Writes to `folder`, whole or not at all, in place of what was saved there before.

        Raises ValueError rather than overwrite any other file, and OSError, naming the
        folder, if it cannot be written.
        """
        save(self, folder)

    def index_fields(self) -> dict[str, Any]:
        """The content of the index, in JSON's types."""
        raise NotImplementedError

    def data_files(self) -> dict[str, Any]:
        """The records that have a .json or .npz file of their own, by its name."""
        raise NotImplementedError

    def pictures(self) -> dict[str, str]:
        """The content of the files that are for people, by name."""
        raise NotImplementedError

    def remember(self, origin: Origin) -> None:
        """Marks this record as the one just read from `origin`."""
        self.__post_init__(dataclasses.replace(origin, values=self.data_files()))


def save(
    record: Stored,
    folder: Folder,
    fields: Mapping[str, Any] | None = None,
    files: Mapping[str, bytes] | None = None,
    inputs: Inputs | None = None,
) -> None:
    """`Stored.save`, with further `fields` in the index and `files` beside it. Spares `inputs`."""
    origin: Origin = vars(record)["origin"]
    contents = _contents(record, origin)
    for name in files or {}:
        if name in (record.INDEX, *contents) or not _is_plain_name(name):
            raise ValueError(f"{name!r} cannot be the name of an extra file")
    contents |= files or {}
    own = {"format": record.FORMAT, "version": VERSION, "written_by": f"lamfa-jax {__version__}"}
    own |= record.index_fields()
    if taken := own.keys() & (fields or {}):
        raise ValueError(f"{min(taken)!r} is already a field of {record.INDEX}")
    earlier = json.loads(origin.files.get(record.INDEX, "{}"))
    index = _with_unknown_keys(own | records.encode(dict(fields or {})), earlier)
    if archive := FORMATS[record.INDEX][record.FORMAT]:
        index[_checksum_key(archive)] = _sha256(contents[archive])
    index["files"] = sorted([record.INDEX, *contents])
    theirs = {name for name in origin.edited if contents.get(name) is origin.files[name]}
    index["files_sha256"] = {x: _sha256(contents[x]) for x in sorted(contents.keys() - theirs)}
    contents[record.INDEX] = records.dumps(index)  # Last, for programs that wait for it.
    with _writing(folder) as path:
        new = {name: x for name, x in contents.items() if not _holds(path / name, x)}
        stale = _replaceable(path, record.INDEX, new, inputs or {}) - contents.keys()
        atomic.replace_files(path, new, remove=stale)


def check_writable(
    folder: Folder, names: Iterable[str], index: str = RESULT, inputs: Inputs | None = None
) -> None:
    """Raises what saving these files would, as far as can be known now. Leaves nothing behind."""
    path, names = _as_path(folder), [index, *names]
    absent = [part for part in (path, *path.parents) if not os.path.lexists(part)]
    try:
        with _writing(path):
            _replaceable(path, index, names, inputs or {})
            atomic.rehearse(path, _PROBE_BYTES)
    finally:
        for part in absent:
            with contextlib.suppress(OSError):
                part.rmdir()


@contextlib.contextmanager
def reading(folder: Folder, index: str) -> Iterator[tuple[dict[str, Any], Origin]]:
    """The index, given it or its folder, with the archive's content under the archive's stem.

    Raises ValueError, naming the file and the cause, if it is missing, damaged, of another
    kind, or from a newer release. A ValueError from the block counts as damage.
    """
    path = _as_path(folder)
    file = path if path.is_file() else path / index
    try:
        with atomic.opened(file.parent):
            content = file.read_bytes()
            data = parse_document(file, content, list(FORMATS[index]))
            archive = FORMATS[index][data["format"]]
            names = {*_listed(file.parent, data), archive} - {index}
            files = {name: file.with_name(name).read_bytes() for name in names if name}
    except FileNotFoundError as error:
        absent = error.filename if path.exists() else path
        raise ValueError(f"no saved result in {path}: {absent} does not exist") from error
    except OSError as error:
        raise ValueError(f"cannot read {error.filename or path}: {error.strerror}") from error
    if archive:
        if data.get(key := _checksum_key(archive)) != _sha256(files[archive]):
            raise ValueError(
                f"{file.with_name(archive)} is damaged, or belongs to another result: "
                f"it does not match {key} in {index}"
            )
        data[Path(archive).stem] = records.unpack(files[archive])
    edited = frozenset(name for name, x in files.items() if _is_edited(data, name, x))
    with damage_in(file):
        yield data, Origin(files | {index: content}, edited)


@contextlib.contextmanager
def damage_in(file: Path) -> Iterator[None]:
    """Reports a ValueError from the block as damage to `file`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{file} is damaged: {error}") from error


def parse_document(file: Path, content: str | bytes, formats: Sequence[str]) -> dict[str, Any]:
    """The JSON object in `content`, if this release reads it as one of the `formats`."""
    try:  # Given bytes, `json` copes with the byte-order marks and UTF-16 that editors leave.
        data = json.loads(content, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{file} is damaged: it is not valid JSON ({error})") from error
    if not isinstance(data, dict) or data.get("format") not in formats:
        kinds = " or ".join(dict.fromkeys(name.rpartition("-")[2] for name in formats))
        if isinstance(data, dict) and data.get("format") == "lamfa-audit":
            raise ValueError(f"{file} is an audit, and not a lamfa {kinds}")
        raise ValueError(f'{file} is not a lamfa {kinds}: it lacks "format": "{formats[0]}"')
    version = data.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"{file} is damaged: version must be an integer from 1, not {version!r}")
    if version > VERSION:
        raise ValueError(
            f"{file} comes from a newer release: it has format version {version}, and "
            f"lamfa-jax {__version__} reads up to {VERSION}; upgrade lamfa-jax"
        )
    return data


def automaton_json(automaton: DFA | PDFA) -> bytes:
    """The content of automaton.json, for either kind of automaton."""
    head = {"format": AUTOMATON_FORMAT, "version": VERSION}
    return records.dumps(head | records.encode(automaton))


def earlier_files(folder: Path) -> set[str]:
    """The files of the result and the timeline that are saved in `folder`."""
    return {name for index in FORMATS for name in _listed(folder, _earlier_index(folder, index))}


def _contents(record: Stored, origin: Origin) -> dict[str, bytes]:
    """Every file but the index. One that was loaded stays as it was, unless its value changed."""
    known = {record.INDEX, *origin.values}
    contents = {name: x for name, x in origin.files.items() if name not in known}
    for name, value in record.data_files().items():
        if name in origin.files and origin.values.get(name) is value:
            contents[name] = origin.files[name]
        elif name.endswith(".npz"):
            contents[name] = records.pack(value)
        elif isinstance(value, DFA):
            contents[name] = automaton_json(value)
        else:
            contents[name] = records.dumps(records.encode(value))
    pictures = record.pictures().items()
    return contents | {name: text.encode() for name, text in pictures if name not in origin.edited}


def _with_unknown_keys(new: Any, old: Any) -> Any:
    """`new`, with the keys that only `old` has, at any depth."""
    if isinstance(new, dict) and isinstance(old, dict):
        if "delta" in new:  # An automaton. The keys of its rows are columns, and not fields.
            return old | new
        return old | {key: _with_unknown_keys(x, old.get(key)) for key, x in new.items()}
    paired = isinstance(new, list) and isinstance(old, list) and len(new) == len(old) > 0
    return list(map(_with_unknown_keys, new, old)) if paired and isinstance(new[0], dict) else new


@contextlib.contextmanager
def _writing(folder: Folder) -> Iterator[Path]:
    path = _as_path(folder)
    try:
        if os.path.lexists(path) and not path.is_dir():
            raise ValueError(f"cannot save to {path}: it is not a folder")
        path.mkdir(parents=True, exist_ok=True)
        with atomic.opened(path):
            yield path
    except OSError as error:
        reason = f"cannot save the result: {error.strerror or error}"
        raise OSError(error.errno, reason, str(path)) from error


def _replaceable(folder: Path, index: str, names: Iterable[str], inputs: Inputs) -> set[str]:
    """The files that an earlier save wrote, and that are still as it wrote them.

    Raises ValueError if one of `names` is any other file, or if an input would be lost.
    """
    earlier = _earlier_index(folder, index)
    ours = {
        name
        for name in _listed(folder, earlier)
        if not (file := folder / name).is_symlink()
        and (name == index or not _is_edited(earlier, name, file.read_bytes()))
    }
    for name in sorted({*ours, *names}):
        file = folder / name
        read = [x for x in inputs if file.exists() and os.path.samestat(inputs[x], file.stat())]
        if read:
            reason = f"which this command reads as {read[0]}"
        elif name not in ours and os.path.lexists(file):
            reason = "which is not part of a readable result, or has been changed since"
        else:
            continue
        raise ValueError(
            f"cannot save to {folder}: that would overwrite {file}, {reason}; "
            "move it, or choose another folder"
        )
    return ours


def _earlier_index(folder: Path, index: str) -> dict[str, Any]:
    try:
        return parse_document(folder / index, (folder / index).read_bytes(), list(FORMATS[index]))
    except (FileNotFoundError, IsADirectoryError, ValueError):
        return {}


def _listed(folder: Path, index: Mapping[str, Any]) -> set[str]:
    names = index["files"] if isinstance(index.get("files"), list) else []
    return {name for name in names if _is_plain_name(name) and (folder / name).is_file()}


def _is_edited(index: Mapping[str, Any], name: str, content: bytes) -> bool:
    """An index without checksums vouches for every file that it lists."""
    checksums = index.get("files_sha256")
    return isinstance(checksums, dict) and checksums.get(name) != _sha256(content)


def _holds(file: Path, content: bytes) -> bool:
    return file.is_file() and file.stat().st_size == len(content) and file.read_bytes() == content


def _is_plain_name(name: Any) -> bool:
    return isinstance(name, str) and name[:1] not in ("", ".") and Path(name).name == name


def _as_path(folder: Folder) -> Path:
    if not os.fspath(folder):
        raise ValueError("the folder's name is empty; use '.' for the current folder")
    return Path(os.path.expanduser(folder))


def _checksum_key(archive: str) -> str:
    return f"{Path(archive).stem}_sha256"


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data:
            raise ValueError(f"the key {key!r} appears twice")
        data[key] = value
    return data
