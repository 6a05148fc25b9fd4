"""`reduce`: a rejected pair in, the files of a bug report out."""

from __future__ import annotations

import importlib.util
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal

from onnx import ModelProto

from onnxproof.child import Child
from onnxproof.errors import InputError
from onnxproof.files import StrPath
from onnxproof.model.load import Source, load_model
from onnxproof.output.kinds import Kind, head_matches
from onnxproof.output.models import stage_model
from onnxproof.output.witness import WITNESS, witness_bytes
from onnxproof.output.writer import Writer
from onnxproof.remedy import protos
from onnxproof.remedy.reduce.anonymise import anonymised
from onnxproof.remedy.reduce.cut import Cut, lift_constants
from onnxproof.remedy.reduce.runtime import Runtime, Shown
from onnxproof.remedy.reduce.search import Search, SmallPair
from onnxproof.remedy.session import OutOfTime, Progress, Session, deadline_in, input_files
from onnxproof.remedy.wiring import Wiring
from onnxproof.result import Conclusion, Result

_PRODUCER = "onnxproof reduce"
# The user names the folder and not its files, so only those of an earlier run are replaced.
_MODEL = Kind("a reduced model", head_matches(_PRODUCER.encode()))
_WITNESS = Kind(WITNESS.noun, WITNESS.is_own)
_SCRIPT = Kind("the script of a reduced pair", head_matches(f"^# Written by {_PRODUCER}".encode()))
FILES = {"left.onnx": _MODEL, "right.onnx": _MODEL, "witness.npz": _WITNESS, "reproduce.py": _SCRIPT}

Confirmation = Literal["clear", "slight", "none"]
_CONFIRMATIONS: dict[Shown, Confirmation] = {Shown.CLEAR: "clear", Shown.SLIGHT: "slight"}


@dataclass(frozen=True)
class Reduction:
    """It is true only if a pair was written."""

    detail: str  # What is wrong with the small pair, or why none was written.
    conclusion: Conclusion | None = None  # Of the pair that was given. None if the time ran out before.
    output: Path | None = None  # The folder.
    left_operators: tuple[str, ...] = ()  # Of the small pair.
    right_operators: tuple[str, ...] = ()
    nodes_before: tuple[int, int] = (0, 0)
    confirmation: Confirmation = "none"  # The difference that onnxruntime shows on the witness.
    kept: tuple[str, ...] = ()  # What `anonymise` could not replace.
    cut: Cut | None = None  # Where the small pair lies in the given one. None if it keeps the models' own inputs.
    completed: bool = True  # False if the time limit ended the run.

    def __bool__(self) -> bool:
        return self.output is not None


def reduce(
    left: Source,
    right: Source,
    output: StrPath,
    *,
    anonymise: bool = False,
    time_limit: float | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Reduction:
    """Writes a small pair with the fault of this one to the folder `output`, with a witness and a script.

    `options` are those of `compare`. Raises InputError for an unusable model, option or output.
    """
    deadline, folder = deadline_in(time_limit), Path(output)
    if importlib.util.find_spec("onnxruntime") is None:
        raise InputError("reduce needs onnxruntime: run `pip install onnxruntime`")
    with Writer(input_files(options, left, right)) as writer:
        for name, kind in FILES.items():
            writer.reserve(folder / name, kind)
        models = load_model(left), load_model(right)
        writer.protect_models(*models)
        session = Session(writer.draft_folder(folder / "left.onnx"), "model.onnx", options, deadline, progress)
        conclusion = None
        try:
            session.announce("comparing")
            result = session.compare(left, right)
            conclusion = result.conclusion
            if conclusion.code != "rejected":
                return Reduction(f"Only a rejected pair can be reduced. {conclusion.detail}", conclusion)
            with Child(session.folder) as child:
                search = _search(session, Runtime(session, child), result, left, right)
                pair, kept = search.smallest() or search.whole(), list[str]()
                cut = pair.cut
                if anonymise:
                    session.announce("anonymising")
                    if (found := anonymised(search, pair)) is None:
                        return Reduction("The small pair is not rejected once it is anonymised.", conclusion)
                    pair, kept = found
        except OutOfTime:
            return Reduction("The time limit was reached before a small pair was found.", conclusion, completed=False)
        operators = [tuple(node.op_type for node in one.graph.node) for one in (pair.left, pair.right)]
        _write(writer, folder, pair)
        return Reduction(
            (pair.result or result).conclusion.detail,
            conclusion,
            folder,
            operators[0],
            operators[1],
            (len(models[0].graph.nodes), len(models[1].graph.nodes)),
            _CONFIRMATIONS.get(pair.shown, "none"),
            tuple(kept),
            cut,
        )


def _search(session: Session, runtime: Runtime, result: Result, left: Source, right: Source) -> Search:
    ours, theirs = protos.read_proto(left, result.left), protos.read_proto(right, result.right)
    has_calls = bool(protos.inlinable_functions(ours) or protos.inlinable_functions(theirs))
    ours, theirs = plain(ours), plain(theirs)
    if has_calls:  # The regions must be those of the graphs that are cut.
        again = session.compare(*(session.save(protos.read_proto(one)) for one in (ours, theirs)))
        result = again if again.conclusion.code == "rejected" else result
    return Search(session, runtime, result, Wiring(ours), Wiring(theirs))


def plain(proto: ModelProto) -> ModelProto:
    """With each node on its own, and each constant an initializer. Takes `proto`."""
    protos.drop_stored_inputs(proto)
    proto = protos.inlined(proto)
    lift_constants(proto)
    return proto


def _write(writer: Writer, folder: Path, pair: SmallPair) -> None:
    for name, proto in ("left.onnx", pair.left), ("right.onnx", pair.right):
        proto.producer_name = _PRODUCER
        proto.ClearField("producer_version")
        stage_model(writer, folder / name, proto, external=protos.is_large(proto), kind=_MODEL)
    writer.file(folder / "witness.npz", witness_bytes(pair.witness), _WITNESS)
    writer.file(folder / "reproduce.py", files(__package__).joinpath("reproduce.py").read_bytes(), _SCRIPT)
