"""`Writer`: all the outputs of one run, written together or not at all."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

from onnxproof.errors import InputError, printable, quote
from onnxproof.files import StrPath, reporting
from onnxproof.output import kinds, transaction
from onnxproof.output.kinds import Kind
from onnxproof.output.transaction import real

if TYPE_CHECKING:
    from onnxproof.model.graph import Model

STDOUT = Path("/dev/stdout")
_MANIFEST = "manifest.json"
_QUERY_NAME = re.compile(r"[0-9a-f]{24}\.smt2")  # A digest of the query.


class Writer:
    """Collects outputs, and puts them in place when its `with` block ends without an exception.

        with Writer(inputs=[policy_path]) as writer:
            writer.reserve(output, kinds.MODEL)           # Fails before the long work, not after it.
            writer.protect_models(model)
            draft = stage_model(writer, output, proto)    # From `output.models`. It can be loaded and compared.
            writer.certificate(folder, result.certificate.files())

    Until then nothing that exists is changed, so a run that fails leaves the earlier result as it was.
    An input is never replaced or deleted, under whichever name it is reached.
    """

    def __init__(self, inputs: Iterable[StrPath] = ()) -> None:
        self._inputs: set[tuple[int, int]] = set()
        self._kinds: dict[Path, tuple[Path, Kind]] = {}  # By real path: the path as given, and what goes there.
        self._contents: dict[Path, bytes | Path] = {}
        self._streams: list[tuple[Path, bytes]] = []
        self._stale: dict[Path, Kind] = {}
        self._certificates: set[Path] = set()
        self._cleanup = ExitStack()
        self.protect(inputs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        with self._cleanup:
            if error is None:
                self._commit()

    def protect(self, inputs: Iterable[StrPath]) -> None:
        """Adds inputs of the run, and refuses at once if one is at a reserved place."""
        self._inputs.update(filter(None, map(_identity, inputs)))
        for path, _ in self._kinds.values():
            self._require_no_input(path)

    def protect_models(self, *models: Model) -> None:
        """Adds the models' files, with their external data."""
        for model in models:
            if model.path:
                beside = [Path(model.path).parent / location for location in model.digests if location]
                self.protect([model.path, *beside])

    def reserve(self, path: Path, kind: Kind) -> None:
        """Refuses a place that cannot or must not be written, or that another output of this run takes."""
        if is_stream(path):
            return
        with reporting(path, "written"):
            _, earlier = self._kinds.setdefault(real(path), (path, kind))
        if earlier.noun != kind.noun:
            raise InputError(f"{printable(path)}: is needed for both {earlier.noun} and {kind.noun}; use two paths")
        self._require_replaceable(path, kind)

    def reserve_certificate(self, folder: Path) -> None:
        self.reserve(folder / _MANIFEST, kinds.MANIFEST)
        for path in _smt_files(folder):
            if not _QUERY_NAME.fullmatch(path.name):  # `check` would take it for a part of the certificate.
                raise InputError(f"{printable(path)}: exists and is not a certificate's; move it or use another folder")

    def file(self, path: Path, content: bytes | Path, kind: Kind) -> None:
        """`content` is the bytes, or a file in a `draft_folder`. Files are put in place in the order of these calls."""
        if not is_stream(path):
            self.reserve(path, kind)
            self._contents[path] = content
        else:
            self._streams.append((path, content.read_bytes() if isinstance(content, Path) else content))

    def certificate(self, folder: Path, files: Mapping[str, bytes]) -> None:
        """Replaces the certificate in the folder. Whatever else the folder holds stays."""
        self.reserve_certificate(folder)
        self.remove_certificate(folder)
        for name in sorted(files, key=lambda name: name == _MANIFEST):  # The manifest follows the files that it names.
            if Path(name).name != name:
                raise InputError(f"{printable(folder)}: the file name {quote(name)} leads outside the folder")
            self.file(folder / name, files[name], kinds.MANIFEST if name == _MANIFEST else kinds.QUERY)

    def remove(self, path: Path, kind: Kind) -> None:
        """Deletes an earlier run's output that this run makes untrue. A file that is not our own stays."""
        self._stale[path] = kind

    def remove_certificate(self, folder: Path) -> None:
        self._certificates.add(folder)

    def draft_folder(self, path: Path) -> Path:
        """An empty folder from which a file can be moved to `path`. It is gone when the block ends."""
        with reporting(path, "written"):
            transaction.make_folder(real(path).parent, self._cleanup)
            folder = transaction.unused_name(real(path).parent)
            self._cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
            folder.mkdir()
        return folder

    def cancel(self) -> None:
        """Forgets what was to be written or deleted so far, such as a model that turned out not to be proven."""
        for collected in self._contents, self._streams, self._stale, self._certificates:
            collected.clear()

    def _commit(self) -> None:
        for path, content in self._streams:  # First, since what went down a pipe cannot be taken back.
            _send(path, content)
        certificates = {real(folder) for folder in self._certificates}
        # A certificate's folder comes and goes, so the one above it is locked in its place.
        folders = {real(path).parent for path in (*self._contents, *self._stale, *self._certificates)} - certificates
        for folder in folders:
            if any(real(path).is_relative_to(folder) for path in self._contents):
                with reporting(folder, "written"):
                    transaction.make_folder(folder, self._cleanup)
        with transaction.locked(folders):
            for path in self._contents:  # Again, since the place may have changed during a long run.
                self._require_replaceable(*self._kinds[real(path)])
            transaction.apply({**self._contents, **dict.fromkeys(self._deletions())})
            for folder in self._certificates:
                if real(folder) != Path.cwd():
                    transaction.remove_if_empty(folder)

    def _deletions(self) -> list[Path]:
        stale = dict(self._stale)
        for folder in self._certificates:
            stale[folder / _MANIFEST] = kinds.MANIFEST
            stale.update({path: kinds.QUERY for path in _smt_files(folder) if _QUERY_NAME.fullmatch(path.name)})
        written = set(map(real, self._contents))
        return [
            path
            for path, kind in stale.items()
            if real(path) not in written and _identity(path) not in self._inputs and _is_own(path, kind)
        ]

    def _require_no_input(self, path: Path) -> None:
        if _identity(path) in self._inputs:
            raise InputError(f"{printable(path)}: is an input of this run, and would be overwritten")

    def _require_replaceable(self, path: Path, kind: Kind) -> None:
        self._require_no_input(path)
        # FileNotFoundError: nothing is there, or another writer has just removed it.
        with reporting(path, "written"), suppress(FileNotFoundError):
            _require_writable(path)
            if objection := kind.objection(path):
                raise InputError(f"{printable(path)}: {objection}; move it or use another path")


