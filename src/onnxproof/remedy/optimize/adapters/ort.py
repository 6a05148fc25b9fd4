"""onnxruntime's graph optimizations, for its CPU provider."""

from __future__ import annotations

import tempfile
from collections.abc import Set
from pathlib import Path

import onnx
import onnxruntime

VERSION = onnxruntime.__version__
_LEVELS = {"basic": "ORT_ENABLE_BASIC", "extended": "ORT_ENABLE_EXTENDED", "all": "ORT_ENABLE_ALL"}

# onnxruntime cannot list these, and ignores a name that it does not know. They are what `Name()` returns for the
# rules and transformers of graph_transformer_utils.cc, which is not always the name of the class.
BASIC_RULES = """
    EliminateSlice UnsqueezeElimination EliminateDropout ExpandElimination CastElimination PreShapeNodeElimination
    NoopElimination DivMulFusion FuseReluClip GemmSumFusion GemmTransposeFusion NotWhereFusion ConvAddFusion
    ConvMulFusion ConvBNFusion Pad_Fusion MatMul_BatchNormalization_Fusion LabelEncoderFusion EliminateIdentity
"""
EXTENDED_RULES = "ClipQuantRewrite ReluQuantRewrite"
_BASIC = """
    DoubleQDQPairsRemover MatMulAddFusion ReshapeFusion SliceConcatToSpaceToDepthFusion GeluFusionL1 LayerNormFusionL1
    QDQPropagationTransformer WeightBiasQuantization WhereDummyDq TransposeOptimizer
"""
_EXTENDED = """
    TransposeOptimizer_CPUExecutionProvider QDQS8ToU8Transformer QDQSelectorActionTransformer GemmActivationFusion
    MatMulIntegerToFloatFusion DynamicQuantizeMatMulFusion ConvActivationFusion GeluFusionL2 LayerNormFusionL2
    SimplifiedLayerNormFusion AttentionFusion EmbedLayerNormFusion GatherSliceToSplitFusion GatherToSliceFusion
    MatmulTransposeFusion BiasGeluFusion GroupQueryAttentionFusion SkipLayerNormFusion BiasSkipLayerNormFusion
    FastGeluFusion QuickGeluFusion SwiGluFusion BiasSoftmaxFusion BiasDropoutFusion MatMulScaleFusion
    MatMulActivationFusion MatMulNBitsFusion GroupQueryAttentionPreNormFusion QDQFinalCleanupTransformer
"""
_ALL = "ConvAddActivationFusion NhwcTransformer NchwcTransformer FuseFp16InitializerToFp32NodeTransformer"
_SHARED = "CommonSubexpressionElimination ConstantSharing ConstantFolding"


def passes(variant: str) -> list[str]:
    groups = [BASIC_RULES, _BASIC]
    if variant != "basic":
        groups += [EXTENDED_RULES, _EXTENDED]
    if variant == "all":
        groups.append(_ALL)
    return " ".join([*groups, _SHARED]).split()


def run(source: Path, variant: str, off: Set[str]) -> onnx.ModelProto:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, _LEVELS[variant])
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = str(Path(folder, "optimized.onnx"))
        if len(list(source.parent.iterdir())) > 1:  # Or the result would refer to the source's external data.
            options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "weights")
        onnxruntime.InferenceSession(
            str(source), options, ["CPUExecutionProvider"], disabled_optimizers=sorted(off), enable_fallback=0
        )
        return onnx.load(options.optimized_model_filepath)
