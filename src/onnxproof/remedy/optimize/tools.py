"""The optimizers that can be named, and running one in its own process."""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping, Set
from dataclasses import dataclass
from pathlib import Path

from onnxproof.errors import InputError, printable, quote
from onnxproof.model.load import load_model
from onnxproof.remedy import protos

_ADAPTERS = "onnxproof.remedy.optimize.adapters"


@dataclass(frozen=True)
class Tool:
    name: str
    package: str  # As it is installed and as it is imported.
    adapter: str  # A module.
    variant: str = ""


TOOLS = {
    tool.name: tool
    for tool in (
        Tool("onnxruntime", "onnxruntime", f"{_ADAPTERS}.ort", "extended"),
        Tool("onnxruntime:basic", "onnxruntime", f"{_ADAPTERS}.ort", "basic"),
        Tool("onnxruntime:extended", "onnxruntime", f"{_ADAPTERS}.ort", "extended"),
        Tool("onnxruntime:all", "onnxruntime", f"{_ADAPTERS}.ort", "all"),
        Tool("onnxsim", "onnxsim", f"{_ADAPTERS}.simplifier"),
        Tool("onnxslim", "onnxslim", f"{_ADAPTERS}.slim"),
        Tool("onnxoptimizer", "onnxoptimizer", f"{_ADAPTERS}.optimizer"),
        Tool("onnxscript", "onnxscript", f"{_ADAPTERS}.script"),
    )
}


def installed_tool(name: str) -> Tool:
    if name not in TOOLS:
        raise InputError(f"no such tool: {quote(name)}; there are {', '.join(TOOLS)}")
    tool = TOOLS[name]
    if importlib.util.find_spec(tool.package) is None:
        raise InputError(f"{tool.package} is not installed: run `pip install {tool.package}`")
    return tool


# The two functions below run in the tool's process.


def describe(tool: Tool) -> tuple[str, list[str]]:
    """Its version, and the passes that can be turned off."""
    adapter = importlib.import_module(tool.adapter)
    return str(adapter.VERSION), list(adapter.passes(tool.variant))


def run(tool: Tool, source: Path, off: Set[str], target: Path, external: bool) -> Mapping[str, str] | str:
    """Saves the tool's result, and returns the digests of its files. For a malformed one, returns what is wrong."""
    proto = importlib.import_module(tool.adapter).run(source, tool.variant, off)
    try:
        return dict(load_model(protos.save(proto, target, external=external)).digests)
    except InputError as error:
        _, is_malformed, cause = str(error).partition(
            f"{printable(target)}: not written, as the model would be malformed: "
        )
        if not is_malformed:
            raise
        return cause
