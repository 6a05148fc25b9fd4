"""What a verdict means for the reader: what it rests on, and what to do next. Every format says it alike."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from onnxproof.errors import counted
from onnxproof.output.commands import claim_words, command_line
from onnxproof.report.document import STATUSES, Json

if TYPE_CHECKING:
    from onnxproof.result import Written

Outcome = Literal["proven", "faithful", "rejected", "undecided"]
LONGEST_COMMAND = 100_000  # Characters. A command that is cut is useless, so this is as much as a shell takes.


class Step(NamedTuple):
    text: str
    command: str = ""


def outcome(code: str) -> Outcome:
    if code in ("proven", "identical"):
        return "proven"
    if code == "faithful":
        return "faithful"
    return "rejected" if code == "rejected" else "undecided"


def exit_code(code: str, fail_on: str = "unproven") -> int:
    if outcome(code) == "rejected":
        return 0 if fail_on == "never" else 1
    return 3 if outcome(code) == "undecided" and fail_on == "unproven" else 0


def model_labels(report: Json) -> tuple[str, str]:
    """The models' names, or their paths where the names do not tell them apart."""
    left, right = report["left_model"], report["right_model"]
    if left["name"] == right["name"] and left["path"] and right["path"]:
        return left["path"], right["path"]
    return left["name"], right["name"]


def tally(report: Json) -> str:
    comparison = report["comparison"]
    counts = comparison["region_status_counts"]
    parts = [f"{comparison['exact_pair_count']:,} matched exactly"]
    if comparison["region_count"]:
        statuses = ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if counts[status])
        alike = counts["proven"] == comparison["region_count"]
        parts.append(counted(counts["proven"], "proven region") if alike else f"regions: {statuses}")
    if comparison["unmatched_left_count"] or comparison["unmatched_right_count"]:
        parts.append(f"{comparison['unmatched_left_count']:,} → {comparison['unmatched_right_count']:,} unmatched")
    return f"{report['left_model']['node_count']:,} → {report['right_model']['node_count']:,} nodes; {'; '.join(parts)}"


def grade(report: Json) -> str:
    roundings = [rounding for region in report["regions"] for rounding in region["proof_details"]["roundings"]]
    if report["grade"] == "exact":
        return "exact: no constant was taken as rounded"
    if not roundings:
        return str(report["grade"])
    worst = max(rounding["deviation"] or 0 for rounding in roundings)
    return f"{report['grade']}: {counted(len(roundings), 'constant')}, off by at most {worst:.3g} units of roundoff"


def grounds(report: Json) -> list[str]:
    """The evidence for the verdict and its limits, but for the assumptions."""
    lines = []
    match outcome(report["conclusion"]["code"]):
        case "proven":
            inputs = "that meets the assumptions" if report["assumptions"] else "on which the left model runs"
            lines.append(
                f"A certificate that the kernel accepted. It covers every size and every finite input {inputs}."
            )
            lines.append("Floats are real numbers: run-time rounding, overflow and the sign of zero are not covered.")
            lines.append(f"Grade {grade(report)}.")
        case "faithful":
            lines.append("A certificate that the kernel accepted: with nothing rounded, the two models are equal.")
            lines.append("Each low-precision constant is within its allowance of the value that it rounds.")
            lines.append("No output is bounded, and calibration is not judged. Measure the accuracy on your data.")
        case "rejected":
            scope = report["witness"]["scope"] if report["witness"] else None
            if scope == "model":
                lines.append("A counterexample: an input of the whole model, on which the right one differs or fails.")
            elif scope == "region":
                lines.append("A counterexample at a region's entries. No input of the whole model was found for it.")
            elif report["comparison"]["region_status_counts"]["rejected"]:
                lines.append("The cause that each rejected region gives.")
            else:
                lines.append("The mismatch that the verdict names.")
        case "undecided":
            lines.append("Neither a proof nor a counterexample was found. The models may still be equal, or not.")
    if any(region["status"] == "proven" and region["proof_details"]["relative"] for region in report["regions"]):
        lines.append("Regions after one that is not proven are proven only relative to it.")
    if not report["comparison"]["completed"]:
        lines.append("The time or memory limit ended the search, so this report is partial.")
    return lines


