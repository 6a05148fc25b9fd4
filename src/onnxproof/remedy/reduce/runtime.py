"""Runs models in onnxruntime, with its optimizations off and in a process of its own, and compares what they give."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto

from onnxproof.child import Child, ChildFailed
from onnxproof.errors import InputError
from onnxproof.refute.sessions import is_the_models_fault
from onnxproof.remedy import protos
from onnxproof.remedy.reduce.inference import run_model
from onnxproof.remedy.session import Session
from onnxproof.replay import ABSOLUTE_TOLERANCE, RELATIVE_TOLERANCE

Arrays = Mapping[str, NDArray[Any]]
_SECONDS_FOR_A_RUN = 600.0  # A wrong model may loop for ever.


@dataclass(frozen=True)
class Failure:
    message: str

    @property
    def is_the_models(self) -> bool:
        return is_the_models_fault(self.message)


class Shown(IntEnum):
    """What running both models on one input shows."""

    UNKNOWN = 0  # The left model does not run, or onnxruntime lacks something.
    NOTHING = 1
    SLIGHT = 2  # Within the tolerance of common tests.
    CLEAR = 3


class Runtime:
    def __init__(self, session: Session, child: Child) -> None:
        self.session, self.child = session, child

    def run(self, proto: ModelProto, feeds: Arrays) -> dict[str, Any] | Failure:
        session = self.session
        seconds = min(_SECONDS_FOR_A_RUN, session.seconds_left() or _SECONDS_FOR_A_RUN)
        path = session.new_path()
        try:
            protos.save(protos.read_proto(proto) if protos.is_large(proto) else proto, path, external=False)
            return self.child.call(seconds, run_model, path, dict(feeds))
        except (ChildFailed, InputError) as failure:
            session.seconds_left()
            return Failure(str(failure).replace(str(path), "the model"))
        finally:
            session.discard(path)

    def shown(self, left: ModelProto, right: ModelProto, feeds: Arrays) -> tuple[Shown, Failure | None]:
        """Also why the right model fails, if that is what shows."""
        expected = self.run(left, feeds)
        if isinstance(expected, Failure):
            return Shown.UNKNOWN, None
        actual = self.run(right, feeds)
        if isinstance(actual, Failure):
            return Shown.CLEAR if actual.is_the_models else Shown.UNKNOWN, actual
        return max(difference(value, actual.get(name)) for name, value in expected.items()), None


def difference(a: Any, b: Any) -> Shown:
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return max(map(difference, a, b), default=Shown.NOTHING)
    if not (isinstance(a, np.ndarray) and isinstance(b, np.ndarray)):
        return Shown.NOTHING if type(a) is type(b) and not isinstance(a, list) and a == b else Shown.CLEAR
    if (a.shape, a.dtype) != (b.shape, b.dtype):
        return Shown.CLEAR
    is_float = a.dtype.kind == "f"
    if np.array_equal(a, b, equal_nan=is_float):
        return Shown.NOTHING
    with np.errstate(all="ignore"):
        is_close = is_float and np.allclose(b, a, RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, equal_nan=True)
    return Shown.SLIGHT if is_close else Shown.CLEAR
