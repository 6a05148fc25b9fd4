"""How far a stored float may be from the exact value that it stands for. This is the only tolerance in any proof."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from math import prod

import numpy as np

from onnxproof.algebra.evaluation import Array, Evaluator, TooLarge, read_stored
from onnxproof.algebra.exactness import is_constant, stored_value
from onnxproof.algebra.float64 import certainly_zero, error_bound, is_decidable, is_exact
from onnxproof.algebra.ranges import bounds, signs
from onnxproof.algebra.rewriting import axes, unfolder
from onnxproof.algebra.running_error import collected, running_error
from onnxproof.algebra.scalars import is_number
from onnxproof.algebra.terms import NEGATIVE, POSITIVE, ZERO, Symbol, Term, read, subterms
from onnxproof.kernel.steps import Refused
from onnxproof.kernel.stored import Tick, chunks, demand
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Graph, Weight
from onnxproof.model.scopes import all_graphs

# Collecting like terms does not see through functions, so an expression could still be padded to earn more. Whatever
# it says, the error is capped at this many units of roundoff of the tensor's scale. Honest folds have needed 2.4.
CAP = 16
_FEW = 1024  # In a tensor of fewer elements, all may have cancelled, so that none shows the size of the terms.
_MASK = 10000  # An element from here up may be a mask. It sets no scale for the others.
_PERIODIC_CAP = 2.0**-5  # A sine inherits the error of its argument, which may be a position of 100,000.
_ANGLE_UNITS = 64  # Of roundoff of that argument, whose frequency is a power.
_LARGEST_ANGLE = 2.0**64
_LEAST_ROUNDOFF = 2.0**-30  # What our own evaluation is held to, where the stored type is as precise as it.
_TOO_FAR = "differs by more than rounding from what it should be"


@dataclass(frozen=True)
class Deviation:
    """How far a stored constant is from the value that it stands for."""

    units: float  # Of roundoff of the stored type, of the magnitude of the terms.
    absolute: float
    exact: bool


def _scale(stored: Symbol) -> float:
    """The largest magnitude in a stored tensor, masks aside."""
    largest = max(map(abs, stored.bounds))
    if largest < _MASK or stored.data is None:
        return float(largest)
    sizes = np.abs(stored.data())
    return float(np.max(sizes, where=sizes < _MASK, initial=0))


def _half_ulp(magnitude: Array, dtype: DType) -> Array:
    info = dtype.float_info
    _, exponent = np.frexp(np.maximum(magnitude, float(info.smallest_normal)))
    return np.ldexp(1.0, exponent - info.nmant - 2)


def _largest(array: Array) -> float:
    """Of the magnitudes, with no array made for them. NaN if any is."""
    return float(np.maximum(np.max(array), -np.min(array)))


def least_precision(graph: Graph) -> int:
    """Of the float types that a model uses, in bits. It is 0 if the model names none."""
    types: set[DType | None] = set()
    for inner in all_graphs(graph):
        used = {name for node in inner.nodes for name in (*node.inputs, *node.captures)}
        attributes = [item for node in inner.nodes for item in node.attributes.items()]
        weights = [weight for name, weight in inner.constants.items() if name in used]
        weights += [value for _, value in attributes if isinstance(value, Weight)]
        types |= {port.dtype for port in (*inner.inputs, *inner.outputs)} | {weight.dtype for weight in weights}
        named = [value for name, value in attributes if name in ("to", "dtype", "output_datatype")]
        types |= {dtype for dtype in DType if dtype in named}
    return min((dtype.precision for dtype in types if dtype is not None and dtype.is_float), default=0)


@dataclass(frozen=True)
class Leeway:
    """What the models' own arithmetic on constants does that errs by more than the cap. No certificate can raise it."""

    angle: float = 0  # The largest of which they take a sine or a cosine.
    # The errors of n additions mostly cancel, so their longest sum gets 2√n. The norm of 36,864 weights has needed 96.
    units: float = 0

    @classmethod
    def of(cls, terms: Sequence[Term]) -> Leeway:
        sums = (part for part in subterms(terms) if part.op == "sum" and is_constant([part]))
        return cls(_largest_angle(terms), 2 * max(map(summands, sums), default=0) ** 0.5)


_NO_LEEWAY = Leeway()


def summands(term: Term) -> float:
    """Of sums of fixed length, each directly within the last."""
    return term.args[0].data * summands(term.args[1]) if term.op == "sum" and term.args[0].is_const else 1


def _largest_angle(terms: Iterable[Term]) -> float:
    """A bound on the operands of all sines of constants and whole numbers, such as a position times a frequency."""
    sines = (part for part in subterms(terms) if part.op == "apply" and part.data in ("sin", "cos"))
    tables = (sine for sine in sines if not any(s.depends_on_data and s.sort == "real" for s in sine.symbols))
    return max((_magnitude(sine.args[0]) for sine in tables), default=0.0)


