"""Reads the frozen vectors. Only scripts/freeze_vectors.py writes them."""

import hashlib
import json
import tarfile
from pathlib import Path

FORMAT_VERSION = 1
ARCHIVE = Path(__file__).parent / "vectors" / "vectors.tar.gz"
MANIFEST = ARCHIVE.with_name("manifest.json")


def read_manifest():
    return json.loads(MANIFEST.read_text(encoding="utf-8"))


def read_archive():
    """The files of each vector, by name."""
    vectors = {}
    with tarfile.open(ARCHIVE) as archive:
        for member in archive:
            module, name, path = member.name.split("/", 2)
            vectors.setdefault(f"{module}/{name}", {})[path] = archive.extractfile(member).read()
    return vectors


def digest(files):
    lines = (f"{hashlib.sha256(data).hexdigest()}  {path}\n" for path, data in sorted(files.items()))
    return hashlib.sha256("".join(lines).encode()).hexdigest()


def unpack(vectors, folder):
    for name, files in vectors.items():
        for path, data in files.items():
            (folder / name / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / name / path).write_bytes(data)
    return folder
