"""How far the bias of an integer product may be off: by half the step of the products, unless that erases it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from onnxproof.reading.allowance import Numbers
from onnxproof.reading.recipes import Array

# Of the largest stored bias of the dead channels. So the error is at most half of the largest exact one.
_CAP_IF_DEAD = 1 / 3


@dataclass(frozen=True)
class Steps:
    """Of an operand or of products: one for the tensor, or one for each channel or block."""

    sizes: Array
    is_dead: Array  # Where all codes stand for zero, so that any scale would do.

    def times(self, factor: Array | float) -> Steps:
        return replace(self, sizes=np.asarray(self.sizes * factor))

    def of_products(self, weight: Steps) -> Steps:
        return Steps(np.asarray(self.sizes.min() * weight.sizes), np.asarray(self.is_dead.all() | weight.is_dead))


def steps_of_constant(scale: Array, largest: Array) -> Steps:
    """`largest` is the greatest magnitude under each scale. A step above it would only be a way to erase the bias."""
    is_dead = np.asarray(largest <= scale / 2)
    # Converters give the scale 1 to what is all zero.
    return Steps(np.asarray(np.minimum(scale, np.where(is_dead, 1.0, largest))), is_dead)


def with_allowance(bias: Numbers, products: Steps) -> Numbers:
    if bias.held.shape == (products.sizes.size,):
        steps, is_dead = products.sizes.reshape(-1), products.is_dead.reshape(-1)
    else:  # It is not known which element meets which step, so each gets the least allowance.
        steps, is_dead = np.asarray(products.sizes.min()), np.asarray(products.is_dead.all())
    # A dead channel has no products whose rounding could excuse an error. Its bias is its whole result, and must last.
    left_over = np.max(np.abs(bias.decoded()), where=is_dead, initial=0)
    return replace(bias, uncapped=np.where(is_dead, np.minimum(steps / 2, _CAP_IF_DEAD * left_over), steps / 2))
