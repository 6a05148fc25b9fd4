"""Runs tests/operator_cases in onnxruntime, optimizations off, and shows how the results differ from tests/vectors.

Nothing is written without --write. Exits with 1 if there is a difference that was not written.
"""

import argparse
import gzip
import hashlib
import io
import json
import re
import sys
import tarfile
from collections import Counter
from importlib.metadata import version
from pathlib import Path

import onnx
import onnx.printer
from onnx import helper, numpy_helper

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import frozen_vectors
import operator_cases


def files_of(case):
    """One vector in ONNX's backend-test layout."""
    model, results = case.with_dynamic_axes(), operator_cases.run_in_onnxruntime(case)
    files = {}
    for number, array in enumerate(case.feeds.values()):
        files[f"test_data_set_0/input_{number}.pb"] = numpy_helper.from_array(array).SerializeToString()
    for number, (port, result) in enumerate(zip(model.graph.output, results, strict=True)):
        is_sequence = isinstance(result, list)
        dtype = helper.np_dtype_to_tensor_dtype((result[0] if is_sequence else result).dtype)
        kind = helper.make_tensor_type_proto(dtype, None)
        port.type.CopyFrom(helper.make_sequence_type_proto(kind) if is_sequence else kind)
        data = numpy_helper.from_list(result) if is_sequence else numpy_helper.from_array(result)
        files[f"test_data_set_0/output_{number}.pb"] = data.SerializeToString()
    if case.tolerance > operator_cases.Case.tolerance:
        files["data.json"] = json.dumps({"rtol": case.tolerance, "atol": case.tolerance}).encode()
    return {"model.onnx": model.SerializeToString(deterministic=True), **files}


def generate():
    vectors, shapes_only, seen = {}, set(), Counter()
    for module_name, module in operator_cases.modules().items():
        for case in getattr(module, "CASES", ()):
            name = f"{module_name}/{re.sub(r'[^A-Za-z0-9.-]+', '_', case.name)}"
            seen[name.lower()] += 1  # Some file systems ignore case.
            name += f"~{seen[name.lower()]}" * (seen[name.lower()] > 1)
            vectors[name] = files_of(case)
            if not case.values:
                shapes_only.add(name)
    return dict(sorted(vectors.items())), shapes_only


def archive_of(vectors):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name, files in vectors.items():
            for path, data in sorted(files.items()):
                member = tarfile.TarInfo(f"{name}/{path}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return gzip.compress(packed.getvalue(), mtime=0)


def manifest_of(vectors, shapes_only, archive):
    """One line a vector, so that a change of the corpus reads well in a review."""
    head = {
        "format_version": frozen_vectors.FORMAT_VERSION,
        "generated_with": {package: version(package) for package in ("onnxruntime", "onnx", "numpy")},
        "archive_sha256": hashlib.sha256(archive).hexdigest(),
    }
    lines = [f" {json.dumps(key)}: {json.dumps(value)}," for key, value in head.items()]
    records = {
        name: {"sha256": frozen_vectors.digest(files), "values": name not in shapes_only}
        for name, files in vectors.items()
    }
    entries = [f"  {json.dumps(name)}: {json.dumps(record)}" for name, record in records.items()]
    return "\n".join(["{", *lines, ' "vectors": {', ",\n".join(entries), " }", "}", ""])


def as_text(path, data, model):
    if path == "model.onnx":
        return onnx.printer.to_text(onnx.load_from_string(data))
    if path == "data.json":
        return data.decode()
    number = int(re.findall(r"\d+", path)[-1])
    if "output" in path and onnx.load_from_string(model).graph.output[number].type.HasField("sequence_type"):
        return repr(numpy_helper.to_list(onnx.SequenceProto.FromString(data)))
    return repr(numpy_helper.to_array(onnx.TensorProto.FromString(data)))


def show_differences(old, new):
    changed = [name for name in sorted(old.keys() | new.keys()) if old.get(name) != new.get(name)]
    for name in changed:
        print("added" if name not in old else "removed" if name not in new else "changed", name)
        if name in old and name in new:
            for path in sorted(old[name].keys() | new[name].keys()):
                if old[name].get(path) != new[name].get(path):
                    for mark, files in (("-", old[name]), ("+", new[name])):
                        print(mark, path, as_text(path, files[path], files["model.onnx"]) if path in files else "none")
    print(f"{len(changed)} of {len(new)} vectors differ")
    return changed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="replace the frozen vectors and their manifest")
    parser.add_argument("--show", metavar="TEXT", help="only print the frozen vectors whose name holds this")
    args = parser.parse_args()
    old = frozen_vectors.read_archive() if frozen_vectors.ARCHIVE.exists() else {}
    if args.show is not None:
        for name, files in old.items():
            for path, data in files.items() if args.show in name else ():
                print(f"{name}/{path}\n{as_text(path, data, files['model.onnx'])}\n")
        return 0
    new, shapes_only = generate()
    changed = show_differences(old, new)
    if args.write:
        archive = archive_of(new)
        frozen_vectors.ARCHIVE.write_bytes(archive)
        frozen_vectors.MANIFEST.write_bytes(manifest_of(new, shapes_only, archive).encode())
    return int(bool(changed) and not args.write)


if __name__ == "__main__":
    sys.exit(main())
