"""Which uses of stored tensors a name in a policy stands for.

Exporters store equal tensors once. One gives the others their names back with Identity nodes; another drops them.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase

from onnxproof.assurance.architecture.flow import Flow, Operand, Value
from onnxproof.assurance.architecture.matching import Use
from onnxproof.assurance.discrepancy import Discrepancy
from onnxproof.assurance.tensors import is_uniform
from onnxproof.errors import quote

_MODULE_PATH = re.compile(r"[\w.]+\.[A-Za-z_]\w*")
_GENERATED = re.compile(r"onnx::.*|val_\d+|\d+")


def is_generated(name: str) -> bool:
    return bool(_GENERATED.fullmatch(name))


class Names:
    def __init__(self, reference: Flow, uses: Sequence[Use]) -> None:
        self.known = reference.stored_names
        self.uses = uses
        self._read = {operand.name for layer in reference.layers for operand in layer.operands.values()}
        self._readers: dict[str, list[Use]] = defaultdict(list)
        for use in uses:
            for name in self._names(use.before):
                self._readers[name].append(use)

    def _names(self, operand: Operand | None) -> list[str]:
        """An alias does not answer to the name of a tensor that some other layer reads under that name."""
        return [name for name in operand.names() if name == operand.name or name not in self._read] if operand else []

    def matching(self, pattern: str) -> list[str]:
        """A name that looks like a glob means itself, if the reference has it."""
        return [pattern] if pattern in self.known else sorted(n for n in self.known if fnmatchcase(n, pattern))

    def all_uses(self, names: Iterable[str]) -> list[Use]:
        return [use for name in names for use in self._readers.get(name, ())]

    def protected(self, pattern: str) -> list[Use]:
        """The uses that must not change. Where the reference has lost a name, the trained model supplies it."""

        def kept_the_name(use: Use) -> bool:
            return use.after is not None and (use.after.name == pattern or fnmatchcase(use.after.name, pattern))

        found = [use for use in self.uses if kept_the_name(use) and not self._has_own_name(use)]
        for name in self.matching(pattern):
            readers = self._readers.get(name, [])
            named = [use for use in readers if use.after and use.after.name == name]
            found += [use for use in readers if not (named and _is_mere_copy(use, named[0]))]
        return list(dict.fromkeys(found))

    def _has_own_name(self, use: Use) -> bool:
        return use.before is not None and len(self._readers[use.before.name]) == 1

    def swapped(self) -> Iterator[Discrepancy]:
        """Layers that look alike can trade places unseen, but for the names of their parameters."""
        pairs = [(use, use.before.name, use.after.name) for use in self.uses if use.before and use.after]
        now = [new for _, _, new in pairs]
        alone = {new for use, _, new in pairs if self._has_own_name(use)}
        for use, old, new in pairs:
            traded = old != new and old in alone and len(self._readers.get(new, ())) == 1 and self._has_own_name(use)
            if traded and _MODULE_PATH.fullmatch(old) and _MODULE_PATH.fullmatch(new) and now.count(new) == 1:
                message = f"{use.place} was {quote(old)} and is {quote(new)}, which belonged to another layer"
                yield Discrepancy("connection", message, use.place.nodes)

    def tied(self) -> Iterator[Discrepancy]:
        first_uses: dict[Value, Use] = {}
        for use in self.uses:
            if use.role and use.before and use.after:
                first = first_uses.setdefault(use.after.value, use)
                if _became_one(first, use):
                    both = f"{first.place} and {use.place}"
                    message = f"{both} had different tensors, and now share {quote(use.after.name)}"
                    yield Discrepancy("connection", message, (*first.place.nodes, *use.place.nodes))

    def untied(self) -> Iterator[str]:
        for name, readers in self._readers.items():
            first = readers[0].before
            copies = {use.after.value.weight.digest for use in readers if use.after and use.after.value.weight}
            if len(copies) > 1 and first and first.value.weight and not is_uniform(first.value.weight):
                yield f"{quote(name)} was shared by {len(readers)} layers, which now have different values"


def _is_mere_copy(use: Use, named: Use) -> bool:
    """Whether the reference shares the tensor here only because it started out equal to the named one."""
    if not (use.before and use.before.value.weight and use.after and named.after and use.role):
        return False
    if use.after.name == named.after.name:
        return False
    operators = [(u.place.before and u.place.before.operator, u.place.slot) for u in (use, named)]
    copied_layer = operators[0] == operators[1] and bool(_MODULE_PATH.fullmatch(use.after.name))
    return copied_layer or is_uniform(use.before.value.weight)


def _became_one(first: Use, second: Use) -> bool:
    """For two uses of one trained tensor: whether training cannot be what made them equal."""
    assert first.before and first.after and second.before and second.after
    one, other, shared = first.before.value.weight, second.before.value.weight, first.after.value.weight
    assert one and other and shared
    if one.digest != other.digest:
        return not is_uniform(shared)
    # Copied layers start out equal and then part. Zero biases that are added together get equal gradients, and do not.
    lost_a_name = first.before.name != second.before.name and first.after.name == second.after.name
    return lost_a_name and shared.digest != one.digest and not is_uniform(one)
