"""onnxruntime's operators on weights of a few bits, which are cut into blocks with a scale and a zero point each."""

from __future__ import annotations

from onnxproof.encoding import (
    DType,
    Element,
    Tensor,
    Term,
    as_float,
    encoding,
    equal,
    given_all,
    in_range,
    lift,
    replaced,
    reshape,
    where,
)
from onnxproof_encodings.matrix_products import matmul
from onnxproof_encodings.operand_checks import (
    MICROSOFT,
    expect,
    expect_floats,
    may_be_empty,
    not_known_to_run,
    require_shape,
)
from onnxproof_encodings.runtime_fused import with_last_axis_bias
from onnxproof_encodings.slicing import from_start

_BITS = (2, 4, 8)


def _unpacked(x: Tensor, bits: int) -> Tensor:
    """Each byte as several numbers along the last axis, from its low end."""
    per_byte = 8 // bits

    def element(*index: Term) -> Element:
        byte = x[[*index[:-1], index[-1] // per_byte]]
        value = byte % (1 << bits)
        for slot in range(1, per_byte):
            value = where(equal(index[-1] % per_byte, slot), byte // (1 << bits * slot) % (1 << bits), value)
        return value

    return Tensor(x.dtype, [*x.shape[:-1], x.shape[-1] * per_byte], element)


def _decoded(codes: Tensor, scales: Tensor, zeros: Tensor | int, axis: int, block_size: int) -> Tensor:
    def element(*index: Term) -> Element:
        block = replaced(index, axis, index[axis] // block_size)
        zero = lift(zeros) if isinstance(zeros, int) else zeros[block]
        steps = as_float(codes[index] - zero) if isinstance(zero, Term) else as_float(codes[index]) - zero
        return steps * scales[block]

    return Tensor(scales.dtype, codes.shape, element)


def _rows(x: Tensor, rows: int, columns: int, name: str) -> Tensor:
    if x.rank != 1:
        require_shape(x, [rows, columns], name)
    return reshape(x, [rows, columns])


def n_bit_matrix(
    packed: Tensor, scales: Tensor, zeros: Tensor | None, *, K: int, N: int, block_size: int, bits: int
) -> Tensor:
    """The [K, N] matrix that the weights of MatMulNBits stand for."""
    expect(packed.dtype is DType.UINT8 and min(K, N) > 0, "weights of this type or size")
    expect(not may_be_empty(packed), "weights that may be empty, which stand for no product")
    blocks = -(-K // block_size)
    require_shape(packed, [N, blocks, block_size * bits // 8], "the weights")
    codes = _unpacked(reshape(packed, [N, blocks * block_size * bits // 8]), bits)
    offsets: Tensor | int = 1 << bits - 1
    if zeros is not None and zeros.dtype is DType.UINT8:
        offsets = _unpacked(_rows(zeros, N, -(-blocks * bits // 8), "the zero points"), bits)
    elif zeros is not None:
        expect_floats(scales, zeros)
        offsets = _rows(zeros, N, blocks, "the zero points")
    weights = _decoded(codes, _rows(scales, N, blocks, "the scales"), offsets, 1, block_size)
    return Tensor(scales.dtype, [K, N], lambda k, n: weights[n, k])


@encoding("MatMulNBits", domain=MICROSOFT)
def matmul_n_bits(
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Tensor:
    expect_floats(x, scales, bias)
    has_float_zeros = zeros is not None and zeros.dtype is not DType.UINT8
    is_plain = groups is None and not weight_prepacked and not (has_float_zeros and bits != 4)
    if not (is_plain and bits in _BITS and block_size in (16, 32, 64, 128, 256)):
        not_known_to_run()
        return Tensor(x.dtype, [*x.shape[:-1], N])
    matrix = n_bit_matrix(packed, scales, zeros, K=K, N=N, block_size=block_size, bits=bits)
    with given_all(bias is not None and may_be_empty(x)):
        y = with_last_axis_bias(matmul(x, matrix), bias)
    # From level 2 on, a kernel may round the input. Whether it does depends on the processor.
    return y if accuracy_level in (0, 1) else Tensor(y.dtype, y.shape)


@encoding("GatherBlockQuantized", domain=MICROSOFT)
def gather_block_quantised(
    table: Tensor,
    indices: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Tensor:
    """A table of bytes is packed along its last axis, and so are its zero points. An index out of range gives zeros."""
    expect_floats(scales)
    expect(block_size >= 16 and block_size.bit_count() == 1 and bits in _BITS, "this block size, or these bits")
    expect(zeros is None or zeros.dtype is table.dtype, "a zero point of another type")
    expect(not may_be_empty(table), "a table that may be empty")
    axis, is_packed = table.axis(quantize_axis), table.dtype is DType.UINT8
    if is_packed:
        expect(gather_axis == 0 < axis == table.rank - 1, "these axes of a packed table")
    else:
        expect(table.dtype in (DType.INT4, DType.UINT4) and bits == 4, f"a table of type {table.dtype.label}")
    codes = _unpacked(table, bits) if is_packed else table
    blocks = (codes.shape[axis] + block_size - 1) // block_size
    with given_all():
        require_shape(scales, replaced(codes.shape, axis, blocks), "the scales")
        stored_zeros = (blocks * bits + 7) // 8 if is_packed else blocks
        require_shape(zeros, replaced(codes.shape, axis, stored_zeros), "the zero points")
    if zeros is None:
        offsets: Tensor | int = 1 << bits - 1 if is_packed else 0
    else:
        offsets = _unpacked(zeros, bits) if is_packed else zeros
    rows, along = _decoded(codes, scales, offsets, axis, block_size), table.axis(gather_axis)
    size, stop = rows.shape[along], along + indices.rank

    def element(*index: Term) -> Element:
        position = from_start(indices[index[along:stop]], size)
        return where(in_range(position, size), rows[[*index[:along], position, *index[stop:]]], 0)

    return Tensor(scales.dtype, [*rows.shape[:along], *indices.shape, *rows.shape[along + 1 :]], element)


@encoding("MatMulBnb4", domain=MICROSOFT)
def matmul_bnb4(
    x: Tensor,
    packed: Tensor,
    scales: Tensor,
    *,
    K: int,
    N: int,
    block_size: int,
    quant_type: int,
    training_mode: int = 0,
    transB: int = 1,
) -> Tensor:
    """Only the shape: the codes select from a table that the runtime holds."""
    expect(transB == 1, "weights that are not transposed")
    not_known_to_run()
    return Tensor(x.dtype, [*x.shape[:-1], N])
