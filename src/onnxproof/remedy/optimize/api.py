"""`optimize`: a model and the names of tools in, a proven model out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onnxproof.child import Child
from onnxproof.errors import InputError
from onnxproof.files import StrPath
from onnxproof.model.load import Source, load_model
from onnxproof.output.writer import Writer
from onnxproof.remedy import protos
from onnxproof.remedy.optimize.blame import Blame, passes_to_blame
from onnxproof.remedy.optimize.tools import installed_tool
from onnxproof.remedy.optimize.trials import Runner, Trials
from onnxproof.remedy.repair.restore import restore
from onnxproof.remedy.session import Candidate, OutOfTime, Progress, ProvenOutput, Size, deadline_in, input_files
from onnxproof.result import Region, Result

TOOL_TIMEOUT = 600.0  # Seconds. Far more than any of the tools takes on a model that fits in memory.


@dataclass(frozen=True)
class ToolRun:
    """One tool of the pipeline."""

    tool: str
    version: str
    blamed: tuple[Blame, ...]
    restored: tuple[Region, ...]
    trials: int  # How often the tool ran.
    nodes: int  # Of the proven model after it.
    is_undone: bool = False  # Nothing that this tool or an earlier one did could be kept.


@dataclass(frozen=True)
class Optimization:
    """It is true only if a proven model was written."""

    detail: str  # What was proven, or why nothing was written.
    runs: tuple[ToolRun, ...]
    output: Path | None = None
    certificate: Path | None = None
    comparison: Result | None = None  # Of the model with the output.
    before: Size | None = None
    after: Size | None = None
    completed: bool = True  # False if the time limit ended the run. More passes than need be may then be off.

    @property
    def blamed(self) -> tuple[str, ...]:
        """The passes that were turned off, in the tools' own names."""
        return tuple(blame.name for run in self.runs for blame in run.blamed)

    @property
    def restored(self) -> tuple[Region, ...]:
        return tuple(region for run in self.runs for region in run.restored)

    def __bool__(self) -> bool:
        return self.output is not None


class _NoResult(Exception):
    pass


def optimize(
    model: Source,
    tools: str | Sequence[str],
    output: StrPath,
    *,
    certificate: StrPath | None = None,
    time_limit: float | None = None,
    tool_timeout: float = TOOL_TIMEOUT,
    progress: Progress | None = None,
    **options: Any,
) -> Optimization:
    """Runs the tools in turn, and writes the result only in a form that is proven equal to `model`.

    `options` are those of `compare`. Raises InputError for an unusable model, option or output, or a missing tool.
    """
    deadline = deadline_in(time_limit)
    pipeline = [installed_tool(name) for name in ([tools] if isinstance(tools, str) else tools)]
    if not pipeline:
        raise InputError("no tool is named")
    runs: list[ToolRun] = []
    with Writer(input_files(options, model)) as writer:
        place = ProvenOutput.reserve(writer, output, certificate)
        baseline = load_model(model)
        with place.session(options, deadline, progress, baseline) as session:
            # A tool reads only a copy, so that it cannot change the user's files, and need not know every format.
            source = session.save(protos.read_proto(model, baseline))
            for tool in pipeline:
                session.announce(tool.name)
                try:
                    with Child(session.folder) as child:
                        run, last = _proven_run(
                            Trials(session, Runner(session, child, tool, tool_timeout), model, source)
                        )
                except OutOfTime:
                    detail = f"The time limit was reached before a result of {tool.name} was proven."
                    return Optimization(detail, tuple(runs), completed=False)
                except _NoResult as reason:
                    return Optimization(str(reason), tuple(runs))
                runs.append(run)
                source = last.path
            return Optimization(
                last.result.conclusion.detail,
                tuple(runs),
                place.path,
                place.certificate,
                place.write(last),
                Size.of(baseline, model),
                Size.of(last.result.right, last.path),
                completed=all(blame.outcome != "untested" for run in runs for blame in run.blamed),
            )


def _proven_run(trials: Trials) -> tuple[ToolRun, Candidate]:
    runner = trials.runner

    def done(candidate: Candidate, blamed: Sequence[Blame] = (), **more: Any) -> tuple[ToolRun, Candidate]:
        facts = {"restored": (), "trials": trials.count, "nodes": len(candidate.result.right.graph.nodes), **more}
        return ToolRun(runner.tool.name, runner.version, tuple(blamed), **facts), candidate

    verdict = trials.verdict(())
    if verdict.outcome == "proven":
        assert trials.first is not None
        return done(trials.first)
    try:
        if found := passes_to_blame(trials):
            return done(found[1], found[0])
    except OutOfTime:
        if trials.latest is None:
            raise
        off, candidate = trials.latest
        reason = "The time limit ended the search."
        return done(candidate, [Blame(name, "untested", reason) for name in runner.passes if name in off])
    if trials.first is None:
        raise _NoResult(f"{runner.tool.name} gives no model, whichever passes are off. {verdict.detail}")
    repaired = restore(trials.session, trials.baseline, trials.first)
    if not repaired.candidate.result.proven:
        raise _NoResult(f"Not even a copy of the model is proven. {repaired.candidate.result.conclusion.detail}")
    return done(repaired.candidate, restored=repaired.regions, is_undone=repaired.is_baseline)
