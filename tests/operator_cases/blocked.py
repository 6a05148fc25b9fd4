"""onnxruntime's NCHWc operators.

The block size depends on the processor, so these cases go into blocks and out again, which gives one result under
any. The layouts themselves are checked in encodings/test_nchwc.py.
"""

from functools import cache

from operator_cases import RuntimeFails, case, fed, floats, graph_case, run_in_onnxruntime, stored

NCHWC = {"domain": "com.microsoft.nchwc", "opset": 1}


@cache
def block_size():
    """That of this machine, or None if it has no NCHWc kernels."""
    try:
        return run_in_onnxruntime(case("ReorderInput", floats(1, 4, 1, 1), **NCHWC))[0].shape[1]
    except RuntimeFails:
        return None


def between_reorders(name, node, **inputs):
    prefix = NCHWC["domain"]
    body = f"a = {prefix}.ReorderInput(x) b = {prefix}.{node} y = {prefix}.ReorderOutput<channels=16>(b)"
    image = fed(floats(1, 16, 1, 3), dynamic=(0, 2, 3))
    return graph_case(f"nchwc_{name}", body, "y", domains={prefix: 1}, x=image, **inputs)


# A depthwise filter of one pixel lies the same under every block size.
_PORTABLE = [
    between_reorders(
        "Conv", 'Conv<group=16, activation="Relu">(a, w, c, a)', w=stored(floats(16, 1, 1, 1)), c=floats(16)
    ),
    between_reorders("MaxPool", "MaxPool<kernel_shape=[1,2]>(a)"),
    between_reorders("AveragePool", "AveragePool<kernel_shape=[1,2], pads=[0,1,0,0], strides=[1,2]>(a)"),
    between_reorders("GlobalAveragePool", "GlobalAveragePool(a)"),
    between_reorders("GlobalMaxPool", "GlobalMaxPool(a)"),
    between_reorders("Upsample", 'Upsample<scales=[1,1,1,2], mode="linear">(a)'),
]
CASES = _PORTABLE if block_size() else []
