"""Builds the right model again, with the left model's nodes in the place of some regions."""

from __future__ import annotations

from collections.abc import Sequence

from onnx import ModelProto, NodeProto, ValueInfoProto, helper

from onnxproof.model.scopes import FreshNames
from onnxproof.remedy import partners
from onnxproof.remedy.layouts import Converter
from onnxproof.remedy.protos import all_graphs, subgraphs
from onnxproof.remedy.wiring import Stored, Wiring, all_names, empty_like, named_port, reads, renamed, store
from onnxproof.result import Boundary, Region, Result


def spliced(
    result: Result, left: Wiring, right: Wiring, regions: Sequence[Region], *, declarations: bool
) -> ModelProto:
    """`result` compares the two. With `declarations`, the inputs and outputs are declared as the left has them."""
    return _Splice(result, left, right, regions, declarations).model()


class _Splice:
    """Each exit of the regions is computed by the left's nodes, from the nearest values that the right still has."""

    def __init__(
        self, result: Result, left: Wiring, right: Wiring, regions: Sequence[Region], declarations: bool
    ) -> None:
        self.result, self.left, self.right, self.declarations = result, left, right, declarations
        self.restored = partners.places(result.left, left, (one for r in regions for one in r.left_node_ids))
        self.dropped = partners.places(result.right, right, (one for r in regions for one in r.right_node_ids))
        self.fresh = FreshNames([*all_names(right.proto.graph), *self._wanted_interface()])
        self.built = empty_like(right.proto)
        self._declare_inputs()
        self.converter = Converter(self.built, self.fresh)
        self.stored: dict[str, Stored] = dict(right.stored)
        self.copies: list[NodeProto] = []
        self.names: dict[str, str] = {}  # What each left value is called in the result.
        exits = (one for region in regions for one in partners.exits(region, left, right))
        usable = [one for one in exits if self.converter.can_convert(one)]
        self.exits = {one.right: one for one in usable if right.producer.get(one.right) in self.dropped}
        self.loose = self._loose_values(regions)
        self.operands = self._wrong_operands()
        self.outputs = {
            name: source
            for source in self._compared_outputs()
            for name in [partners.interface_name(result, source)]
            if name not in self.exits and (source in self.loose or name not in right.outputs)
        }
        self.sources = self._sources()

    def _wanted_interface(self) -> list[str]:
        return [partners.interface_name(self.result, name) for name in (*self.left.inputs, *self.left.outputs)]

    def _compared_outputs(self) -> list[str]:
        return list(self.result.configuration["outputs"] or self.left.outputs)

    def _declare_inputs(self) -> None:
        ports = dict(self.right.inputs)
        if self.declarations:
            for name, port in self.left.inputs.items():
                if (own := partners.interface_name(self.result, name)) in ports:
                    ports[own] = named_port(port, own)
        self.built.graph.input.extend(ports.values())

    def _loose_values(self, regions: Sequence[Region]) -> set[str]:
        """Left values at an exit with no right node to replace: the right model skips nodes, or reads a wrong value.

        What the right has there is also some other value, so each of its readers must be put right on its own.
        """
        exits = (one for region in regions for one in region.boundary_mapping if one.role == "exit")
        named = (name for one in exits if one.right not in self.exits for name in (one.left, one.right))
        loose = {name for name in named if name in self.left} - {one.left for one in self.exits.values()}
        removed = (one for region in self.result.regions if not region.right_node_ids for one in region.left_node_ids)
        for place in sorted(partners.places(self.result.left, self.left, removed)):
            if not loose.isdisjoint(self.left.reads[place]):  # Such as an Identity that was rightly removed.
                loose.update(self.left.nodes[place].output)
                self.restored.add(place)
        return loose

    def _wrong_operands(self) -> dict[int, dict[int, str]]:
        """By the place of a right node and the slot of its operand: the loose value that it should read."""
        result, found = self.result, dict[int, dict[int, str]]()
        left, right = ({node.id: node for node in model.graph.nodes} for model in (result.left, result.right))
        readers = [
            (right[pair.right_node_id], dict(enumerate(left[pair.left_node_id].inputs))) for pair in result.exact_pairs
        ]
        for region in result.regions:
            entries = {one.right: one.left for one in region.boundary_mapping if one.role == "entry"}
            for node in map(right.__getitem__, region.right_node_ids):
                readers.append((node, {slot: entries.get(name, "") for slot, name in enumerate(node.inputs)}))
        for node, wanted in readers:
            place = next((self.right.producer[name] for name in node.outputs if name in self.right.producer), None)
            slots = {slot: name for slot, name in wanted.items() if name in self.loose and slot < len(node.inputs)}
            if slots and place is not None and tuple(self.right.nodes[place].input[: len(node.inputs)]) == node.inputs:
                found[place] = slots
        return found

    def _sources(self) -> dict[str, tuple[int, Boundary]]:
        """For a left value, its partner, and the place of the last exit that the partner depends on."""
        last_exit: dict[str, int] = {}
        for place, node in enumerate(self.right.nodes):
            inherited = max((last_exit.get(name, -1) for name in self.right.reads[place]), default=-1)
            if place in self.operands:
                inherited = place
            last_exit.update((name, place if name in self.exits else inherited) for name in node.output)
        sources: dict[str, tuple[int, Boundary]] = {}
        for pair in partners.partners(self.result, self.left, self.right):
            is_kept = self.right.producer.get(pair.right) not in self.dropped and pair.right not in self.outputs
            is_computed = pair.left in self.left.producer and self.left.producer[pair.left] not in self.restored
            if is_kept and is_computed and self.converter.can_convert(pair):
                after = last_exit.get(pair.right, -1)
                if pair.left not in sources or (after < sources[pair.left][0] and pair.left not in self.loose):
                    sources[pair.left] = after, pair
        return sources

    def _computed(self, name: str, place: int) -> str:
        """The left value `name`, for the right node at `place`. Only earlier exits may feed it, or a cycle arises."""
        stop = {value for value, (after, _) in self.sources.items() if after < place}
        cone = self.left.cone([name], stop.union(self.names))
        for leaf in cone.leaves:
            if leaf not in self.names:
                self.names[leaf] = self._leaf(leaf)
        for node in (self.left.nodes[at] for at in cone.places):
            made = {output: self.fresh(output) for output in node.output if output}
            inner = {one: self.fresh(one) for graph in subgraphs(node) for one in all_names(graph)}
            self.copies.append(renamed(node, {**inner, **{one: self.names[one] for one in reads(node)}, **made}))
            for output, own in made.items():
                self.names.setdefault(output, own)
        return self.names[name]

    def _leaf(self, name: str) -> str:
        if name in self.left.producer:
            pair = self.sources[name][1]
            return self.converter.to_left(pair, pair.right)
        own = partners.interface_name(self.result, name)
        if name in self.left.inputs and any(port.name == own for port in self.built.graph.input):
            return own
        if name in self.left.stored:
            if self.right.stored.get(name) != self.left.stored[name] or name in self.right.inputs:
                self.stored[copy := self.fresh(name)] = self.left.stored[name]
                return copy
            return name
        self.built.graph.input.append(named_port(self.left.inputs[name], own))
        return own

    def model(self) -> ModelProto:
        values = {}  # By the right model's name: the value that takes its place.
        kept = [renamed(node, {}) for node in self.right.nodes]
        for place, node in enumerate(kept):
            for slot, source in self.operands.get(place, {}).items():
                node.input[slot] = self._computed(source, place)
            for name in filter(self.exits.__contains__, node.output):
                pair = self.exits[name]
                values[name] = self.converter.to_right(pair, self._computed(pair.left, place))
        values |= {name: self._computed(source, len(self.right.nodes)) for name, source in self.outputs.items()}
        ports = self._output_ports(values)
        nodes = self._connected(kept, values, {port.name for port in ports})
        self.stored |= {tensor.name: tensor for tensor in self.converter.constants}
        self._fill(nodes, ports, set(values))
        return self.built

    def _output_ports(self, replaced: dict[str, str]) -> list[ValueInfoProto]:
        ports = dict(self.right.outputs)
        if self.declarations and not self.result.configuration["outputs"]:
            ports.clear()
        for source in self._compared_outputs():
            name = partners.interface_name(self.result, source)
            if self.declarations or name in replaced:
                ports[name] = named_port(self.left.outputs[source], name)
        return list(ports.values())

    def _connected(self, right_nodes: list[NodeProto], values: dict[str, str], outputs: set[str]) -> list[NodeProto]:
        """All nodes, with each replaced value under the name that it had where that is possible."""
        displaced = {name: self.fresh(name) for name in values if name in self.right}
        self.stored = {displaced.get(name, name): tensor for name, tensor in self.stored.items()}
        kept = []
        for node in right_nodes:
            # Whatever read a wrong output was matched with the value as it is, so it goes on reading that.
            kept.append(renamed(node, {name: displaced[name] for name in self.outputs if name in displaced}))
            kept[-1].output[:] = [displaced.get(name, name) for name in node.output]
        added = [*self.copies, *self.converter.nodes]
        is_new = {name for node in added for name in node.output}
        aliases: dict[str, str] = {}
        for name, value in values.items():
            value = aliases.get(value, value)
            if value in is_new:
                aliases[value] = name
            elif name not in outputs:
                aliases[name] = value
            else:
                added.append(helper.make_node("Identity", [value], [name]))
        return [renamed(node, aliases) for node in (*kept, *added)]

    def _fill(self, nodes: list[NodeProto], ports: list[ValueInfoProto], replaced: set[str]) -> None:
        """Keeps what the outputs need. A value that only a dropped node made stays if a proven region reads it."""
        graph = self.built.graph
        everything = Wiring(helper.make_model(helper.make_graph(nodes, "", [], [])))
        cone = everything.cone(port.name for port in ports)
        graph.node.extend(everything.nodes[place] for place in cone.places)
        graph.output.extend(ports)
        taken = FreshNames([""])
        for node in graph.node:
            if node.name:  # onnxruntime refuses two nodes of one name.
                node.name = taken(node.name)
        needed = set(cone.leaves)
        if self.declarations:
            wanted = needed.union(self._wanted_interface())
            for port in [port for port in graph.input if port.name not in wanted]:
                graph.input.remove(port)
        needed.update(port.name for port in graph.input)
        for name, tensor in self.stored.items():
            if name in needed:
                store(graph, tensor, name)
        if not self.declarations:  # A stale declaration can keep a model from loading.
            present = needed.union(name for node in graph.node for name in node.output) - replaced
            graph.value_info.extend(port for port in self.right.proto.graph.value_info if port.name in present)
        self._import_what_is_used()

    def _import_what_is_used(self) -> None:
        left, built = self.left.proto, self.built
        built.ir_version = max(built.ir_version, left.ir_version)
        used = {node.domain for graph in all_graphs(built.graph) for node in graph.node} | {""}
        imported = {entry.domain for entry in built.opset_import}
        built.opset_import.extend(entry for entry in left.opset_import if entry.domain in used - imported)
        defined = {(one.domain, one.name, one.overload) for one in built.functions}
        built.functions.extend(one for one in left.functions if (one.domain, one.name, one.overload) not in defined)
