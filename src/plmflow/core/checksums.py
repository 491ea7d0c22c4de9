"""Checksums of whole files."""

import hashlib
from pathlib import Path

from plmflow.core.messages import Progress


def checksum_of(path: Path, algorithm: str = "md5") -> str:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    progress = Progress(f"checking {path.name}", path.stat().st_size)
    with path.open("rb") as file:
        while block := file.read(4 << 20):
            digest.update(block)
            progress.update(file.tell())
    return digest.hexdigest()
