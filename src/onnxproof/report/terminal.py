"""The summary for a terminal, which fits one screen whatever the model, and the progress bar."""

from __future__ import annotations

import os
import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TextIO

from onnxproof.report import conversion, verdict
from onnxproof.report.groups import Group, group_regions
from onnxproof.report.text import clip

if TYPE_CHECKING:
    from rich.progress import Progress

    from onnxproof.report.document import Json
    from onnxproof.result import Written

ROWS = 23  # Of 24, with the prompt.
PATIENCE = 0.7  # Seconds of work before a progress bar is worth its import.
_MARGIN = 10  # Columns for the labels.
_SHOWN_WARNINGS = 2  # More would push the verdict off the screen.
_LONGEST_NAME = 40  # Half of a narrow screen.
_COLOURS = {
    "proven": "32",
    "faithful": "36",
    "passed": "32",
    "rejected": "31",
    "failed": "31",
    "error": "31",
    "label": "2",
}
_ASCII = str.maketrans({"→": "->", "×": "x", "…": "~", "·": "*", "−": "-", "≤": "<=", "≥": ">=", "≠": "!="})


class Screen(NamedTuple):
    width: int = 100
    colour: bool = False
    unicode: bool = True

    @classmethod
    def of(cls, stream: TextIO) -> Screen:
        unicode = (stream.encoding or "utf").lower().startswith("utf")
        if not stream.isatty():
            return cls(unicode=unicode)
        import shutil

        colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        return cls(min(max(shutil.get_terminal_size().columns, 60), 120), colour, unicode)

    def paint(self, text: str, meaning: str) -> str:
        """Whatever is neither good nor bad is yellow."""
        return f"\x1b[{_COLOURS.get(meaning, '33')}m{text}\x1b[0m" if self.colour else text

    def spell(self, text: str) -> str:
        """With plain signs for ours, on a console that may lack them."""
        return text if self.unicode else text.translate(_ASCII)

    def wrap(self, text: str, rows: int, indent: int = _MARGIN) -> list[str]:
        line = self.spell(clip(text))
        ending = " …" if self.unicode else " ..."
        return textwrap.wrap(line, self.width - indent, max_lines=rows, placeholder=ending, break_on_hyphens=False)


@dataclass
class _Section:
    label: str
    entries: list[list[str]]
    shown: int = ROWS
    whole: bool = True  # Whether to say how many entries are left out.

    def lines(self, screen: Screen) -> list[str]:
        lines = [line for entry in self.entries[: self.shown] for line in entry]
        if len(self.entries) > self.shown and self.whole:
            lines.append(f"and {len(self.entries) - self.shown:,} more, which a report lists")
        margins = [screen.paint(self.label.ljust(_MARGIN), "label"), *[" " * _MARGIN] * len(lines)]
        return [margin + line for margin, line in zip(margins, lines, strict=False)]


def summary_text(report: Json, written: Written, screen: Screen) -> str:
    """Leaves room for `warning_text`. Paths and commands are never cut, so that they can be copied."""
    conclusion = report["conclusion"]
    outcome = verdict.outcome(conclusion["code"])
    word = conclusion["code"].upper() if outcome != "undecided" else f"UNDECIDED ({conclusion['code']})"
    half = (screen.width - len(word) - 6) // 2
    left, right = (screen.spell(clip(label, half)) for label in verdict.model_labels(report))
    head = [f"{screen.paint(word, outcome)}  {left} vs {right}", *screen.wrap(conclusion["detail"], 3, 0), ""]

    groups = group_regions(report["regions"])
    problems = [_group(group, conclusion["detail"], screen) for group in groups if group.status != "proven"]
    changes = [_group(group, "", screen) for group in groups if group.status == "proven"]
    nodes = _Section("Graphs", [screen.wrap(verdict.tally(report), 2)])
    regions = _Section("Regions", problems or changes, 8)
    assumed = _Section("Assumes", [screen.wrap(text, 2) for text in report["assumptions"]])
    limits = [verdict.grade(report), "floats are taken as real numbers, so run-time rounding is not covered"]
    grade = _Section("Grade", [screen.wrap(text, 2) for text in limits] if outcome == "proven" else [])
    if outcome == "faithful":
        grade = _Section("Rounds", [screen.wrap(text, 2) for text in conversion.overview(report["conversion"])])
    advice = verdict.next_steps(report, written)
    steps = _Section("Next", [_step(step, screen) for step in advice], 5 if outcome == "rejected" else 2, whole=False)
    files = _Section("Report", [[clip(path)] for path in list(written.reports.values())[:1]])
    witness = _Section("Witness", [[clip(written.witness)]] if written.witness else [])
    explanation = " ".join((report["llm"]["final_explanation"] or "").split())
    account = _Section(
        "LLM says", [screen.wrap(f"(not evidence) {explanation}", 4)] if explanation else [], whole=False
    )
    sections = [nodes, regions, assumed, grade, account, witness, files, steps]

    def lines() -> list[str]:
        shown = head + [line for section in sections for line in section.lines(screen)]
        return shown + (_other_commands(advice[steps.shown :], screen) if steps.shown else [])

    room = ROWS - len(warning_text(report["warnings"], screen).splitlines())
    for section, least in (regions, 3), (account, 0), (assumed, 6), (steps, 1), (regions, 1), (assumed, 1), (steps, 0):
        while section.shown > least and sum(_rows(line, screen) for line in lines()) > room:
            section.shown -= 1
    return "\n".join(lines())


