"""What the runtime takes a value to be, and what is found against a model."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from onnxproof.model.graph import Node, Port, Shape, Weight


class Type(NamedTuple):
    label: str | None  # Such as "float32" or "seq(int64)". What is not known passes every check.
    shape: Shape = None  # Of the tensor, or of those that it contains.


UNKNOWN = Type(None)


class Operand(NamedTuple):
    type: Type
    constant: Weight | None = None
    elements: tuple[float, ...] = ()  # If they are computed from shapes, with NaN for those that are not known.


@dataclass(frozen=True)
class Misfit:
    text: str  # Names no node, so that it is equal for the same mistake in two models.
    is_certain: bool = True
    is_standard: bool = True  # Against ONNX's rules, and not only beyond what onnxruntime implements.
    is_about_cpu: bool = False  # Another provider may have a kernel.
    lacks_kernel: bool = False  # The CPU has none, and no function to expand instead.
    changes_values: bool = False  # The model runs, but not as it is written. That counts in the left model too.


class Belief(NamedTuple):
    """A size or a rank that the runtime takes from a declaration, since it cannot infer it."""

    value: str
    axis: int | None  # None for the rank.
    declared: int | str
    site: Hashable = None  # None in the main graph. In a subgraph, what defines the value, without any name.
    node: Node | None = None  # In a subgraph, the node that computes the value.


@dataclass
class Resolution:
    """A model as the runtime sees it once it is loaded."""

    misfits: dict[Misfit, list[str]] = field(default_factory=dict)  # With the ids of the nodes that make each.
    beliefs: list[Belief] = field(default_factory=list)
    types: Mapping[str, Type] = field(default_factory=dict)  # Of the main graph's values.
    inner_types: dict[str, Type] = field(default_factory=dict)  # Of the subgraphs' values. Of one name, the last.
    # The nodes of subgraphs for which the rules are not complete, with the shapes of their inputs.
    unchecked: dict[Node, tuple[Shape, ...]] = field(default_factory=dict)
    # What each scan output is if its loop runs no round, with the loops.
    empty_results: dict[Shape, list[Node]] = field(default_factory=dict)
    # If not, the runtime may know more shapes than these, or run other nodes than these or in another order.
    is_exact: bool = True


class Conflict(Exception):
    """Two accounts of one value, or the parts of a node, do not agree."""


def declared_type(port: Port) -> Type:
    label = port.kind or (port.dtype and port.dtype.label)
    return Type(label or None, port.shape if port.spelled is None else port.spelled)


def merged(inferred: Shape, declared: Shape) -> Shape:
    """A size wins over a name, and a declared name over an inferred one. Raises Conflict."""
    if inferred is None or declared is None or inferred == declared:
        return inferred if declared is None else declared
    pairs = list(zip(inferred, declared, strict=False))
    if len(inferred) != len(declared) or any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs):
        raise Conflict(f"the shapes {shown(inferred)} and {shown(declared)} do not agree")
    return tuple(a if isinstance(a, int) or b is None else b for a, b in pairs)


def may_agree(a: Shape, b: Shape) -> bool:
    try:
        merged(a, b)
    except Conflict:
        return False
    return True


def common(a: Shape, b: Shape) -> Shape:
    """What two shapes agree on."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(m if m == n else None for m, n in zip(a, b, strict=True))


def is_complete(shape: Shape) -> bool:
    return shape is not None and None not in shape


def shown(shape: Sequence[int | str | None]) -> str:
    """Names are left out: they differ between two models that make the same mistake."""
    return f"[{', '.join(str(size) if isinstance(size, int) else '?' for size in shape)}]"


def subject_of(node: Node) -> str:
    return node.operator if node.domain.startswith("com.") else f"{node.op_type} of opset {node.opset}"