def next_steps(report: Json, written: Written) -> list[Step]:
    """The most useful first. Commands run from the folder in which the comparison ran."""
    steps = [Step("A narrower claim is proven. If it is enough, add:", flags) for flags in report["suggestions"]]
    paths = [report["left_model"]["path"], report["right_model"]["path"]]
    if report["conclusion"]["detail"].endswith("add --faithful."):
        steps.insert(0, Step("If the right model is a conversion, check that it is a correct one. Add:", "--faithful"))
    match outcome(report["conclusion"]["code"]):
        case "rejected" if report.get("conversion") and report["comparison"]["region_status_counts"]["rejected"]:
            steps.append(Step("Convert again with the blamed nodes excluded, or with their cause fixed."))
            if all(paths):
                steps += _remedies(report, *map(Path, paths))
        case "proven" | "faithful":
            if written.certificate and all(paths):
                words = ["onnxproof", "check", written.certificate, *map(Path, paths), *_claim_words(report)]
                steps.append(Step("Keep the certificate. Anyone can re-check it, with no search:", command_line(words)))
            elif written.certificate:
                steps.append(
                    Step("Keep the certificate with the two models, so that `onnxproof check` can confirm it.")
                )
            else:
                steps.append(Step("To keep a certificate that others can check, write the report to a file."))
        case "rejected":
            if report["witness"] and report["witness"]["scope"] == "model" and "json" in written.reports and all(paths):
                command = command_line(["onnxproof", "replay", written.reports["json"]])
                steps.append(Step("See the difference in onnxruntime:", command))
            if not report["comparison"]["region_status_counts"]["rejected"] and not report["witness"]:
                steps.append(
                    Step("Fix the right model. If it only renames an input or output, add:", "--map LEFT=RIGHT")
                )
            elif not all(paths):
                steps.append(Step("Turn off or fix the rewrite behind the rejected region, and compare again."))
            if all(paths):
                steps += _remedies(report, *map(Path, paths))
        case "undecided":
            steps += _ways_to_decide(report)
    return steps


def _remedies(report: Json, left: Path, right: Path) -> list[Step]:
    def command(*words: object) -> str:
        return command_line(["onnxproof", *words, *_claim_words(report)])

    reduction = Step("Make a bug report:", command("reduce", left, right, "--output", "reduced"))
    if report["comparison"]["configuration"].get("faithful"):  # The other two write only equivalent models.
        return [reduction]
    return [
        Step("Undo what is wrong:", command("repair", left, right, "--output", "repaired.onnx")),
        reduction,
        Step("Find the pass:", command("optimize", left, "--with", "TOOL", "--output", "proven.onnx")),
    ]


def _ways_to_decide(report: Json) -> list[Step]:
    steps = []
    if not report["comparison"]["completed"]:
        if "memory limit" in report["conclusion"]["detail"]:
            steps.append(Step("Allow more memory:", "--memory-limit MB"))
        else:
            steps.append(Step("Allow more time:", "--time-limit SECONDS"))
    reasons = [report["conclusion"]["detail"], *(region["proof_details"]["reason"] for region in report["regions"])]
    if any("no encoding" in reason for reason in reasons):
        steps.append(Step("Say what the unknown operator means:", "--encodings PATH"))
    elif any("limit" in reason or "does not cover" in reason for reason in reasons) and not report["suggestions"]:
        axes = [
            size for port in report["left_model"]["inputs"] for size in port["shape"] or () if isinstance(size, str)
        ]
        fixed = report["comparison"]["configuration"].get("dims") or {}
        if axis := next((axis for axis in axes if axis not in fixed), None):
            steps.append(Step("Try the sizes that you deploy, such as:", command_line(claim_words({axis: 1}))))
    if not any(report["comparison"]["configuration"].get(name) for name in ("use_runtime", "faithful")):
        steps.append(Step("Look for a difference by running both models in onnxruntime:", "--use-runtime"))
    return [*steps, Step("Until it is decided, test what is open by running both models.")]


def _claim_words(report: Json) -> list[str]:
    given = report["comparison"]["configuration"]
    names = "dims", "assume", "mapping", "outputs", "encodings", "faithful"
    return claim_words(**{name: given[name] for name in names if given.get(name)})


def difference_text(difference: Json) -> str:
    place = f"{difference['value']}[{', '.join(map(str, difference['index']))}]"
    return f"{place.removesuffix('[]')} is {difference['left']} on the left and {difference['right']} on the right"
