"""Many pairs at once, in local processes or on any `concurrent.futures` executor."""

from onnxproof.batch.junit import to_junit
from onnxproof.batch.listing import read_pairs
from onnxproof.batch.pairs import Pair, PairResult
from onnxproof.batch.run import compare_pairs

__all__ = ["Pair", "PairResult", "compare_pairs", "read_pairs", "to_junit"]
