"""Classification losses."""

from __future__ import annotations

from onnxproof.encoding import (
    FALSE,
    Element,
    Tensor,
    Term,
    encoding,
    equal,
    in_range,
    require,
    require_each,
    size_of,
    total,
    where,
)
from onnxproof_encodings.operand_checks import expect, expect_floats, require_shape
from onnxproof_encodings.softmax import log_softmax


@encoding("NegativeLogLikelihoodLoss", since=12)
def negative_log_likelihood(
    x: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> Tensor:
    """A negative label counts from the last class, as in the standard's own definition."""
    expect_floats(x, weights)
    expect(x.rank >= 2 and reduction in ("none", "sum", "mean"), "this rank or reduction")
    classes = x.shape[1]
    require(size_of(x.shape) >= 1, "the scores are not empty", necessary=False)
    require_shape(labels, [x.shape[0], *x.shape[2:]], "the labels", necessary=False)
    require_shape(weights, [classes], "the weights", necessary=False)

    def is_ignored(*index: Term) -> Term:
        return FALSE if ignore_index is None else equal(labels[index], ignore_index)

    def label(*index: Term) -> Element:
        return where(labels[index] < 0, labels[index] + classes, labels[index])

    def weight(*index: Term) -> Element:
        return where(is_ignored(*index), 0.0, 1.0 if weights is None else weights[label(*index)])

    def loss(*index: Term) -> Element:
        return where(is_ignored(*index), 0.0, -x[[index[0], label(*index), *index[1:]]] * weight(*index))

    require_each(labels.shape, lambda *i: is_ignored(*i) | in_range(label(*i), classes), "labels are in range")
    if reduction == "none":
        return Tensor(x.dtype, labels.shape, loss)
    summed = Tensor(x.dtype, [], lambda: total(labels.shape, loss))
    return summed if reduction == "sum" else summed / Tensor(x.dtype, [], lambda: total(labels.shape, weight))


@encoding("SoftmaxCrossEntropyLoss", since=12)
def softmax_cross_entropy(
    x: Tensor,
    labels: Tensor,
    weights: Tensor | None = None,
    *,
    ignore_index: int | None = None,
    reduction: str = "mean",
) -> tuple[Tensor, Tensor]:
    logs = log_softmax(x, axis=1)
    return negative_log_likelihood(logs, labels, weights, ignore_index=ignore_index, reduction=reduction), logs
