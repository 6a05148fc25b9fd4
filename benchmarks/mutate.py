"""Mutation testing of the kernel: removes one condition at a time, and expects a test to fail.

    python benchmarks/mutate.py               # Prints each mutant that survives, and exits 1 if one is not explained.
    python benchmarks/mutate.py ledger cuts   # Only in these modules.

A condition is an `if` that refuses, each alternative of its test, or a call that checks or records something.
No file is changed: a forked process compiles the mutant in place of the module.
"""

from __future__ import annotations

import argparse
import ast
import importlib
import importlib.machinery
import importlib.util
import os
import signal
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
KERNEL = Path(importlib.util.find_spec("onnxproof").origin).parent / "kernel"
EXPLAINED = tomllib.loads((ROOT / "benchmarks" / "surviving_mutants.toml").read_text(encoding="utf-8"))
_CHECKS = ("check", "demand", "expect", "_independent", "keep_stored", "note_", "_require", "_feed", "admit", "show")
_CHECKS += ("confirm", "_confirm", "_rely_on", "_ask", "owe", "_show_as_given")
# The tests that are likeliest to fail come first. All of tests/kernel follows.
_NEAREST = {
    "allowance": "rounding",
    "stored": "rounding",
    "ledger": "rounding",
    "lemmas": "rules",
    "proofs": "repeats",
    "interface": "claim",
    "kernel": "sealed",
}
_SECONDS = 900


@dataclass(frozen=True)
class Mutant:
    module: str
    place: tuple[int, int, int, int]  # Of the expression that becomes False.
    text: str


def _name(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


def _place(node: ast.expr) -> tuple[int, int, int, int]:
    return node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0


def _refuses(statement: ast.stmt) -> bool:
    is_call = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
    return isinstance(statement, ast.Raise) or (is_call and ".mismatches.append" in ast.unparse(statement.value.func))


def mutants(module: str) -> Iterator[Mutant]:
    for node in ast.walk(ast.parse((KERNEL / f"{module}.py").read_text(encoding="utf-8"))):
        removed = []
        if isinstance(node, ast.If) and _refuses(node.body[-1]):
            is_choice = isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.Or)
            removed = node.test.values if is_choice else [node.test]
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and _name(node.value).startswith(_CHECKS):
            removed = [node.value]
        yield from (Mutant(module, _place(part), ast.unparse(part)) for part in removed)


def install(mutant: Mutant) -> None:
    """From now on, importing the module gives the mutant."""

    class Remove(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> Any:
            if isinstance(node, ast.expr) and _place(node) == mutant.place:
                return ast.copy_location(ast.Constant(False), node)
            return self.generic_visit(node)

    get_code = importlib.machinery.SourceFileLoader.get_code

    def mutated(loader: Any, name: str) -> Any:
        if name != f"onnxproof.kernel.{mutant.module}":
            return get_code(loader, name)
        return compile(Remove().visit(ast.parse(loader.get_source(name))), loader.path, "exec")

    importlib.machinery.SourceFileLoader.get_code = mutated


def survives(mutant: Mutant | None, tests: list[Path]) -> bool:
    import pytest

    if process := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]) == 0
    signal.alarm(_SECONDS)
    silence = os.open(os.devnull, os.O_WRONLY)
    os.dup2(silence, 1)
    if mutant is not None:
        install(mutant)
    os._exit(pytest.main(["-x", "-q", "--tb=no", "-p", "no:cacheprovider", "-p", "no:xdist", *map(str, tests)]))


def tests_for(module: str) -> list[Path]:
    first = (f"test_{_NEAREST.get(module, module)}.py", "test_steps.py", "test_conditions.py")
    tests = sorted((ROOT / "tests" / "kernel").glob("test_*.py"))
    return sorted(tests, key=lambda path: first.index(path.name) if path.name in first else len(first))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("modules", nargs="*", help="of onnxproof.kernel (default: all)")
    parser.add_argument("--only", default="", metavar="TEXT", help="mutants whose condition holds this text")
    args = parser.parse_args()
    for library in ("numpy", "onnx", "hypothesis", "pytest"):
        importlib.import_module(library)  # Once, and not in each process.
    if not survives(None, tests_for("")):
        sys.exit("the tests fail with no mutant")
    modules = args.modules or sorted(path.stem for path in KERNEL.glob("*.py"))
    chosen = [mutant for module in modules for mutant in mutants(module) if args.only in mutant.text]
    explained = unexplained = 0
    for mutant in chosen:
        if survives(mutant, tests_for(mutant.module)):
            reason = EXPLAINED.get(mutant.module, {}).get(mutant.text)
            explained, unexplained = explained + bool(reason), unexplained + (not reason)
            print(f"{mutant.module}.py:{mutant.place[0]}: {mutant.text}: {reason or 'NOT EXPLAINED'}", flush=True)
    print(f"{len(chosen)} mutants, {explained} survive with an explanation, {unexplained} without")
    return int(unexplained > 0)


if __name__ == "__main__":
    sys.exit(main())
