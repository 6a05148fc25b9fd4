"""A comparison under `--faithful`: find a reading of the right model, and compare that with the left."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf, isclose, prod

from onnxproof.certificate.faithful import certify_faithful
from onnxproof.conversion.causes import offence_text
from onnxproof.conversion.clamps import other_clamps, without_idle_relus
from onnxproof.conversion.detection import unread_quantised
from onnxproof.conversion.overflow import warnings_of
from onnxproof.conversion.planning import Plans, find_plans
from onnxproof.conversion.positions import lost_positions
from onnxproof.conversion.summary import Fault, Translation, at_edges
from onnxproof.conversion.weights import Choice
from onnxproof.errors import InputError, counted, quote
from onnxproof.kernel.kernel import Kernel
from onnxproof.model.validity import new_misfits
from onnxproof.output.commands import claim_words, command_line
from onnxproof.pipeline.comparison import Comparison
from onnxproof.pipeline.conclude import Concluded, conclude, out_of_budget, rejected, sentence
from onnxproof.reading.reading import Pair, Reading, is_for_other_processors
from onnxproof.result import Conclusion, Difference, Region, Result
from onnxproof.smt.solver import OutOfTime

_FAULTS_NAMED = 2
_CLAMP_TRIALS = 4


@dataclass(frozen=True)
class _Attempt:
    """One reading, swept."""

    comparison: Comparison
    translation: Translation
    concluded: Concluded

    @property
    def reading(self) -> Reading:
        return self.translation.reading

    @property
    def kernel(self) -> Kernel:
        return self.concluded.sweep.kernel

    @property
    def open_regions(self) -> list[Region]:
        return [region for region in self.concluded.result.regions if region.status != "proven"]


def compare_faithfully(comparison: Comparison) -> Result | None:
    """None if the right model rounds nothing of its own, so that the plain claim is the one to prove."""
    # The faults of a reading are told from a whole sweep, and onnxruntime would only show that the conversion rounds.
    options = replace(comparison.options, locate_all=True, runtime_sources=None)
    try:
        return _compare(replace(comparison, options=options))
    except OutOfTime:
        return out_of_budget(comparison.left, comparison.right, options.budget.exceeded)


def _compare(comparison: Comparison) -> Result | None:
    tick = comparison.options.budget.check
    pair = Pair(comparison.left, comparison.right, comparison.claim, comparison.encodings.registry, tick)
    if misfits := [misfit for misfit in pair.misfits if not is_for_other_processors(misfit) and misfit.is_certain]:
        return Result(pair.left, pair.right, rejected(*(misfit.text for misfit in misfits[:_FAULTS_NAMED])))
    with comparison.stopwatch.phase("read"):
        plans = find_plans(pair)
        honest = Translation(Reading(pair, plans.honest), plans.choices, is_suspect=False)
        reading = honest.reading
        if reading.unread:
            return None if plans.honest.kept else _undecided(honest, None, reading.obligations()[0])
        if broken := [breach for breach in reading.breaches if breach.is_certain]:
            first = {breach.nodes: breach for breach in reversed(broken)}  # One for each place.
            faults = [Fault(one.text, one.nodes) for one in broken if first[one.nodes] is one]
            return _with_faults(honest, None, faults)
        if node := unread_quantised(pair.left, reading.model):
            return _undecided(honest, None, f"{node.op_type} {quote(node.id)} is quantised in a form that is not read")
        if plans.suspect is None and not _rounds_anything(reading):
            return None
        if ill_typed := [one for one in new_misfits(pair.left.graph, reading.model.graph) if one.is_certain]:
            cause = ill_typed[0].text.removeprefix("the right model ")
            return _undecided(honest, None, f"no reading of the right model's types was found: the one tried {cause}")
    attempt = suspect = None
    if plans.suspect is None or not plans.is_suspect_likelier:
        attempt = _with_best_clamps(comparison, honest)
        if not attempt.concluded.obligations:
            return _proven_reading(attempt)
    if plans.suspect is not None:
        suspect = _with_best_clamps(
            comparison, Translation(Reading(pair, plans.suspect), plans.choices, is_suspect=True)
        )
        if not suspect.concluded.obligations:
            return _proven_reading(suspect)
    attempt = attempt or _with_best_clamps(comparison, honest)
    if not attempt.concluded.obligations:
        return _proven_reading(attempt)
    for one in filter(None, (attempt, suspect)):
        blaming = _without_zero_ends(comparison, one)
        if faults := _weight_faults(blaming):
            return _with_faults(blaming.translation, blaming, faults)
        if (result := _with_lost_position(one)) is not None:
            return result
    return _unproven_reading(attempt, plans)


def _rounds_anything(reading: Reading) -> bool:
    is_rounded = any(found.worst or found.dtype.is_integral for found in reading.measures.values())
    return is_rounded or bool(reading.builder.points or reading.plan.types)


def _sweep(comparison: Comparison, translation: Translation) -> _Attempt:
    comparison = replace(comparison, right=replace(translation.reading.model, path=None))
    swept = comparison.sweep()
    if not swept.completed:
        raise OutOfTime
    with comparison.stopwatch.phase("conclude"):
        return _Attempt(comparison, translation, conclude(comparison, swept))


def _with_best_clamps(comparison: Comparison, translation: Translation) -> _Attempt:
    """Tries the next clamps for all open regions at once, and keeps them if fewer regions are then open."""
    best, rank = _sweep(comparison, translation), 0
    for _ in range(_CLAMP_TRIALS):
        listed = [other_clamps(best.translation, best.kernel, region) for region in best.open_regions]
        clamps = {name: ends for others in listed for one in others[rank : rank + 1] for name, ends in one.items()}
        if not clamps:
            break
        trial = _sweep(comparison, best.translation.with_clamps(clamps))
        closed = len(best.open_regions) - len(trial.open_regions)
        # Where one quantiser alone can take a limit of the left model, it does, whatever else is wrong there.
        # That does not go for a limit that other nodes have changed, which is only a guess until it is proven.
        direct = [other_clamps(best.translation, best.kernel, region, far=False) for region in best.open_regions]
        is_better = closed > 0 or (closed == 0 and listed == direct and all(len(others) <= 1 for others in listed))
        best, rank = (trial, 0) if is_better else (best, rank + 1)
    trial = best
    for _ in range(_CLAMP_TRIALS):  # Each may bring the next to light.
        if not (lifted := without_idle_relus(trial.translation, trial.open_regions)):
            break
        trial = _sweep(comparison, trial.translation.with_clamps(lifted))
        best = trial if len(trial.open_regions) < len(best.open_regions) else best
    return best


def _without_zero_ends(comparison: Comparison, attempt: _Attempt) -> _Attempt:
    """A sign that is cut off makes up for no weight, so it need not stand in the way of the proof that blames one."""
    reading = attempt.reading
    nodes = {reading.sources.get(id) for region in attempt.open_regions for id in region.right_node_ids}
    lifted = {point.name: (-inf, inf) for point in reading.builder.points if point.clamp and point.node in nodes}
    if not lifted or not any(found.offence for found in reading.measures.values()):
        return attempt
    return _sweep(comparison, attempt.translation.with_clamps(lifted))


def _proven_reading(attempt: _Attempt) -> Result:
    reading, translation, encodings = attempt.reading, attempt.translation, attempt.comparison.encodings
    if faults := _weight_faults(attempt):
        return _with_faults(translation, attempt, faults)
    if obligations := reading.obligations(attempt.kernel):
        return _with_sizes(attempt, obligations[0])
    result = _described(translation, attempt)
    assert result.conversion is not None
    certificate = certify_faithful(reading, attempt.kernel, encodings.digest, encodings.assumptions)
    constants, points = len(result.conversion.weights), len(result.conversion.points)
    detail = (
        f"It is the same network, with {counted(constants, 'correctly rounded constant')} and "
        f"{counted(points, 'rounding point')}. That does not say how accurate it is."
    )
    conclusion = Conclusion("faithful", "Faithful conversion", detail)
    return replace(result, conclusion=conclusion, certificate=certificate, grade=certificate.manifest["grade"])


def _with_sizes(attempt: _Attempt, obligation: str) -> Result:
    """The reading is proven, but a node on codes may not take all of its sizes."""
    limits: dict[tuple[str, str], int] = {}
    names = {axis: name for name, axis in reversed(list(attempt.kernel.baseline.declared.axes.items()))}
    unmet = attempt.reading.unmet(attempt.kernel)
    for condition in unmet:
        sizes = attempt.reading.sizes_of(condition, attempt.kernel) or ()
        free, fixed = [n for n in sizes if not n.is_const], prod(n.data for n in sizes if n.is_const)
        if sizes and not free and condition.is_certain:
            text = f"{quote(condition.node)} has an axis of {fixed:,} entries, but {condition.reason}"
            return _with_faults(attempt.translation, attempt, [Fault(text, [condition.node])])
        if not free or not fixed or condition.least == condition.most:
            limits["", ""] = 0
            continue
        for name in (names.get(size, "") for size in free):
            if condition.most is None:
                limits[name, ">="] = max(condition.least, limits.get((name, ">="), 0))
            else:
                most = int((condition.most // fixed) ** (1 / len(free)))
                limits[name, "<="] = min(most, limits.get((name, "<="), most))
    result = _undecided(attempt.translation, attempt, obligation)
    if (
        not limits
        or not all(name for name, _ in limits)
        or attempt.reading.breaches
        or len(attempt.reading.obligations(attempt.kernel)) > len(unmet)
    ):
        return result
    words = claim_words(assume=[f"{name} {relation} {end}" for (name, relation), end in limits.items()])
    return replace(result, suggestions=(command_line(words),))


def _weight_faults(attempt: _Attempt) -> list[Fault]:
    """The constants that are no rounding of their exact value.

    Only a whole proof shows that the plan's value is the exact one: a fold may be made up for anywhere else. What the
    model rounds at run time has its exact value in the model.
    """
    translation, result = attempt.translation, attempt.concluded.result
    faults = []
    for constant, found in attempt.reading.measures.items():
        if found.offence and not (attempt.concluded.obligations and constant.uses):
            choice, name = translation.choice(constant), translation.exact_name(constant)
            text = offence_text(constant, found, choice, f"the left's {quote(name)}" if name else "the exact tensor")
            index, exact, stored = found.offence.index, found.offence.exact, found.offence.stored
            left = [pair.left_node_id for pair in result.exact_pairs if pair.right_node_id in constant.nodes]
            faults.append(
                Fault(text, constant.nodes, Difference(constant.name, index, f"{exact:.7g}", f"{stored:.7g}"), left)
            )
    return faults


def _unproven_reading(attempt: _Attempt, plans: Plans) -> Result:
    from onnxproof.pipeline.unproven import diagnose, refute

    translation, comparison = attempt.translation, attempt.comparison
    # What is left of another precision is a Cast of integers, or the left model's own. It is no conversion.
    concluded = replace(attempt.concluded, precision_change=None)
    with comparison.stopwatch.phase("refute"):
        evidence = refute(comparison, concluded)
    with comparison.stopwatch.phase("diagnose"):
        found = diagnose(comparison, concluded, evidence)
    attempt = replace(attempt, concluded=replace(concluded, result=found))
    if attempt.reading.obligations():
        found = replace(found, suggestions=())
    if guess := _doubtful_guess(attempt, plans):
        regions = (replace(r, status="structural") if r.status == "rejected" else r for r in found.regions)
        found = replace(found, regions=tuple(regions), witness=None)
        attempt = replace(attempt, concluded=replace(concluded, result=found))
        return _undecided(translation, attempt, guess)
    result = replace(_described(translation, attempt), suggestions=found.suggestions)
    if any(point.kind == "input" for point in attempt.reading.builder.points):
        result = replace(result, witness=None)  # The two models take no input in common.
    for read, own in zip(found.regions, result.regions, strict=True):
        if own.status == "rejected" and own.proof_details.reason != read.proof_details.reason:
            return replace(result, conclusion=rejected(own.proof_details.reason))
    return result


def _with_lost_position(attempt: _Attempt) -> Result | None:
    """A rejection, if a narrow float changes a position, and the reading is proven for sizes at which it does not."""
    comparison, reading = attempt.comparison, attempt.reading
    lost = list(lost_positions(attempt.kernel, {id for region in attempt.open_regions for id in region.right_node_ids}))
    if not lost:
        return None
    assumed = tuple(dict.fromkeys(one.assumption for one in lost))
    claim = replace(comparison.claim, assume=(*comparison.claim.assume, *assumed))
    try:
        narrower = _sweep(replace(comparison, claim=claim), attempt.translation)
    except InputError:  # An axis has no name that an assumption could use.
        return None
    if narrower.concluded.obligations:
        return None
    faults = []
    for one in lost:
        node = reading.sources[one.cast.id]
        text = f"positions pass through {one.dtype.label} at {quote(node)}: "
        faults.append(
            Fault(text + f"once {one.axis} is {one.size:,}, it turns {one.exact} into {one.rounded:g}", [node])
        )
    result = _with_faults(attempt.translation, narrower, faults)
    suggestions = () if reading.obligations(narrower.kernel) else (command_line(claim_words(assume=assumed)),)
    return replace(result, assumptions=attempt.concluded.result.assumptions, suggestions=suggestions)


def _doubtful_guess(attempt: _Attempt, plans: Plans) -> str:
    """A choice of the search on which the verdict may rest. A counterexample would then refute only that choice."""
    translation, still_open = attempt.translation, attempt.open_regions
    if attempt.kernel.interface.mismatches:
        return ""
    values = {name for region in still_open for name in translation.values_of(region)}
    offending = {use for constant, found in attempt.reading.measures.items() if found.offence for use in constant.uses}
    for use, choice in plans.choices.items():
        is_unpaired = use in offending or not (choice.fitting or choice.is_plain or choice.is_clamped)
        if is_unpaired and (use[0] in values or not still_open):
            return f"no tensor of the left model was found that {quote(choice.constant.name)} rounds"
    blamed = [region for region in still_open if region.status == "rejected"]
    near = values.union(*(at_edges(attempt.kernel, region) for region in blamed))
    for use, choice in plans.choices.items():
        if blamed and use[0] in near and all(_is_within_rounding(region, choice) for region in blamed):
            return f"{quote(choice.constant.name)} may round a value that the left model computes, but none was found"
    others = [other_clamps(translation, attempt.kernel, region) for region in blamed]
    if others and all(others):
        node = next(point.node for point in attempt.reading.builder.points if point.name in others[0][0])
        return f"the quantiser {quote(node)} may stand for a limit of the left model, but no such reading was proven"
    return ""


def _is_within_rounding(region: Region, choice: Choice) -> bool:
    """Whether a region's sides differ by no more than a few roundings of a narrow float constant would explain."""
    difference, dtype = region.proof_details.difference, choice.constant.numbers().dtype
    if difference is None or not dtype.is_float:
        return False
    try:
        return isclose(float(difference.left), float(difference.right), rel_tol=2 * float(dtype.float_info.eps))
    except ValueError:  # They differ in a shape or a boolean.
        return False


