"""Operators of which only the types and the shapes are stated, so that analysis can go on behind them."""

from __future__ import annotations

from collections.abc import Sequence

from onnxproof.encoding import (
    DType,
    Tensor,
    broadcast_shape,
    encoding,
    equal,
    replaced,
    require,
    size_of,
    unknown_size,
)
from onnxproof_encodings.operand_checks import MICROSOFT, expect, is_finite, not_known_to_run, require_shape
from onnxproof_encodings.shapes import listed


@encoding("NonZero", since=9)
def non_zero(x: Tensor) -> Tensor:
    # For a scalar, ONNX gives 0 rows and onnxruntime 1.
    return Tensor(DType.INT64, [x.rank or unknown_size(), unknown_size()])


@encoding("Compress", since=9)
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    return Tensor(x.dtype, [unknown_size()] if axis is None else replaced(x.shape, x.axis(axis), unknown_size()))


@encoding("Unique", since=11)
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    if axis is not None:
        require(size_of(x.shape) >= 1, "the input is not empty", necessary=False)
    count = unknown_size()
    values = Tensor(x.dtype, [count] if axis is None else replaced(x.shape, x.axis(axis), count))
    searched = size_of(x.shape) if axis is None else x.shape[axis]
    return values, Tensor(DType.INT64, [count]), Tensor(DType.INT64, [searched]), Tensor(DType.INT64, [count])


@encoding("NonMaxSuppression", since=10)
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    overlap: Tensor | None = None,
    least_score: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Tensor:
    expect(boxes.rank == scores.rank == 3, "boxes or scores of this rank")
    require_shape(boxes, [scores.shape[0], scores.shape[2], 4], "the boxes")
    for limit in filter(None, (most, overlap, least_score)):
        require(size_of(limit.shape) >= 1, "a limit is not empty", necessary=False)
    if overlap is not None:
        share = overlap[[0] * overlap.rank]  # By its real alone, since a comparison of Floats would pin it.
        in_range = share.finite & (share.real >= 0) & (share.real <= 1)
        require(in_range, "the threshold of overlap is between 0 and 1", necessary=False)
    return Tensor(DType.INT64, [unknown_size(), 3])


@encoding("DeformConv", since=19)
def deform_conv(
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    *others: Tensor | None,
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    offset_group: int = 1,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
) -> Tensor:
    not_known_to_run()
    return Tensor(x.dtype, [x.shape[0], w.shape[0], *offsets.shape[2:]])


@encoding("MaxRoiPool")
def max_roi_pool(x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0) -> Tensor:
    not_known_to_run()
    height, width = pooled_shape
    return Tensor(x.dtype, [rois.shape[0], x.shape[1], height, width])


@encoding("CropAndResize", domain=MICROSOFT)
def crop_and_resize(
    x: Tensor, rois: Tensor, batches: Tensor, size: Tensor, *, extrapolation_value: float = 0.0, mode: str = "bilinear"
) -> Tensor:
    not_known_to_run()
    height, width = listed(size)
    return Tensor(x.dtype, [rois.shape[0], x.shape[1], height, width])


@encoding("DynamicQuantizeLSTM", domain=MICROSOFT)
def dynamic_quantize_lstm(
    x: Tensor, w: Tensor, r: Tensor, *others: Tensor | None, **attributes: object
) -> tuple[Tensor, ...]:
    """Its values depend on how the runtime's threads share the batch. But finite operands give finite results."""
    not_known_to_run()
    (steps, batch, _), (ways, hidden, _) = x.shape, r.shape
    is_usual = attributes.keys() <= {"direction", "hidden_size", "input_forget"}
    finite = is_usual and all(is_finite(y) for y in (x, *others) if y is not None and y.dtype.is_float)
    return tuple(Tensor(x.dtype, [*leading, ways, batch, hidden], finite=finite) for leading in ([steps], [], []))


@encoding("Inverse", domain=MICROSOFT)
def inverse(x: Tensor) -> Tensor:
    require(equal(x.shape[-2], x.shape[-1]), "the matrices are square", necessary=False)
    return Tensor(x.dtype, x.shape)


@encoding("MoE", domain=MICROSOFT)
@encoding("QMoE", domain=MICROSOFT)
def mixture_of_experts(x: Tensor, *operands: Tensor | None, **attributes: object) -> Tensor:
    not_known_to_run()
    return Tensor(x.dtype, x.shape)


@encoding("Det", since=11)
def det(x: Tensor) -> Tensor:
    require(equal(x.shape[x.axis(-2)], x.shape[-1]), "the matrices are square")
    return Tensor(x.dtype, x.shape[: x.axis(-2)])


@encoding("StringConcat", since=20)
def string_concat(a: Tensor, b: Tensor) -> Tensor:
    return Tensor(DType.STRING, broadcast_shape(a.shape, b.shape))


@encoding("StringSplit", since=20)
def string_split(x: Tensor, *, delimiter: str = "", maxsplit: int | None = None) -> tuple[Tensor, Tensor]:
    return Tensor(DType.STRING, [*x.shape, unknown_size()]), Tensor(DType.INT64, x.shape)


@encoding("RegexFullMatch", since=20)
def regex_full_match(x: Tensor, *, pattern: str = "") -> Tensor:
    return Tensor(DType.BOOL, x.shape)


@encoding("TfIdfVectorizer", since=9)
def tf_idf_vectorizer(x: Tensor, *, ngram_indexes: Sequence[int], **vocabulary: object) -> Tensor:
    not_known_to_run()
    return Tensor(DType.FLOAT32, [*x.shape[:-1], max(ngram_indexes) + 1])
