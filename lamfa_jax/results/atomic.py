"""Replaces several files of a folder together, and leaves the others alone.

Swapping the whole folder would strand a shell inside it and break a symlink or a
mount. So the new files are written to a hidden draft inside it, and one rename turns
the draft into a journal. Before that rename the old files are untouched. After it only
renames remain, and if a kill interrupts those, whoever next opens the folder ends them.
"""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

_DRAFT = ".lamfa-draft"
_JOURNAL = ".lamfa-journal"


@contextlib.contextmanager
def opened(folder: Path) -> Iterator[None]:
    """Keeps other processes out of `folder`, and ends any interrupted replacement."""
    with _locked(folder):
        _apply_journal(folder)
        yield


def replace_files(folder: Path, files: Mapping[str, bytes], remove: Iterable[str] = ()) -> None:
    """Writes `files` and deletes `remove`, all or nothing. The folder must be `opened`."""
    with _draft(folder, files, remove) as draft:
        try:
            os.replace(draft, folder / _JOURNAL)
            _apply_journal(folder)
        except KeyboardInterrupt:
            _apply_journal(folder)
            raise


def write_file(path: Path, content: bytes) -> None:
    """Writes one file whole or not at all, through any symlink. An OSError names `path`."""
    try:
        if path.exists() and not path.is_file():  # A pipe or a device cannot be replaced.
            path.write_bytes(content)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with opened(target.parent):
            replace_files(target.parent, {target.name: content})
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OSError(error.errno, f"cannot write: {error.strerror}", str(path)) from error


def rehearse(folder: Path, num_bytes: int) -> None:
    """Raises the OSError that writing this much would. The folder must be `opened`."""
    # Random bytes, because a file system may store zeros in no space at all.
    with _draft(folder, {"probe": os.urandom(num_bytes)}, ()):
        pass


@contextlib.contextmanager
def _draft(folder: Path, files: Mapping[str, bytes], remove: Iterable[str]) -> Iterator[Path]:
    draft = folder / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    try:
        for part, contents in (("write", files), ("remove", dict.fromkeys(remove, b""))):
            (draft / part).mkdir(parents=True)
            for name, content in contents.items():
                with open(draft / part / name, "wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())  # Some disks report that they are full only here.
        yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _apply_journal(folder: Path) -> None:
    journal = folder / _JOURNAL
    if not journal.is_dir():
        return
    for marker in sorted(journal.glob("remove/*")):
        (folder / marker.name).unlink(missing_ok=True)
    for file in sorted(journal.glob("write/*")):
        os.replace(file, folder / file.name)
    shutil.rmtree(journal)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    if sys.platform == "win32":  # It can neither open nor lock a folder.
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
