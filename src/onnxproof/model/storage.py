"""Files as read-only memory."""

from __future__ import annotations

import hashlib
import mmap
import os
import stat
import threading
from collections import OrderedDict
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from onnxproof.errors import InputError, cause, printable, quote
from onnxproof.model import limits
from onnxproof.model.once import Once

HASH_CHUNK = 32 << 20  # Large, since a hashing thread waits for the interpreter lock after each chunk.
_SMALL_FILE = 1 << 16  # Smaller files are read: a mapping holds a file descriptor.
_OPEN_FILES = 96
_RESIDENT_BYTES = 384 << 20


class StoredFile:
    """A file that is mapped on demand, and refused if it is no longer the file that was first seen."""

    def __init__(self, path: Path, *, allow_pipe: bool = False) -> None:
        """Raises OSError, whose `strerror` gives the cause."""
        status = path.stat()
        self.path = path.absolute()
        self.size = status.st_size
        self.digest = Once(self._hash)
        self._identity = _identity(status)
        self._content: bytes | mmap.mmap | None = None
        if stat.S_ISDIR(status.st_mode):
            raise OSError(0, "it is a folder, not a file")
        if not stat.S_ISREG(status.st_mode) and not (allow_pipe and stat.S_ISFIFO(status.st_mode)):
            raise OSError(0, "it is not a regular file")
        with path.open("rb") as file:
            if self.size < _SMALL_FILE:
                self._content = file.read()
                self.size = len(self._content)

    def content(self) -> bytes | mmap.mmap:
        content = self._content
        if content is None:
            content = self._content = self._map()
            _recent.opened(self)
        elif isinstance(content, mmap.mmap) and self._overwritten():
            raise self._changed()
        return content

    def release(self, offset: int, length: int) -> None:
        """Let the system take these pages out of resident memory. They come back when they are read."""
        content = self._content
        if isinstance(content, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED") and offset < self.size:
            slack = offset % mmap.PAGESIZE
            content.madvise(mmap.MADV_DONTNEED, offset - slack, length + slack)

    def unmap(self) -> None:
        """The mapping and its file descriptor go once no array uses them."""
        self._content = None

    def _map(self) -> mmap.mmap:
        try:
            with self.path.open("rb") as file:
                if _identity(os.fstat(file.fileno())) != self._identity:
                    raise self._changed()
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError as error:
            raise InputError(f"{printable(self.path)}: cannot be read: {cause(error)}") from None

    def _overwritten(self) -> bool:
        """A mapping shows what is written to its file. It outlives a file that is deleted or replaced."""
        try:
            now = _identity(os.stat(self.path))
        except OSError:
            return False
        return now != self._identity and now[0] == self._identity[0]

    def _changed(self) -> InputError:
        return InputError(f"{printable(self.path)}: the file changed while it was in use")

    def _hash(self) -> str:
        digest = hashlib.sha256()
        Span(self, 0, self.size).feed(digest)
        return digest.hexdigest()


@dataclass(frozen=True)
class Span:
    """Some bytes of a file."""

    file: StoredFile
    offset: int
    length: int

    def view(self) -> memoryview:
        if self.length >= _SMALL_FILE:
            _recent.viewed(self)
        return memoryview(self.file.content())[self.offset : self.offset + self.length]

    def feed(self, digest: hashlib._Hash) -> None:
        """Hash the bytes without leaving them resident."""
        content = memoryview(self.file.content())
        for start in range(self.offset, self.offset + self.length, HASH_CHUNK):
            length = min(HASH_CHUNK, self.offset + self.length - start)
            digest.update(content[start : start + length])
            if length >= _SMALL_FILE:
                self.file.release(start, length)


class _Recent:
    """Bounds the open mappings and the resident weights of the process, by dropping the least recent."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._files: list[StoredFile] = []
        self._spans: OrderedDict[Span, None] = OrderedDict()
        self._resident = 0

    def opened(self, file: StoredFile) -> None:
        with self._lock:
            self._files.append(file)
            if len(self._files) > _OPEN_FILES:
                self._files.pop(0).unmap()

    def viewed(self, span: Span) -> None:
        with self._lock:
            if span in self._spans:
                self._spans.move_to_end(span)
                return
            self._spans[span] = None
            self._resident += span.length
            while self._resident > _RESIDENT_BYTES and len(self._spans) > 2:  # Two are often read side by side.
                oldest, _ = self._spans.popitem(last=False)
                self._resident -= oldest.length
                oldest.file.release(oldest.offset, oldest.length)


_recent = _Recent()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_recent.reset)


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
                self.files[location] = self._by_path.get(path) or self._by_path.setdefault(path, StoredFile(path))
            except OSError as error:
                raise ValueError(f"external data file {quote(location)} cannot be read: {cause(error)}") from None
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
