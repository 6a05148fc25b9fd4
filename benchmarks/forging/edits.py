"""Edits to the steps of a certificate, as JSON. Each changes the list in place, and may find nothing to change."""

from __future__ import annotations

from collections.abc import Callable
from copy import deepcopy
from random import Random
from typing import Any

from onnxproof.kernel.axioms import AXIOMS
from onnxproof.kernel.rules import RULES

Step = dict[str, Any]
Edit = Callable[[Random, list[Step]], None]
EDITS: list[Edit] = []
_NUMBERS = ("0", "1", "-1", "2", "1/2", "1/100", "3", "40", "1000000000", "-1000000000")
_ALIKE = [("add", "mul", "max", "min"), ("div", "mod"), ("and", "or"), ("le", "eq")]


def _edit(function: Edit) -> Edit:
    EDITS.append(function)
    return function


def _of(key: str) -> Callable[[Callable[[Random, Step], None]], Edit]:
    """An edit of one step, among those in which this field is not empty."""

    def register(function: Callable[[Random, Step], None]) -> Edit:
        def edit(random: Random, steps: list[Step]) -> None:
            if chosen := [step for step in steps if step.get(key)]:
                function(random, random.choice(chosen))

        edit.__name__ = function.__name__
        return _edit(edit)

    return register


def _row(step: Step, *row: Any) -> int:
    step["terms"].append(list(row))
    return len(step["terms"]) - 1


@_edit
def drop_a_step(random: Random, steps: list[Step]) -> None:
    steps.pop(random.randrange(len(steps)))


@_edit
def move_a_step(random: Random, steps: list[Step]) -> None:
    steps.insert(random.randrange(len(steps)), steps.pop(random.randrange(len(steps))))


@_edit
def copy_a_step(random: Random, steps: list[Step]) -> None:
    steps.insert(random.randrange(len(steps) + 1), deepcopy(random.choice(steps)))


@_edit
def match_a_node(random: Random, steps: list[Step]) -> None:
    place = random.randrange(len(steps))
    right = steps[place].get("right", 0)
    match = {"step": "match", "right": right, "left": max(right + random.randint(-1, 2), 0)}
    steps[place : place + random.randint(0, 1)] = [match]


@_edit
def enter_a_node(random: Random, steps: list[Step]) -> None:
    """In place of a match, with the bare claim that the outputs are equal."""
    for place, step in enumerate(steps):
        if step["step"] == "match" and random.random() < 0.5:
            ids = [f"R{step['right']}.0", f"L{step['left']}.0"]
            equal = {"step": "equal", "later": ids[0], "earlier": ids[1], "view": None, "through": ids}
            proof = {"replacements": {}, "lemmas": [], "goals": [[], []], "terms": []}
            steps[place : place + 1] = [{"step": "enter", "right": step["right"]}, equal | proof]
            return


@_edit
def pair_other_values(random: Random, steps: list[Step]) -> None:
    if equalities := [step for step in steps if step["step"] == "equal"]:
        ids = [id for step in equalities for id in (step["later"], step["earlier"], *step["through"])]
        random.choice(equalities)[random.choice(["later", "earlier"])] = random.choice([*ids, "in0"])


@_of("through")
def unfold_less(random: Random, step: Step) -> None:
    step["through"].remove(random.choice(step["through"]))


@_of("through")
def claim_a_repeat(random: Random, step: Step) -> None:
    for key in ("replacements", "lemmas", "goals"):
        step.pop(key, None)
    step["repeats"] = True


@_of("states")
def change_the_invariant(random: Random, step: Step) -> None:
    if random.random() < 0.5:
        step["states"].remove(random.choice(step["states"]))
    else:
        random.choice(step["states"])[1] = random.randrange(2)


@_of("later")
def add_a_view(random: Random, step: Step) -> None:
    shape = [_row(step, "int", random.choice("1234")) for _ in range(random.randint(1, 3))]
    step["view"] = [shape, random.sample(range(len(shape)), len(shape)), random.sample(shape, len(shape))]


@_of("replacements")
def pad_a_replacement(random: Random, step: Step) -> None:
    """With terms that cancel, in the open or behind a function, to earn a wider allowance."""
    large = random.choice(["10000", "1000000000", str(2**80)])
    for use, row in step["replacements"].items():
        up, down = _row(step, "real", large), _row(step, "real", f"-{large}")
        padded = _row(step, "add", None, row, up)
        for function in random.choice([(), ("inv", "inv"), ("log", "exp")]):
            padded = _row(step, "apply", function, padded)
        if random.random() < 0.3:
            padded = _row(step, "max", None, padded, down)
        step["replacements"][use] = _row(step, "add", None, padded, down)


@_of("replacements")
def replace_another_use(random: Random, step: Step) -> None:
    use = random.choice(list(step["replacements"]))
    other = f"{random.choice('LR')}{random.randrange(3)}<{random.randrange(3)}"
    step["replacements"][other] = step["replacements"][use]
    if random.random() < 0.5:
        del step["replacements"][use]


@_of("terms")
def change_a_term(random: Random, step: Step) -> None:
    row = random.choice(step["terms"])
    if len(row) == 2 and row[0] in ("int", "real"):
        row[1] = random.choice(_NUMBERS)
    elif row[0] == "read":
        row[1] = random.choice([other[1] for other in step["terms"] if other[0] == "read"])
    elif group := next((ops for ops in _ALIKE if row[0] in ops), None):
        row[0] = random.choice(group)
    elif len(row) > 2:
        row[random.randrange(2, len(row))] = random.randrange(step["terms"].index(row))


@_of("lemmas")
def change_a_rule(random: Random, step: Step) -> None:
    lemma = random.choice(step["lemmas"])
    lemma["rule"] = random.choice([*RULES, "stored", "given"])
    lemma["name"] = random.choice(list(AXIOMS)) if lemma["rule"] == "axiom" else str(random.randrange(3))


@_of("lemmas")
def drop_a_variable(random: Random, step: Step) -> None:
    lemma = random.choice(step["lemmas"])
    if key := random.choice([key for key in ("variables", "bound", "onto") if lemma.get(key)] or [None]):
        moved = lemma[key].pop(random.randrange(len(lemma[key])))
        if random.random() < 0.5:
            lemma.setdefault(random.choice(["variables", "bound", "onto"]), []).append(moved)


@_of("goals")
def cite_a_contradiction(random: Random, step: Step) -> None:
    """A lemma that is false, or true only because its index has an empty range, cited by every goal."""
    false, nought = _row(step, "bool", False), _row(step, "int", "0")
    lemma = {"rule": random.choice(["solve", "stored", "unroll_index"]), "terms": [false]}
    values = []
    if random.random() < 0.7:
        index = _row(step, "var", "empty", nought)
        lemma["variables"], values = [index], [random.choice([nought, index])]
        if lemma["rule"] == "unroll_index":
            lemma["terms"].append(index)
            if random.random() < 0.5:
                lemma["variables"], values = [], []
    step["lemmas"].append(lemma)
    for citations in step["goals"]:
        citations.append([len(step["lemmas"]) - 1, *values])
