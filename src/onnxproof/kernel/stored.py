"""Facts about stored tensors, checked with numpy at every index."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod

import numpy as np

from onnxproof.algebra.evaluation import Array, Evaluator, TooLarge, read_stored
from onnxproof.algebra.float64 import is_decidable
from onnxproof.algebra.terms import BINDERS, FALSE, Term, lift, subterms
from onnxproof.kernel.steps import Refused
from onnxproof.model.contents import have_equal_columns

_CHUNK = 1 << 18  # Indices at a time, so that the arrays stay in the processor's cache.
_CHUNK_OF_REDUCTIONS = 1 << 16  # A reduction adds an axis to them.
_CHUNK_OF_SEARCHES = 1 << 21  # Indices times the length of an argmax, which unlike a sum holds all its terms at once.
_MOST_INDICES = 1 << 36  # More than any stored tensor has.
_STORED = ("stored", "constant_use")
Tick = Callable[[], None]  # Called between chunks, to enforce a time limit.


class FailsAt(Refused):
    """A claim about stored tensors is false at `place`."""

    def __init__(self, text: str, place: Mapping[Term, int]) -> None:
        super().__init__(f"{text} at index {list(place.values())}")
        self.place = place


def chunks(variables: Sequence[Term], terms: Sequence[Term], tick: Tick) -> Iterator[dict[Term, Array]]:
    """Index arrays that together cover the range of the variables."""
    if any(symbol.kind not in _STORED for term in (*variables, *terms) for symbol in term.symbols):
        raise Refused("a constant fact mentions something other than stored tensors")
    if any(not term.free <= set(variables) for term in terms):
        raise Refused("a constant fact mentions an index that is not its own")
    if not all(variable.args[0].is_const for variable in variables):
        raise Refused("a constant fact needs static ranges")
    ranges = [range(variable.args[0].data) for variable in variables]
    if prod(max(r.stop, 0) for r in ranges) > _MOST_INDICES:
        raise Refused("a constant fact has too many indices")
    reductions = [part for part in subterms(terms) if part.op in BINDERS]
    most = _CHUNK_OF_REDUCTIONS if reductions else _CHUNK
    searched = (part.args[0].data for part in reductions if part.op == "best" and part.args[0].is_const)
    # To halve an axis on which a reduction does not depend is to compute all of it twice.
    by_preference = sorted(range(len(ranges)), key=lambda axis: sum(variables[axis] not in r.free for r in reductions))
    most = max(min(most, _CHUNK_OF_SEARCHES // max([1, *searched])), 1)
    waiting = [ranges] if all(ranges) else []
    while waiting:
        tick()
        ranges = waiting.pop()
        if prod(map(len, ranges)) <= most:
            yield dict(zip(variables, np.ix_(*(np.arange(r.start, r.stop) for r in ranges)), strict=True))
        else:
            axis = next(axis for axis in by_preference if len(ranges[axis]) > 1)
            whole, half = ranges[axis], len(ranges[axis]) // 2
            waiting += [[*ranges[:axis], part, *ranges[axis + 1 :]] for part in (whole[half:], whole[:half])]


def demand(holds: Array, chunk: Mapping[Term, Array], text: str) -> None:
    if not np.all(holds):
        held, *index = np.broadcast_arrays(holds, *chunk.values())
        first = int(np.argmin(held))
        raise FailsAt(text, {variable: int(i.flat[first]) for variable, i in zip(chunk, index, strict=True)})


def _spans(variable: Term, side: Term) -> bool:
    """Whether a variable runs over all of one axis of a read, and is in no other index."""
    found = [(i, n) for i, n in zip(side.args, side.data.shape, strict=True) if variable in i.free]
    return found == [(variable, variable.args[0])]


def _equates_copies(variables: Sequence[Term], claim: Term, tick: Tick) -> bool:
    """True only if it says that columns of two tensors are equal, perhaps under a condition, and their bits are."""
    excuse, same = claim.args if claim.op == "or" else (FALSE, claim)
    if same.op != "eq" or any(side.op != "read" or side.data.kind not in _STORED for side in same.args):
        return False
    whole = [v for v in variables if v not in excuse.free and all(_spans(v, side) for side in same.args)]
    arrays, columns = [], []
    for side in same.args:
        others = [axis for axis, i in enumerate(side.args) if i not in whole]
        if not whole or len(others) > 1:
            return False
        array = np.transpose((side.data.stored or side.data).data(), [*map(side.args.index, whole), *others])
        arrays.append(array if others else array[..., None])
        columns.append(side.args[others[0]] if others else lift(0))
    for chunk in chunks([v for v in variables if v not in whole], [excuse, *columns], tick):
        excused, i, j = np.broadcast_arrays(*map(Evaluator(read_stored, chunk), (excuse, *columns)))
        if not have_equal_columns(arrays[0], i[~excused], arrays[1], j[~excused]):
            return False
    return True


def check_fact(variables: Sequence[Term], claim: Term, tick: Tick = lambda: None) -> None:
    if not is_decidable(claim):
        raise Refused("a constant fact cannot hold arithmetic that rounds")
    try:
        if _equates_copies(variables, claim, tick):  # A transposed or packed weight is compared many times faster so.
            return
        for chunk in chunks(variables, [claim], tick):
            demand(Evaluator(read_stored, chunk)(claim), chunk, "the stored tensors differ from what is claimed")
    except TooLarge:
        raise Refused("a constant fact is too large to evaluate") from None
