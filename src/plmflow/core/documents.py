"""Stored JSON. Each document names its format and version, and a newer one is refused, not misread."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xxhash

from plmflow.core.atomic import replacing, write_if_changed
from plmflow.core.checksums import Damaged, problem_of
from plmflow.core.errors import InputError

Document = dict[str, Any]

# docs/formats.md describes each. Raising a version calls for a migration and its test.
FORMAT_VERSIONS = {
    "benchmark": 1,
    "checkpoint": 1,
    "clusters": 1,
    "corpus": 1,
    "embeddings": 1,
    "head": 1,
    "hits": 1,
    "labels": 1,
    "layer": 1,
    "origin": 1,
    "overrides": 1,
    "programs": 1,
    "proposal": 1,
    "receipt": 1,
    "rehearsal": 1,
    "result": 1,
    "run": 1,
    "signature": 1,
    "split": 1,
    "state": 1,
    "study": 1,
    "taxa": 1,
    "validation_set": 1,
}

# People and other programs read these, and may edit the last two. A state has a checksum of its whole file.
_WITHOUT_CHECKSUM = ("result", "checkpoint", "head", "state")
_CHECKSUM = re.compile(r"json-xxh3:[0-9a-f]{16}")


def to_text(kind: str, body: Mapping[str, Any]) -> str:
    document = {"format": f"plmflow.{kind}", "format_version": FORMAT_VERSIONS[kind], **body}
    if kind not in _WITHOUT_CHECKSUM:
        # The checksum is of the document as it will be read back, when every key is text.
        document["checksum"] = _checksum_of(json.loads(json.dumps(document)))
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def _checksum_of(document: Document) -> str:
    return f"json-xxh3:{xxhash.xxh3_64_hexdigest(json.dumps(document, sort_keys=True).encode())}"


def parse_intact(text: str | bytes) -> Document | None:
    """Return a document without its checksum, or None if it is damaged. Those stored up to 0.3.0 have none."""
    try:
        document: Document = json.loads(text)
        stated = document.pop("checksum", None)
        is_renamed = any(isinstance(value, str) and _CHECKSUM.fullmatch(value) for value in document.values())
        return None if is_renamed or stated not in (None, _checksum_of(document)) else document
    except (ValueError, TypeError, AttributeError):
        return None


def from_text(kind: str, text: str | bytes, place: object) -> Document:
    document = parse_intact(text) or {}
    found, version = document.pop("format", None), document.pop("format_version", None)
    if found != f"plmflow.{kind}" or not isinstance(version, int):
        raise InputError(place, f"it is damaged, or is not a plmflow {kind}", Damaged.remedy_for_the_store)
    if version > FORMAT_VERSIONS[kind]:
        raise InputError(place, f"a newer plmflow wrote it ({kind} format {version})", "Upgrade plmflow.")
    return document


def write_document(path: Path, kind: str, body: Mapping[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(to_text(kind, body), encoding="utf-8")


def update_document(path: Path, kind: str, body: Mapping[str, Any]) -> None:
    write_if_changed(path, to_text(kind, body))


def read_document(path: Path, kind: str) -> Document:
    if not path.exists():
        raise InputError(path, f"this {kind} file is missing", Damaged.remedy_for_the_store)
    text = path.read_bytes()
    # A result inside a folder of the store has a checksum file beside it, and no checksum of its own.
    return from_text(kind, b"" if kind == "result" and problem_of(path) else text, path)
