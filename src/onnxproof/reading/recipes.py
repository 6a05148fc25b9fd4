"""How a certificate writes the exact value of a constant: as a short expression in the left model's tensors.

Soundness does not rest on this module. Whatever tensor it gives is held against the stored one, and the kernel then
has to prove the claim with it. Only correctly rounded operations are offered, so every machine gets the same tensor.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onnxproof.kernel.steps import Refused
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Graph, Weight
from onnxproof.model.scopes import all_graphs

Recipe: TypeAlias = list[Any]  # An operation, then its arguments, as JSON holds them.
Array: TypeAlias = NDArray[Any]

_ARITHMETIC: dict[str, Callable[..., Array]] = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
_TYPES = {dtype.label: dtype for dtype in DType if dtype.is_float}
_MOST_ELEMENTS = 1 << 31  # Broadcasting must not let a few bytes of certificate ask for any amount of memory.


class Recipes:
    def __init__(self, left: Graph) -> None:
        self.tensors: dict[str, list[Weight]] = {}  # Subgraphs may each have a tensor of one name.
        for graph in all_graphs(left):
            for name, weight in (*graph.constants.items(), *graph.defaults.items()):
                self.tensors.setdefault(name, []).append(weight)

    def weight(self, recipe: Recipe) -> Weight:
        """Raises Refused unless the recipe gives a float tensor."""
        try:
            if recipe[0] == "left":
                weight: Weight = self.tensors[recipe[1]][recipe[2]]
            else:
                with np.errstate(all="ignore"):
                    array = self.array(recipe)
                weight = Weight.of(_TYPES[array.dtype.name], np.array(array, order="C", copy=None))
        except (TypeError, ValueError, LookupError, ArithmeticError, MemoryError, RecursionError) as cause:
            raise Refused(f"an exact value is malformed ({type(cause).__name__}: {cause})") from None
        if not weight.dtype.is_float:
            raise Refused("an exact value is not a float")
        return weight

    def array(self, recipe: Recipe) -> Array:
        match recipe:
            case ["left", name, occurrence]:
                return np.asarray(self.tensors[name][occurrence].read())
            case ["numbers", list(numbers), list(shape)]:
                return np.array(numbers, np.float64).reshape(shape)
            case ["as", inner, label]:
                return self.array(inner).astype(_TYPES[label].numpy)
            case ["transpose", inner, list(permutation)]:
                return self.array(inner).transpose(permutation)
            case ["reshape", inner, list(shape)]:
                return self.array(inner).reshape(shape)
            case ["slice", inner, int(axis), int(start), int(stop)]:
                return np.moveaxis(np.moveaxis(self.array(inner), axis, 0)[start:stop], 0, axis)
            case ["concat", list(parts), int(axis)]:
                return np.concatenate([self.array(part) for part in parts], axis)
            case ["sqrt", inner]:
                return np.asarray(np.sqrt(self.array(inner).astype(np.float64)))
            case ["patch", inner, list(places), list(numbers)]:
                array = self.array(inner).copy()
                array.flat[places] = np.array(numbers, np.float64)
                return array
            case [operation, first, second] if operation in _ARITHMETIC:
                a, b = (self.array(operand).astype(np.float64) for operand in (first, second))
                if prod(np.broadcast_shapes(a.shape, b.shape)) > _MOST_ELEMENTS:
                    raise ValueError("it is too large")
                return np.asarray(_ARITHMETIC[operation](a, b))
        raise ValueError("no such operation")
