"""Guesses the indices that make index terms equal. The solver checks each guess."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from onnxproof.algebra.polynomials import Polynomial, collect, expand
from onnxproof.algebra.ranges import bounds
from onnxproof.algebra.rewriting import substitute
from onnxproof.algebra.terms import Term, lift, subterms, var

Equation = tuple[Term, Term]  # Only the first side holds unknowns.


def fresh(extent: Term, *avoid: Term) -> Term:
    """A variable that none of the terms mentions. Its name depends on nothing else, so that lemmas repeat."""
    taken = {variable.data for term in avoid for variable in term.free}
    return var(next(name for n in range(len(taken) + 1) if (name := f"k{n}") not in taken), extent)


def fresh_for(extents: Iterable[Term], *avoid: Term) -> list[Term]:
    chosen: list[Term] = []
    for extent in extents:
        chosen.append(fresh(extent, *avoid, *chosen))
    return chosen


def read_equations(a: Term, b: Term) -> list[Equation] | None:
    """What must hold of the indices for two terms to read the same elements of the same tensors."""
    first, second = ([t for t in subterms([x]) if t.op == "read" and t.args and t.data.kind == "value"] for x in (a, b))
    pairs: list[Equation] = []
    for one in first:
        other = next((t for t in second if t.data is one.data), None)
        if other is None:
            return None
        second.remove(other)
        pairs += [
            (i, j)
            for i, j in zip(one.args, other.args, strict=True)
            if not i.loose_bound_depth and not j.loose_bound_depth
        ]
    return pairs


def solve(unknowns: Collection[Term], equations: Sequence[Equation], *, share: bool = False) -> dict[Term, Term]:
    """Values for as many unknowns as the equations determine. With `share`, a plain sum of unknowns is shared out."""
    solved: dict[Term, Term] = {}
    parts: dict[Term, Term] = {}  # Values of `div` and `mod` atoms over unknowns.
    waiting = list(equations)
    while len(solved) < len(unknowns):
        still = set(unknowns) - set(solved)
        linear = [_linear(substitute(left, solved), right, still) for left, right in waiting]
        usable = [(len(found[0]), place, found) for place, found in enumerate(linear) if found is not None and found[0]]
        if usable:
            _, place, (coefficients, value) = min(usable, key=lambda item: item[:2])
            del waiting[place]
            is_plain = share and len(coefficients) > 1 and all(c is lift(1) for c in coefficients.values())
            values = _shares(list(coefficients), value) if is_plain else _mixed_radix(coefficients, value)
            solved |= {atom: found for atom, found in values.items() if atom.op == "var"}
            parts |= {atom: found for atom, found in values.items() if atom.op != "var"}
        elif joined := _recombined(parts):
            waiting.append(joined)
        else:
            break
    return solved


def _linear(left: Term, right: Term, unknowns: set[Term]) -> tuple[dict[Term, Term], Term] | None:
    """The equation as `Σ coefficient·atom = value`, where only the atoms hold unknowns."""
    coefficients: dict[Term, Polynomial] = {}
    rest: Polynomial = {}
    for monomial, coefficient in expand(left).items():
        open_atoms = [atom for atom in monomial if not atom.free.isdisjoint(unknowns)]
        if not open_atoms:
            rest[monomial] = coefficient
        elif len(open_atoms) > 1 or open_atoms[0].op not in ("var", "div", "mod"):
            return None
        else:
            others = tuple(atom for atom in monomial if atom is not open_atoms[0])
            coefficients.setdefault(open_atoms[0], {})[others] = coefficient
    return _without_overlap({atom: collect(c) for atom, c in coefficients.items()}), right - collect(rest)


def _without_overlap(coefficients: dict[Term, Term]) -> dict[Term, Term]:
    """Where `x`, `x div 8` and `x div 16` overlap, writes them over `div` and `mod` terms of `x` that do not."""
    for x in [atom for atom in coefficients if atom.op == "var"]:
        quotients = {a.args[1].data: a for a in coefficients if a.op == "div" and a.args[0] is x and a.args[1].is_const}
        if not quotients:
            continue
        places = [1, *sorted(quotients)]
        weight = lift(0)
        for low, high, below in zip(places, [*places[1:], 0], [1, *places], strict=False):
            weight = weight * (low // below) + coefficients.pop(quotients.get(low, x))
            coefficients[(x // low) % (high // low) if high else x // low] = weight
    return coefficients


def _mixed_radix(coefficients: dict[Term, Term], value: Term) -> dict[Term, Term]:
    """Solves `Σ coefficient·atom = value` as a mixed-radix number: `8·a + b = v` gives `v div 8` and `v mod 8`."""
    if all(bounds(c)[1] < 0 for c in coefficients.values()):
        coefficients, value = {atom: -c for atom, c in coefficients.items()}, -value
    parts = {}
    for atom in sorted(coefficients, key=lambda atom: bounds(coefficients[atom])[::-1], reverse=True):
        parts[atom], value = value // coefficients[atom], value % coefficients[atom]
    return parts


def _shares(summands: Sequence[Term], value: Term) -> dict[Term, Term]:
    """Splits a value among summands in proportion to their ranges, as an offset in a window of windows is split."""
    reaches = [int(min(bounds(summand)[1], 2**31)) for summand in summands]
    shares = {}
    for place, summand in enumerate(summands):
        whole = max(sum(reaches[place:]), 1)
        shares[summand] = (value * reaches[place] + whole // 2) // whole
        value -= shares[summand]
    return shares


def underdetermined(unknowns: Collection[Term], equations: Sequence[Equation]) -> list[Term]:
    """The unknowns that the equations leave open: of `k + l = i`, one of `k` and `l`."""
    extra: list[Term] = []
    for left, _ in equations:
        steps = {
            m[0]: abs(c) for m, c in expand(left).items() if len(m) == 1 and m[0] in unknowns and m[0] not in extra
        }
        extra += sorted(steps, key=steps.__getitem__)[1:]
    return extra


def _recombined(parts: dict[Term, Term]) -> Equation | None:
    """An equation for `x` from the values of `x div d` and `x mod d`; one that is not known is taken as 0."""
    remainders = [atom for atom in parts if atom.op == "mod"]
    paired = [atom for atom in remainders if atom.args[0] // atom.args[1] in parts]
    atom = next(iter([*paired, *sorted(remainders, key=lambda a: a.args[0].op != "div"), *parts]), None)
    if atom is None:
        return None
    x, d = atom.args
    value = parts.pop(atom)
    return (x, value + d * parts.pop(x // d, lift(0))) if atom.op == "mod" else (x, d * value)
