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
    head, *lists = json.dumps(table, indent=1, sort_keys=True).split("[")
    one_line_each = ["".join(part.split("]")[0].split()) + "]" + part.split("]")[1] for part in lists]
    TABLE.write_text("[".join([head, *one_line_each]) + "\n")


if __name__ == "__main__":
    main()