def warning_text(warnings: list[str], screen: Screen) -> str:
    lines = []
    for warning in warnings[:_SHOWN_WARNINGS]:
        first, *rest = screen.wrap(warning, 2) or [""]
        lines += [f"{screen.paint('warning:', 'warning')}  {first}", *(" " * _MARGIN + line for line in rest)]
    if len(warnings) > _SHOWN_WARNINGS:
        lines.append(f"{' ' * _MARGIN}and {len(warnings) - _SHOWN_WARNINGS:,} more, which a report lists")
    return "".join(f"{line}\n" for line in lines)


def _group(group: Group, already_said: str, screen: Screen) -> list[str]:
    indent = _MARGIN + len(group.status) + 2
    room = screen.width - indent
    fitting = (text for limit in range(room, 0, -4) if len(text := group.title(limit)) <= room)
    (title,) = screen.wrap(next(fitting, group.title(0)), 1, indent)
    lines = [f"{screen.paint(group.status, group.status)}  {title}"]
    if group.status == "proven":
        return lines
    details = group.first["proof_details"]
    notes = [(details["reason"], 2)] if details["reason"].casefold() not in already_said.casefold() else []
    if details["difference"]:
        name = clip(details["difference"]["value"], _LONGEST_NAME)  # So that there is room for the two values.
        notes.append((verdict.difference_text(details["difference"] | {"value": name}), 2))
    side = "right" if group.first["right_node_ids"] else "left"
    if nodes := group.first[f"{side}_node_ids"]:
        notes.append((f"{side} nodes: {', '.join(nodes[:20])}", 1))
    return lines + [f"  {line}" for text, rows in notes for line in screen.wrap(text, rows, _MARGIN + 2)]


def _step(step: verdict.Step, screen: Screen) -> list[str]:
    if step.command and len(step.text) + len(step.command) < screen.width - _MARGIN:
        return [f"{step.text} {clip(step.command)}"]
    return screen.wrap(step.text, 2) + ([f"  {clip(step.command, verdict.LONGEST_COMMAND)}"] if step.command else [])


def _other_commands(steps: list[verdict.Step], screen: Screen) -> list[str]:
    """Names the commands for which there is no room."""
    names = [" ".join(step.command.split()[:2]) for step in steps if step.command.startswith("onnxproof ")]
    return [" " * _MARGIN + line for line in screen.wrap(f"Also: {', '.join(names)}", 2)] if names else []


def _rows(line: str, screen: Screen) -> int:
    visible = len(line) - line.count("\x1b[0m") * len("\x1b[2m\x1b[0m")
    return max(1, -(-visible // screen.width))


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    """A callback of (phase, done, total) that draws on stderr, or None if that is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    bar: Progress | None = None
    due = time.monotonic() + PATIENCE

    def advance(phase: str, done: int, total: int) -> None:
        nonlocal bar, due
        if time.monotonic() < due:
            return
        bar = bar or _new_bar()
        bar.update(bar.task_ids[0], description=clip(phase, 40), completed=done, total=total or None)
        if bar.live.is_started:
            bar.refresh()
        else:
            stack.enter_context(bar)
        due = time.monotonic() + 0.1

    with ExitStack() as stack:
        yield advance


def _new_bar() -> Progress:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bar = Progress(
        *columns,
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        auto_refresh=False,  # No thread, since solver processes may be forked meanwhile.
        redirect_stdout=sys.stdout.isatty(),  # Lines printed meanwhile then go above the bar.
    )
    bar.add_task("", total=None)
    return bar
