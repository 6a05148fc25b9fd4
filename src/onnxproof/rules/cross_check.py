"""Sets each region's `rule_id` and `cross_check`. No status and no conclusion is changed."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from onnxproof.errors import InputError, printable
from onnxproof.files import entry_points
from onnxproof.result import CrossCheck, Region, Result
from onnxproof.rules import eliminations, fusions
from onnxproof.rules.pairing import Pairing
from onnxproof.rules.pattern import Opinion, Rewrite, Rule

ENTRY_POINT_GROUP = "onnxproof.rules"
BUILT_IN = (
    fusions.matmul_add_to_gemm,
    eliminations.identity_elimination,
    eliminations.double_transpose_elimination,
    eliminations.transpose_elementwise_elimination,
    fusions.erf_gelu_fusion,
    fusions.conv_batchnorm_fusion,
)
# The operator without which a built-in rule cannot match. Trying each on all of a deep model's regions takes seconds.
_NEEDS = {
    fusions.matmul_add_to_gemm.check: "MatMul",
    eliminations.double_transpose_elimination.check: "Transpose",
    eliminations.transpose_elementwise_elimination.check: "Transpose",
    fusions.erf_gelu_fusion.check: "Erf",
    fusions.conv_batchnorm_fusion.check: "BatchNormalization",
}
_MOST_WARNINGS = 5  # One bug gives a conflict in every layer, and the other warnings must still be seen.


def all_rules(given: Rule | Sequence[Rule] = ()) -> list[Rule]:
    """A user's rules, those of installed packages, and the built-in ones."""
    rules = [given] if isinstance(given, Rule) else list(given)
    for entry in entry_points(ENTRY_POINT_GROUP):
        try:
            rules.append(entry.load())
        except Exception as error:
            raise InputError(printable(f"entry point {entry.name} of {ENTRY_POINT_GROUP}: {error!r}")) from None
    for found in rules:
        if not isinstance(found, Rule):
            raise InputError(printable(f"{found!r} is not a pattern rule: mark it with @onnxproof.rules.rule"))
    return [*rules, *BUILT_IN]


def cross_checked(result: Result, rules: Sequence[Rule]) -> Result:
    if not result.regions:
        return result
    pairing, regions = Pairing(result), []
    broken: dict[str, str] = {}
    for region in result.regions:
        found = list(_opinions(rules, pairing.rewrites(region), broken))
        # A rule that holds is reported before one that fails, so that no conflict is hidden.
        found.sort(key=lambda named: ("holds", "fails", None).index(named[1].verdict))
        rule_id, opinion = found[0] if found else (None, None)
        regions.append(replace(region, rule_id=rule_id, cross_check=_compare(region, opinion)))
        pairing.pass_through(region)
    conflicts = [
        f"CONFLICT in region {region.index}: the pattern rule {region.rule_id} accepts it, but it has a counterexample"
        for region in regions
        if region.cross_check and region.cross_check.outcome == "conflict"
    ]
    if len(conflicts) > _MOST_WARNINGS:
        conflicts[_MOST_WARNINGS:] = [f"CONFLICT in {len(conflicts) - _MOST_WARNINGS} more regions"]
    return replace(result, regions=tuple(regions), warnings=(*conflicts, *result.warnings, *broken.values()))


def _opinions(
    rules: Sequence[Rule], rewrites: Sequence[Rewrite], broken: dict[str, str]
) -> Iterator[tuple[str, Opinion]]:
    for rewrite in rewrites:
        operators = {node.op_type for node in rewrite.before.operators}
        for rule in rules:
            if rule.check in _NEEDS and _NEEDS[rule.check] not in operators:
                continue
            try:
                opinion = rule.opinion(rewrite)
            except Exception as error:  # A rule decides nothing, so its bug must not cost the verdict.
                broken.setdefault(rule.id, f"the pattern rule {rule.id} raised {error!r}, and gave no verdict")
            else:
                if opinion is not None:
                    yield rule.id, opinion


def _compare(region: Region, opinion: Opinion | None) -> CrossCheck:
    solver = {"proven": "the solver proves it", "rejected": "there is a counterexample"}.get(region.status)
    if opinion is None or opinion.verdict is None:
        said = f"The rule cannot tell whether {opinion.condition}" if opinion else "No pattern rule matches"
        return CrossCheck("solver-only" if solver else "neither", None, f"{said}; {solver or 'it is undecided'}.")
    holds = opinion.verdict == "holds"
    said = "All the rule's conditions hold" if holds else f"The rule fails, as it requires that {opinion.condition}"
    if solver is None:
        return CrossCheck("rule-only", opinion.verdict, f"{said}; the solver has no answer, so it is undecided.")
    if holds == (region.status == "proven"):
        return CrossCheck("agree", opinion.verdict, f"{said}, and {solver}.")
    return CrossCheck("conflict" if holds else "rule-too-strict", opinion.verdict, f"{said}, but {solver}.")
