"""Models as outputs. Each is loaded back from a draft before it can take its name."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from onnxproof.errors import InputError, printable
from onnxproof.files import StrPath, reporting
from onnxproof.model.graph import Model
from onnxproof.model.load import inspect_model, load_model
from onnxproof.output.kinds import MODEL, Kind
from onnxproof.output.writer import Writer

if TYPE_CHECKING:
    from onnx import ModelProto

_SMALLEST_EXTERNAL = 1024  # Bytes, as in `onnx.save`. Shape inference needs small tensors, such as shapes, inside.


def stage_model(writer: Writer, path: Path, proto: ModelProto, *, external: bool = False, kind: Kind = MODEL) -> Path:
    """Has the writer put the model at `path`, and returns a draft that has the same name and the same bytes.

    A certificate for the draft therefore holds for `path`. With `external`, the larger initializers go to
    `<name>.data`, and are moved out of `proto`, which must hold them all.
    """
    writer.reserve(path, kind)
    draft = writer.draft_folder(path) / path.name
    with reporting(path, "written"):
        if external:
            _move_weights_out(proto, draft)
        draft.write_bytes(_serialized(proto, path))
    _enlist(writer, path, draft, kind)
    return draft


def stage_copy(writer: Writer, path: Path, source: StrPath, *, kind: Kind = MODEL) -> Path:
    """As `stage_model`, for a model that is saved already. Its external data files keep their names."""
    writer.reserve(path, kind)
    draft = writer.draft_folder(path) / path.name
    locations = _data_locations(load_model(source))
    with reporting(path, "written"):
        shutil.copyfile(source, draft)
        for location in locations:
            (draft.parent / location).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(Path(source).parent / location, draft.parent / location)
    _enlist(writer, path, draft, kind)
    return draft


def _move_weights_out(proto: ModelProto, draft: Path) -> None:
    """Not by `onnx.save`, which refuses if the current folder holds a file of the data's name."""
    from onnx.external_data_helper import set_external_data, write_external_data_tensors

    for tensor in proto.graph.initializer:
        if len(tensor.raw_data) >= _SMALLEST_EXTERNAL:
            set_external_data(tensor, location=f"{draft.name}.data")
    write_external_data_tensors(proto, str(draft.parent))
    for data in draft.parent.iterdir():
        data.chmod(draft.parent.stat().st_mode & 0o666)  # onnx makes it private, whatever the umask.


def _serialized(proto: ModelProto, path: Path) -> bytes:
    try:
        return bytes(proto.SerializeToString(deterministic=True))
    except Exception:  # Protobuf's implementations raise different types.
        raise InputError(f"{printable(path)}: cannot be written: the model is too large for one file") from None


def _enlist(writer: Writer, path: Path, draft: Path, kind: Kind) -> None:
    label = f"{printable(path)}: not written, as the model would be malformed"
    try:
        inspection = inspect_model(draft)
    except InputError as error:
        raise InputError(str(error).replace(printable(draft), label)) from None
    # The user named the model, not its data. A file of that name is replaced only with the model that reads it.
    data = Kind(f"the external data of {printable(path.name)}", lambda file: _reads(path, file))
    for location in _data_locations(inspection.require_model(label)):
        writer.file(path.parent / location, draft.parent / location, data)
    writer.file(path, draft, kind)


def _data_locations(model: Model) -> list[str]:
    return [location for location in model.digests if location]


def _reads(model: Path, data: Path) -> bool:
    try:
        return any(data.samefile(model.parent / location) for location in _data_locations(load_model(model)))
    except InputError:
        return False
