"""A slice of each suite of the corpus, so that coverage cannot fall back unnoticed.

The corpus's own scorer judges it: it re-checks each certificate, and replays each witness in onnxruntime.
"""

import json
import subprocess
import sys
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"
SCORER = SHARED / "tools" / "score_corpus.py"
NO_UNROLL = "--flag=--no-unroll"

# Every Nth pair, and further options.
SLICES = {
    "zoo": (19, "--scramble", "--skip-tag=float16", "--skip-tag=int8-dynamic", NO_UNROLL),
    "novel": (7, NO_UNROLL),
    "taso": (37, NO_UNROLL),
    "onnx-optimizer": (47,),
    "onnxscript": (97,),
    "faults": (53, "--min-located=1"),
    "reported": (19,),
    "traps": (23,),
}


@pytest.mark.skipif(not SCORER.exists(), reason="the corpus and its scorer are not in ../shared")
@pytest.mark.parametrize("suite", SLICES)
def test_every_pair_of_the_slice_gets_the_right_verdict(suite, tmp_path):
    pytest.importorskip("onnxruntime")
    every, *options = SLICES[suite]
    results = tmp_path / "results.jsonl"
    command = [sys.executable, SCORER, SHARED / "corpus" / suite, f"--every={every}", "--check=z3", "--jobs=1"]
    command += ["--time-limit=300", f"--out={results}", *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    assert {json.loads(line)["outcome"] for line in results.read_text().splitlines()} == {"ok"}, done.stdout
