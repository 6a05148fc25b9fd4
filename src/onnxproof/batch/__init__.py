"""Many pairs at once, in local processes or on any `concurrent.futures` executor."""

from __future__ import annotations

import json
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, as_completed, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import onnxproof
from onnxproof.batch.junit import to_junit
from onnxproof.errors import InputError, printable
from onnxproof.files import StrPath, read_text
from onnxproof.output.writer import Writer
from onnxproof.report.document import document, summary
from onnxproof.report.files import Destination, file_stem
from onnxproof.report.terminal import Screen, summary_text, warning_text
from onnxproof.report.verdict import outcome
from onnxproof.result import Written

if TYPE_CHECKING:
    from collections.abc import Generator
    from multiprocessing.process import BaseProcess

    from onnxproof.model.load import Source

__all__ = ["Pair", "PairResult", "compare_pairs", "read_pairs", "to_junit"]

Status = Literal["passed", "failed", "undecided", "error"]

_SECONDS_TO_UNWIND = 1
# By what was expected, then by what was found.
_STATUSES: Mapping[str, Mapping[str, Status]] = {
    "equivalent": {"proven": "passed", "rejected": "failed", "undecided": "undecided"},
    "different": {"proven": "failed", "rejected": "passed", "undecided": "undecided"},
    "conditional": {"proven": "failed", "rejected": "passed", "undecided": "passed"},
    "approximate": {"proven": "failed", "rejected": "passed", "undecided": "passed"},
}


@dataclass(frozen=True)
class Pair:
    left: Source
    right: Source
    id: str = ""  # Names the pair and its report. By default it is made of the two files' names.
    assume: Sequence[str] = ()
    expect: Literal["equivalent", "different", "conditional", "approximate"] = "equivalent"
    fault: str = ""  # Why its line could not be read, if so. The pair is then an error, and is not compared.


@dataclass(frozen=True)
class PairResult:
    id: str
    expect: str
    status: Status
    code: str | None  # The conclusion's. None for an error.
    detail: str
    seconds: float = 0.0
    summary: Mapping[str, Any] = field(default_factory=dict, repr=False)  # As `diff --json` prints it.
    text: str = field(default="", repr=False)  # As `diff` prints it.


@dataclass(frozen=True)
class _Task:
    pair: Pair
    destination: Destination | None
    options: Mapping[str, Any]

    def error(self, message: str) -> PairResult:
        return PairResult(self.pair.id, self.pair.expect, "error", None, message)


def read_pairs(path: StrPath) -> list[Pair]:
    """From JSON lines, whose paths are relative to the file. A bad line becomes a pair with a `fault`."""
    pairs = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        try:
            pairs += [_pair(line, Path(path).parent)] if line.strip() else []
        except InputError as error:
            pairs.append(Pair("", "", f"line {number}", fault=f"{printable(path)}, line {number}: {error}"))
    if all(pair.fault for pair in pairs):
        raise InputError(pairs[0].fault if pairs else f"{printable(path)}: lists no pair")
    return pairs


def _pair(line: str, folder: Path) -> Pair:
    try:
        entry = json.loads(line, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError):
        entry = None
    if not isinstance(entry, dict):
        raise InputError('not a JSON object such as {"left": "a.onnx", "right": "b.onnx"}; write one on each line')
    defaults: dict[str, Any] = {"id": "", "assume": [], "expect": "equivalent"}
    entry = defaults | {key: value for key, value in entry.items() if value is not None}
    for side in "left", "right":
        if not (isinstance(entry.get(side), str) and entry[side]):
            raise InputError(f'"{side}" must be the path of a model')
    assume = [entry["assume"]] if isinstance(entry["assume"], str) else entry["assume"]
    if not (isinstance(assume, list) and all(isinstance(text, str) for text in assume)):
        raise InputError('"assume" must be a list of strings')
    if entry["expect"] not in list(_STATUSES):
        raise InputError(f'"expect" must be one of {", ".join(_STATUSES)}')
    if type(entry["id"]) not in (str, int):
        raise InputError('"id" must be a string')
    return Pair(folder / entry["left"], folder / entry["right"], str(entry["id"]), tuple(assume), entry["expect"])


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(dict(members)) < len(members):
        raise InputError("a key appears twice")
    return dict(members)


def compare_pairs(
    pairs: Iterable[Pair],
    *,
    executor: Executor | None = None,
    workers: int | None = None,
    reports: StrPath | None = None,
    report_format: Literal["html", "markdown", "json", "all"] = "html",
    json_sidecar: bool = True,
    on_result: Callable[[PairResult], None] | None = None,
    **options: Any,
) -> list[PairResult]:
    """A result for each pair, in order. A pair that cannot be compared is an `error`, and stops no other.

    Without `executor`, `workers` processes are started (default: one a core). Threads gain nothing, since
    `compare` runs one pair at a time in a process. Reports are written only if `reports` names a folder.
    `options` are those of `compare`, for every pair; a pair's assumptions are added to them.
    """
    if workers is not None and (workers < 1 or executor is not None):
        raise InputError("`workers` must be at least 1, and cannot be combined with `executor`")
    tasks = []
    for pair, name in _named(pairs):
        place = None if reports is None or pair.fault else Path(reports) / name
        destination = Destination.at(place, report_format, json_sidecar) if place else None
        task = _Task(pair, destination, {"jobs": 1, **options, "assume": (*options.get("assume", ()), *pair.assume)})
        tasks.append(task if executor is None else _portable(task))
    results: dict[int, PairResult] = {}
    with closing(_in_processes(tasks, workers or _cores()) if executor is None else _on(executor, tasks)) as finished:
        for number, future in finished:
            try:
                results[number] = future.result()
            except BrokenProcessPool:
                results[number] = tasks[number].error("its process died, perhaps for lack of memory")
            except Exception as error:
                results[number] = tasks[number].error(f"internal error: {type(error).__name__}: {error}")
            if on_result:
                on_result(results[number])
    return [results[number] for number in range(len(tasks))]


