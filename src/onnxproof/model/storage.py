"""Files whose bytes are read on demand.

They are read, not mapped: touching the mapping of a file that was truncated ends the process with a signal.
"""

from __future__ import annotations

import hashlib
import os
import stat
import sys
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

import numpy as np

from onnxproof.errors import InputError, cause, printable, quote
from onnxproof.model import limits
from onnxproof.model.once import Once

HASH_CHUNK = 16 << 20  # Large, since a hashing thread waits for the interpreter lock after each chunk.
LFS_POINTER = b"version https://git-lfs"
_SMALL_FILE = 1 << 16  # Smaller files are read at once, and need no file descriptor.
_LONGEST_READ = 1 << 30  # Some systems refuse more in one call.
_OPEN_FILES = 96
_KEPT_BYTES = 48 << 20  # Reading again into memory that was just freed is quicker than touching new pages.


class StoredFile:
    """A file that is refused once it is no longer the file that was first seen."""

    def __init__(self, path: Path, *, allow_pipe: bool = False) -> None:
        """Raises OSError, whose `strerror` gives the cause."""
        status = path.stat()
        self.path = path.absolute()
        self.size = status.st_size
        self._identity = _identity(status)
        self._content: bytes | None = None
        self._handle: _Handle | None = None
        # Through a proxy, since a cycle would keep the file open until the next garbage collection.
        self._digest = Once(partial(_hash, weakref.proxy(self)))
        if stat.S_ISDIR(status.st_mode):
            raise OSError(0, "it is a folder, not a file")
        if not stat.S_ISREG(status.st_mode) and not (allow_pipe and stat.S_ISFIFO(status.st_mode)):
            raise OSError(0, "it is not a regular file")
        if self.size >= _SMALL_FILE:
            self._open()
        else:
            with path.open("rb") as file:
                self._content = b"".join(_all_blocks(file))
            self.size = len(self._content)

    def digest(self) -> str:
        return self._digest()

    def read(self, offset: int, length: int) -> memoryview:
        """Fewer bytes only at the end of the file. Raises InputError."""
        buffer = _new_buffer(max(0, min(length, self.size - offset)))
        self.read_into(buffer, offset)
        return buffer.toreadonly()

    def read_into(self, buffer: memoryview, offset: int) -> None:
        """Raises InputError."""
        if self._content is not None:
            buffer[:] = self._content[offset : offset + len(buffer)]
            return
        try:
            handle = self._handle or self._open()
            # Checked after reading, so that no byte of a later version is ever returned.
            is_same = handle.fill(buffer, offset) and _identity(os.fstat(handle.descriptor)) == self._identity
        except OSError as error:
            raise InputError(f"{printable(self.path)}: cannot be read: {cause(error)}") from None
        if not is_same:
            raise InputError(f"{printable(self.path)}: the file changed while it was in use")

    def forget(self) -> None:
        """Closes the file, once no thread is reading it. The next read opens it again."""
        self._handle = None

    def _open(self) -> _Handle:
        """An open file outlives its name, so a model may be deleted or replaced while it is in use."""
        handle = self._handle = _Handle(self.path)
        _open_files.add(self, 1)
        return handle


def _hash(file: StoredFile) -> str:
    digest = hashlib.sha256()
    for chunk in Span(file, 0, file.size).chunks(HASH_CHUNK):
        digest.update(chunk)
    return digest.hexdigest()


class _Handle:
    def __init__(self, path: Path) -> None:
        self.descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        weakref.finalize(self, os.close, self.descriptor)
        self._position = threading.Lock()

    def fill(self, buffer: memoryview, offset: int) -> bool:
        """False if the file ends first."""
        while buffer:
            if sys.platform == "win32":  # It has no read at an offset.
                with self._position, open(self.descriptor, "rb", buffering=0, closefd=False) as file:
                    file.seek(offset)
                    count = file.readinto(buffer[:_LONGEST_READ])
            else:
                count = os.preadv(self.descriptor, [buffer[:_LONGEST_READ]], offset)
            if not count:
                return False
            buffer, offset = buffer[count:], offset + count
        return True


