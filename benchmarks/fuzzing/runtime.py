"""onnxruntime in a child process, since an invalid node can crash it, hang it or corrupt its memory."""

from __future__ import annotations

import faulthandler
import multiprocessing
import os
import resource
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, Literal

import numpy as np
import onnx
import onnxruntime

Feeds = Mapping[str, np.ndarray]
_SECONDS_TO_ANSWER = 5
_MOST_ADDED_BYTES = 2**30
_MOST_ELEMENTS = 100_000
# These say what this build of the runtime, its Python binding or this machine lacks, not what the model does.
_NO_KERNEL = ("NOT_IMPLEMENTED : Could not find an implementation", "Failed to find kernel", "under development")
_NO_ANSWER = (
    "bad_alloc",
    "Failed to allocate",
    "overflow",
    "too big",
    "exceeds the supported maximum",
    "No corresponding Numpy type",
    "can't be converted to MLDataType",
)


@dataclass(frozen=True)
class Failure:
    """`load`, `run` and `crash` are the model's fault. `no kernel` and `no answer` are not."""

    stage: Literal["load", "run", "crash", "no kernel", "no answer"]
    message: str


Outputs = list[Any] | Failure


def session_options(level: str = "ORT_DISABLE_ALL") -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return options


def _failure(stage: Literal["load", "run"], error: Exception) -> Failure:
    message = " ".join(str(error).split())
    if any(words in message for words in _NO_KERNEL):
        return Failure("no kernel", message)
    return Failure("no answer" if any(words in message for words in _NO_ANSWER) else stage, message)


def _run_here(model: bytes, samples: Sequence[Feeds]) -> list[Outputs]:
    try:
        session = onnxruntime.InferenceSession(model, session_options(), ["CPUExecutionProvider"], enable_fallback=0)
    except Exception as error:  # onnxruntime's errors have no closer common base.
        return [_failure("load", error)] * len(samples)
    if any("float8" in port.type for port in session.get_outputs()):
        return [Failure("no answer", "its Python API hands over a float8 as a uint8")] * len(samples)
    results: list[Outputs] = []
    for feeds in samples:
        try:
            outputs = session.run(None, dict(feeds))
        except Exception as error:
            results.append(_failure("run", error))
        else:
            is_huge = any(getattr(output, "size", 0) > _MOST_ELEMENTS for output in outputs)
            results.append(Failure("no answer", "the result is too large to compare") if is_huge else outputs)
    return results


def _serve(pipe: Connection, parents_end: Connection) -> None:
    parents_end.close()
    faulthandler.disable()
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    onnxruntime.set_default_logger_severity(4)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    most = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 + _MOST_ADDED_BYTES
    resource.setrlimit(resource.RLIMIT_DATA, (2 * most, resource.getrlimit(resource.RLIMIT_DATA)[1]))
    while True:
        pipe.send(_run_here(*pipe.recv()))


class Runtime:
    def __init__(self) -> None:
        self._child: tuple[multiprocessing.process.BaseProcess, Connection] | None = None

    def stop(self) -> None:
        """The next run gets a fresh process."""
        if self._child is not None:
            process, pipe = self._child
            process.kill()
            process.join()
            pipe.close()
            self._child = None

    def run(self, model: onnx.ModelProto, samples: Sequence[Feeds]) -> list[Outputs]:
        """The model's outputs on each sample, with optimizations off."""
        serialized = model.SerializeToString()
        results = self._ask(serialized, samples)
        if isinstance(results, list):
            return results
        if results.stage == "no answer":
            return [results] * len(samples)
        # An earlier model may have done the damage, and only some of the samples may crash this one.
        answers = [self._ask(serialized, [feeds]) for feeds in samples]
        return [answer if isinstance(answer, Failure) else answer[0] for answer in answers]

    def _ask(self, model: bytes, samples: Sequence[Feeds]) -> list[Outputs] | Failure:
        if self._child is None:
            ours, theirs = multiprocessing.Pipe()
            process = multiprocessing.get_context("fork").Process(target=_serve, args=(theirs, ours), daemon=True)
            process.start()
            theirs.close()
            self._child = process, ours
        pipe = self._child[1]
        try:
            pipe.send((model, samples))
            if pipe.poll(_SECONDS_TO_ANSWER):
                return pipe.recv()
            failure = Failure("no answer", "onnxruntime hangs")
        except (EOFError, OSError):
            failure = Failure("crash", "onnxruntime crashes")
        except BaseException:
            self.stop()  # Its answer would be taken for that to the next question.
            raise
        self.stop()
        return failure


RUNTIME = Runtime()


def runs(outputs: Outputs) -> bool:
    return not isinstance(outputs, Failure)
