"""Hold the load rules against onnxruntime, on small models that are changed at random.

python benchmarks/load_rules.py --models 10000
"""

from __future__ import annotations

import argparse
from collections import Counter
from random import Random

import onnx
from fuzzing import node_pairs
from fuzzing.fragments import declare_inputs, random_fragment
from fuzzing.runtime import RUNTIME, Failure, Feeds
from onnx import TensorProto, helper

from onnxproof import compare
from onnxproof.errors import InputError
from onnxproof.model.load import inspect_model
from onnxproof.model.validity import misfits

MISSED, FALSE_ALARM = "FAULT: does not load, and is proven", "FAULT: runs, and the rules are certain that it fails"


def random_model(random: Random) -> tuple[onnx.ModelProto, Feeds]:
    fragment = random_fragment(random, random.choice([0, 1, 1, 1, 2, 3]))
    declare_inputs(random, fragment, dynamic=random.random() < 0.3)
    if random.random() < 0.25:
        nest = random.choice([node_pairs.in_branch, node_pairs.in_loop, node_pairs.in_function])
        return nest(random, fragment), fragment.feeds()
    model = fragment.model()
    if random.random() < 0.15:
        node_pairs.damage(random, model)
    return model, fragment.feeds()


def is_proven_to_run(model: onnx.ModelProto) -> bool:
    """Both models return an input, and the right one also holds all the nodes."""
    right = onnx.ModelProto.FromString(model.SerializeToString())
    right.graph.input.append(helper.make_tensor_value_info("kept", TensorProto.FLOAT, [1]))
    del right.graph.output[:]
    right.graph.output.append(right.graph.input[-1])
    left = helper.make_model(helper.make_graph([], "left", right.graph.input, right.graph.output), ir_version=10)
    left.opset_import[0].version = 21
    try:
        return compare(left, right).conclusion.code in ("proven", "identical")
    except InputError:
        return False


def outcome(seed: int) -> str:
    model, feeds = random_model(Random(seed))
    (result,) = RUNTIME.run(model, [feeds])
    inspection = inspect_model(model)
    found = list(misfits(inspection.model.graph)) if inspection.model else []
    is_malformed = inspection.model is None or any(one.code == "unknown-operator" for one in inspection.findings)
    if not isinstance(result, Failure):
        if any(misfit.is_certain for misfit in found):
            return FALSE_ALARM
        return "runs, and the rules object" if found or is_malformed else "runs"
    if result.stage not in ("load", "no kernel"):
        return "loads, and fails later"
    if found or is_malformed:
        return "does not load, and the rules object"
    return MISSED if is_proven_to_run(model) else "does not load, and the rules leave it to the proof, which fails"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=3000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    outcomes = {seed: outcome(seed) for seed in range(options.seed, options.seed + options.models)}
    faults = {seed: text for seed, text in outcomes.items() if text in (MISSED, FALSE_ALARM)}
    for seed, text in faults.items():
        print(f"seed {seed}: {text}")
    for text, count in sorted(Counter(outcomes.values()).items()):
        print(f"{count:7,}  {text}")
    return int(bool(faults))


if __name__ == "__main__":
    raise SystemExit(main())
