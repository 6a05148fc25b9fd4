"""`onnxproof check CERTIFICATE LEFT RIGHT`."""

from __future__ import annotations

import argparse
import json
import os
import time
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from onnxproof import __version__
from onnxproof.cli import options
from onnxproof.errors import InputError, counted, printable

if TYPE_CHECKING:
    from onnxproof.analysis.custom import LoadedEncodings
    from onnxproof.certificate.certificate import Certificate
    from onnxproof.certificate.check import SolverBackend
    from onnxproof.model.graph import Model
    from onnxproof.model.rewrite_file import RewriteFile

HELP = "Re-check a certificate against the two models, with no search."

SCHEMA_VERSION = 1
_EXIT_CODES = {"valid": 0, "refused": 1, "outdated": 3, "unconfirmed": 3}
_OUT_OF_TIME = "the time limit was reached"
_EPILOG = """\
examples:
  onnxproof check reports/a__vs__b.certificate a.onnx b.onnx
  onnxproof check reports/a__vs__b.certificate a.onnx b.onnx --dim batch=1     repeat the options of the claim
  onnxproof check reports/a__vs__b.certificate a.onnx b.onnx --solver cvc5 --proof-objects cpc
  onnxproof check fusion.certificate fusion.onnxtxt                            of `onnxproof rule`

exit codes: 0 valid, 1 refused, 2 bad usage or input, 3 from another release, or a limit was reached"""


@dataclass
class _Outcome:
    """What is printed. All but `status` and `reason` is filled in only for a valid certificate."""

    status: str
    reason: str = ""
    claim: str | None = None  # `equivalent`, or `faithful`.
    grade: str | None = None
    worst_deviation: float | None = None
    steps: int = 0
    queries: list[str] = field(default_factory=list)
    solver: str | None = None
    assumptions: list[str] = field(default_factory=list)
    trusted: list[str] = field(default_factory=list)
    proof_objects: str | None = None
    upgraded: str | None = None
    members: list[str] = field(default_factory=list)  # Of a family of rewrites.


class _Pair(NamedTuple):
    """Two models, and the certificate that is offered for them."""

    stored: Certificate
    left: Model
    right: Model
    rewrite: RewriteFile | None = None  # If the models come from one.

    @property
    def member(self) -> str | None:
        return self.rewrite.member if self.rewrite else None


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s CERTIFICATE LEFT RIGHT [options]"
    parser.epilog = _EPILOG
    parser.add_argument("certificate", metavar="CERTIFICATE", help="the folder that `diff` or `rule` wrote")
    parser.add_argument("left", metavar="LEFT", help="the baseline model; or, without RIGHT, the file of a rewrite")
    parser.add_argument("right", metavar="RIGHT", nargs="?", help="the model that should equal it")
    parser.add_argument(
        "--solver", choices=["z3", "cvc5"], help="which solver confirms the queries (default: z3; cvc5 is an extra)"
    )
    parser.add_argument("--proof-objects", type=Path, metavar="DIR", help="write cvc5's proof of each query there")
    parser.add_argument(
        "--upgrade",
        action="store_true",
        help="for a certificate of another release: prove its claim again, and write CERTIFICATE.upgraded",
    )
    parser.add_argument(
        "--time-limit", type=options.seconds_argument, metavar="SECONDS", help="then stop, and report it unconfirmed"
    )
    parser.add_argument("--json", action="store_true", help="print the outcome as one JSON object")
    options.add_claim_options(parser)
    options.add_faithful_option(parser)


def run(args: argparse.Namespace) -> int:
    from onnxproof.smt.process import Z3

    deadline = None if args.time_limit is None else time.monotonic() + args.time_limit
    uses_cvc5 = args.solver == "cvc5" or args.proof_objects
    if not uses_cvc5:
        Z3.start()  # It gets ready while the kernel and the models load.

    from onnxproof.certificate.check import Outdated
    from onnxproof.certificate.replay_solver import Unconfirmed
    from onnxproof.kernel.steps import Refused
    from onnxproof.smt.solver import OutOfTime

    if args.proof_objects and args.solver == "z3":
        raise InputError("--proof-objects writes the proofs of cvc5: use it with --solver cvc5")
    if args.proof_objects and os.path.exists(args.proof_objects) and not os.path.isdir(args.proof_objects):
        raise InputError(f"{printable(args.proof_objects)}: cannot be written: it is a file, not a folder")
    try:
        outcome = _check_with_cvc5(args, deadline) if uses_cvc5 else _check_with_z3(args, deadline)
    except Refused as refusal:
        outcome = _Outcome("refused", str(refusal))
    except Unconfirmed as cause:
        outcome = _Outcome("unconfirmed", str(cause))
    except OutOfTime:
        outcome = _Outcome("unconfirmed", _OUT_OF_TIME)
    except Outdated as cause:
        outcome = _Outcome("outdated", str(cause))
    if args.json:
        print(json.dumps({"schema_version": SCHEMA_VERSION, **asdict(outcome)}, indent=2))
    else:
        print("\n".join(map(printable, _lines(outcome, args))))
    return _EXIT_CODES[outcome.status]


