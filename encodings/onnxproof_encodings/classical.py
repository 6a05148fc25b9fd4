"""The operators of ai.onnx.ml, on a table with one row a sample. Only their types and shapes are stated."""

from __future__ import annotations

from collections.abc import Sequence

from onnxproof.encoding import DType, Tensor, Term, encoding, unknown_size
from onnxproof_encodings.operand_checks import expect, not_known_to_run

ML = "ai.onnx.ml"
_NEWEST = 5  # The last version of the domain that was reviewed.


def _rows(x: Tensor) -> Term:
    expect(x.rank == 2 and x.dtype.is_numeric, "an operand that is not a table of numbers")
    not_known_to_run()
    return x.shape[0]


@encoding("Scaler", domain=ML, until=_NEWEST)
@encoding("Normalizer", domain=ML, until=_NEWEST)
def as_floats(x: Tensor, **attributes: object) -> Tensor:
    return Tensor(DType.FLOAT32, [_rows(x), x.shape[1]])


@encoding("Binarizer", domain=ML, until=_NEWEST)
@encoding("Imputer", domain=ML, until=_NEWEST)
def of_the_same_type(x: Tensor, **attributes: object) -> Tensor:
    return Tensor(x.dtype, [_rows(x), x.shape[1]])


@encoding("LinearRegressor", domain=ML, until=_NEWEST)
def linear_regressor(x: Tensor, *, targets: int = 1, **attributes: object) -> Tensor:
    expect(targets >= 1, f"{targets} targets")
    return Tensor(DType.FLOAT32, [_rows(x), targets])


@encoding("TreeEnsembleRegressor", domain=ML, until=4)
def tree_regressor(x: Tensor, *, n_targets: int, **attributes: object) -> Tensor:
    return linear_regressor(x, targets=n_targets)


@encoding("LinearClassifier", domain=ML, until=_NEWEST)
@encoding("SVMClassifier", domain=ML, until=_NEWEST)
@encoding("TreeEnsembleClassifier", domain=ML, until=4)
def classifier(x: Tensor, *, classlabels_strings: Sequence[str] = (), **attributes: object) -> tuple[Tensor, Tensor]:
    """With two classes, the number of scores depends on the operator and on its other attributes."""
    labels = DType.STRING if classlabels_strings else DType.INT64
    return Tensor(labels, [_rows(x)]), Tensor(DType.FLOAT32, [_rows(x), unknown_size()])
