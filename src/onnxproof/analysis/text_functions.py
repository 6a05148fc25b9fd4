"""Encodings from ONNX functions written as text: a node means what its function's body means."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from onnxproof.algebra.scope import Unsupported
from onnxproof.analysis.registry import NEWEST_REVIEWED, Encoding
from onnxproof.errors import InputError, quote
from onnxproof.model.findings import Findings
from onnxproof.model.formats import _NotAModelError, _parse_text
from onnxproof.model.graph import Graph, Port
from onnxproof.model.imports import Imports
from onnxproof.model.inline import check_calls, inline
from onnxproof.model.limits import LimitError
from onnxproof.model.protos import domain_of
from onnxproof.model.reader import Call, Function, FunctionKey, GraphReader
from onnxproof.model.storage import DataFolder
from onnxproof.model.tensors import TensorReader

_IR_VERSION = 10
# The parser takes functions only after a graph. This goes on the first line, to keep the line numbers.
_EMPTY_MODEL = f"<ir_version: {_IR_VERSION}> empty () => () {{}} "
_NO_GRAPH = Graph((), (), (), {})


def encodings_from_text(text: str, label: str, *, until: int) -> list[Encoding]:
    """The text holds functions, or a whole model of which only the functions count."""
    is_model = re.search(r"^[^#\n]*\bir_version\s*:", text, re.MULTILINE)
    try:
        protos = _parse_text(text if is_model else _EMPTY_MODEL + text).functions
    except (_NotAModelError, LimitError) as error:
        hint = "" if "=>" in text else " (a Python file must end in .py)"
        raise InputError(f"{label}: {str(error).replace(_EMPTY_MODEL, '')}{hint}") from None
    keys = [(domain_of(proto.domain), proto.name, proto.overload) for proto in protos]
    if not keys:
        raise InputError(f"{label}: defines no ONNX function")
    findings = Findings()
    reader = GraphReader(TensorReader(DataFolder(None), {}), _IR_VERSION, set(keys), findings)
    functions = {}
    try:
        for key, proto in zip(keys, protos, strict=True):
            if key in functions or key[2]:
                raise InputError(f"{label}: function {quote(key[1])} is defined twice, or is an overload")
            imports = Imports(proto.opset_import, findings, f" in function {quote(key[1])}")
            functions[key] = reader.function(proto, imports)
            imports.check()
        check_calls(_NO_GRAPH, functions, findings)
    except LimitError as error:
        raise InputError(f"{label}: {error}") from None
    problems = [*findings.errors, *(found for found in findings if found.code in ("unknown-operator", "bad-node"))]
    if problems:
        raise InputError(f"{label}: {problems[0].message}")
    meanings = [_meaning(key, set(proto.attribute), functions) for key, proto in zip(keys, protos, strict=True)]
    return [Encoding(key[0], key[1], 1, until, meaning, False) for key, meaning in zip(keys, meanings, strict=True)]


def _meaning(key: FunctionKey, required: set[str], functions: Mapping[FunctionKey, Function]) -> Callable[..., Any]:
    domain, name, _ = key

    # A keyword whose default is a graph arrives as a Body, which is then pointed at the inlined call.
    def meaning(*inputs: Any, outputs: int, _body: Any = _NO_GRAPH, **attributes: Any) -> tuple[Any, ...]:
        unknown = attributes.keys() - required - functions[key].defaults.keys()
        if unknown or getattr(_body, "graph", None) is not _NO_GRAPH:
            raise Unsupported(f"the attribute {quote(min(unknown, default='_body'))}")
        names = tuple("" if operand is None else f"input{slot}" for slot, operand in enumerate(inputs))
        results = tuple(f"output{slot}" for slot in range(outputs))
        call = Call(name, name, domain, 1, names, results, attributes, function=key)
        if any(isinstance(value, Graph) for value in attributes.values()):
            raise Unsupported("a graph as an attribute")
        graph, findings = Graph(_ports(names), _ports(results), (call,), {}), Findings()
        check_calls(graph, functions, findings)
        if not findings.errors:
            graph = inline(graph, functions, NEWEST_REVIEWED[""], findings)
        if findings.errors:
            raise Unsupported(f"this call ({findings.errors[0].message})")
        return tuple(replace(_body, graph=graph).run([operand for operand in inputs if operand is not None]))

    return meaning


def _ports(names: tuple[str, ...]) -> tuple[Port, ...]:
    return tuple(Port(name, None, None) for name in names if name)
