"""The constructors simplify as they build. Random expressions must keep the value that plain Python gives them."""

import math
import operator
import random
from fractions import Fraction
from itertools import product

import pytest

from onnxproof.algebra import integers, scalars
from onnxproof.algebra.evaluation import Evaluator
from onnxproof.algebra.layout import reshaped_index
from onnxproof.algebra.ranges import bounds, signs, signs_between
from onnxproof.algebra.rewriting import at, axes, bind, substitute, unfolder
from onnxproof.algebra.terms import TRUE, Symbol, const, lift, read, var

M, N = Symbol("m", "size", "int", bounds=(1, 9)), Symbol("n", "size", "int", bounds=(0, 9))
INDICES = {"i": var("i", read(M)), "j": var("j", lift(4)), "k": var("k", read(M) * 3)}
POINTS = [
    {"m": m, "n": n, "i": i, "j": j, "k": k}
    for m, n, j in product((1, 2, 5), (0, 1, 4), (0, 1, 3))
    for i, k in {(0, 0), (m - 1, 3 * m - 1), (m // 2, m + 1)}
]
# Each operation, on terms and on numbers.
ON_INTEGERS = [
    *((op, op) for op in (operator.add, operator.add, operator.sub, operator.mul)),
    (operator.floordiv, lambda x, d: x // d if d > 0 else 0),
    (operator.mod, lambda x, d: x % d if d > 0 else x),
    (scalars.maximum, max),
    (scalars.minimum, min),
    (lambda a, b: scalars.ite(a < b, a + 1, b), lambda a, b: a + 1 if a < b else b),
    (lambda a, b: scalars.ite(scalars.equal(a, b), 7, a), lambda a, b: 7 if a == b else a),
    (lambda a, b: integers.wrap(a * b, -8, 7), lambda a, b: (a * b + 8) % 16 - 8),
    (lambda a, b: a // 4 * 4 + a % 4 + b, operator.add),
]
ON_REALS = [
    *((op, op) for op in (operator.add, operator.sub, operator.mul)),
    (scalars.maximum, max),
    (scalars.minimum, min),
    (lambda a, b: a * a + scalars.absolute(b), lambda a, b: a * a + abs(b)),
    (lambda a, b: a * scalars.apply("inv", b), lambda a, b: a / b if b else 0),
    (lambda a, b: scalars.ite(a <= b, a, -b), lambda a, b: a if a <= b else -b),
    (lambda a, b: scalars.to_real(scalars.floor(a)) * b, lambda a, b: math.floor(a) * b),
]


def combined(rng, operations, operand):
    (build, compute), (a, first), (b, second) = rng.choice(operations), operand(), operand()
    return build(a, b), lambda point: compute(first(point), second(point))


def integer(rng, depth):
    """A term, and its value as a function of a point."""
    if depth:
        return combined(rng, ON_INTEGERS, lambda: integer(rng, rng.randrange(depth)))
    leaf = rng.choice(["m", "n", *INDICES, *INDICES, -3, 0, 1, 2, 3, 4, 12])
    if isinstance(leaf, int):
        return lift(leaf), lambda _: leaf
    return {"m": read(M), "n": read(N), **INDICES}[leaf], lambda point: point[leaf]


def real(rng, depth):
    if depth:
        return combined(rng, ON_REALS, lambda: real(rng, rng.randrange(depth)))
    term, value = integer(rng, rng.randrange(2))
    return scalars.to_real(term) * Fraction(1, 2), lambda point: Fraction(value(point), 2)


def folded(term, point):
    """The value that the constructors give, exactly, when numbers are put in."""
    at_index = substitute(term, {variable: lift(point[name]) for name, variable in INDICES.items()})
    return unfolder(lambda source: lift(point[source.name]))(at_index).data


def evaluated(term, point):
    return Evaluator(lambda source, _: point[source.name], {v: point[name] for name, v in INDICES.items()})(term)


@pytest.mark.parametrize("seed", range(4))
def test_integers_keep_their_value_and_bounds(seed):
    rng = random.Random(seed)
    for _ in range(150):
        term, value = integer(rng, 4)
        for point in rng.sample(POINTS, 6):
            assert folded(term, point) == evaluated(term, point) == value(point), (term, point)
            assert bounds(term)[0] <= value(point) <= bounds(term)[1], (term, point)


@pytest.mark.parametrize("seed", range(2))
def test_reals_keep_their_value_and_sign(seed):
    rng = random.Random(seed)
    for _ in range(150):
        term, value = real(rng, 4)
        for point in rng.sample(POINTS, 6):
            assert folded(term, point) == value(point), (term, point)
            assert signs(term) & signs_between(value(point), value(point)), (term, point)


def test_reductions_keep_their_value():
    rng = random.Random(0)
    for _ in range(100):
        (term, value), point = integer(rng, 3), rng.choice(POINTS)
        body, values = scalars.to_real(term), [value({**point, "k": k}) for k in range(3 * point["m"])]
        assert evaluated(bind("sum", INDICES["k"], body), point) == sum(values)
        assert evaluated(bind("best", INDICES["k"], TRUE, body), point) == values.index(max(values))


def test_an_index_that_is_split_and_joined_comes_back():
    i, k, m = INDICES["i"], INDICES["k"], read(M)
    assert (k // m) * m + k % m is k
    assert ((k * m + i) // m, (k * m + i) % m) == (k, i)
    channel, row = var("c", lift(48)), var("r", lift(32))
    blocked = (channel // 16 * 32 + row) * 16 + channel % 16
    assert (blocked // 512, blocked // 16 % 32) == (channel // 16, row)


def test_a_product_of_positive_sizes_is_positive_when_multiplied_out():
    a, b = (read(Symbol(name, "size", "int", bounds=(3, 99))) for name in "ab")
    assert bounds((a - 2) * (b - 2))[0] == 1
    assert bounds((a - 4) * (b - 2))[0] < 0


def test_equal_numbers_of_different_sorts_are_different_terms():
    assert len({const(1, "int"), const(True, "bool"), const(1, "real")}) == 3
    with pytest.raises(TypeError):
        bool(lift(1) < read(M))


@pytest.mark.parametrize("block", [8, 16])
@pytest.mark.parametrize("image", [(48, 104, 104), (96, 52, 52), (48, 4, 6), (96, 6, 2), (80, 15, 8), (32, 32, None)])
def test_an_index_comes_back_from_the_blocked_layout(image, block):
    width = read(Symbol("w", "size", "int", bounds=(1, 2**62), label="w"))
    shape = [width if size is None else lift(size) for size in image]
    blocks = [shape[0] // block, *shape[1:], lift(block)]
    channel, row, column = axes(shape)
    digits = [channel // block, row, column, channel % block]
    there = reshaped_index(digits, blocks, shape)
    back = [at(digit, shape, there) for digit in reshaped_index(axes(shape), shape, blocks)]
    assert back == digits


def test_digits_are_joined_when_a_sum_holds_deeper_digits():
    c, row, column = axes([lift(96), lift(5), lift(2)])
    half = c // 2 % 8 + 16 * row + 8 * column
    quarter = half // 2
    assert 5 * (half // 10) + quarter % 5 is quarter
    assert 5 * (half // 15) + quarter % 5 is not quarter
    assert 4 * (half // 10) + quarter % 5 is not quarter
    nested = 4 * column + (quarter + c) % 4 + 16 * row
    assert 10 * (nested // 10) + nested % 10 is nested
