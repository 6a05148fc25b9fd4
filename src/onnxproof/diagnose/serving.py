"""For a decoder with a key-value cache: claims about just the inputs that a server gives it.

Each allows a prompt on an empty cache, and then further tokens. They are guesses, until the caller has proven one.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from onnxproof.algebra.polynomials import expand
from onnxproof.algebra.rewriting import with_open_binders
from onnxproof.algebra.scalars import any_of, equal
from onnxproof.algebra.terms import Term, subterms
from onnxproof.analysis.assumptions import Claim, axis_label, size_expression
from onnxproof.analysis.sizes import is_about_sizes
from onnxproof.analysis.values import Value, tensors_of
from onnxproof.errors import InputError
from onnxproof.goals import limits
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Enter
from onnxproof.model.graph import Port
from onnxproof.smt.solver import Solver

_SHORTEST_SERVED = 2  # Tokens: a prompt, and one more.


@dataclass(frozen=True)
class Decoder:
    """The parts that the left model's axes and inputs play."""

    past: str  # The axis of the cache.
    new: str  # The axis of the new tokens, or their number if that is fixed.
    batch: str | None
    tokens: tuple[str, ...]  # Integer inputs with an entry for each new token, other than the positions.
    positions: str | None
    mask: str | None  # It has an entry for each token, old or new.

    @property
    def total(self) -> str:
        return f"{self.past} + {self.new}"


@dataclass(frozen=True)
class _Needs:
    """What it takes for the right model to run on served inputs, and for the two masks to agree."""

    most_tokens: int | None
    one_sequence: bool
    refuses_some_ids: bool
    windows: tuple[int, ...]  # Lengths up to which some mask or branch makes no difference yet, the longest first.


def find_decoder(kernel: Kernel) -> Decoder | None:
    """None unless an output is a float input that has grown along one axis."""
    growth = next(_growths(kernel), None)
    if growth is None:
        return None
    past, new = growth
    ports = [port for port in kernel.left.graph.inputs if port.name in kernel.baseline.inputs and port.shape]
    rows = [port for port in ports if port.dtype and not port.dtype.is_float and len(port.shape or ()) == 2]
    per_token = [port.name for port in rows if str(_last_axis(port)) == new]
    dropped = [name for name in per_token if name not in kernel.interface.inputs.values()]
    positions = next(iter([name for name in per_token if "pos" in name.lower()] or dropped), None)
    # The mask over an encoder's output shares its axis with that output, or with the keys made of it.
    others = {size for port in ports if port not in rows for size in port.shape or () if isinstance(size, str)}
    masks = [port.name for port in rows if port.name not in per_token and _last_axis(port) not in others]
    batch = next((size for port in rows for size in (port.shape or ())[:1] if isinstance(size, str)), None)
    tokens = tuple(name for name in per_token if name != positions)
    return Decoder(past, new, batch, tokens, positions, masks[0] if len(masks) == 1 else None)


def _last_axis(port: Port) -> int | str | None:
    return (port.shape or (None,))[-1]


def _growths(kernel: Kernel) -> Iterator[tuple[str, str]]:
    """The axis of each cache, and by how much it grows."""
    names = {size: name for name, size in kernel.baseline.declared.axes.items() if not size.is_const}
    for old in filter(_may_be_a_cache, kernel.baseline.inputs.values()):
        for grown in filter(_may_be_a_cache, kernel.left_outputs.values()):
            before, after = old.shape or (), grown.shape or ()
            changed = [(n, m - n) for n, m in zip(before, after, strict=False) if n is not m]
            if len(before) == len(after) and len(changed) == 1 and changed[0][0] in names:
                size, added = changed[0]
                if added in names or (added.is_const and added.data > 0):
                    yield names[size], names.get(added, str(added.data))


def _may_be_a_cache(value: Value) -> bool:
    return value.dtype is not None and value.dtype.is_float and len(value.shape or ()) >= 3


def serving_claims(kernel: Kernel, decoder: Decoder, solver: Solver) -> Iterator[Claim]:
    """What might be added to the kernel's claim, the widest first."""
    try:
        needs = _needs(kernel, decoder, solver)
    except InputError:  # What the user assumes may exclude serving.
        return
    if needs.most_tokens is not None and needs.most_tokens < _SHORTEST_SERVED:
        return
    ids = tuple(f"{name} >= 0" for name in decoder.tokens if needs.refuses_some_ids)
    dims = {decoder.batch: 1} if needs.one_sequence and decoder.batch else {}
    additions = []
    if decoder.positions is None or decoder.positions in kernel.interface.inputs.values():
        in_range = (*ids, *_within_the_tables(decoder, needs))
        if in_range and not dims:
            additions.append(Claim(assume=(f"{decoder.past} >= 0", *in_range)))
    for most in (needs.most_tokens, *needs.windows):
        additions.append(Claim(dims, (*_as_served(kernel, decoder, most), *ids)))
    for addition in additions:
        yield replace(addition, assume=tuple(text for text in addition.assume if text not in kernel.claim.assume))


