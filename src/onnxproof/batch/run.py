"""`compare_pairs`: names the pairs, hands them to workers, and gathers the results."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from onnxproof.batch.pairs import Pair, PairResult
from onnxproof.batch.task import Task, portable
from onnxproof.batch.workers import core_count, in_processes, on_executor
from onnxproof.errors import InputError
from onnxproof.files import StrPath, as_tuple
from onnxproof.report.files import Destination, file_stem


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
        assume = (*as_tuple(options.get("assume")), *as_tuple(pair.assume))
        faithful = {"faithful": True} if pair.expect in ("faithful", "unfaithful") else {}
        task = Task(pair, destination, {"jobs": 1, **options, "assume": assume, **faithful})
        tasks.append(task if executor is None else portable(task))
    results: dict[int, PairResult] = {}
    finished = in_processes(tasks, workers or core_count()) if executor is None else on_executor(executor, tasks)
    with closing(finished):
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
