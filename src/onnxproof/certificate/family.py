"""The certificates of a family's members in one folder, with what they have in common stored once.

This only packs and unpacks. Each member's certificate is then checked like any other.
"""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import Any

from onnxproof.certificate.certificate import MANIFEST, Certificate, without_comment
from onnxproof.certificate.manifest import certificate_folder, parse_manifest, read_file, read_json, read_query
from onnxproof.errors import InputError, printable
from onnxproof.kernel.steps import Refused

FORMAT = "onnxproof-family-certificate"
FORMAT_VERSION = 1

Members = Sequence[tuple[str, Certificate]]  # Each member's name and certificate.


def family_files(members: Members) -> dict[str, bytes]:
    """The content of the folder. Members whose certificates are equal share one entry of `proofs`."""
    manifests = [json.loads(certificate.files()[MANIFEST]) for _, certificate in members]
    shared = {key: value for key, value in manifests[0].items() if all(m.get(key) == value for m in manifests)}
    queries: dict[str, str] = {}
    proofs: dict[str, int] = {}
    rows = []
    for (name, certificate), manifest in zip(members, manifests, strict=True):
        comments: dict[str, str | None] = {}  # None: as in the file. The same query may serve another purpose here.
        for file, text in certificate.queries.items():
            is_alike = queries.setdefault(file, text) == text
            comments[file] = None if is_alike else text.removesuffix(without_comment(text))
        own = {key: value for key, value in manifest.items() if key not in shared}
        rows.append(_compact([name, proofs.setdefault(_compact({"manifest": own, "queries": comments}), len(proofs))]))
    head = f'"format": "{FORMAT}",\n"format_version": {FORMAT_VERSION},\n"shared": {_compact(shared)}'
    lists = [f'"{key}": [\n ' + ",\n ".join(items) + "\n]" for key, items in (("members", rows), ("proofs", proofs))]
    text = "{\n" + ",\n".join([head, *lists]) + "\n}\n"
    return {MANIFEST: text.encode(), **{file: queries[file].encode() for file in sorted(queries)}}


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


def read_family(path: str | os.PathLike[str]) -> Members:
    """Raises InputError for a folder that is corrupt, or that is the certificate of a single pair."""
    folder = certificate_folder(path)
    label = printable(folder / MANIFEST)
    stored = read_json(read_file(folder / MANIFEST), label)
    if type(stored) is not dict or stored.get("format") != FORMAT:
        raise InputError(f"{label}: is not the manifest of a family of rewrites")
    if stored.get("format_version") != FORMAT_VERSION:
        raise InputError(f"{label}: does not have format version {FORMAT_VERSION}; update onnxproof")
    queries = {file.name: read_query(file) for file in folder.glob("[!.]*.smt2")}
    try:
        proofs = dict(enumerate(_unpacked(stored["shared"], proof, queries, label) for proof in stored["proofs"]))
        members = [(str(name), proofs[number]) for name, number in stored["members"]]
    except (LookupError, TypeError, ValueError, AttributeError):
        raise InputError(f"{label}: is malformed, or names a query that the folder does not hold") from None
    if stray := queries.keys() - {file for _, certificate in members for file in certificate.queries}:
        raise Refused(f"the query {min(stray)} belongs to no member")
    return members


def _unpacked(shared: dict[str, Any], proof: dict[str, Any], pool: dict[str, str], label: str) -> Certificate:
    manifest = parse_manifest(_compact({**shared, **proof["manifest"]}).encode(), label)
    queries = {
        file: pool[file] if comment is None else comment + without_comment(pool[file])
        for file, comment in sorted(proof["queries"].items())
    }
    return Certificate(manifest, queries)
