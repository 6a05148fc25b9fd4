"""What start-up and the reports cost, in CPU seconds: python benchmarks/overhead.py [LEFT RIGHT]

Without models it takes a pair of `onnxproof demo`, which is so small that start-up is nearly all of the time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import onnxproof

RUN_BOTH = """
import sys, numpy, onnxruntime
for path in sys.argv[1:]:
    session = onnxruntime.InferenceSession(path)
    shapes = {port.name: [n if isinstance(n, int) else 1 for n in port.shape] for port in session.get_inputs()}
    session.run(None, {name: numpy.ones(shape, "float32") for name, shape in shapes.items()})
"""


def cpu_seconds(*words):
    """Of a Python process, with the solver's process that it starts."""
    process = subprocess.Popen([sys.executable, *map(str, words)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"exit code {process.returncode}: {words}")
    return usage.ru_utime + usage.ru_stime


def start_up(folder, repeats):
    cpu_seconds("-m", "onnxproof", "demo", "--output", folder)
    pair = folder / "folded.onnx", folder / "folded.opt.onnx"
    commands = {
        "onnxruntime loads and runs both": ["-c", RUN_BOTH, *pair],
        "`diff`, with its reports and certificate": ["-m", "onnxproof", "diff", *pair, "--report", folder / "r.html"],
        "`check`": ["-m", "onnxproof", "check", folder / "r.certificate", *pair],
    }
    rounds = [[cpu_seconds(*words) for words in commands.values()] for _ in range(repeats)]
    for name, times in zip(commands, zip(*rounds, strict=True), strict=True):
        print(f"| {name} | {min(times):.2f} s |")


def reports(left, right, folder):
    started = time.process_time()
    result = onnxproof.compare(left, right)
    compared = time.process_time()
    written = result.write_report(folder / "r.html")
    print(f"| `compare`, {len(result.regions):,} regions | {compared - started:.2f} s |")
    sizes = ", ".join(f"{kind} {path.stat().st_size / 1e6:.1f} MB" for kind, path in written.reports.items())
    print(f"| Writing the certificate and the reports ({sizes}) | {time.process_time() - compared:.2f} s |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help="a left and a right model, to time their reports")
    parser.add_argument("--repeats", type=int, default=9, help="rounds of start-up; the least time is shown")
    options = parser.parse_args()
    if len(options.models) not in (0, 2):
        parser.error("give two models or none")
    print("| Work | CPU time |\n|---|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        if options.models:
            reports(*options.models, Path(scratch))
        else:
            start_up(Path(scratch), options.repeats)
