"""Names for work, derived from everything that decides its outcome."""

import hashlib
import json


def fingerprint(*parts: object) -> str:
    """Return a stable name for JSON-like values. Stored folders are found by it, so it must never change."""
    canonical = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()[:16]
