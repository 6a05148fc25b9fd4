"""A rewrite's file as a family: one text for each choice of ranks and attribute values that its comments state.

# for: rank in range(1, 5)
# for: perm in permutations(rank)
... y = Transpose <perm = [${perm}]> (x) ...
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onnxproof.errors import InputError, printable
from onnxproof.model.family_expressions import evaluate

MOST_MEMBERS = 5040  # Each is a proof of its own, of tens of milliseconds. These many take minutes.
_NAMES = r"\w+(?:\s*,\s*\w+)*"
_DIRECTIVE = re.compile(r"\s*#\s*(for|let|where)\s*:(.*)", re.IGNORECASE)
_FORMS = {
    "for": (re.compile(rf"\s*({_NAMES})\s+in\b(.+)"), "# for: axis in axes(4)"),
    "let": (re.compile(rf"\s*({_NAMES})\s*=(.+)"), "# let: back = inverse(perm)"),
    "where": (re.compile(r"()(.+)"), "# where: axis != 0"),
}
_PLACEHOLDER = re.compile(r"\$\{([^{}]*)\}")
_SHAPE = re.compile(r"(?<=[\w}])\[\$\{([^{}]*)\}\]")  # As in `float[${shape}]`.


@dataclass(frozen=True)
class _Binding:
    values: Mapping[str, Any]
    chosen: tuple[str, ...] = ()  # The names that a `for` gave, which tell one member from another.

    @property
    def label(self) -> str:
        return printable(", ".join(f"{name}={self.values[name]}" for name in self.chosen))


def members(text: str, label: str) -> list[tuple[str, str]]:
    """Each member's name, such as `rank=2, perm=[1, 0]`, and its text, whose lines are numbered as the file's."""
    lines = text.split("\n")
    bindings = [_Binding({})]
    for number, line in enumerate(lines, 1):
        if directive := _DIRECTIVE.fullmatch(line):
            bindings = _extended(bindings, directive[1].lower(), directive[2], f"{label}, line {number}")
    if not bindings:
        raise InputError(f"{label}: the family has no member, so there is nothing to prove")
    return [(binding.label, _filled(lines, binding, label)) for binding in bindings]


def _extended(bindings: Sequence[_Binding], kind: str, statement: str, place: str) -> list[_Binding]:
    form, example = _FORMS[kind]
    parts = form.fullmatch(statement)
    if parts is None:
        raise InputError(f"{place}: not understood; write, for example, `{example}`")
    names, extended = re.findall(r"\w+", parts[1]), []
    for binding in bindings:
        try:
            value = evaluate(parts[2], binding.values)
            if kind == "for":
                if not isinstance(value, list):
                    raise ValueError("it is not a list")
                extended += [_Binding(_bound(binding, names, item), (*binding.chosen, *names)) for item in value]
            elif kind == "let":
                extended.append(_Binding(_bound(binding, names, value), binding.chosen))
            elif value:
                extended.append(binding)
        except ValueError as cause:
            raise _mistake(place, parts[2], binding, cause) from None
        if len(extended) > MOST_MEMBERS:
            raise InputError(f"{place}: the family has more than {MOST_MEMBERS:,} members; split it")
    return extended


def _bound(binding: _Binding, names: Sequence[str], value: Any) -> dict[str, Any]:
    values = [value] if len(names) == 1 else value
    if not isinstance(values, list) or len(values) != len(names):
        raise ValueError(f"{value} is not a list of {len(names)}")
    if len({*names, *binding.values}) < len(names) + len(binding.values):
        raise ValueError("a name is given a value twice")
    return {**binding.values, **dict(zip(names, values, strict=True))}


def _filled(lines: Sequence[str], binding: _Binding, label: str) -> str:
    filled = []
    for number, line in enumerate(lines, 1):
        try:
            # To ONNX's parser `float[]` has an unknown rank, and a scalar is `float`.
            line = _SHAPE.sub(lambda found: found[0] if _written(found[1], binding) else "", line)
            filled.append(_PLACEHOLDER.sub(lambda found: _written(found[1], binding), line))
        except ValueError as cause:
            raise _mistake(f"{label}, line {number}", line, binding, cause) from None
    return "\n".join(filled)


def _written(expression: str, binding: _Binding) -> str:
    """A list has no brackets of its own, since ONNX writes an attribute in `[]` and a tensor in `{}`."""
    value = evaluate(expression, binding.values)
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, list) or not str(item).isprintable() for item in items):
        raise ValueError("only a number, a line of text or a flat list can be written here")
    return ", ".join(str(int(item) if isinstance(item, bool) else item) for item in items)


def _mistake(place: str, text: str, binding: _Binding, cause: ValueError) -> InputError:
    member = f", with {binding.label}" if binding.chosen else ""
    return InputError(printable(f"{place}{member}: `{text.strip()}`: {cause}"))
