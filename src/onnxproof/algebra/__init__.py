"""Sizes, scalar terms, tensor primitives and their evaluation. Trusted."""

# `terms` and the constructors behind its operators import each other; this order resolves that.
from onnxproof.algebra import terms as terms
