"""What a comparison found, as plain data. Reports are written from this alone."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from pathlib import Path

    from numpy.typing import NDArray

    from onnxproof.certificate.certificate import Certificate
    from onnxproof.identity import RegionEquation
    from onnxproof.model.graph import Model

Status = Literal["proven", "structural", "rejected", "unresolved"]
Code = Literal["identical", "proven", "faithful", "structural", "rejected", "unresolved"]
Grade = Literal["exact", "rounded-constants"]


@dataclass(frozen=True)
class Conclusion:
    code: Code
    label: str
    detail: str


@dataclass(frozen=True)
class ExactPair:
    left_node_id: str
    right_node_id: str
    match_reason: str


@dataclass(frozen=True)
class Rounding:
    """A stored constant that stands for the exact value which it rounds."""

    side: Literal["left", "right"]
    node_id: str
    constant: str  # The value's or the attribute's name.
    expression: str
    deviation: float  # The largest difference, in units of roundoff of the terms' magnitude.
    absolute: float


@dataclass(frozen=True)
class Difference:
    """The first element at which the two sides were seen to differ."""

    value: str
    index: tuple[int, ...]
    left: str
    right: str


@dataclass(frozen=True)
class ProofDetails:
    reason: str = ""  # Why it is not proven, or what is wrong, in plain words. Empty for a proven region.
    identities: tuple[str, ...] = ()  # What was to be shown, in readable algebra.
    side_conditions: tuple[str, ...] = ()  # The right nodes' run conditions.
    roundings: tuple[Rounding, ...] = ()
    queries: tuple[str, ...] = ()  # File names in the certificate.
    unrolled: bool = False
    relative: bool = False  # Proven only given an earlier region that is not.
    difference: Difference | None = None
    without_query: str = ""  # Why a proven region has no query.


@dataclass(frozen=True)
class CrossCheck:
    """A pattern rule's verdict beside the solver's."""

    outcome: Literal["agree", "rule-too-strict", "solver-only", "rule-only", "conflict", "neither"]
    rule_verdict: Literal["holds", "fails"] | None
    detail: str


@dataclass(frozen=True)
class Rearrangement:
    """Reshape the right value to `split`, transpose it, reshape it to `merged`, and drop what exceeds `left_shape`.

    A size that is not fixed is text: the name of an input's axis, or a formula.
    """

    right_shape: tuple[int | str, ...]
    split: tuple[int | str, ...]
    permutation: tuple[int, ...]
    merged: tuple[int | str, ...]
    left_shape: tuple[int | str, ...]


@dataclass(frozen=True)
class Boundary:
    """Two values taken to be equal at a region's edge."""

    role: Literal["entry", "exit"]
    left: str
    right: str
    layout: str = ""  # How the right value is rearranged to give the left one, if it is.
    rearrangement: Rearrangement | None = None  # The same as data.


@dataclass(frozen=True)
class Formula:
    """An equation and its side conditions as a table of terms, which `Region.identity` turns into sympy's.

    Each row is an operation of `algebra.terms`, its data, and the rows of its operands, which come before it.
    """

    rows: tuple[tuple[str, Any, tuple[int, ...]], ...]
    sides: tuple[int, int]  # The rows of the left model's element and of the right one's.
    conditions: tuple[int, ...]


@dataclass(frozen=True)
class Region:
    index: int
    status: Status
    left_node_ids: tuple[str, ...]
    right_node_ids: tuple[str, ...]
    left_op_chain: tuple[str, ...]
    right_op_chain: tuple[str, ...]
    left_anchor: str | None  # The values at which the sides rejoin.
    right_anchor: str | None
    boundary_mapping: tuple[Boundary, ...]
    proof_details: ProofDetails
    source: str = "fingerprint"  # Who chose the anchor.
    confidence: float = 1.0
    rule_id: str | None = None
    cross_check: CrossCheck | None = None
    formulas: tuple[Formula, ...] = field(default=(), repr=False, metadata={"reported": False})

    def identity(self, number: int = 0) -> RegionEquation | None:
        """What the region had to show, as a sympy `Eq` that has `side_conditions`. This imports sympy.

        A region with several exits has one for each of its `formulas`. None if there is no such equation.
        """
        from onnxproof.identity import to_sympy

        return to_sympy(self.formulas[number]) if 0 <= number < len(self.formulas) else None


