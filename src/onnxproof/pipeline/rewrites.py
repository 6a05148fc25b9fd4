"""Proves the rewrite in a file, or each member of a family of them."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from onnxproof.errors import InputError
from onnxproof.model.rewrite_file import RewriteFile
from onnxproof.pipeline.compare import compare
from onnxproof.result import Result


def prove_rewrite(rewrite: RewriteFile, **settings: Any) -> Result:
    """`settings` are those of `compare`. The certificate names the file's text as both of its models."""
    settings["assume"] = (*rewrite.assume, *settings.get("assume", ()))
    try:
        result = compare(*rewrite.protos, **settings)
    except InputError as error:
        raise InputError(f"{rewrite.label}: {error}") from None
    if result.certificate is None:
        return result
    manifest = {**result.certificate.manifest, "left": rewrite.left.digests, "right": rewrite.right.digests}
    return replace(result, certificate=replace(result.certificate, manifest=manifest))


def prove_members(members: Sequence[RewriteFile], time_limit: float | None = None, **settings: Any) -> Iterator[Result]:
    """A result for each member in turn, until one is rejected or the time for all of them is over."""
    started = time.monotonic()
    for member in members:
        left = None if time_limit is None else max(time_limit - (time.monotonic() - started), 1e-9)
        result = prove_rewrite(member, time_limit=left, **settings)
        yield result
        if result.conclusion.code == "rejected" or not (result.completed or result.proven):
            return
