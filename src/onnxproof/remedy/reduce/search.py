"""Proposes ever larger parts of a rejected pair, until one is rejected too."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from onnx import ModelProto

from onnxproof.errors import InputError
from onnxproof.remedy import partners, protos
from onnxproof.remedy.layouts import Converter, NoConversion
from onnxproof.remedy.reduce.cut import Cut, drop_unused_imports, left_model, right_model
from onnxproof.remedy.reduce.frontier import Frontier, NoCut
from onnxproof.remedy.reduce.runtime import Arrays, Runtime, Shown
from onnxproof.remedy.reduce.trace import Trace, agree, sample
from onnxproof.remedy.session import Session
from onnxproof.remedy.wiring import Wiring, empty_like, named_port, rename_values, store
from onnxproof.result import Boundary, Region, Result

# Each try runs two small models, and each that shows a difference is compared.
_MOST_REGIONS = 64
_MOST_EXITS = 16
_MOST_REWIRINGS = 2
_MOST_READERS = 3
_MOST_COMPARED = 8


@dataclass(frozen=True)
class SmallPair:
    left: ModelProto
    right: ModelProto
    witness: Arrays
    shown: Shown  # By onnxruntime, on the witness.
    cut: Cut | None = None  # None if the models keep their own inputs.
    is_one_sided: bool = False  # One of the models has no node of its own in the cut.
    result: Result | None = None

    @property
    def nodes(self) -> int:
        return len(self.left.graph.node) + len(self.right.graph.node)


class Search:
    """`result` rejects the pair of `left` and `right`."""

    def __init__(self, session: Session, runtime: Runtime, result: Result, left: Wiring, right: Wiring) -> None:
        self.session, self.runtime, self.result, self.left, self.right = session, runtime, result, left, right
        assumptions = result.configuration["assume"]
        ports = (*result.left.graph.inputs, *result.right.graph.inputs)
        axes = [size for port in ports for size in port.shape or () if isinstance(size, str)]
        self.assumed = [port.name for port in ports if any(_mentions(text, port.name) for text in assumptions)]
        general = [text for text in assumptions if not any(_mentions(text, name) for name in (*self.assumed, *axes))]
        # A part has names of its own, and the witness satisfies what was assumed of the old ones.
        self.options: dict[str, Any] = {"dims": {}, "assume": general, "mapping": {}, "outputs": ()}
        self.ordinary = sample(result.left, result.configuration["dims"])
        self.witness = result.witness.arrays if result.witness and result.witness.scope == "model" else None

    def smallest(self) -> SmallPair | None:
        for proposals in self._cuts(), self._output_cones():
            for pair in islice(proposals, _MOST_COMPARED):
                if found := self.rejected(pair):
                    return found
        return None

    def whole(self) -> SmallPair:
        """The pair as it is, but for the outputs that were not compared."""
        names = self.result.configuration["outputs"]
        return replace(self._with_outputs(names or list(self.left.outputs), prune=bool(names)), result=self.result)

    def rejected(self, pair: SmallPair) -> SmallPair | None:
        """With its comparison, whose witness it takes if that shows more."""
        try:
            paths = [
                protos.save(protos.read_proto(one), self.session.new_path(), external=False)
                for one in (pair.left, pair.right)
            ]
            result = self.session.compare(*paths, **self.options)
        except InputError:
            return None
        if result.conclusion.code != "rejected":
            return None
        if pair.shown < Shown.CLEAR and result.witness and result.witness.scope == "model":
            shown, _ = self.runtime.shown(pair.left, pair.right, result.witness.arrays)
            if shown >= pair.shown:
                pair = replace(pair, witness=result.witness.arrays, shown=shown)
        return replace(pair, result=result)

    def _cuts(self) -> Iterator[SmallPair]:
        rejected = [region for region in self.result.regions if region.status == "rejected"]
        if self.witness is None:
            yield from self._cuts_on(self.ordinary, Shown.NOTHING if rejected else Shown.CLEAR)
            return
        if len(rejected) > 1 and not self.assumed:  # Of several faults, one that any input shows matters most.
            yield from self._cuts_on(self.ordinary, Shown.CLEAR)
        yield from self._cuts_on(self.witness, Shown.SLIGHT)

    def _cuts_on(self, feeds: Arrays, least: Shown) -> Iterator[SmallPair]:
        self.session.announce("tracing")
        left = Trace.of(self.runtime, self.left, feeds)
        if left.failure is not None:
            return
        renamed_feeds = {partners.interface_name(self.result, name): array for name, array in feeds.items()}
        right = Trace.of(self.runtime, self.right, renamed_feeds)
        pairs = list(_convertible(partners.partners(self.result, self.left, self.right), left, right))
        still_open = [region for region in self.result.regions if region.status != "proven"]
        suspects = partners.places(self.result.right, self.right, (n for one in still_open for n in one.right_node_ids))
        regions = sorted(still_open, key=lambda region: region.status != "rejected")
        if right.failure is not None:  # What keeps a model from loading may lie in any region.
            regions += [region for region in self.result.regions if region.status == "proven"]
        faint = []
        for region in regions[:_MOST_REGIONS]:
            self.session.announce(f"cutting at region {region.index}")
            exits = self._differing_exits(region, left, right) or self._pairs_after(region, pairs)
            others = [pair for pair in pairs if pair not in exits]
            frontier = Frontier(left, right, others, suspects, self.assumed, self.session.seconds_left)
            found = [pair for exit in exits[:_MOST_EXITS] for pair in self._around(exit, frontier)]
            found.sort(key=lambda pair: (pair.is_one_sided, pair.nodes))
            yield from (pair for pair in found if pair.shown is Shown.CLEAR)
            if region.status == "rejected" or self.witness is not None:
                faint += [pair for pair in found if least <= pair.shown < Shown.CLEAR]
        yield from faint

    def _differing_exits(self, region: Region, left: Trace, right: Trace) -> list[Boundary]:
        listed = partners.exits(region, self.left, self.right)
        listed += [
            one for one in partners.skipped_exits(self.result, region, self.left, self.right) if one not in listed
        ]
        exits = list(_convertible(listed, left, right))
        if self.witness is None:  # The ordinary input need not show the fault.
            return exits
        return [one for one in exits if not _are_identical(left, right, one)] if len(exits) > 1 else exits

    def _pairs_after(self, region: Region, pairs: Sequence[Boundary]) -> list[Boundary]:
        """The nearest ones downstream, for a region that names no exit, as one with a badly converted weight."""
        tensors = (name for name, port in self.left.outputs.items() if port.type.HasField("tensor_type"))
        outputs = (Boundary("exit", name, partners.interface_name(self.result, name)) for name in tensors)
        paired = {pair.right: pair for pair in (*outputs, *pairs)}
        own = partners.places(self.result.right, self.right, region.right_node_ids)
        reached, found = set[str](), []
        for place, node in enumerate(self.right.nodes):
            if place in own or not reached.isdisjoint(self.right.reads[place]):
                is_last = place >= max(own)
                found += [paired[name] for name in node.output if is_last and name in paired]
                reached.update(name for name in node.output if not (is_last and name in paired))
        return found

    def _around(self, exit: Boundary, frontier: Frontier) -> list[SmallPair]:
        found = list(self._ending_at(exit, frontier))
        if found and all(pair.is_one_sided for pair in found):
            # A node was only added or dropped. With its reader, the pair shows where.
            for later in islice(frontier.next_pairs(exit), _MOST_READERS):
                found += self._ending_at(later, frontier)
        return found

    def _ending_at(self, exit: Boundary, frontier: Frontier) -> Iterator[SmallPair]:
        try:
            for cut, alike in islice(frontier.rewired_cuts(exit), _MOST_REWIRINGS):
                pair = self._built(cut, frontier)
                if pair.shown is Shown.CLEAR:
                    rest, _ = self.runtime.shown(pair.left, pair.right, alike)
                    if rest in (Shown.NOTHING, Shown.SLIGHT):
                        yield pair
            plain = frontier.plain_cut(exit)
            if self.result.configuration.get("faithful"):  # Values differ anyway, and folding would hide a rounding.
                yield self._built(plain, frontier)
                return
            tight, wider = self._built(frontier.tight_cut(plain), frontier), self._built(plain, frontier)
        except (NoCut, NoConversion):
            return
        yield tight
        if wider.nodes > tight.nodes:
            yield wider

    def _built(self, cut: Cut, frontier: Frontier) -> SmallPair:
        left, right = frontier.left, frontier.right
        ours, theirs = left_model(cut, left), right_model(cut, left, right)
        shown, failure = self.runtime.shown(ours, theirs, cut.feeds)
        if failure is not None and right.failure is None:  # The cut has broken it.
            shown = Shown.UNKNOWN
        is_one_sided = not (cut.left_cone(left).places and cut.right_cone(right).places)
        return SmallPair(ours, theirs, cut.feeds, shown, cut, is_one_sided)

    def _output_cones(self) -> Iterator[SmallPair]:
        names = self.result.configuration["outputs"] or self.left.outputs
        present = [name for name in names if partners.interface_name(self.result, name) in self.right.outputs]
        for name in sorted(present, key=lambda one: len(self.left.cone([one]).places))[:_MOST_REGIONS]:
            self.session.announce("trying single outputs")
            pair = self._with_outputs([name], prune=True)
            if pair.shown is not Shown.NOTHING or self.witness is None:
                yield pair

    def _with_outputs(self, names: Sequence[str], *, prune: bool) -> SmallPair:
        mapping = self.result.configuration["mapping"]
        if prune:
            left, right = _pruned(self.left, names), _pruned(self.right, [mapping.get(name, name) for name in names])
        else:
            left, right = protos.read_proto(self.left.proto), protos.read_proto(self.right.proto)
        rename_values(right.graph, {**mapping, **{theirs: ours for ours, theirs in mapping.items()}})
        feeds = self.ordinary if self.witness is None else self.witness
        return SmallPair(left, right, feeds, self.runtime.shown(left, right, feeds)[0])


def _mentions(assumption: str, name: str) -> bool:
    return re.search(rf"(?<!\w){re.escape(name)}(?!\w)", assumption) is not None


def _are_identical(left: Trace, right: Trace, pair: Boundary) -> bool:
    a, b = left.get(pair.left), right.get(pair.right)
    return a is not None and b is not None and agree(a, b) and a.tobytes() == b.tobytes()


def _convertible(pairs: Iterable[Boundary], left: Trace, right: Trace) -> Iterator[Boundary]:
    """Those of tensors, with the sizes of this run in their rearrangements."""
    converter = Converter(empty_like(right.wiring.proto), str)
    for pair in pairs:
        ours, theirs, way = left.get(pair.left), right.get(pair.right), pair.rearrangement
        if ours is None or (theirs is not None and (ours.dtype.kind == "f") != (theirs.dtype.kind == "f")):
            continue
        if (
            way is not None
            and theirs is not None
            and (len(way.left_shape), len(way.right_shape)) == (ours.ndim, theirs.ndim)
        ):
            sizes = dict(zip((*way.right_shape, *way.left_shape), (*theirs.shape, *ours.shape), strict=True))
            split, merged = (
                tuple(sizes.get(n, n) if isinstance(n, str) else n for n in one) for one in (way.split, way.merged)
            )
            way = replace(way, right_shape=theirs.shape, split=split, merged=merged, left_shape=ours.shape)
            pair = replace(pair, rearrangement=way)
        if converter.can_convert(pair):
            yield pair


def _pruned(wiring: Wiring, outputs: Sequence[str]) -> ModelProto:
    """With these outputs alone, and every input."""
    proto, cone = empty_like(wiring.proto), wiring.cone(outputs)
    graph = proto.graph
    graph.node.extend(wiring.nodes[place] for place in cone.places)
    graph.input.extend(wiring.inputs.values())
    graph.output.extend(named_port(wiring.outputs[name], name) for name in outputs)
    for name in dict.fromkeys([*cone.leaves, *wiring.inputs]):
        if name in wiring.stored:
            store(graph, wiring.stored[name], name)
    made = {name for node in graph.node for name in node.output}
    graph.value_info.extend(port for port in wiring.proto.graph.value_info if port.name in made)
    drop_unused_imports(proto)
    return proto
