"""Writes a model that has been read back without an error."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from onnxproof.errors import InputError, printable
from onnxproof.files import replace_file, reporting, staged, write_synced
from onnxproof.model.load import inspect_model

if TYPE_CHECKING:
    from onnx import ModelProto


def save_model(proto: ModelProto, path: str | os.PathLike[str]) -> None:
    """Write a binary model, which takes its name only once it has been loaded back without an error."""
    try:
        data = proto.SerializeToString(deterministic=True)
    except Exception:  # Protobuf's implementations raise different types.
        raise InputError(f"{printable(path)}: cannot be written: the model is too large for one file") from None
    with reporting(path, "written"), staged(Path(path)) as (draft, target):
        write_synced(draft, data)
        label = f"{printable(path)}: not written, as the model would be malformed"
        try:
            inspection = inspect_model(draft)
        except InputError as error:
            raise InputError(str(error).replace(printable(draft), label)) from None
        inspection.require_model(label)
        replace_file(draft, target)
