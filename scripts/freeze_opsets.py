"""Write onnxproof/model/opsets.json from the schemas of the installed onnx and onnxruntime.

Run it when a new opset is released, and review the difference: verdicts depend on this table.
"""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

TABLE = Path(__file__).parents[1] / "src/onnxproof/model/opsets.json"

Histories = dict[str, dict[str, list[int]]]


def histories(schemas: Iterable[Any]) -> Histories:
    """By domain and operator, the versions at which a definition began. A negative one removed the operator."""
    found: Histories = {}
    for schema in sorted(schemas, key=lambda schema: (schema.domain, schema.name, schema.since_version)):
        history = found.setdefault(schema.domain, {}).setdefault(schema.name, [])
        # A first definition that is marked deprecated (GroupNormalization 18) was valid when models were written.
        history.append(-schema.since_version if schema.deprecated and history else schema.since_version)
    return found


def signatures(schemas: Iterable[Any]) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    for schema in schemas:
        found.setdefault(schema.domain, {})[f"{schema.name}-{schema.since_version}"] = [
            [schema.min_input, schema.max_input],
            [schema.min_output, schema.max_output],
            sorted(name for name, attribute in schema.attributes.items() if attribute.required),
            sorted(name for name, attribute in schema.attributes.items() if not attribute.required),
        ]
    return found


def one_operator_a_line(value: Any, indent: str = "") -> str:
    if not isinstance(value, dict):
        return json.dumps(value, separators=(",", ":"))
    entries = [f'{indent} "{key}": {one_operator_a_line(value[key], indent + " ")}' for key in sorted(value)]
    return "{\n" + ",\n".join(entries) + f"\n{indent}}}"


def main() -> None:
    schemas = onnx.defs.get_all_schemas_with_history()
    defined = {(schema.domain, schema.name, schema.since_version) for schema in schemas}
    standard = histories(schemas)
    runtime = histories(s for s in get_all_operator_schema() if (s.domain, s.name, s.since_version) not in defined)
    newest = {
        domain: max(abs(history[-1]) for history in operators.values())
        for domain, operators in (runtime | standard).items()
    }
    sources = f"onnx {onnx.__version__}, onnxruntime {onnxruntime.__version__}"
    table = {"format": 1, "sources": sources, "newest": newest, "standard": standard, "runtime": runtime}
    table["signatures"] = signatures(schemas)
    TABLE.write_text(one_operator_a_line(table) + "\n")


if __name__ == "__main__":
    main()
