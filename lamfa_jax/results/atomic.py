"""Replaces several files of a folder together, and leaves the others alone.

Swapping the whole folder would strand a shell inside it and break a symlink or a mount, and a
kill between plain renames would leave half of each result, of which neither opens. So the new
files are written to a hidden draft, and one rename turns the draft into a journal. Before that
rename the old files are untouched. After it only renames remain, which whoever next opens the
folder can finish.
"""

import contextlib
import os
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import filelock

_DRAFT = ".lamfa-draft"
_JOURNAL = ".lamfa-journal"


@contextlib.contextmanager
def opened(folder: Path) -> Iterator[None]:
    """Keeps other processes out of `folder`, and ends any interrupted replacement."""
    with contextlib.ExitStack() as stack:
        # The lock is on the folder itself, so it leaves no file and needs no write access.
        with contextlib.suppress(OSError):  # Windows and some network disks have no such lock.
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            filelock.lock_descriptor(descriptor)
        _finish(folder)
        yield


def replace_files(folder: Path, files: Mapping[str, bytes], remove: Iterable[str] = ()) -> None:
    """Writes `files` in order and deletes `remove`, all or nothing. The folder must be `opened`."""
    with _draft(folder, files, remove) as draft:
        os.replace(draft, folder / _JOURNAL)
        for name in files:
            os.replace(folder / _JOURNAL / "write" / name, folder / name)
        _finish(folder)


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
    with _uninterrupted():
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        try:
            for part, contents in (("write", files), ("remove", dict.fromkeys(remove, b""))):
                (draft / part).mkdir()
                for name, content in contents.items():
                    with open(draft / part / name, "wb") as file:
                        file.write(content)
                        file.flush()
                        os.fsync(file.fileno())  # Some disks report that they are full only here.
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _finish(folder: Path) -> None:
    journal = folder / _JOURNAL
    if journal.is_dir() and not journal.is_symlink():
        for marker in journal.glob("remove/*"):
            (folder / marker.name).unlink(missing_ok=True)
        for file in journal.glob("write/*"):
            os.replace(file, folder / file.name)
        shutil.rmtree(journal)


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Holds Ctrl-C back until the block is over."""
    if threading.current_thread() is not threading.main_thread():  # No signal arrives here.
        yield
        return
    held: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler or signal.SIG_DFL)
        if held:
            signal.raise_signal(signal.SIGINT)
