"""Finds the nodes for which onnxruntime infers another shape than they give.

It plans its buffers, and checks the later nodes, by the inferred shape, so the model may then fail to load or to run.
The operands have the shapes that analysis has shown, since the runtime may know more than the load rules do.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from onnxproof.algebra.scalars import equal
from onnxproof.algebra.terms import Term, lift
from onnxproof.analysis.sizes import SizeFacts
from onnxproof.analysis.values import AnalysedNode, Value
from onnxproof.model.runtime.facts import Operand, Type
from onnxproof.model.runtime.nodes import NodeChecker
from onnxproof.model.runtime.operands import is_misinferred


def misinferred(nodes: Iterable[AnalysedNode], sizes: SizeFacts) -> Iterator[AnalysedNode]:
    check, names, terms = NodeChecker(), dict[Term, str](), dict[str, Term]()

    def label(size: Term) -> int | str:
        if size.is_const:
            return int(size.data)
        terms.setdefault(names.setdefault(size, f"n{len(names)}"), size)
        return names[size]

    def operand(value: Value) -> Operand:
        shape = None if value.shape is None or value.any_rank else tuple(map(label, value.shape))
        return Operand(Type(None if value.dtype is None else value.dtype.label, shape), value.weight)

    def is_wrong(inferred: int | str | None, size: Term) -> bool:
        said = lift(inferred) if isinstance(inferred, int) else terms.get(inferred or "", size)
        return said is not size and not sizes.known(equal(said, size))

    for analysed in nodes:
        node = analysed.node
        if analysed.opaque or analysed.inner or any(value and value.dtype is None for value in analysed.operands):
            continue
        operands = [operand(value) if value else None for value in analysed.operands[: len(node.inputs)]]
        report = check(node, operands)
        results = zip(report.outputs, analysed.outputs, strict=False)
        shapes = [(one.shape, value.shape or ()) for one, value in results if value and not value.any_rank]
        if (report.fits_schema and is_misinferred(node, operands)) or any(
            said is not None and (len(said) != len(shape) or any(map(is_wrong, said, shape))) for said, shape in shapes
        ):
            yield analysed
