"""Facts about stored tensors, checked with numpy at every index, and the rounding that a stored constant may hide."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from math import inf, prod

import numpy as np

from onnxproof.algebra.evaluation import Array, Evaluator, TooLarge, read_stored
from onnxproof.algebra.float64 import Types, certainly_zero, error_bound, is_decidable, is_exact
from onnxproof.algebra.ranges import bounds, signs
from onnxproof.algebra.rewriting import axes, build
from onnxproof.algebra.scalars import absolute, ite, maximum
from onnxproof.algebra.terms import NEGATIVE, POSITIVE, ZERO, Symbol, Term, read
from onnxproof.kernel.steps import Refused
from onnxproof.model.dtypes import DType

CAP = 16  # In units of roundoff of the tensor's largest magnitude.
_LEAST_ROUNDOFF = 2.0**-30  # What our own evaluation is held to, where the stored type is as precise as it.
_CHUNK = 1 << 16
_MOST_INDICES = 1 << 36
_TOO_FAR = "differs by more than rounding from what it should be"
Tick = Callable[[], None]  # Called between chunks, to enforce a time limit.


class FailsAt(Refused):
    """A claim about stored tensors is false at `place`."""

    def __init__(self, text: str, place: Mapping[Term, int]) -> None:
        super().__init__(f"{text} at index {list(place.values())}")
        self.place = place


@dataclass(frozen=True)
class Deviation:
    """How far a stored constant is from the value that it stands for."""

    units: float  # Of roundoff, of the magnitude of the terms.
    absolute: float
    exact: bool


def _chunks(variables: Sequence[Term], terms: Sequence[Term], tick: Tick) -> Iterator[dict[Term, Array]]:
    """Index arrays that together cover the range of the variables."""
    if any(symbol.kind not in ("stored", "constant_use") for term in (*variables, *terms) for symbol in term.symbols):
        raise Refused("a constant fact mentions something other than stored tensors")
    if any(not term.free <= set(variables) for term in terms):
        raise Refused("a constant fact mentions an index that is not its own")
    if not all(variable.args[0].is_const for variable in variables):
        raise Refused("a constant fact needs static ranges")
    ranges = [range(variable.args[0].data) for variable in variables]
    if prod(max(r.stop, 0) for r in ranges) > _MOST_INDICES:
        raise Refused("a constant fact has too many indices")
    waiting = [ranges] if all(ranges) else []
    while waiting:
        tick()
        ranges = waiting.pop()
        if prod(map(len, ranges)) <= _CHUNK:
            yield dict(zip(variables, np.ix_(*(np.arange(r.start, r.stop) for r in ranges)), strict=True))
        else:
            axis = next(axis for axis, part in enumerate(ranges) if len(part) > 1)
            whole, half = ranges[axis], len(ranges[axis]) // 2
            waiting += [[*ranges[:axis], part, *ranges[axis + 1 :]] for part in (whole[half:], whole[:half])]


def _demand(holds: Array, chunk: Mapping[Term, Array], text: str) -> None:
    if not np.all(holds):
        held, *index = np.broadcast_arrays(holds, *chunk.values())
        first = int(np.argmin(held))
        raise FailsAt(text, {variable: int(i.flat[first]) for variable, i in zip(chunk, index, strict=True)})


def check_fact(variables: Sequence[Term], claim: Term, types: Types, tick: Tick = lambda: None) -> None:
    if not is_decidable(claim, types):
        raise Refused("a constant fact cannot hold arithmetic that rounds")
    try:
        for chunk in _chunks(variables, [claim], tick):
            _demand(Evaluator(read_stored, chunk)(claim), chunk, "the stored tensors differ from what is claimed")
    except TooLarge:
        raise Refused("a constant fact is too large to evaluate") from None


def _operations(term: Term, dtype: DType) -> int:
    """How many roundings a computation of the term in this type makes."""
    if term.sort != "real" or term.op == "read":
        return 0
    if term.op == "const":
        with np.errstate(all="ignore"):
            stored = float(np.float64(term.data).astype(dtype.numpy)) if abs(term.data) < 2**1000 else inf
        return int(not (np.isfinite(stored) and Fraction(stored) == term.data))
    counts = [_operations(arg, dtype) for arg in term.args]
    if term.op == "sum":
        return int(bounds(term.args[0])[1]) * (counts[1] + 1)
    return max(counts) if term.op in ("ite", "max", "min", "real") else sum(counts) + 1


def _magnitude(term: Term) -> Term:
    """The size of the terms, on which the rounding of a sum depends, however much they cancel."""
    if term.op in ("add", "mul"):
        return build(term.op, [_magnitude(arg) for arg in term.args], None)
    if term.op == "sum":
        return build("sum", [term.args[0], _magnitude(term.args[1])], None)
    if term.op == "ite":
        return ite(term.args[0], *map(_magnitude, term.args[1:]))
    if term.op == "apply" and term.data in ("sin", "cos"):
        return maximum(absolute(term), _magnitude(term.args[0]))
    return absolute(term)


def _branches(term: Term) -> list[Term]:
    return [leaf for arg in term.args[1:] for leaf in _branches(arg)] if term.op == "ite" else [term]


def _per_branch(term: Term, evaluate: Evaluator, dtype: DType) -> Array:
    """The number of roundings at each index, so that a part which is only copied earns no allowance."""
    if term.op != "ite":
        return term.cache.get(dtype.label) or term.cache.setdefault(dtype.label, _operations(term, dtype))
    return np.where(evaluate(term.args[0]), *(_per_branch(arg, evaluate, dtype) for arg in term.args[1:]))


def check_rounding(use: Symbol, exact: Term, types: Types, tick: Tick = lambda: None) -> Deviation:
    """Refuses unless the stored tensor is `exact`, but for the rounding of computing that in the stored type."""
    if use.stored is None or use.stored.data is None or exact.sort != "real":
        raise Refused("only a use of a stored float tensor can be replaced, and by a real")
    if any(symbol.kind not in ("stored", "constant_use") for symbol in exact.symbols) or not is_decidable(exact, types):
        raise Refused("a replacement can mention only stored tensors, and cannot branch on arithmetic that rounds")
    index = axes(use.shape)
    dtype = types[use.stored]
    info = dtype.float_info
    roundoff, tiny = float(info.eps) / 2, float(info.smallest_normal)
    largest = max(*map(abs, use.stored.bounds), tiny)
    cap, most_doubt = CAP * roundoff * largest, CAP * max(roundoff, _LEAST_ROUNDOFF) * largest
    stored, magnitude, error = read(use, index), _magnitude(exact), error_bound(exact, types)
    is_copy = all(is_exact(branch, types) for branch in _branches(exact))
    units = worst = 0.0
    try:
        for chunk in _chunks([i for i in index if i.op == "var"], [exact], tick):
            evaluate = Evaluator(read_stored, chunk)
            value, allowed = evaluate(exact), _per_branch(exact, evaluate, dtype) * roundoff
            with np.errstate(all="ignore"):
                gap = np.abs(evaluate(stored) - value)
                relative = gap / np.maximum(np.abs(value), tiny)
                if not np.all(relative <= allowed):
                    relative = gap / np.maximum(evaluate(magnitude), tiny)
                    _demand(relative <= allowed, chunk, f"{use.label} {_TOO_FAR}")
            _demand(gap <= cap, chunk, f"{use.label} {_TOO_FAR}")
            doubt = 0.0 if is_copy else evaluate(error)
            _demand(doubt <= most_doubt, chunk, f"what {use.label} should be cancels too much to evaluate")
            if signs(exact) & ~use.signs:
                # Analysis relied on the stored tensor's signs, so the exact value must have them.
                cases = {NEGATIVE: value < -doubt, ZERO: evaluate(certainly_zero(exact)), POSITIVE: value > doubt}
                has_sign = reduce(np.logical_or, (holds for sign, holds in cases.items() if use.signs & sign))
                _demand(has_sign, chunk, f"{use.label} has another sign than what it should be")
            units, worst = max(units, float(np.max(relative)) / roundoff), max(worst, float(np.max(gap + doubt)))
    except TooLarge:
        raise Refused("a replacement is too large to evaluate") from None
    return Deviation(units, worst, exact=is_copy and not worst)
