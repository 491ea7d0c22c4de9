"""The results that one figure is made from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from plmflow.core.documents import Document


@dataclass(frozen=True)
class Results:
    by_role: Mapping[str, list[Document]]
    context: Document
    """Facts from the config, such as the order of the years."""

    def of(self, role: str) -> list[Document]:
        return self.by_role.get(role, [])

    def one(self, role: str) -> Document:
        (result,) = self.by_role[role]
        return result


def at(document: Document, *keys: str) -> Any:
    """Return the value under some nested keys, or None if any of them is missing."""
    found: Any = document
    for key in keys:
        found = found.get(key) if isinstance(found, dict) else None
    return found


def estimate(result: Document, *keys: str) -> Document:
    """Return a score. With several seeds, it is their mean and comes with its 95% interval."""
    if interval := at(result, "intervals", *keys):
        return {
            "value": interval["mean"],
            "low": interval["low"],
            "high": interval["high"],
            "seeds": len(result["seeds"]),
        }
    return {"value": at(result, *keys), "low": None, "high": None, "seeds": 1}
