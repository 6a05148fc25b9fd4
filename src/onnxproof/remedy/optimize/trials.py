"""Runs one tool with some passes off, and judges each distinct result once."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from onnxproof.child import Child, ChildFailed
from onnxproof.errors import InputError
from onnxproof.model.load import Source
from onnxproof.remedy.optimize import tools
from onnxproof.remedy.optimize.tools import Tool
from onnxproof.remedy.session import Candidate, Session

Outcome = Literal["proven", "wrong", "unproven", "fails", "hangs"]
_Digests = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome  # `wrong` is rejected or malformed. `fails` is an exception or a crash of the tool.
    detail: str


class Runner:
    """A tool in its process."""

    def __init__(self, session: Session, child: Child, tool: Tool, timeout: float) -> None:
        self.tool, self.child, self.timeout = tool, child, timeout
        try:
            self.version, self.passes = child.call(session.seconds_left(), tools.describe, tool)
        except ChildFailed as failure:
            session.seconds_left()
            advice = f"run `pip install --upgrade {tool.package}`"
            raise InputError(f"{tool.package} cannot be used ({failure}): {advice}") from None


class Trials:
    """The tool reads `source`, and its results are compared with `baseline`.

    Most sets of passes give a model that another set gave already. Only verdicts are remembered, and the files of the
    first result and of the latest proven one, so that the disk need not hold a model for each trial.
    """

    def __init__(self, session: Session, runner: Runner, baseline: Source, source: Path) -> None:
        self.session, self.runner, self.baseline, self.source = session, runner, baseline, source
        self.count = 0
        self.first: Candidate | None = None  # With every pass on.
        self.latest: tuple[frozenset[str], Candidate] | None = None  # The latest proven result, and what was off.
        self._by_passes: dict[tuple[Path, frozenset[str]], Verdict] = {}
        self._by_files: dict[_Digests, Verdict] = {}
        self._pinned: set[Path] = set()

    def verdict(self, off: Iterable[str], source: Path | None = None) -> Verdict:
        key = source or self.source, frozenset(off)
        if key not in self._by_passes:
            self._by_passes[key] = self._trial(*key)
        return self._by_passes[key]

    def is_proven(self, off: Iterable[str]) -> bool:
        return self.verdict(off).outcome == "proven"

    def proven(self, off: Iterable[str]) -> Candidate | None:
        """The result of a trial that was proven, which stays on disk. None if the tool does not give it again."""
        wanted = frozenset(off)
        if self.latest is None or self.latest[0] != wanted:
            self._trial(self.source, wanted)
        if self.latest is None or self.latest[0] != wanted:
            return None
        self._pinned.add(self.latest[1].path)
        return self.latest[1]

    def _trial(self, source: Path, off: frozenset[str]) -> Verdict:
        session, runner = self.session, self.runner
        self.count += 1
        session.announce(f"{runner.tool.name}, trial {self.count}" if off else runner.tool.name)
        path = session.new_path()
        seconds = min(runner.timeout, session.seconds_left() or runner.timeout)
        try:
            saved = runner.child.call(seconds, tools.run, runner.tool, source, off, path, session.external)
        except ChildFailed as failure:
            session.discard(path)
            session.seconds_left()
            return Verdict("hangs" if failure.kind == "hang" else "fails", f"{runner.tool.package}: {failure}")
        if isinstance(saved, str):
            return Verdict("wrong", f"The result is malformed: {saved}")
        return self._judged(path, tuple(saved.items()), off if source == self.source else None)

    def _judged(self, path: Path, digests: _Digests, off: frozenset[str] | None) -> Verdict:
        """`off` is None for a trial whose result is of no use but for its verdict."""
        known = self._by_files.get(digests)
        if known is not None and (known.outcome != "proven" or off is None):
            self.session.discard(path)
            return known
        if known and off is not None and self.latest and tuple(self.latest[1].result.right.digests.items()) == digests:
            self.session.discard(path)
            self.latest = off, self.latest[1]
            return known
        result = self.session.compare(self.baseline, path)
        outcome: Outcome = "wrong" if result.conclusion.code == "rejected" else "unproven"
        self._by_files[digests] = Verdict("proven" if result.proven else outcome, result.conclusion.detail)
        if off == frozenset():
            self.first = Candidate(path, result)
            self._pinned.add(path)
        if result.proven and off is not None:
            if self.latest and self.latest[1].path not in self._pinned:
                self.session.discard(self.latest[1].path)
            self.latest = off, Candidate(path, result)
        elif path not in self._pinned:
            self.session.discard(path)
        return self._by_files[digests]
