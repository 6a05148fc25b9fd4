"""The expressions with which a rewrite's file states sets of ranks and attribute values.

They are written as in Python, and interpreted here: `check` reads such files too, and runs no code from them.
"""

from __future__ import annotations

import ast
import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any

_LONGEST_LIST = 5040  # All permutations of seven axes. It keeps a slip such as `permutations(40)` from hanging.
_LARGEST_NUMBER = 2**64  # No attribute holds more.


def _listed(items: Any) -> list[Any]:
    found = list(itertools.islice(items, _LONGEST_LIST + 1))
    if len(found) > _LONGEST_LIST:
        raise ValueError(f"a list has more than {_LONGEST_LIST:,} entries")
    return found


def _range(*bounds: int) -> list[int]:
    return _listed(range(*bounds))


def _permutations(rank: int) -> list[list[int]]:
    return _listed(map(list, itertools.permutations(_range(rank))))


def _subsets(rank: int) -> list[list[int]]:
    choices = (itertools.combinations(_range(rank), count) for count in range(1, rank + 1))
    return _listed(map(list, itertools.chain.from_iterable(choices)))


def _times(a: Any, b: Any) -> Any:
    for repeated, count in (a, b), (b, a):
        if isinstance(repeated, list | str) and len(repeated) * count > _LONGEST_LIST:
            raise ValueError(f"a list has more than {_LONGEST_LIST:,} entries")
    return a * b


FUNCTIONS: Mapping[str, Callable[..., Any]] = {
    "range": _range,
    "len": len,
    "axes": lambda rank: _range(-rank, rank),
    "subsets": _subsets,
    "permutations": _permutations,
    "inverse": lambda perm: [perm.index(axis) for axis in range(len(perm))],
    "pick": lambda items, places: [items[place] for place in places],
    "sizes": lambda rank, prefix="D": [f"{prefix}{axis}" for axis in _range(rank)],
}
_OPERATORS: Mapping[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: _times,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: lambda a, b: a - a // b * b,  # Python's own would also format text.
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda a, b: a in b,
    ast.NotIn: lambda a, b: a not in b,
}


def evaluate(text: str, names: Mapping[str, Any]) -> Any:
    """A number, a text, a truth value or a list of them. Raises ValueError with the cause."""
    try:
        return _value(ast.parse(text.strip(), mode="eval").body, names)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("it is not an expression") from None
    except (TypeError, LookupError, ArithmeticError, AttributeError) as error:
        raise ValueError(str(error)) from None


def _value(node: ast.expr, names: Mapping[str, Any]) -> Any:
    value = _unchecked(node, lambda part: _value(part, names), names)
    if isinstance(value, list | str) and len(value) > _LONGEST_LIST:
        raise ValueError(f"a list has more than {_LONGEST_LIST:,} entries")
    if isinstance(value, int) and abs(value) > _LARGEST_NUMBER:
        raise ValueError("a number is too large")
    return value


def _unchecked(node: ast.expr, of: Callable[[ast.expr], Any], names: Mapping[str, Any]) -> Any:
    match node:
        case ast.Constant(value=int() | float() | str() as constant):
            return constant
        case ast.Name(id=name):
            if name not in names:
                raise ValueError(f"no earlier line gives {name!r} a value; a text needs quotes")
            return names[name]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [of(item) for item in items]
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](of(operand))
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](of(left), of(right))
        case ast.Compare(left=left, ops=ops, comparators=others) if all(type(op) in _OPERATORS for op in ops):
            pairs = itertools.pairwise(map(of, [left, *others]))
            return all(_OPERATORS[type(op)](*pair) for op, pair in zip(ops, pairs, strict=True))
        case ast.BoolOp(op=op, values=parts):
            return (all if isinstance(op, ast.And) else any)(map(of, parts))
        case ast.IfExp(test=test, body=body, orelse=otherwise):
            return of(body if of(test) else otherwise)
        case ast.Subscript(value=items, slice=ast.Slice(lower=start, upper=stop, step=step)):
            return of(items)[slice(*(part and of(part) for part in (start, stop, step)))]
        case ast.Subscript(value=items, slice=place):
            return of(items)[of(place)]
        case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]) if name in FUNCTIONS:
            return FUNCTIONS[name](*map(of, arguments))
    raise ValueError(f"{ast.unparse(node)!r} is not understood; the functions are {', '.join(FUNCTIONS)}")
