"""Changes several files at once: all of them, or after an error none."""

from __future__ import annotations

import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from onnxproof.files import reporting

# A writer holds a lock for milliseconds. One that is held this long is another program's, such as flock(1)'s.
_SECONDS_FOR_A_LOCK = 10
_SECONDS_BETWEEN_TRIES = 0.002

Content = bytes | Path | None  # The new bytes, a finished draft to move into place, or None to delete.


def unused_name(folder: Path) -> Path:
    return folder / f".onnxproof-{os.urandom(8).hex()}.tmp"


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def make_folder(folder: Path, undo: ExitStack) -> None:
    """`undo` removes the folders that this made, if they are still empty."""
    for missing in reversed([part for part in (folder, *folder.parents) if not part.exists()]):
        missing.mkdir(exist_ok=True)
        undo.callback(remove_if_empty, missing)


def remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def locked(folders: Iterable[Path]) -> Iterator[None]:
    """Keeps other writers out of these folders. Where there are no locks, each file is still replaced whole."""
    with ExitStack() as held:
        for folder in sorted(set(folders)):  # In one order, so that two writers cannot wait for each other.
            with suppress(OSError):
                _lock(folder, held)
        yield


def _lock(folder: Path, held: ExitStack) -> None:
    if sys.platform == "win32":
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)  # Locking the folder itself leaves no lock file behind.
    held.callback(os.close, descriptor)
    deadline = time.monotonic() + _SECONDS_FOR_A_LOCK
    while time.monotonic() < deadline:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(_SECONDS_BETWEEN_TRIES)
        else:
            return


def apply(changes: Mapping[Path, Content]) -> None:
    """Makes the changes in their order. A symlink stays, and the file behind it is changed."""
    with ExitStack() as undo, ExitStack() as scratch:
        drafts: dict[Path, Path | None] = {}
        for path, content in changes.items():
            with reporting(path, "written"):
                drafts[path] = _draft(real(path), content, undo, scratch)
        # Only renaming is left, so a full disk has shown itself before any earlier file is touched.
        with ExitStack() as restore:
            for path, draft in drafts.items():
                with reporting(path, "written"):
                    _swap(real(path), draft, restore, scratch)
            restore.pop_all()
        undo.pop_all()


def _draft(target: Path, content: Content, undo: ExitStack, scratch: ExitStack) -> Path | None:
    if content is None:
        return None
    make_folder(target.parent, undo)
    if isinstance(content, Path):
        draft = content
    else:
        draft = unused_name(target.parent)
        scratch.callback(_discard, draft)
        with draft.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # Some file systems report a full disk only here.
    if target.is_file():
        shutil.copymode(target, draft)
    return draft


def _swap(target: Path, draft: Path | None, restore: ExitStack, scratch: ExitStack) -> None:
    if target.is_file():
        backup = unused_name(target.parent)
        scratch.callback(_discard, backup)
        restore.callback(_put_back, backup, target)
        try:
            backup.hardlink_to(target)  # A reader then finds the old file or the new one, and never none.
        except OSError:  # FAT and some network file systems have no links.
            target.rename(backup)
    else:
        restore.callback(_discard, target)
    if draft is None:
        target.unlink(missing_ok=True)
    else:
        draft.replace(target)


def _put_back(backup: Path, target: Path) -> None:
    with suppress(OSError):
        backup.replace(target)


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
