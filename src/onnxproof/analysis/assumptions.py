"""The claim that a user asks for, and the assumptions that narrow it."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from onnxproof.algebra.scalars import equal
from onnxproof.algebra.terms import Term, lift
from onnxproof.errors import InputError

MASKS_SATURATE = "masks saturate"
RELATIONS: dict[str, Callable[[Term, Term], Term]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": equal,
    "!=": lambda a, b: ~equal(a, b),
    "<": operator.lt,
    ">": operator.gt,
}
_ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_FORMS = "write 'sequence <= 512', 'input_ids >= 0', 'mask in {0,1}', 'mask is right-padded' or 'masks saturate'"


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


@dataclass
class Assumptions:
    """A claim's assumptions, sorted by what they speak of."""

    inputs: dict[str, InputAssumptions] = field(default_factory=dict)
    sizes: list[tuple[str, str, str, str]] = field(default_factory=list)  # The text; its left, relation and right.
    may_be_empty: set[str] = field(default_factory=set)
    masks_saturate: bool = False


def tidy(text: str) -> str:
    return " ".join(text.split())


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
    return ", ".join(sorted(names)) or "none"


def _read_one(text: str, found: Assumptions, inputs: set[str], axes: set[str]) -> None:
    def about(name: str) -> InputAssumptions:
        if name not in inputs:
            raise ValueError(f"{name!r} is no input; the inputs are {_listed(inputs)}")
        return found.inputs.setdefault(name, InputAssumptions())

    if text == MASKS_SATURATE:
        found.masks_saturate = True
    elif match := re.fullmatch(r"(.+) is right-padded", text):
        about(match[1]).right_padded = True
    elif match := re.fullmatch(r"(.+) in ?\{(.*)\}", text):
        about(match[1]).among.append(tuple(map(_number, match[2].split(","))))
    elif match := re.fullmatch(r"(.+?) ?(<=|>=|==|!=|<|>) ?([^<>=]+)", text):
        left, relation, right = match.groups()
        if left in inputs and left not in axes:
            about(left).comparisons.append((relation, _number(right)))
            return
        found.sizes.append((text, left, relation, right))
        if (relation, right) in ((">=", "0"), ("==", "0")):
            found.may_be_empty.add(left)
    else:
        raise ValueError(f"not understood; {_FORMS}")


def _number(text: str) -> Fraction:
    if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?", text.strip()):
        raise ValueError(f"{text.strip()!r} is not a number")
    return Fraction(text.strip())


def size_expression(text: str, axes: Mapping[str, Term]) -> Term:
    """Arithmetic on the names of axes. Raises ValueError for anything else."""

    def visit(node: ast.expr) -> Term:
        if isinstance(node, ast.Constant) and type(node.value) is int:
            return lift(node.value)
        if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
            result: Term = _ARITHMETIC[type(node.op)](visit(node.left), visit(node.right))
            return result
        if isinstance(node, ast.Name) and node.id in axes:
            return axes[node.id]
        raise ValueError(f"{ast.unparse(node)!r} is no input and no axis; the dynamic axes are {_listed(set(axes))}")

    if text in axes:
        return axes[text]
    try:
        return visit(ast.parse(text, mode="eval").body)
    except SyntaxError:
        raise ValueError(f"not understood; {_FORMS}") from None