def _described(translation: Translation, attempt: _Attempt | None) -> Result:
    """In the terms of the right model, with what it rounds. Without a sweep, there is no verdict yet."""
    reading, pair = translation.reading, translation.reading.pair
    if attempt is None:
        result = Result(pair.left, pair.right, Conclusion("unresolved", "Undecided", ""))
        result = replace(result, warnings=(*pair.left.warnings, *pair.right.warnings))
    else:
        result = replace(translation.translated(attempt.concluded.result, attempt.kernel), certificate=None)
    if reading.unread:
        return result
    elsewhere = [misfit.text for misfit in pair.misfits if is_for_other_processors(misfit)][:1]
    warnings = tuple(dict.fromkeys([*result.warnings, *warnings_of(reading), *elsewhere]))
    return replace(result, conversion=translation.conversion(attempt.kernel if attempt else None), warnings=warnings)


def _undecided(translation: Translation, attempt: _Attempt | None, reason: str) -> Result:
    return replace(_described(translation, attempt), conclusion=Conclusion("unresolved", "Undecided", sentence(reason)))


def _with_faults(translation: Translation, attempt: _Attempt | None, faults: Sequence[Fault]) -> Result:
    result = _described(translation, attempt)
    regions: list[Region] = [translation.region_of(f, len(result.regions) + n) for n, f in enumerate(faults)]
    blamed = {id for region in regions for id in region.right_node_ids}
    pairs = tuple(pair for pair in result.exact_pairs if pair.right_node_id not in blamed)
    more = [f"there {'is' if len(faults) == _FAULTS_NAMED + 1 else 'are'} {len(faults) - _FAULTS_NAMED:,} more"]
    texts = [*(fault.text for fault in faults[:_FAULTS_NAMED]), *(more if len(faults) > _FAULTS_NAMED else [])]
    return replace(result, conclusion=rejected(*texts), regions=(*result.regions, *regions), exact_pairs=pairs)
