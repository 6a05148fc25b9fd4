"""Holds each node and stored tensor of a piece to the model's."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence

from onnx import AttributeProto, NodeProto, helper

from onnxproof.assurance.discrepancy import Discrepancy, listed
from onnxproof.assurance.partition_check.delivery import Opened, Piece
from onnxproof.assurance.partition_check.expectation import Demand
from onnxproof.assurance.plan import Partition
from onnxproof.assurance.tensors import difference_text, type_text
from onnxproof.errors import quote
from onnxproof.model.protos import domain_of, text


def computation_changes(original: NodeProto, found: NodeProto) -> Iterator[tuple[str, str]]:
    """The kind and the wording of each difference in what two nodes compute, and from what."""
    operators = [(domain_of(node.domain), node.op_type, node.overload) for node in (original, found)]
    if operators[0] != operators[1]:
        was, now = (".".join(map(text, filter(None, operator))) for operator in operators)
        yield "operator", f"applies {now}, but {was} in the model"
        return
    if original.input != found.input:
        yield "connection", f"reads {listed(found.input, 8)}, but {listed(original.input, 8)} in the model"
    before, after = ({text(a.name): a for a in node.attribute} for node in (original, found))
    for name in sorted({*before, *after}):
        old, new = before.get(name), after.get(name)
        if _bytes(old) != _bytes(new):
            was, now = _shown(old), _shown(new)
            values = "differs from the model's" if was == now else f"is {now}, but {was} in the model"
            yield "attribute", f"has changed: {name} {values}"


def _bytes(attribute: AttributeProto | None) -> bytes | None:
    """Compared as numbers, a NaN would differ from itself."""
    return None if attribute is None else attribute.SerializeToString(deterministic=True)


def _shown(attribute: AttributeProto | None) -> str:
    if attribute is None:
        return "not set"
    if attribute.type not in (attribute.INT, attribute.INTS, attribute.FLOAT, attribute.FLOATS, attribute.STRING):
        return "set"
    value = helper.get_attribute_value(attribute)
    return quote(text(value)) if isinstance(value, bytes) else textwrap.shorten(str(value), 80)


def check_nodes(
    whole: Opened, piece: Piece, demands: Mapping[str, Demand], additions: Collection[str]
) -> Iterator[Discrepancy]:
    for id, node in piece.nodes.items():
        if id in additions:
            continue
        if id not in whole.nodes:
            message = f"{piece} has {node.op_type} {quote(id)}, which neither the model nor the plan has"
            yield Discrepancy("extra node", message, (id,))
            continue
        if (home := demands[id].home) != piece.partition:
            message = f"{quote(id)} is in {_place(piece.partition)}, but the plan puts it in {_place(home)}"
            yield Discrepancy("platform", message, (id,))
        original = whole.nodes[id]
        changes = list(computation_changes(original, node))
        if original.output != node.output:
            changes.append(("connection", f"writes {listed(node.output)}, but {listed(original.output)} in the model"))
        for kind, change in changes:
            yield Discrepancy(kind, f"{quote(id)} in {piece} {change}", (id,))


def _place(partition: Partition) -> str:
    return f"{quote(partition.name)} on the platform {quote(partition.platform)}"


def check_coverage(pieces: Sequence[Piece], demands: Mapping[str, Demand]) -> Iterator[Discrepancy]:
    for piece in pieces:
        own = [id for id, demand in demands.items() if demand.home == piece.partition]
        if lost := [id for id in own if not any(id in other.nodes for other in pieces)]:
            yield Discrepancy("missing node", f"{piece} lacks {listed(lost, 8)}", tuple(lost))


def check_stored(whole: Opened, piece: Piece) -> Iterator[Discrepancy]:
    for name, weight in piece.stored.items():
        original = whole.stored.get(name)
        if original is None:
            change = "is not stored in the model"
        elif (original.dtype, original.shape) != (weight.dtype, weight.shape):
            change = f"is {type_text(weight)}, but {type_text(original)} in the model"
        elif original.digest != weight.digest:
            change = f"was changed: {difference_text(original.read(), weight.read())}"
        elif (name in piece.model.graph.defaults) != (name in whole.model.graph.defaults):
            change = "can be replaced by a caller in only one of the piece and the model"
        else:
            continue
        readers = tuple(id for id, node in piece.nodes.items() if name in node.input)
        yield Discrepancy("weight", f"the tensor {quote(name)} of {piece} {change}", readers)


def check_definitions(whole: Opened, piece: Piece) -> Iterator[Discrepancy]:
    """What gives the operators their meaning."""
    if (found := piece.model.ir_version) != whole.model.ir_version:
        yield Discrepancy("opset", f"{piece} has IR version {found}, but the model has {whole.model.ir_version}")
    for domain, version in whole.model.opsets.items():
        if (found := piece.model.opsets.get(domain, version)) != version:
            message = f"{piece} imports opset {found} of {quote(domain or 'ai.onnx')}, but the model imports {version}"
            yield Discrepancy("opset", message)
    before, after = (
        {function.SerializeToString(deterministic=True): text(function.name) for function in opened.proto.functions}
        for opened in (whole, piece)
    )
    if changed := sorted({(before | after)[key] for key in before.keys() ^ after.keys()}):
        yield Discrepancy("operator", f"the functions of {piece} are not the model's: see {listed(changed)}")