def _named(pairs: Iterable[Pair]) -> Iterator[tuple[Pair, str]]:
    """Each with an id and a file name of its own, also on a file system that ignores case."""
    ids: set[str] = set()
    names: set[str] = set()
    for pair in pairs:
        stems = (
            Path(side).stem if isinstance(side, str | os.PathLike) else "model" for side in (pair.left, pair.right)
        )
        wanted = pair.id or "__vs__".join(stems)
        yield replace(pair, id=_unused(wanted, ids, str)), _unused(file_stem(wanted), names, str.casefold)


def _unused(wanted: str, taken: set[str], key: Callable[[str], str]) -> str:
    name, number = wanted, 1
    while key(name) in taken:
        number += 1
        name = f"{wanted}-{number}"
    taken.add(key(name))
    return name


def _portable(task: _Task) -> _Task:
    """With absolute paths, since another executor's workers may be in another folder."""
    left, right = (
        Path(side).absolute() if isinstance(side, str | os.PathLike) else side
        for side in (task.pair.left, task.pair.right)
    )
    encodings = [Path(path).absolute() for path in task.options.get("encodings", ())]
    destination = task.destination.absolute() if task.destination else None
    return _Task(replace(task.pair, left=left, right=right), destination, {**task.options, "encodings": encodings})


def _compare(task: _Task) -> PairResult:
    """Runs in the worker, which writes the report too: a Result holds open files and cannot be sent back."""
    pair, started = task.pair, time.perf_counter()
    if pair.fault:
        return task.error(pair.fault)
    try:
        with Writer(side for side in (pair.left, pair.right) if isinstance(side, str | os.PathLike)) as writer:
            if task.destination:
                task.destination.reserve(writer)
            result = onnxproof.compare(pair.left, pair.right, **task.options)
            written = task.destination.write(result, writer) if task.destination else Written()
    except InputError as error:
        return task.error(str(error))
    code, detail = result.conclusion.code, result.conclusion.detail
    text = warning_text(list(result.warnings), Screen()) + summary_text(document(result, written), written, Screen())
    status, seconds = _STATUSES[pair.expect][outcome(code)], round(time.perf_counter() - started, 3)
    return PairResult(pair.id, pair.expect, status, code, detail, seconds, summary(result, written), text)


def _on(executor: Executor, tasks: list[_Task]) -> Generator[tuple[int, Future[PairResult]], None, None]:
    futures = {executor.submit(_compare, task): number for number, task in enumerate(tasks)}
    try:
        for future in as_completed(futures):
            yield futures[future], future
    finally:
        for future in futures:
            future.cancel()


class _Worker:
    """A pool of one process. In a larger pool, one process that dies takes every waiting pair with it."""

    def __init__(self) -> None:
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _follow_parent)
        self._pid = self.pool.submit(os.getpid)

    def interrupt(self) -> None:
        with suppress(BrokenProcessPool, OSError):
            os.kill(self._pid.result(), signal.SIGTERM)


def _in_processes(tasks: list[_Task], count: int) -> Generator[tuple[int, Future[PairResult]], None, None]:
    waiting = list(enumerate(tasks))[::-1]
    idle: list[_Worker] = []
    busy: dict[Future[PairResult], tuple[int, _Worker]] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < count:
                worker, (number, task) = idle.pop() if idle else _Worker(), waiting[-1]
                with suppress(BrokenProcessPool):  # It died while idle, so the task goes to another.
                    busy[worker.pool.submit(_compare, task)] = number, worker
                    waiting.pop()
            for future in wait(busy, return_when=FIRST_COMPLETED).done:
                number, worker = busy.pop(future)
                if not isinstance(future.exception(), BrokenProcessPool):
                    idle.append(worker)
                yield number, future
    finally:
        for _, worker in busy.values():
            worker.interrupt()
        for worker in [*idle, *(worker for _, worker in busy.values())]:
            worker.pool.shutdown(cancel_futures=True)


def _follow_parent() -> None:
    """Ctrl-C is for the parent, which then ends the work by SIGTERM. That unwinds, so no half-written file stays."""

    def unwind(*_: object) -> NoReturn:
        raise SystemExit

    def end_with(parent: BaseProcess | None) -> None:
        """A pool's process would otherwise wait for work forever once its parent is killed."""
        assert parent is not None
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(_SECONDS_TO_UNWIND)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, unwind)
    threading.Thread(target=end_with, args=(multiprocessing.parent_process(),), daemon=True).start()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
