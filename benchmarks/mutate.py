"""Mutation testing of the kernel: removes one condition at a time, and expects a test to fail.

    python benchmarks/mutate.py               # Prints each mutant that survives, and exits 1 if one is not explained.
    python benchmarks/mutate.py ledger cuts   # Only in these modules.

A condition is an `if` that refuses, each alternative of its test, or a call that checks or records something.
No file is changed: a forked process compiles the mutant in place of the module. It runs only the tests that can notice
the mutant: those that reach the refusal, or make the call.
"""

from __future__ import annotations

import argparse
import ast
import importlib
import importlib.machinery
import importlib.util
import json
import os
import signal
import sys
import tempfile
import tomllib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
KERNEL = Path(importlib.util.find_spec("onnxproof").origin).parent / "kernel"
EXPLAINED = tomllib.loads((ROOT / "benchmarks" / "surviving_mutants.toml").read_text(encoding="utf-8"))
_CHECKS = ("check", "demand", "expect", "_independent", "keep_stored", "note_", "_require", "_feed", "admit", "show")
_CHECKS += ("confirm", "_confirm", "_rely_on", "_ask", "owe", "_show_as_given")
_SECONDS = 900


@dataclass(frozen=True)
class Mutant:
    module: str
    place: tuple[int, int, int, int]  # Of the expression that becomes False.
    text: str
    line: int  # A test that does not run this line cannot notice the mutant.


def _name(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


def _place(node: ast.expr) -> tuple[int, int, int, int]:
    return node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0


def _refuses(statement: ast.stmt) -> bool:
    is_call = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
    return isinstance(statement, ast.Raise) or (is_call and ".mismatches.append" in ast.unparse(statement.value.func))


def mutants(module: str) -> Iterator[Mutant]:
    for node in ast.walk(ast.parse((KERNEL / f"{module}.py").read_text(encoding="utf-8"))):
        removed, line = [], 0
        if isinstance(node, ast.If) and _refuses(node.body[-1]):
            is_choice = isinstance(node.test, ast.BoolOp) and isinstance(node.test.op, ast.Or)
            removed, line = node.test.values if is_choice else [node.test], node.body[-1].lineno
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call) and _name(node.value).startswith(_CHECKS):
            removed, line = [node.value], node.lineno
        yield from (Mutant(module, _place(part), ast.unparse(part), line) for part in removed)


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


def passes(tests: Iterable[str], prepare: Callable[[], list[Any]]) -> bool:
    """In a process of its own. `prepare` runs there first, and gives pytest's plugins."""
    import pytest

    if process := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(process, 0)[1]) == 0
    signal.alarm(_SECONDS)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.chdir(ROOT)
    options = ["-x", "-q", "--tb=no", "-p", "no:cacheprovider", "-p", "no:xdist"]
    os._exit(pytest.main([*options, *tests], plugins=prepare()))


class Tracer:
    """A plugin that writes down which tests run each line of the kernel. Those in which the line raises come first."""

    def __init__(self, path: Path) -> None:
        self._path, self._test, self._seen = path, "", defaultdict[str, dict[str, bool]](dict)

    def _trace(self, frame: Any, event: str, _: Any) -> Any:
        folder, name = os.path.split(frame.f_code.co_filename)
        if folder != str(KERNEL):
            return None
        tests = self._seen[f"{name}:{frame.f_lineno}"]
        tests[self._test] = tests.get(self._test, False) or event == "exception"
        return self._trace

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._test = nodeid.partition("[")[0]
        sys.settrace(self._trace)

    def pytest_sessionfinish(self) -> None:
        sys.settrace(None)
        ordered = {line: sorted(tests, key=lambda test: not tests[test]) for line, tests in self._seen.items()}
        self._path.write_text(json.dumps(ordered), encoding="utf-8")


def tests_by_line() -> dict[str, list[str]]:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "lines.json")
        if not passes(["tests/kernel"], lambda: [Tracer(path)]):
            sys.exit("the tests fail with no mutant")
        return json.loads(path.read_text(encoding="utf-8"))


def survives(mutant: Mutant, tests: list[str]) -> bool:
    return not tests or passes(tests, lambda: install(mutant) or [])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("modules", nargs="*", help="of onnxproof.kernel (default: all)")
    parser.add_argument("--only", default="", metavar="TEXT", help="mutants whose condition holds this text")
    args = parser.parse_args()
    for library in ("numpy", "onnx", "hypothesis", "pytest"):
        importlib.import_module(library)  # Once, and not in each process.
    tests = tests_by_line()
    modules = args.modules or sorted(path.stem for path in KERNEL.glob("*.py"))
    chosen = [mutant for module in modules for mutant in mutants(module) if args.only in mutant.text]
    explained = unexplained = 0
    for mutant in chosen:
        if survives(mutant, tests.get(f"{mutant.module}.py:{mutant.line}", [])):
            reason = EXPLAINED.get(mutant.module, {}).get(mutant.text)
            explained, unexplained = explained + bool(reason), unexplained + (not reason)
            print(f"{mutant.module}.py:{mutant.place[0]}: {mutant.text}: {reason or 'NOT EXPLAINED'}", flush=True)
    print(f"{len(chosen)} mutants, {explained} survive with an explanation, {unexplained} without")
    return int(unexplained > 0)


if __name__ == "__main__":
    sys.exit(main())