@dataclass(frozen=True)
class RoundingPoint:
    """A place at which a converted model rounds a computed value, and which the claim reads as exact."""

    kind: str  # input, output, cast, quantiser, dynamic quantiser or interpolation.
    node_id: str  # Empty for an input or an output.
    value: str
    left_value: str | None  # The left value that it rounds, if there is one.
    type: str
    step: float | None
    zero_point: int | None
    range: tuple[float, float] | None  # What it can hold.
    clamp: tuple[float, float] | None  # The Relu or Clip that it is read as.


@dataclass(frozen=True)
class RoundedWeight:
    """A constant of a converted model that differs from its exact value."""

    name: str
    node_id: str
    exact: str | None  # Its origin in the left model. None if the right model rounds it at run time.
    type: str
    elements: int
    largest: float  # Of the exact magnitudes.
    worst_error: float
    relative_error: float  # The norm of the error, over that of the exact tensor.
    clipped: int
    raised: int
    flushed: int
    beyond_allowance: int


@dataclass(frozen=True)
class Conversion:
    points: tuple[RoundingPoint, ...]
    weights: tuple[RoundedWeight, ...]  # In the order in which the right model uses them.
    narrow_nodes: int  # How many compute in a narrower float type than the left model.


@dataclass(frozen=True)
class Witness:
    scope: Literal["model", "region"]
    arrays: Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class LlmCall:
    purpose: str
    prompt_tokens: int | None
    completion_tokens: int | None
    latency_seconds: float
    outcome: str


@dataclass(frozen=True)
class LlmUsage:
    calls: tuple[LlmCall, ...] = ()
    parse_failures: int = 0
    final_explanation: str | None = None


@dataclass(frozen=True)
class Written:
    """The files that a comparison left."""

    reports: Mapping[str, Path] = field(default_factory=dict)  # By format.
    certificate: Path | None = None
    witness: Path | None = None


@dataclass(frozen=True)
class Result:
    left: Model
    right: Model
    conclusion: Conclusion
    regions: tuple[Region, ...] = ()
    exact_pairs: tuple[ExactPair, ...] = ()
    unmatched_left: tuple[str, ...] = ()  # Nodes in no pair and no region.
    unmatched_right: tuple[str, ...] = ()
    completed: bool = True  # False if the time limit ended the search.
    method: str = "fingerprint"
    configuration: Mapping[str, Any] = field(default_factory=dict)
    assumptions: tuple[str, ...] = ()
    grade: Grade = "exact"
    warnings: tuple[str, ...] = ()
    suggestions: tuple[str, ...] = ()  # Flags under which the pair was checked to be proven.
    certificate: Certificate | None = None  # Present exactly if the conclusion is `identical`, `proven` or `faithful`.
    witness: Witness | None = None
    llm: LlmUsage = field(default_factory=LlmUsage)
    seconds: Mapping[str, float] = field(default_factory=dict)  # By phase.
    conversion: Conversion | None = None  # What the right model rounds. Only under `faithful`.

    @property
    def proven(self) -> bool:
        """True for `proven` and `identical` alone. False does not mean rejected: the pair may be undecided."""
        return self.conclusion.code in ("proven", "identical")

    @property
    def holds(self) -> bool:
        """Whether the claim that was asked for is shown: `proven`, `identical` or, if asked for, `faithful`."""
        return self.proven or self.conclusion.code == "faithful"

    def to_dict(self) -> dict[str, Any]:
        """The JSON report. No file is written, so its `certificate` and `witness` are None."""
        from onnxproof.report.document import document

        return document(self, Written())

    def write_report(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        format: Literal["html", "markdown", "json", "all"] | None = None,
        json_sidecar: bool = True,
    ) -> Written:
        """As `onnxproof diff --report PATH` does, with the certificate or witness beside it."""
        from onnxproof.report.files import write_report

        return write_report(self, path, format, json_sidecar)

    def write_certificate(self, folder: str | os.PathLike[str]) -> Path:
        """The folder that `onnxproof check` takes. Raises ValueError unless the pair is proven."""
        from onnxproof.report.files import write_certificate

        return write_certificate(self, folder)

    def __repr__(self) -> str:
        return f"<Result {self.conclusion.code}: {self.left.name!r} vs {self.right.name!r}>"

    def __bool__(self) -> bool:
        """So that `assert compare(left, right)` cannot pass for a pair whose claim is not shown."""
        return self.holds
