"""The certificate of a faithful conversion: that of the right model's reading, and the plan that gives the reading."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from onnxproof.certificate.certificate import FAITHFUL, Certificate, certify
from onnxproof.kernel.kernel import Kernel
from onnxproof.kernel.steps import Refused
from onnxproof.reading.plan import Plan
from onnxproof.reading.reading import Pair, Reading


def certify_faithful(
    reading: Reading, kernel: Kernel, encodings_digest: str, definitions: Sequence[str]
) -> Certificate:
    """Refuses unless the kernel has proven this very reading, and the reading keeps every rule."""
    if kernel.right.graph is not reading.model.graph or kernel.left is not reading.pair.left:
        raise Refused("the kernel has other models than the reading")
    if obligations := kernel.open_obligations() or reading.obligations(kernel):
        raise Refused(obligations[0])
    certificate = certify(kernel, encodings_digest, definitions)
    manifest = {**certificate.manifest, "grade": "rounded-constants", FAITHFUL: reading.plan.to_json()}
    return replace(certificate, manifest=manifest)


def stored_reading(stored: Certificate, pair: Pair) -> Reading:
    """Refuses if the certificate's plan is malformed, or breaks a rule that needs no kernel."""
    if misfit := next((one for one in pair.misfits if one.is_certain and one.is_standard), None):
        raise Refused(misfit.text)
    reading = Reading(pair, Plan.from_json(stored.manifest[FAITHFUL]))
    if obligations := reading.obligations():
        raise Refused(obligations[0])
    return reading