def _check(args: argparse.Namespace, judge: SolverBackend) -> _Outcome:
    import numpy

    from onnxproof.analysis.custom import load_registry
    from onnxproof.certificate.check import other_writer

    pairs, encodings = _pairs(args), load_registry(args.encodings)
    judge = replace(judge, ask=cache(judge.ask))  # The members of a family share most of their queries.
    certificates = [_checked(pair, args, encodings, judge) for pair in pairs]
    outcome = _Outcome("valid", solver=judge.name)
    if writer := next(filter(None, (other_writer(pair.stored, encodings) for pair in pairs)), None):
        outcome.reason = f"written by {writer}"
        outcome.upgraded = str(_write_beside(pairs, certificates, args.certificate)) if args.upgrade else None
    manifests = [certificate.manifest for certificate in certificates]
    outcome.claim = "faithful" if any("faithful" in manifest for manifest in manifests) else "equivalent"
    outcome.grade = next((manifest["grade"] for manifest in manifests if manifest["grade"] != "exact"), "exact")
    outcome.assumptions = list(dict.fromkeys(text for manifest in manifests for text in manifest["assumptions"]))
    deviations = [one.worst_deviation for one in certificates if one.worst_deviation is not None]
    outcome.worst_deviation = max(deviations, default=None)
    outcome.steps = sum(len(certificate.steps) for certificate in certificates)
    outcome.queries = list(dict.fromkeys(name for certificate in certificates for name in certificate.queries))
    outcome.members = [pair.member for pair in pairs if pair.member is not None]
    used = {name for manifest in manifests for name in manifest["encodings"]["used"]}
    outcome.trusted = [
        f"the model reader, algebra, analysis and kernel of onnxproof {__version__}, with its axioms",
        f"the encodings of {counted(len(used), 'operator')} (SHA-256 of all: {encodings.digest[:16]})",
        f"numpy {numpy.__version__}, for facts about stored constants",
        judge.name,
    ]
    if outcome.claim == "faithful":
        outcome.trusted.insert(1, "its reading of a converted model, and the rules of that claim")
    if undecided := sum(certificate.undecided for certificate in certificates):
        outcome.trusted.append(f"the algebra alone, for {counted(undecided, 'simplification')} that no query confirms")
    return outcome


def _checked(pair: _Pair, args: argparse.Namespace, encodings: LoadedEncodings, judge: SolverBackend) -> Certificate:
    """The pair's certificate as this kernel writes it. Raises unless it is valid."""
    from onnxproof.analysis.assumptions import Claim
    from onnxproof.certificate.check import Outdated, check
    from onnxproof.certificate.replay_solver import Unconfirmed
    from onnxproof.kernel.steps import Refused

    settings = options.claim_options(args)
    del settings["encodings"]
    if pair.rewrite:
        settings["assume"] += pair.rewrite.assume
    claim = Claim(**settings)
    try:
        try:
            return check(pair.stored, pair.left, pair.right, claim, encodings, judge, faithful=args.faithful)
        except Outdated:
            if not args.upgrade:
                raise
            return check(
                _prove_again(pair, args, judge), pair.left, pair.right, claim, encodings, judge, faithful=args.faithful
            )
    except (Refused, Outdated, Unconfirmed) as cause:
        if pair.member is not None:
            cause.args = (f"the member {pair.member}: {cause}",)
        raise


def _check_with_z3(args: argparse.Namespace, deadline: float | None) -> _Outcome:
    from onnxproof.certificate.check import SolverBackend, z3_answers
    from onnxproof.smt.solver import z3_name

    return _check(args, SolverBackend(z3_name(), z3_answers(deadline), deadline))


def _check_with_cvc5(args: argparse.Namespace, deadline: float | None) -> _Outcome:
    from onnxproof.certificate.check import SolverBackend
    from onnxproof.smt.second_solver import ask_cvc5, cvc5_version
    from onnxproof.smt.solver import query_name

    name, folder = f"cvc5 {cvc5_version()}", args.proof_objects
    proofs: dict[str, str] = {}

    def ask(text: str) -> str:
        reply = ask_cvc5(text, with_proof=folder is not None)
        proofs[query_name(text)] = reply.proof
        return reply.answer

    outcome = _check(args, SolverBackend(name, ask, deadline))
    if folder is not None:
        from onnxproof.output.kinds import PROOF_OBJECT
        from onnxproof.output.writer import Writer

        with Writer(filter(None, [args.left, args.right, *args.encodings])) as writer:
            for query in outcome.queries:
                writer.file((folder / query).with_suffix(".cpc"), proofs[query].encode(), PROOF_OBJECT)
        outcome.proof_objects = str(folder)
    return outcome


