"""Bounds on what is read. Each lies far above real models, and is checked before the memory is spent."""

MAX_NODES = 2_000_000  # In the file, and again once functions are inlined.
MAX_NESTING = 24  # Subgraphs within subgraphs.
MAX_CALL_DEPTH = 64  # Functions that call functions.
MAX_RANK = 64  # Of a stored tensor, and of a declared shape.
MAX_SPARSE_BYTES = 2**31  # Of one sparse tensor, once dense.
MAX_PARSED_BYTES = 2**31 - 1  # Of a text, of a pipe, or of a binary file without its raw tensor data.


class LimitError(Exception):
    """Reading stops here. The message names the limit; the caller adds the file."""


def check_node_count(count: int, when: str = "") -> None:
    if count > MAX_NODES:
        raise LimitError(f"the model has more nodes than the limit of {MAX_NODES:,}{when}")


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise too_deep()


def too_deep() -> LimitError:
    return LimitError(f"subgraphs or types are nested deeper than the limit of {MAX_NESTING}")
