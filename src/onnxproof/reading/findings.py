"""What reading the right model brings to light."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from onnxproof.model.dtypes import DType
from onnxproof.reading.allowance import Numbers
from onnxproof.reading.plan import Use
from onnxproof.reading.recipes import Array

if TYPE_CHECKING:
    from onnxproof.reading.builder import Real

Kind = Literal["input", "output", "cast", "quantiser", "dynamic quantiser", "interpolation"]
Rule = Literal["clamp", "step", "zero point", "mask", "discontinuity", "accumulator", "dynamic scale", "overflow"]


class Unread(Exception):
    """A node has a form for which there is no reading. The claim is then undecided."""


@dataclass(frozen=True)
class Point:
    """A place at which the right model rounds a computed value, and which is read as exact."""

    kind: Kind
    node: str  # Its id. Empty for an input or an output.
    name: str  # The rounded value, in the right model.
    read_as: str  # The value before it is rounded, in the reading.
    dtype: DType
    step: float | None = None  # The largest, if there is one for each channel.
    zero: int | None = None
    clamp: tuple[float, float] | None = None
    step_type: DType = DType.FLOAT32

    @property
    def quantises(self) -> bool:
        return self.dtype.is_integral


@dataclass(frozen=True, eq=False)
class Constant:
    """A low-precision constant, and the exact value that the reading has in its place."""

    name: str  # In the right model.
    nodes: tuple[str, ...]  # The ids of the nodes that decode and read it.
    numbers: Callable[[], Numbers]
    exact: Callable[[], Array]
    uses: list[Use]  # Empty if the model rounds it at run time, so that the exact value is the model's own.


@dataclass(frozen=True)
class Breach:
    """A rule of the claim is broken or, unless it `is_certain`, not shown to hold."""

    rule: Rule
    nodes: tuple[str, ...]
    text: str
    is_certain: bool = True


@dataclass(frozen=True)
class SizeCondition:
    """What a node that the reading has dropped demands of the shape of a value."""

    node: str
    value: Real  # In the reading.
    axes: int | slice
    least: int  # Of each axis.
    most: int | None  # Of their product.
    reason: str
    is_certain: bool = True  # Whether a size that misses it breaks the claim, and does not just leave it open.

    @property
    def text(self) -> str:
        if self.most is None:
            return "an entry" if self.least == 1 else f"at least {self.least:,} entries"
        return f"{'' if self.least == self.most else 'at most '}{self.most:,} entries"


@dataclass(frozen=True)
class Mismatch:
    """Codes are read with another scale than they were written with. The reading multiplies by the ratio."""

    node: str
    written: float
    read: float
