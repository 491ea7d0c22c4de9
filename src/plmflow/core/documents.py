"""Stored JSON. Each document names its format and version, and a newer one is refused, not misread."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plmflow.core.atomic import replacing, write_if_changed
from plmflow.core.errors import InputError

Document = dict[str, Any]

# docs/formats.md describes each. Raising a version calls for a migration and its test.
FORMAT_VERSIONS = {
    "benchmark": 1,
    "checkpoint": 1,
    "corpus": 1,
    "head": 1,
    "hits": 1,
    "labels": 1,
    "layer": 1,
    "origin": 1,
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
    "validation_set": 1,
}


def to_text(kind: str, body: Mapping[str, Any]) -> str:
    document = {"format": f"plmflow.{kind}", "format_version": FORMAT_VERSIONS[kind], **body}
    return json.dumps(document, indent=2, allow_nan=False) + "\n"


def from_text(kind: str, text: str | bytes, place: object) -> Document:
    try:
        document: Document = json.loads(text)
        found = document.pop("format")
        version = int(document.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError):
        found, version = None, 0
    if found != f"plmflow.{kind}":
        raise InputError(
            place,
            f"it is damaged, or is not a plmflow {kind}",
            "Restore it, or delete it to have it rebuilt.",
        )
    if version > FORMAT_VERSIONS[kind]:
        raise InputError(place, f"a newer plmflow wrote it ({kind} format {version})", "Upgrade plmflow.")
    return document


def write_document(path: Path, kind: str, body: Mapping[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(to_text(kind, body), encoding="utf-8")


def update_document(path: Path, kind: str, body: Mapping[str, Any]) -> None:
    write_if_changed(path, to_text(kind, body))


def read_document(path: Path, kind: str) -> Document:
    try:
        return from_text(kind, path.read_bytes(), path)
    except FileNotFoundError:
        raise InputError(
            path, f"this {kind} file is missing", "Restore it, or run snakemake again to have it rebuilt."
        ) from None