def _within_the_tables(decoder: Decoder, needs: _Needs) -> list[str]:
    """Any mask, and any positions for which the right model has a row in its tables."""
    most = needs.most_tokens
    if decoder.positions is None:
        return [] if most is None else [f"{decoder.total} <= {most}"]
    if most is None:
        return [f"{decoder.positions} >= 0"] if needs.refuses_some_ids else []
    texts = [f"0 <= {decoder.positions} < {most}"]
    return texts if decoder.new.isdigit() else [*texts, f"{decoder.new} <= {most}"]


def _as_served(kernel: Kernel, decoder: Decoder, most: int | None) -> list[str]:
    """No padding, and each new token at the position after the one before."""
    texts = [f"{decoder.past} >= 0"]
    if decoder.mask is not None:
        texts += [f"{_length_of(kernel, decoder.mask)} == {decoder.total}", f"{decoder.mask} == 1"]
    if decoder.positions is not None:
        texts.append(f"{decoder.positions} counts from {decoder.past}")
    if most is not None:
        texts.append(f"{decoder.total} <= {most}")
    return texts


def _length_of(kernel: Kernel, mask: str) -> str:
    name = next(_last_axis(port) for port in kernel.left.graph.inputs if port.name == mask)
    return name if isinstance(name, str) and name.isidentifier() else axis_label(mask, 1)


def _needs(first: Kernel, decoder: Decoder, solver: Solver) -> _Needs:
    """Analyses the right model on served inputs, and asks the solver at which sizes its conditions first fail."""
    assume = (*first.claim.assume, *_as_served(first, decoder, limits.MOST_TOKENS_SERVED))
    kernel = Kernel(first.left, first.right, replace(first.claim, assume=assume), first.context.registry, solver)
    for place in range(len(kernel.right.graph.nodes)):
        kernel.apply(Enter(place))
    axes = kernel.baseline.declared.axes
    try:
        total = size_expression(decoder.past, axes) + size_expression(decoder.new, axes)
    except ValueError as cause:
        raise InputError(str(cause)) from None
    known = list(kernel.context.sizes.hypotheses)
    owed = dict.fromkeys(c.claim for conditions in kernel.not_known_to_run.values() for c in conditions)
    given = {condition.claim for condition in kernel.baseline.givens}
    fails = any_of(~claim for claim in owed if _follows_from_sizes(claim))
    alone = [] if decoder.batch is None else [equal(axes[decoder.batch], 1)]
    failing = _least(total, [*known, *alone, fails], solver)
    if failing is not None:
        known.append(total < failing)
    changes = (_least(total, [*known, claim], solver) for bound in _bounds(kernel, total) for claim in (bound, ~bound))
    windows = sorted({n - 1 for n in changes if n is not None and n > _SHORTEST_SERVED}, reverse=True)
    return _Needs(
        most_tokens=None if failing is None else failing - 1,
        one_sequence=solver.example([*known, fails]) is not None,
        refuses_some_ids=any(not _follows_from_sizes(claim) for claim in owed if claim not in given),
        windows=tuple(windows[: limits.MOST_WINDOWS]),
    )


def _follows_from_sizes(claim: Term) -> bool:
    return is_about_sizes(claim) and all(symbol.kind == "size" for symbol in claim.symbols)


def _bounds(kernel: Kernel, total: Term) -> list[Term]:
    """The comparisons, in either model, of positions or lengths with a number, such as the width of a window."""
    nodes = dict.fromkeys([*kernel.baseline.nodes, *kernel.entered.values()])
    values = tensors_of(value for analysed in nodes for value in analysed.outputs)
    found: dict[Term, None] = {}
    for part in subterms(part for value in values for part in value.definition):
        if part.op == "le" and part.args[0].sort == "int" and not part.symbols.isdisjoint(total.symbols):
            if abs(expand(part.args[1] - part.args[0]).get((), 0)) >= _SHORTEST_SERVED:
                found[with_open_binders(part)] = None
    return [bound for bound in found if _follows_from_sizes(bound)][: limits.MOST_BOUNDS_ON_LENGTHS]


def _least(total: Term, claims: Sequence[Term], solver: Solver) -> int | None:
    """The least number of tokens at which the claims can hold, by bisection. None if there is none."""
    low, high = 1, limits.MOST_TOKENS_SERVED
    if solver.example(claims) is None:
        return None
    while low < high:
        middle = min(2 * low, (low + high) // 2)  # It is seldom far from the lower end.
        if solver.example([*claims, total <= middle]) is None:
            low = middle + 1
        else:
            high = middle
    return low
