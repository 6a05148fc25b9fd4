"""Write onnxproof/model/schemas.json: the types and attributes that each version of each operator takes.

Run it after freeze_opsets.py, and review the difference: verdicts depend on this table.
"""

import re
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from freeze_opsets import one_operator_a_line
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from onnxproof.model.dtypes import DType

TABLE = Path(__file__).parents[1] / "src/onnxproof/model/schemas.json"
DOMAINS = ("", "ai.onnx.ml", "com.microsoft", "com.microsoft.nchwc")
_MARKS = {"Single": "", "Optional": "?", "Variadic": "*"}


def label(written: str) -> str:
    """From `seq(tensor(float))` to `seq(float32)`."""
    return re.sub(
        r"\btensor\((\w+)\)", lambda found: DType(onnx.TensorProto.DataType.Value(found[1].upper())).label, written
    )


def formal(parameter: Any) -> str:
    """Its type or type variable, then `?` if it is optional, `*` if it repeats, `**` if with types of their own."""
    from_onnx = hasattr(parameter, "type_str")
    is_mixed = not (parameter.is_homogeneous if from_onnx else parameter.isHomogeneous)
    mark = _MARKS[parameter.option.name]
    return label(parameter.type_str if from_onnx else parameter.typeStr) + mark * (2 if mark == "*" and is_mixed else 1)


def defaults(schema: Any) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        return (
            [*map(plain, value)] if isinstance(value, list) else value.decode() if isinstance(value, bytes) else value
        )

    stated = {name: onnx.AttributeProto.FromString(a._default_value) for name, a in sorted(schema.attributes.items())}
    return {name: plain(onnx.helper.get_attribute_value(proto)) for name, proto in stated.items() if proto.type}


def main() -> None:
    type_sets: dict[str, int] = {}
    operators: dict[str, dict[str, Any]] = {}
    runtime = sorted(get_all_operator_schema(), key=lambda schema: (schema.domain, schema.name, schema.since_version))
    standard = sorted(onnx.defs.get_all_schemas_with_history(), key=lambda s: (s.since_version, s.domain, s.name))
    for schema in (*standard, *runtime):
        key = f"{schema.name}-{schema.since_version}"
        if schema.domain not in DOMAINS or key in operators.setdefault(schema.domain, {}):
            continue
        variables = {}
        for constraint in schema.type_constraints:
            allowed = " ".join(sorted(map(label, constraint.allowed_type_strs)))
            variables[constraint.type_param_str] = type_sets.setdefault(allowed, len(type_sets))
        attributes = {
            name + "?" * (not attribute.required): attribute.type.name.lower()
            for name, attribute in sorted(schema.attributes.items())
        }
        operators[schema.domain][key] = [
            [*map(formal, schema.inputs)],
            [*map(formal, schema.outputs)],
            variables,
            attributes,
            defaults(schema),
        ]
    table = {
        "format": 1,
        "sources": f"onnx {onnx.__version__}, onnxruntime {onnxruntime.__version__}",
        "type_sets": {f"{number:03}": allowed for allowed, number in type_sets.items()},
        "operators": operators,
    }
    TABLE.write_text(one_operator_a_line(table) + "\n")


if __name__ == "__main__":
    main()
