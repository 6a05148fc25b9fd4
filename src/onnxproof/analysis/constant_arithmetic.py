"""Values that follow from stored tensors and sizes alone: what their own type makes of them, and when to compute them.

Such a float has two readings. Proofs take it as a real, like any other. But where it reaches a Floor, a comparison or
a size, it has the value that a runtime computes: `Floor(10 * 0.7f)` is 7, though the real product is below 7.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from math import inf, prod

import numpy as np

from onnxproof.algebra.elements import overflow_threshold
from onnxproof.algebra.evaluation import Array, Evaluator, TooLarge, grid, read_stored
from onnxproof.algebra.exactness import exactly, spelled_out, stored_value
from onnxproof.algebra.float64 import is_decidable
from onnxproof.algebra.functions import ROUNDED_TYPES
from onnxproof.algebra.layout import flatten
from onnxproof.algebra.origin import Origin
from onnxproof.algebra.ranges import signs
from onnxproof.algebra.representable import is_computed_exactly, is_representable
from onnxproof.algebra.rewriting import Rewriter, axes, unfolder
from onnxproof.algebra.running_error import running_error, unless_huge
from onnxproof.algebra.scalars import apply, is_number, to_real
from onnxproof.algebra.tensors import Tensor
from onnxproof.algebra.terms import BINDERS, FALSE, ZERO, Symbol, Term, const, read, subterms
from onnxproof.analysis.values import Parts
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Weight

_MOST_WORK = 1 << 24  # Elements, times the indices searched for each: a fraction of a second.
_MOST_CHECKED = 1 << 16  # The like, for overflow. That is checked of every such node, so it must cost next to nothing.
_DOUBT = 2.0**-22  # Four units of roundoff for each that a bound to first order gives.
_SATURATED = 2.0**-21  # A Sigmoid is off by a few units of roundoff of 1, however small it is.
_LEAST_DIVISOR = 2.0**-50  # The square of a smaller one, within a norm, may be flushed to zero.


def as_its_type_computes(
    definition: Parts, result: Tensor, origin: Origin, steps: Sequence[Sequence[Fraction]], *, once: bool
) -> tuple[Parts, Term | None]:
    """A constant float's definition, and the real that a runtime computes for it. None if nothing is rounded.

    `steps` has the result and the operands of each operation that the encoding did on numbers.
    `once` says that the operator is correctly rounded.
    """
    (real, *flags), dtype = definition, result.dtype
    if dtype.bits >= 32 and _is_converted_size(real, dtype):
        # A mean converts its count just so. It is rounding at run time, unless it decides something or is widened.
        return (real.args[0], *flags), real
    is_narrowed = real.op == "apply" and real.data == f"round_{dtype.label}"
    if is_narrowed and flags[1] is flags[2] is FALSE and _is_too_large(real.args[0], result):
        return (), None  # A product that overflows as it is narrowed, though no number in it would.
    if dtype not in ROUNDED_TYPES or (is_computed_exactly(real, dtype) and (once or _in_any_order(steps, dtype))):
        return definition, None
    if not once and dtype.bits >= 32 and _has_huge_operands(real, steps, dtype):
        return (), None  # A square within the kernel may overflow though the result does not, so no value is stated.
    if not once and _may_come_out_as_zero(real, result):
        return (), None
    computed = real
    if not (once and dtype.bits >= 32):  # A runtime may keep a narrow float wider from one node to the next.
        node = const(int.from_bytes(origin.id.encode()), "real")
        computed = apply("approximate", real, node, to_real(flatten(axes(result.shape), result.shape)))
    computed = apply(f"round_{dtype.label}", computed)
    # Whether it divides by zero is decided as the runtime decides it.
    decided = Rewriter(lambda part: FALSE if _is_never_zero(part) else part, skip=lambda part: part.sort != "bool")
    nan, plus_inf, minus_inf = (exactly(decided(flag)) for flag in flags)
    if not _leaves_its_range(spelled_out(real), result):
        return (real, nan, plus_inf, minus_inf), computed
    if dtype.bits < 32:  # It does not, where a runtime keeps it wider.
        return (), None
    # An infinity or a zero that comes from constants is inside the claim, so this value has no reading over the reals.
    limit, finite, value = overflow_threshold(dtype), ~(plus_inf | minus_inf), exactly(real)
    infinities = plus_inf | (finite & (value >= limit)), minus_inf | (finite & (value <= -limit))
    return (exactly(computed), nan, *infinities), None


def _is_never_zero(test: Term) -> bool:
    """Whether this asks if a computed constant is 0, as of the norm of a weight, and no rounding could make it so."""
    if test.op != "eq" or test.args[0].op != "read" or not is_number(test.args[1], 0):
        return False
    constant = test.args[0].data
    roundings: set[str] = set()

    def definition(symbol: Symbol) -> Term | None:
        roundings.update(symbol.widened_from)
        return symbol.definition if symbol.kind == "value" else stored_value(symbol)

    if constant.computed is None:
        return False
    try:
        value = unless_huge(unfolder(definition)(read(constant, axes(constant.shape))))
    except TooLarge:
        return False
    # The bound on the error is for plain arithmetic in float32 or better, which does not branch on what it rounds.
    is_plain = (roundings | _called(value)) <= {"round_float32", "round_float64", "inv", "sqrt", "sum"}
    if not (is_plain and is_decidable(value)):
        return False
    if (found := _evaluated(value, constant.shape, _MOST_WORK)) is None:
        return False
    relative, rest = running_error(value, DType.FLOAT32)
    errors = _evaluated(rest, constant.shape, inf)  # It has the value's sums, only more of them.
    least = np.abs(found) * (1 - _DOUBT * relative)
    return errors is not None and bool(np.all(least - _DOUBT * errors > _LEAST_DIVISOR))


def _in_any_order(steps: Sequence[Sequence[Fraction]], dtype: DType) -> bool:
    """Whether the operations round nothing, even in a kernel that regroups them or multiplies by a reciprocal."""
    numbers = [number for step in steps for number in step]
    if len(steps) > 1:  # The type then has to hold a product of any three of the numbers, and sums of those.
        largest = max(abs(number) for number in numbers) * max(number.denominator for number in numbers)
        # Terms that cancel have taken with them whatever they were to be multiplied by, as in (x - mean) / deviation.
        cancels = any(not result and all(operands) for result, *operands in steps[:-1])
        if cancels or largest**3 * len(steps) > 2**dtype.precision:
            return False
    return all(is_representable(number, dtype) for number in numbers)


def _called(real: Term) -> set[str]:
    """The functions in a term, and `sum` if it has one."""
    return {part.data if part.op == "apply" else "sum" for part in subterms([real]) if part.op in ("apply", "sum")}


def _may_come_out_as_zero(real: Term, result: Tensor) -> bool:
    """Whether a kernel may give 0 for a number that its type holds: in a tiny norm, or an exponential's tail."""
    called = _called(real)
    if {"sqrt", "sum"} <= called:
        least = 4 * float(result.dtype.float_info.tiny) ** 0.5 if result.dtype.bits >= 32 else 0
    elif {"exp", "inv"} <= called and "sum" not in called and not signs(real) & ZERO:
        least = _SATURATED
    elif "exp" in called and not signs(real) & ZERO:
        least = float(np.finfo(np.float32).tiny) if result.dtype.bits <= 32 else 0
    else:
        return False
    array = _evaluated(spelled_out(real), result.shape if real.free else (), _MOST_WORK)
    return array is not None and bool(np.any((array != 0) & (np.abs(array) < least)))


