"""The operators of ai.onnx.ml, of which only shapes are stated."""

import numpy as np

from operator_cases import case, floats

ML = {"domain": "ai.onnx.ml", "opset": 1}
X = floats(3, 2)
LINE = {"coefficients": [1.0, 2.0, 3.0, 4.0], "intercepts": [0.5, 0.25]}
STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_featureids": [0, 0, 0],
    "nodes_values": [0.5, 0.0, 0.0],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}
LEAVES = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 1], "weights": [1.0, 2.0]}


def tree(prefix):
    return STUMP | {f"{prefix}_{name}": value for name, value in LEAVES.items()}


CASES = [
    one.but(values=False)
    for one in (
        case("Scaler", X, offset=[1.0], scale=[2.0], **ML),
        case("Scaler", np.array([[1, 2]]), offset=[1.0, 0.0], scale=[2.0, 3.0], name="integers", **ML),
        case("Normalizer", X.astype(float), norm="L1", **ML),
        case("Binarizer", X, threshold=0.5, **ML),
        case("Imputer", np.array([[1, 2]]), imputed_value_int64s=[7], replaced_value_int64=1, **ML),
        case("LinearRegressor", X, targets=2, **LINE, **ML),
        case("TreeEnsembleRegressor", X, n_targets=2, **tree("target"), **ML),
        case("LinearClassifier", X, classlabels_ints=[3, 5], outputs=2, **LINE, **ML),
        case("LinearClassifier", X, classlabels_strings=["a", "b"], outputs=2, name="strings", **LINE, **ML),
        case(
            "SVMClassifier",
            X,
            classlabels_ints=[3, 5],
            coefficients=LINE["coefficients"],
            rho=[0.5],
            kernel_params=[1.0, 0.0, 1.0],
            outputs=2,
            **ML,
        ),
        case("TreeEnsembleClassifier", X, classlabels_int64s=[3, 5], outputs=2, **tree("class"), **ML),
    )
]