class Span:
    """Some bytes of a file."""

    def __init__(self, file: StoredFile, offset: int, length: int) -> None:
        self.file, self.offset, self.length = file, offset, length
        self._kept: memoryview | None = None

    def view(self) -> memoryview:
        """All of them. They are kept until enough others have been read."""
        kept = self._kept
        if kept is None:
            _kept_spans.add(self, self.length)
            kept = self._kept = self.file.read(self.offset, self.length)
        return kept

    def chunks(self, size: int) -> Iterator[memoryview]:
        """All of them, with little memory: each chunk is overwritten by the next."""
        kept = self._kept
        if kept is not None:
            yield from (kept[start : start + size] for start in range(0, self.length, size))
            return
        buffer = _new_buffer(min(size, self.length))
        for start in range(0, self.length, size):
            chunk = buffer[: self.length - start]
            self.file.read_into(chunk, self.offset + start)
            yield chunk

    def forget(self) -> None:
        self._kept = None


class _Recent:
    """Bounds what the process holds of files, by making the oldest holders forget it. It keeps none of them alive."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._holders: deque[tuple[weakref.ref[StoredFile | Span], int]] = deque()
        self._total = 0

    def add(self, holder: StoredFile | Span, amount: int) -> None:
        with self._lock:
            self._holders.append((weakref.ref(holder), amount))
            self._total += amount
            while self._total > self._limit and len(self._holders) > 2:  # Two are often read side by side.
                reference, held = self._holders.popleft()
                self._total -= held
                if (oldest := reference()) is not None:
                    oldest.forget()


_open_files, _kept_spans = _Recent(_OPEN_FILES), _Recent(_KEPT_BYTES)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_open_files.reset)
    os.register_at_fork(after_in_child=_kept_spans.reset)


def _new_buffer(length: int) -> memoryview:
    """NumPy's memory is aligned for every type, and is not cleared first."""
    return np.empty(length, np.uint8).data


def _all_blocks(file: BinaryIO) -> Iterator[bytes]:
    """A pipe may never end."""
    total = 0
    while block := file.read(_SMALL_FILE):
        total += len(block)
        if total > limits.MAX_PARSED_BYTES:
            raise OSError(0, f"the pipe gives more than the limit of {limits.MAX_PARSED_BYTES:,} bytes")
        yield block


class DataFolder:
    """The external data files of one model. Symlinks are followed: the Hugging Face cache is made of them."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._by_path: dict[Path, StoredFile] = {}
        self.files: dict[str, StoredFile] = {}

    def open(self, location: str) -> StoredFile:
        """Raises ValueError with the cause."""
        if location not in self.files:
            path = self._resolve(location)
            try:
                file = self._by_path.get(path) or self._by_path.setdefault(path, StoredFile(path))
            except OSError as error:
                raise ValueError(f"external data file {quote(location)} cannot be read: {cause(error)}") from None
            if file.size < _SMALL_FILE and file.read(0, len(LFS_POINTER)) == LFS_POINTER:
                raise ValueError(f"external data file {quote(location)} is a Git LFS pointer; run `git lfs pull`")
            self.files[location] = file
        return self.files[location]

    def _resolve(self, location: str) -> Path:
        subject = f"external data location {quote(location)}"
        if not location or "\0" in location:
            raise ValueError(f"{subject} is not a file name")
        if PureWindowsPath(location).anchor:  # Also true of a POSIX root.
            raise ValueError(f"{subject} is an absolute path; it must stay inside the model's folder")
        if self._folder is None:
            raise ValueError(f"{subject} has no folder to be found in: pass the model's path, or load its data first")
        path = self._folder / location
        if ".." in path.relative_to(self._folder).parts:
            climbs = Path(os.path.normpath(location)).parts[:1] == ("..",)
            if climbs or not Path(os.path.realpath(path.parent)).is_relative_to(os.path.realpath(self._folder)):
                raise ValueError(f"{subject} leads outside the model's folder")
        return path


def check_parsed_size(size: int) -> None:
    if size > limits.MAX_PARSED_BYTES:
        raise limits.LimitError(f"{size:,} bytes would have to be parsed; the limit is {limits.MAX_PARSED_BYTES:,}")


def _identity(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
