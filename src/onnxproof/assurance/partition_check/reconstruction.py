"""Joins the pieces into one model. Of the original, it is told only the names of the outputs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from onnx import GraphProto, ModelProto, ValueInfoProto

from onnxproof.assurance.discrepancy import listed
from onnxproof.assurance.partition_check.delivery import Piece
from onnxproof.assurance.protos import read_whole
from onnxproof.errors import quote
from onnxproof.files import reporting
from onnxproof.model.graph import Model
from onnxproof.model.load import inspect_model

PRODUCER = "onnxproof partition-check"


class CannotJoin(Exception):
    pass


def reconstruct(
    pieces: Sequence[Piece], outputs: Sequence[str], additions: Collection[tuple[str, str]], path: Path
) -> Model:
    """Writes the model to `path`, without the `additions`, which are pairs of a piece's name and a node's id.

    A tensor keeps its name across pieces, so they are laid side by side once each name has one meaning in all.
    """
    _require_one_meaning(pieces)
    first = pieces[0].proto
    joined = ModelProto(ir_version=first.ir_version, producer_name=PRODUCER, functions=first.functions)
    for domain, version in {d: v for piece in pieces for d, v in piece.model.opsets.items()}.items():
        joined.opset_import.add(domain=domain, version=version)
    graph = joined.graph
    graph.name = "reconstruction"
    for piece in pieces:
        graph.node.extend(node for id, node in piece.nodes.items() if (piece.partition.name, id) not in additions)
    parts = [piece.proto.graph for piece in pieces]
    computed = {name for node in graph.node for name in node.output}
    graph.input.extend({p.name: p for part in parts for p in part.input if p.name not in computed}.values())
    for piece in pieces:
        _add_weights(graph, piece)
    graph.sparse_initializer.extend({t.values.name: t for part in parts for t in part.sparse_initializer}.values())
    given: dict[str, ValueInfoProto] = {port.name: port for part in parts for port in part.output}
    if lacking := [name for name in outputs if name not in given]:
        raise CannotJoin(f"no piece gives {listed(lacking)}")
    graph.output.extend(given[name] for name in outputs)
    hints = {port.name: port for part in parts for port in part.value_info} | given
    graph.value_info.extend(port for name, port in hints.items() if name in computed and name not in outputs)
    with reporting(path, "written"):  # A scratch file, not an output.
        path.write_bytes(joined.SerializeToString(deterministic=True))
    inspection = inspect_model(path)
    if inspection.model is None:
        raise CannotJoin(inspection.findings[0].message)
    return inspection.model


def _add_weights(graph: GraphProto, piece: Piece) -> None:
    present = {tensor.name for tensor in graph.initializer}
    graph.initializer.extend(t for t in read_whole(piece.model).graph.initializer if t.name not in present)


def _require_one_meaning(pieces: Sequence[Piece]) -> None:
    meanings: dict[str, object] = {}
    for piece in pieces:
        graph, handed_over = piece.model.graph, {name for p in pieces if p is not piece for name in p.outputs}
        own: dict[str, object] = {
            "the IR version": piece.model.ir_version,
            "the functions": [function.SerializeToString(deterministic=True) for function in piece.proto.functions],
        }
        own |= {f"the opset of {quote(domain or 'ai.onnx')}": version for domain, version in piece.model.opsets.items()}
        values: dict[str, object] = {port.name: port for port in graph.inputs if port.name not in handed_over}
        values |= {name: (weight.digest, name in graph.defaults) for name, weight in piece.stored.items()}
        values |= {name: piece.partition for node in piece.nodes.values() for name in node.output if name}
        for subject, meaning in (own | {f"the value {name!r}": meaning for name, meaning in values.items()}).items():
            if meanings.setdefault(subject, meaning) != meaning:
                raise CannotJoin(f"they disagree on {subject}")