def _has_huge_operands(real: Term, steps: Sequence[Sequence[Fraction]], dtype: DType) -> bool:
    stored = (symbol for symbol in spelled_out(real).symbols if symbol.kind == "stored" and symbol.sort == "real")
    numbers: list[float | Fraction] = [end for symbol in stored for end in symbol.bounds]
    numbers += (number for step in steps for number in step)
    return any(abs(number) > float(dtype.float_info.max) ** 0.5 for number in numbers)


def _leaves_its_range(real: Term, result: Tensor) -> bool:
    """Whether some element overflows, or underflows to 0 though its sign says that it is not 0.

    The state of a loop may do so in any round. Of any other value, False if it is not known.
    """
    if any(s.sort == "real" and s.kind == "value" and s.origin and s.origin.loops for s in real.symbols):
        return True
    array = _evaluated(real, result.shape if real.free else (), _MOST_CHECKED)
    if array is None:
        return False
    least = float(result.dtype.float_info.smallest_subnormal) / 2
    vanishes = not signs(real) & ZERO and np.any(np.abs(array) <= least)
    return bool(vanishes or np.any(np.abs(array) > float(result.dtype.float_info.max)))


def _is_too_large(real: Term, result: Tensor) -> bool:
    array = _evaluated(spelled_out(real), result.shape if real.free else (), _MOST_CHECKED)
    return array is not None and bool(np.any(np.abs(array) >= float(overflow_threshold(result.dtype))))


def _is_converted_size(real: Term, dtype: DType) -> bool:
    is_conversion = real.op == "apply" and real.data == f"round_{dtype.label}" and real.args[0].op == "real"
    return is_conversion and bool(real.symbols) and all(symbol.kind == "size" for symbol in real.symbols)


def is_approximate(term: Term) -> bool:
    """Whether runtimes may disagree on its last bits."""
    return any(part.op == "apply" and part.data == "approximate" for part in subterms([term]))


def _indices_searched(term: Term) -> float:
    extents = [part.args[0] for part in subterms([term]) if part.op in BINDERS]
    return prod(n.data if n.is_const else inf for n in extents)


def folded(dtype: DType, shape: Sequence[Term], definition: Parts, *, fold_alike: bool) -> Weight | None:
    """A value as a stored tensor, which an optimizer's own folding of it then equals. None if it stays a term.

    These are the tables of integers that a model scatters or searches from constants. If `constants fold alike`, so is
    whatever is decided by arithmetic on which runtimes may disagree.
    """
    body, *flags = definition
    if any(symbol.kind != "stored" for symbol in body.symbols) or any(flag is not FALSE for flag in flags):
        return None
    is_table = not flags and any(part.op in BINDERS for part in subterms([body])) and is_decidable(body)
    if not (is_table or (fold_alike and is_approximate(body))):
        return None
    array = _evaluated(body, shape, _MOST_WORK)
    return None if array is None else Weight.of(dtype, array.astype(dtype.numpy))


def _evaluated(body: Term, shape: Sequence[Term], most_work: float) -> Array | None:
    """All elements, if they follow from stored tensors alone and that is not too much work."""
    if any(symbol.kind != "stored" for symbol in body.symbols) or not all(n.is_const for n in shape):
        return None
    extents = [n.data for n in shape]
    if not 0 < prod(max(n, 0) for n in extents) * _indices_searched(body) <= most_work:
        return None
    index = {axis: i for axis, i in zip(axes(shape), grid(extents), strict=True) if axis.op == "var"}
    try:
        return np.broadcast_to(Evaluator(read_stored, index)(body), extents)
    except TooLarge:
        return None
