"""Constructors of terms. They fold constants and what bounds and signs decide; real algebra is left to the solver."""

from __future__ import annotations

import math
from collections.abc import Iterable
from fractions import Fraction
from functools import reduce

from onnxproof.algebra import integers
from onnxproof.algebra.functions import FUNCTIONS
from onnxproof.algebra.ranges import bounds, signs
from onnxproof.algebra.terms import (
    FALSE,
    NEGATIVE,
    POSITIVE,
    TRUE,
    ZERO,
    Operand,
    Term,
    alike,
    const,
    expect,
    lift,
    make,
    order,
)
from onnxproof.algebra.trace import traced


def is_number(term: Term, value: int) -> bool:
    return term.op == "const" and term.data == value


@traced("add")
def add(a: Term, b: Term) -> Term:
    if a.sort == b.sort == "int":
        return integers.add(a, b)
    expect("real", a, b)
    if a.is_const and b.is_const:
        return const(a.data + b.data, "real")
    return b if is_number(a, 0) else a if is_number(b, 0) else make("add", "real", (a, b))


def subtract(a: Term, b: Term) -> Term:
    return add(a, -b)


@traced("mul")
def multiply(a: Term, b: Term) -> Term:
    if a.sort == b.sort == "int":
        return integers.multiply(a, b)
    expect("real", a, b)
    if a.is_const and b.is_const:
        return const(a.data * b.data, "real")
    if not (a.is_const or b.is_const):
        return make("mul", "real", (a, b))
    if is_number(a, 0) or is_number(b, 1):
        return a
    return b if is_number(b, 0) or is_number(a, 1) else make("mul", "real", (a, b))


def apply(name: str, *operands: Term) -> Term:
    function = FUNCTIONS[name]
    expect("real", *operands)
    if len(operands) != function.arity:
        raise TypeError(f"{name} takes {function.arity} operands")
    if all(operand.is_const for operand in operands):
        value = function.exact(*(operand.data for operand in operands))
        if value is not None:
            return const(value, "real")
    if name.startswith("round_") and operands[0].op == "apply":
        if operands[0].data == name:
            return operands[0]
        if operands[0].data == "sqrt" and operands[0].args[0].is_const:
            return apply(name, const(_near_root(operands[0].args[0].data), "real"))
    if operands and operands[0].op == "read" and name in operands[0].data.roundings:
        return operands[0]
    return make("apply", "real", operands, name)


def _near_root(x: Fraction) -> Fraction:
    """A rational that every float type rounds as it does the irrational root: no tie lies between the two."""
    scale = 2**1100  # Finer than half the least float64.
    return Fraction(2 * math.isqrt(math.floor(x * scale * scale)) + 1, 2 * scale)


def to_real(x: Term) -> Term:
    expect("int", x)
    return const(x.data, "real") if x.is_const else make("real", "real", (x,))


@traced("floor")
def floor(x: Term) -> Term:
    expect("real", x)
    if x.is_const:
        return const(math.floor(x.data), "int")
    return x.args[0] if x.op == "real" else make("floor", "int", (x,))


@traced("le")
def at_most(a: Term, b: Term) -> Term:
    if a.sort == b.sort == "int":
        return integers.at_most(a, b)
    expect("real", a, b)
    if a.is_const and b.is_const:
        return const(a.data <= b.data, "bool")
    first, second = signs(a), signs(b)
    if a is b or not (first & POSITIVE or second & NEGATIVE):
        return TRUE
    if not (first & NEGATIVE or second & POSITIVE or first & second & ZERO):
        return FALSE
    return make("le", "bool", (a, b))


def below(a: Term, b: Term) -> Term:
    return negate(at_most(b, a))


@traced("eq")
def equal(first: Operand, second: Operand) -> Term:
    a, b = alike(first, second)
    if a is b:
        return TRUE
    for choice, number in ((a, b), (b, a)):  # As when a mask of zeros and ones is turned back into truth values.
        if choice.op == "ite" and number.is_const and choice.args[1].is_const and choice.args[2].is_const:
            return ite(choice.args[0], *(const(branch is number, "bool") for branch in choice.args[1:]))
    if a.sort == "int":
        return integers.equal(a, b)
    if a.sort == "bool" and (a.is_const or b.is_const):
        return ite(a, b, negate(b))
    if a.sort == "real" and ((a.is_const and b.is_const) or not signs(a) & signs(b)):
        return FALSE
    return make("eq", "bool", (a, b))


@traced(None)
def negate(a: Term) -> Term:
    expect("bool", a)
    if a.is_const:
        return const(not a.data, "bool")
    if a.op == "le" and a.args[0].sort == "int":
        return integers.at_most(a.args[1] + 1, a.args[0])
    return a.args[0] if a.op == "not" else make("not", "bool", (a,))


def both(a: Term, b: Term) -> Term:
    return _connect("and", FALSE, a, b)


def either(a: Term, b: Term) -> Term:
    return _connect("or", TRUE, a, b)


def _connect(op: str, absorbing: Term, a: Term, b: Term) -> Term:
    expect("bool", a, b)
    if a.is_const or b.is_const:
        constant, other = (a, b) if a.is_const else (b, a)
        return absorbing if constant is absorbing else other
    if a is b or (a.op == op and b in a.args):
        return a
    if (a.op == "not" and a.args[0] is b) or (b.op == "not" and b.args[0] is a):
        return absorbing
    return make(op, "bool", (a, b))


def all_of(conditions: Iterable[Term]) -> Term:
    return reduce(both, conditions, TRUE)


def any_of(conditions: Iterable[Term]) -> Term:
    return reduce(either, conditions, FALSE)


def implies(a: Term, b: Term) -> Term:
    return either(negate(a), b)


def in_range(index: Operand, extent: Operand) -> Term:
    return both(lift(index) >= 0, lift(index) < extent)


def ite(condition: Term, then: Operand, otherwise: Operand) -> Term:
    expect("bool", condition)
    a, b = alike(then, otherwise)
    if condition.is_const or a is b:
        return b if condition is FALSE else a
    if condition.op == "not":
        return ite(condition.args[0], b, a)
    if a.op == "ite" and a.args[0] is condition:
        return ite(condition, a.args[1], b)
    if b.op == "ite" and b.args[0] is condition:
        return ite(condition, a, b.args[2])
    if a.sort == "bool" and a.is_const:
        return either(condition, b) if a.data else both(negate(condition), b)
    if a.sort == "bool" and b.is_const:
        return implies(condition, a) if b.data else both(condition, a)
    return make("ite", a.sort, (condition, a, b))


@traced("max")
def maximum(a: Operand, b: Operand) -> Term:
    return _extreme("max", *alike(a, b))


@traced("min")
def minimum(a: Operand, b: Operand) -> Term:
    return _extreme("min", *alike(a, b))


def _extreme(op: str, a: Term, b: Term) -> Term:
    for small, large in ((a, b), (b, a)):
        if at_most(small, large) is TRUE:
            return large if op == "max" else small
    return make(op, a.sort, tuple(sorted((a, b), key=order)) if a.sort == "int" else (a, b))


def absolute(x: Term) -> Term:
    return maximum(x, -x) if x.sort == "real" or bounds(x)[0] >= 0 else maximum(maximum(x, -x), 0)