def _magnitude(term: Term) -> float:
    """An upper bound, or else the angle that earns the widest cap."""
    if term.op in ("add", "mul", "ite", "max", "min"):
        a, b = map(_magnitude, term.args[-2:])
        found = a + b if term.op == "add" else a * b if term.op == "mul" else max(a, b)
    elif term.op in ("const", "real", "read"):
        source = term.args[0] if term.op == "real" else term
        found = max(map(abs, (source.data.stored or source.data).bounds if source.op == "read" else bounds(source)))
    else:
        found = _LARGEST_ANGLE
    return float(min(found, _LARGEST_ANGLE))


def check_rounding(use: Symbol, exact: Term, tick: Tick = lambda: None, leeway: Leeway = _NO_LEEWAY) -> Deviation:
    """Refuses unless the stored tensor is `exact`, but for computing that in float32 or better and storing it."""
    if use.stored is None or exact.sort != "real":
        raise Refused("only a use of a stored float tensor can be replaced, and by a real")
    if any(symbol.kind not in ("stored", "constant_use") for symbol in exact.symbols) or not is_decidable(exact):
        raise Refused("a replacement can mention only stored tensors, and cannot branch on arithmetic that rounds")
    try:
        return _compare(use, collected(unfolder(stored_value)(exact)), tick, leeway)
    except TooLarge:
        raise Refused("a replacement is too large to evaluate") from None


def _compare(use: Symbol, exact: Term, tick: Tick, leeway: Leeway) -> Deviation:
    assert use.stored is not None and use.stored.dtype is not None
    dtype, index = use.stored.dtype, axes(use.shape)
    roundoff = 2.0 ** -max(dtype.precision, DType.FLOAT32.precision)
    relative, absolute = running_error(exact, dtype)
    scale, count = _scale(use.stored), prod(n.data for n in use.shape)
    cap = max(CAP, _FEW / max(count, 1)) * roundoff
    own = Leeway.of([exact])
    if own.angle:
        cap = max(cap, min(_PERIODIC_CAP, _ANGLE_UNITS * leeway.angle * roundoff))
    cap = max(cap, min(own.units, leeway.units) * roundoff)
    is_copy, own_error = is_exact(exact), error_bound(exact)
    most_doubt, tiny = CAP * max(roundoff, _LEAST_ROUNDOFF), float(dtype.float_info.tiny)
    needs_signs = signs(exact) & ~use.signs  # Analysis relied on the stored signs, so the exact value must have them.
    is_relative = is_number(absolute, 0) and relative <= CAP / 2  # The error is then below the cap.
    units = worst = 0.0
    for chunk in chunks([i for i in index if i.op == "var"], [exact], tick):
        evaluate = Evaluator(read_stored, chunk)
        value, held, doubt = evaluate(exact), evaluate(read(use, index)), 0.0 if is_copy else evaluate(own_error)
        with np.errstate(all="ignore"):
            gap = held - value
            ratio = _largest(gap / value) if is_relative else np.nan
            # This implies all that is demanded below, in a third of the time. It is false if any number is NaN.
            if not (ratio <= roundoff * relative and np.max(doubt) <= most_doubt * scale):
                reach = np.maximum(np.abs(held), scale)
                error = np.minimum(roundoff * (relative * np.abs(value) + evaluate(absolute)), cap * reach)
                # An element that is only copied has no error, and gets nothing for being stored either.
                storing = np.where(error > 0, _half_ulp(np.abs(held), dtype), 0)
                demand(np.abs(gap) <= error + storing, chunk, f"{use.label} {_TOO_FAR}")
                is_clear = doubt <= most_doubt * np.maximum(reach, tiny)
                demand(is_clear, chunk, f"what {use.label} should be cancels too much to evaluate")
                terms = np.minimum(error / roundoff / CAP, reach)  # Their size, which padding must not flatter.
                ratio = _largest(gap / np.maximum(np.maximum(np.abs(value), terms), tiny))
            if needs_signs:
                margin = doubt
                if not is_copy and np.any(np.abs(value) <= doubt):  # A dead channel, far below the tensor's scale.
                    margin = evaluate(error_bound(exact, roughly=False))
                cases = {NEGATIVE: value < -margin, ZERO: evaluate(certainly_zero(exact)), POSITIVE: value > margin}
                has_sign = reduce(np.logical_or, (holds for sign, holds in cases.items() if use.signs & sign))
                demand(has_sign, chunk, f"{use.label} has another sign than what it should be")
        units, worst = max(units, float(ratio) * 2.0**dtype.precision), max(worst, _largest(gap) + _largest(doubt))
    return Deviation(units, worst, exact=is_copy and not worst)
