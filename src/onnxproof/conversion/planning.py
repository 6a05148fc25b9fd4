"""Finds the plans under which to read a right model."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from math import prod

from onnxproof.algebra.elements import holds_all_of
from onnxproof.analysis.assumptions import MASKS_SATURATE, tidy
from onnxproof.conversion.clamps import first_clamps
from onnxproof.conversion.places import Places, Site, nodes_of
from onnxproof.conversion.weights import DISTINCTIVE, Choice, Pairing
from onnxproof.model.dtypes import DType
from onnxproof.model.graph import Node
from onnxproof.model.runtime.facts import Type
from onnxproof.model.scopes import all_graphs
from onnxproof.reading.flow import first_output
from onnxproof.reading.plan import FLOATS, Plan, Use
from onnxproof.reading.reading import Pair, Reading, types_of
from onnxproof.reading.rewrite import READERS, is_narrower, with_unique_names


@dataclass(frozen=True)
class Plans:
    """`honest` gives each constant a value that it rounds, or else leaves it as it is stored.

    `suspect` puts in what belongs there instead. If the models are equal under that, the constant is to blame.
    """

    honest: Plan
    suspect: Plan | None
    choices: Mapping[Use, Choice]

    @property
    def is_suspect_likelier(self) -> bool:
        """So many elements are not off by chance, nor right in another place by chance."""
        return any(c.expected and c.size >= DISTINCTIVE and not c.is_clamped for c in self.choices.values())


def find_plans(pair: Pair) -> Plans:
    graph = with_unique_names(pair.left.graph)
    left = Places(graph, types_of(graph), pair.claim.mapping)
    plan = Plan(_main_type(left))
    plan = replace(plan, kept=_own_quantisers(left, Places(pair.graph, pair.types, {})))
    plan = replace(plan, types=_read_types(pair, plan, left))
    draft = Reading(pair, plan)
    if draft.unread_nodes:
        return Plans(plan, None, {})
    right = Places(draft.model.graph, _rough_types(draft), {})
    choices = Pairing(pair, left, right, draft.builder.constants).choices()
    exact = {use: choice.fitting.typed() for use, choice in choices.items() if choice.fitting}
    honest = replace(plan, exact=exact, clamps=first_clamps(left, right, draft.builder.points))
    if MASKS_SATURATE in map(tidy, pair.claim.assume):
        for choice in choices.values():
            if choice.is_clamped and choice.expected and not any(map(_is_limit, choice.expected.sites)):
                choice.expected = None  # It may be a mask, and then need not round anything.
    expected = {use: choice.expected.typed() for use, choice in choices.items() if choice.expected}
    return Plans(honest, replace(honest, exact=exact | expected) if expected else None, choices)


def _is_limit(site: Site) -> bool:
    return site.node.op_type in ("Clip", "Min")


def _rough_types(draft: Reading) -> dict[str, Type]:
    """The right model's types tell floats from integers in its reading too, where only floats are new."""
    builder = draft.builder
    return {name: found for name, found in builder.types.items() if name not in builder.stand_for_reals}


def _main_type(left: Places) -> DType:
    """The float type of most of the left model's weights, or else of its inputs."""
    counts: Counter[DType] = Counter()
    for weight in left.weights.values():
        counts[weight.dtype] += prod(weight.shape)
    for port in (*left.graph.inputs, *left.graph.outputs):
        counts[port.dtype or DType.BOOL] += 8
    return max(FLOATS.values(), key=lambda dtype: (counts[dtype], dtype is DType.FLOAT32))


def _own_quantisers(left: Places, right: Places) -> frozenset[str]:
    """The right nodes that are the left's own: they have its stored scales, or serve such a node."""

    def key(places: Places, node: Node) -> Hashable:
        stored = (places.weights.get(name) for name in node.inputs)
        return node.operator, *(weight and weight.digest for weight in stored)

    own = [node for node in left.nodes if node.operator in READERS]
    if not own:
        return frozenset()
    keys = {key(left, node) for node in own}
    places = {(key(left, node), left.up[node.outputs[0]]) for node in own}
    surplus = Counter(key(right, node) for node in right.nodes if node.operator in READERS)
    surplus.subtract(key(left, node) for node in own)
    kept: set[str] = set()
    for node in right.nodes:
        if node.operator in READERS and key(right, node) in keys:
            if surplus[key(right, node)] <= 0 or (key(right, node), right.up[node.outputs[0]]) in places:
                kept.add(first_output(node))
    return frozenset(kept)


def _read_types(pair: Pair, plan: Plan, left: Places) -> dict[str, DType | None]:
    """Each Cast between floats is read as the identity, unless the left model converts at the same place."""

    def float_type(types: Mapping[str, Type], name: str) -> DType | None:
        return FLOATS.get(types[name].label or "")

    casts = [node for node in left.nodes if node.op_type in ("Cast", "CastLike")]
    own = [(node, float_type(left.types, node.inputs[0]), float_type(left.types, node.outputs[0])) for node in casts]
    own = [(node, source, target) for node, source, target in own if target and source is not target]
    is_mixed = any(source or target is not plan.wide for _, source, target in own)
    right = Places(Reading(pair, plan).model.graph, pair.types, {}) if is_mixed else None
    types: dict[str, DType | None] = {}
    for graph in list(all_graphs(pair.graph))[1:]:
        for port in (*graph.inputs, *graph.outputs):
            label = port.kind or (port.dtype.label if port.dtype else "")
            if any(name in label and is_narrower(dtype, plan.wide) for name, dtype in FLOATS.items()):
                types[port.name] = plan.wide
    partnered: set[str] = set()
    for node in nodes_of(pair.graph):
        if node.op_type not in ("Cast", "CastLike") or not (target := float_type(pair.types, node.outputs[0])):
            continue
        name, source = node.outputs[0], float_type(pair.types, node.inputs[0])
        offered = [(cast, to) for cast, of, to in own if to and bool(of) == bool(source) and holds_all_of(to, target)]
        partner = _partner(left, right, node, offered, partnered) if right else None
        if partner is not None:
            types[name] = partner
            partnered.add(name)
        elif source is not None:
            types[name] = None
        elif is_narrower(target, plan.wide):
            types[name] = plan.wide
    return types


def _partner(
    left: Places, right: Places, cast: Node, offered: list[tuple[Node, DType]], partnered: set[str]
) -> DType | None:
    """The type to which the left model converts where the right one has this Cast."""
    name = cast.outputs[0]
    namesakes = {node.id for node in right.nodes if node.op_type == "Cast"}
    depth = sum(node.outputs[0] in partnered for node in right.origin(cast.inputs[0])[1])
    for other, target in offered:
        if other.id in namesakes and not other.id.startswith("Cast_"):
            is_partner = other.id == cast.id
        else:
            before = left.origin(other.inputs[0])[1]
            changes = sum(
                n.op_type == "Cast" and left.types[n.inputs[0]].label != left.types[n.outputs[0]].label for n in before
            )
            is_partner = changes == depth and left.up[other.outputs[0]] == right.up.get(name)
            is_partner = is_partner and (other.inputs[0] in left.constant) == (cast.inputs[0] in right.constant)
        if is_partner:
            return target
    return None
