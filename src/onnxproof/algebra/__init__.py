"""Sizes, scalar terms, tensor primitives and their evaluation. Trusted."""