def _pairs(args: argparse.Namespace) -> list[_Pair]:
    from onnxproof.certificate.manifest import read_certificate
    from onnxproof.model.load import load_model

    if args.right is None:
        return _rewrites(args)
    stored = read_certificate(args.certificate)
    left, right = load_model(args.left), load_model(args.right)
    for model in (left, right):
        model.prefetch()
    return [_Pair(stored, left, right)]


def _rewrites(args: argparse.Namespace) -> list[_Pair]:
    from onnxproof.certificate.family import read_family
    from onnxproof.certificate.manifest import read_certificate
    from onnxproof.kernel.steps import Refused
    from onnxproof.model.rewrite_file import read_rewrites

    try:
        rewrites = read_rewrites(args.left)
    except InputError as error:
        raise InputError(f"RIGHT is missing, and LEFT is not a rewrite: {error}") from None
    if rewrites[0].member is None:
        certificates = [read_certificate(args.certificate)]
    else:
        stored = read_family(args.certificate)
        # The file says what the members are. A certificate that leaves one out proves less than the file claims.
        if [name for name, _ in stored] != [rewrite.member for rewrite in rewrites]:
            raise Refused("the certificate does not list the members that the file states")
        certificates = [certificate for _, certificate in stored]
    return [_Pair(found, one.left, one.right, one) for found, one in zip(certificates, rewrites, strict=True)]


def _prove_again(pair: _Pair, args: argparse.Namespace, judge: SolverBackend) -> Certificate:
    """The one place where `check` runs the search. What it finds is checked like any other certificate."""
    from onnxproof.certificate.check import Outdated, require_unsat
    from onnxproof.kernel.steps import Refused
    from onnxproof.pipeline.compare import compare
    from onnxproof.pipeline.rewrites import prove_rewrite

    require_unsat(pair.stored, judge)
    settings = options.claim_options(args) | {"faithful": args.faithful}
    if judge.deadline is not None:
        settings["time_limit"] = max(judge.deadline - time.monotonic(), 1e-9)
    result = prove_rewrite(pair.rewrite, **settings) if pair.rewrite else compare(args.left, args.right, **settings)
    if result.certificate is None:
        failure = Refused if result.conclusion.code == "rejected" else Outdated
        raise failure(f"the stored queries hold, but this release does not prove the claim: {result.conclusion.detail}")
    return result.certificate


def _write_beside(pairs: list[_Pair], certificates: list[Certificate], stored: str) -> Path:
    from onnxproof.certificate.manifest import certificate_folder
    from onnxproof.cli.rule import certificate_files
    from onnxproof.output.writer import Writer

    rewrites = [pair.rewrite for pair in pairs if pair.rewrite]
    folder = Path(os.path.abspath(certificate_folder(stored)) + ".upgraded")
    with Writer() as writer:
        writer.certificate(folder, certificate_files(rewrites, certificates) if rewrites else certificates[0].files())
    return folder


def _lines(outcome: _Outcome, args: argparse.Namespace) -> list[str]:
    if outcome.status != "valid":
        lines = [f"{outcome.status.capitalize()}: {outcome.reason}"]
        if outcome.status == "outdated" and not args.upgrade:
            lines.append("Add --upgrade to solve its stored queries and prove its claim with this release.")
        if outcome.status == "unconfirmed":
            remedy = "a longer --time-limit" if outcome.reason == _OUT_OF_TIME else "the other --solver"
            lines.append(f"That refutes nothing. Try {remedy}.")
        return lines
    claim = f"the rewrite {args.left} holds" if args.right is None else f"{args.right} computes what {args.left} does"
    if outcome.members:
        claim += f" for each of its {counted(len(outcome.members), 'member')}"
    conversion = f"{args.right} is a faithful conversion of {args.left}: "
    conversion += "with its rounding points read as exact, it is the same network"
    worst = outcome.worst_deviation
    rounding = "" if worst is None else f" (the worst constant is off by {worst:.2g} units of roundoff)"
    lines = [
        f"Valid: {conversion if outcome.claim == 'faithful' else f'{claim}, over the real numbers'}.",
        f"Grade: {outcome.grade}{rounding}. Steps replayed: {outcome.steps:,}. "
        f"Queries: {len(outcome.queries):,}, each `unsat` for {outcome.solver}.",
        "Assumed:" if outcome.assumptions else "Assumed: nothing.",
        *(f"  {line}" for line in outcome.assumptions),
        "Trusted:",
        *(f"  {line}" for line in outcome.trusted),
    ]
    if outcome.reason:
        lines.append(f"The certificate was {outcome.reason}.")
    if outcome.upgraded:
        lines.append(f"Upgraded certificate: {outcome.upgraded}")
    elif args.upgrade:
        lines.append("The certificate is from this release, so there is nothing to upgrade.")
    if outcome.proof_objects:
        lines.append(f"Proof objects: {outcome.proof_objects}" if outcome.queries else "No query, so no proof object.")
    return lines