def is_stream(path: Path) -> bool:
    """Whether the path is a pipe, a terminal or an open descriptor, which is written to and not replaced."""
    if path in (STDOUT, Path("/dev/stderr")) or path.parent == Path("/dev/fd"):
        return True
    return os.path.exists(path) and (path.is_fifo() or path.is_char_device())


def _send(path: Path, content: bytes) -> None:
    if path != STDOUT:
        with reporting(path, "written"), path.open("ab") as stream:
            stream.write(content)
    elif hasattr(sys.stdout, "buffer"):  # As bytes: a report is UTF-8, whatever the console's encoding.
        sys.stdout.flush()
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    else:  # A notebook's stdout takes only text.
        sys.stdout.write(content.decode(errors="replace"))


def _identity(path: StrPath) -> tuple[int, int] | None:
    """The same for all the names of one file, be they symlinks or hard links. None if there is no such file."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_dev, status.st_ino


def _smt_files(folder: Path) -> list[Path]:
    try:
        return sorted(folder.glob("[!.]*.smt2"))
    except OSError:  # Another writer has just removed the folder.
        return []


def _is_own(path: Path, kind: Kind) -> bool:
    try:
        return path.is_file() and kind.is_own(path)
    except OSError:
        return False


def _require_writable(path: Path) -> None:
    if path.is_dir():
        raise OSError(0, "it is a folder, not a file")
    if path.exists() and not path.is_file():
        raise OSError(0, "it is not a regular file")
    _require_room(real(path).parent)


def require_writable_folder(folder: Path) -> None:
    """Refuses, before the work, a folder for outputs whose names are not known yet."""
    with reporting(folder, "written"):
        _require_room(real(folder))


def _require_room(wanted: Path) -> None:
    folder = next(part for part in (wanted, *wanted.parents) if part.exists())
    if folder.is_file():
        raise OSError(0, f"{printable(folder)} is not a folder")
    if not os.access(folder, os.W_OK | os.X_OK) and folder.exists():
        raise OSError(0, f"no permission to write in {printable(folder)}")
