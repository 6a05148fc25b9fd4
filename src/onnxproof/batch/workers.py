"""Runs tasks on an executor, or in local processes of which any may die."""

from __future__ import annotations

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Generator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, as_completed, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from multiprocessing.process import BaseProcess
from typing import NoReturn

from onnxproof.batch.pairs import PairResult
from onnxproof.batch.task import Task, run_task

Finished = Generator[tuple[int, "Future[PairResult]"], None, None]  # Each task's number and outcome, as it ends.
_SECONDS_TO_UNWIND = 1  # For a worker whose parent is gone. Removing its drafts takes milliseconds.


def on_executor(executor: Executor, tasks: list[Task]) -> Finished:
    futures = {executor.submit(run_task, task): number for number, task in enumerate(tasks)}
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


def in_processes(tasks: list[Task], count: int) -> Finished:
    waiting = list(enumerate(tasks))[::-1]
    idle: list[_Worker] = []
    busy: dict[Future[PairResult], tuple[int, _Worker]] = {}
    try:
        while waiting or busy:
            while waiting and len(busy) < count:
                worker, (number, task) = idle.pop() if idle else _Worker(), waiting[-1]
                with suppress(BrokenProcessPool):  # It died while idle, so the task goes to another.
                    busy[worker.pool.submit(run_task, task)] = number, worker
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


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
