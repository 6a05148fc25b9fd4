"""The claim that a user asks for, and the assumptions that narrow it."""

from __future__ import annotations

import ast
import operator
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from onnxproof.algebra.scalars import equal
from onnxproof.algebra.terms import Term, lift
from onnxproof.errors import InputError

BLOCK_SIZES = (16, 8)  # Those that onnxruntime's NCHWc layout has, by processor.
MASKS_SATURATE = "masks saturate"
CONSTANTS_FOLD_ALIKE = "constants fold alike"
RELATIONS: dict[str, Callable[[Term, Term], Term]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": equal,
    "!=": lambda a, b: ~equal(a, b),
    "<": operator.lt,
    ">": operator.gt,
}
_MIRRORED = {"<=": ">=", ">=": "<=", "<": ">", ">": "<"}
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_FORMS = (
    "write 'sequence <= 512', 'input_ids >= 0', 'mask in {0,1}', 'mask is right-padded', "
    "'position_ids counts from past', 'masks saturate' or 'constants fold alike'"
)


@dataclass(frozen=True)
class Claim:
    """Everything, beside the two models, that decides what is to be proven."""

    dims: Mapping[str, int] = field(default_factory=dict)
    assume: tuple[str, ...] = ()
    mapping: Mapping[str, str] = field(default_factory=dict)  # From a left input or output to the right one.
    outputs: tuple[str, ...] = ()  # Left names; empty for all.
    block_size: int = 8  # Of NCHWc tensors. The pair forces it: under another, the right model is not the left.


@dataclass
class InputAssumptions:
    comparisons: list[tuple[str, Fraction]] = field(default_factory=list)
    among: list[tuple[Fraction, ...]] = field(default_factory=list)
    right_padded: bool = False
    counts_from: str = ""  # Arithmetic on axes: the first element of each row, after which each is one more.


@dataclass
class Assumptions:
    """A claim's assumptions, sorted by what they speak of."""

    inputs: dict[str, InputAssumptions] = field(default_factory=dict)
    sizes: list[tuple[str, str, str, str]] = field(default_factory=list)  # The text; its left, relation and right.
    may_be_empty: set[str] = field(default_factory=set)
    masks_saturate: bool = False
    constants_fold_alike: bool = False


def tidy(text: str) -> str:
    return " ".join(text.split())


def axis_label(input_name: str, axis: int) -> str:
    """What any axis of an input can be called, whether or not the model names it."""
    return f"{input_name}.shape[{axis}]"


def _is_axis_label(text: str) -> bool:
    return re.fullmatch(r".+\.shape\[\d+\]", text) is not None


def read_assumptions(claim: Claim, inputs: set[str], axes: set[str]) -> Assumptions:
    found = Assumptions(may_be_empty={name for name, size in claim.dims.items() if size == 0})
    for name, size in claim.dims.items():
        if name not in axes or size < 0:
            cause = "a size cannot be negative" if name in axes else f"the dynamic axes are {_listed(axes)}"
            raise InputError(f"--dim {name}={size}: {cause}")
    for text in map(tidy, claim.assume):
        try:
            _read_one(text, found, inputs, axes)
        except (ValueError, ZeroDivisionError) as cause:
            raise InputError(f"--assume {text!r}: {cause}") from None
    return found


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(name for name in names if not _is_axis_label(name))) or "none"


def _read_one(text: str, found: Assumptions, inputs: set[str], axes: set[str]) -> None:
    def about(name: str) -> InputAssumptions:
        if name in axes and name not in inputs:
            raise ValueError(f"{name!r} is an axis, which takes a comparison such as '{name} <= 512', or --dim")
        if name not in inputs:
            raise ValueError(
                f"{name!r} is no input and no axis; inputs: {_listed(inputs)}; dynamic axes: {_listed(axes)}"
            )
        return found.inputs.setdefault(name, InputAssumptions())

    if text == MASKS_SATURATE:
        found.masks_saturate = True
    elif text == CONSTANTS_FOLD_ALIKE:
        found.constants_fold_alike = True
    elif match := re.fullmatch(r"(.+) is right-padded", text):
        about(match[1]).right_padded = True
    elif match := re.fullmatch(r"(.+) counts from (.+)", text):
        if about(match[1]).counts_from not in ("", match[2]):
            raise ValueError(f"{match[1]!r} already counts from {about(match[1]).counts_from}")
        about(match[1]).counts_from = match[2]
    elif match := re.fullmatch(r"(.+) in ?\{(.*)\}", text):
        about(match[1]).among.append(tuple(map(_number, match[2].split(","))))
    elif (match := re.fullmatch(r"(.*[<>=].*) (<=|>=|==|!=|<|>) (\S+)", text)) and match[1] in inputs:
        about(match[1]).comparisons.append((match[2], _number(match[3])))  # The input's own name holds a sign.
    else:
        parts = [part.strip() for part in re.split(r"(<=|>=|==|!=|<|>)", text)]
        if len(parts) not in (3, 5) or not all(part and "=" not in part for part in parts[::2]):
            raise ValueError(f"not understood; {_FORMS}")
        for left, relation, right in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
            if left not in inputs | axes and (right in inputs | axes or (left == "0" and _is_axis_label(right))):
                left, relation, right = right, _MIRRORED.get(relation, relation), left
            if (left in inputs or (left.isidentifier() and right not in axes)) and left not in axes:
                about(left).comparisons.append((relation, _number(right)))
            else:
                _read_size_relation(text, left, relation, right, found, axes)


def _read_size_relation(text: str, left: str, relation: str, right: str, found: Assumptions, axes: set[str]) -> None:
    if not any(side in axes or re.search(r"[^\W\d]", side) for side in (left, right)):
        raise ValueError("it names no input and no axis")
    found.sizes.append((text, left, relation, right))
    if (relation, right) in ((">=", "0"), ("==", "0"), (">", "-1")):
        found.may_be_empty.add(left)


def _number(text: str) -> Fraction:
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", text.strip()):
        raise ValueError(f"{text.strip()!r} is not a number")
    if abs(number := Fraction(text.strip())) > sys.float_info.max:
        raise ValueError(f"{text.strip()!r} is larger than any float")
    return number


def size_relation(left: str, relation: str, right: str, axes: Mapping[str, Term]) -> Term:
    """Exporters name an axis after a sum, as in `past + sequence`, which no runtime holds it to.

    Such a side means that axis. Only where both sides would then be the same axis, which says nothing, is it the sum.
    """
    sides = [size_expression(text, axes) for text in (left, right)]
    if sides[0] is sides[1] and left in axes and right in axes:
        for place, text in ((1, right), (0, left)):
            if not _is_axis_label(text) and not text.isidentifier():
                sides[place] = size_expression(text, {name: axes[name] for name in axes if name != text})
                break
    return RELATIONS[relation](*sides)


def size_expression(text: str, axes: Mapping[str, Term]) -> Term:
    """Arithmetic on the names of axes. Raises ValueError for anything else."""

    def visit(node: ast.expr) -> Term:
        if isinstance(node, ast.Constant) and type(node.value) is int:
            return lift(node.value)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return -visit(node.operand)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv | ast.Mod):
            divisor = visit(node.right)
            if divisor.is_const and divisor.data <= 0:
                raise ValueError(f"the divisor {ast.unparse(node.right)} is not positive")
        if isinstance(node, ast.BinOp) and type(node.op) not in _ARITHMETIC:
            raise ValueError("sizes are combined with + - * // and % only")
        if isinstance(node, ast.BinOp):
            result: Term = _ARITHMETIC[type(node.op)](visit(node.left), visit(node.right))
            return result
        if isinstance(node, ast.Name | ast.Subscript) and ast.unparse(node) in axes:
            return axes[ast.unparse(node)]
        raise ValueError(f"{ast.unparse(node)!r} is no axis or whole number; the dynamic axes are {_listed(set(axes))}")

    if text in axes:
        return axes[text]
    try:
        return visit(ast.parse(text, mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError(f"not understood; {_FORMS}") from None
