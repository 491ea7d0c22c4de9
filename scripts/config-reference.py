"""Rewrite the config's JSON Schema, and the tables of settings in config/README.md, from the settings' own fields.

With --check, change nothing, and exit with 1 if either file is out of date.
"""

import json
import sys
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

import yaml

from plmflow.schema import config_schema

CHECKOUT = Path(__file__).resolve().parents[1]
MARK = "<!-- scripts/config-reference.py writes everything below this line. -->"

# The sections, in the order of the workflow, each with the page that explains it.
PAGES = {
    "sources": "sources.md#downloads",
    "datasets": "ledger.md#datasets",
    "ledger": "ledger.md#the-sets",
    "validation": "training.md#validation",
    "decontamination": "ledger.md#decontamination",
    "data": "data.md",
    "from_year": "data.md#changes-from-a-year-on",
    "splits": "splits.md",
    "model": "training.md#models",
    "training": "training.md",
    "methods": "methods.md",
    "search": "methods.md#the-search",
    "intersections": "methods.md#side-experiments",
    "benchmarks": "evaluation.md",
    "leakage": "leakage.md",
    "exposure": "exposure.md",
    "figures": "figures.md",
}
# A validation set only inherits the key `release`, and the others repeat keys that are listed elsewhere.
LEFT_OUT = ("validation.release", "intersections.large_model.", "datasets.NAME.columns.")
SCHEMA = config_schema()

Field = dict[str, Any]


def resolved(field: Field) -> Field:
    """Follow a reference, and see through a field that may also be null."""
    choices = [choice for choice in field.get("anyOf", []) if choice.get("type") != "null"]
    target = choices[0] if len(choices) == 1 else field
    return SCHEMA["$defs"][target["$ref"].rpartition("/")[2]] if "$ref" in target else target


def fields_of(section: Field, prefix: str = "") -> Iterator[tuple[str, Field]]:
    for name, field in section.get("properties", {}).items():
        is_common_to_methods = prefix.startswith("methods.") and prefix != "methods.NAME."
        if is_common_to_methods and name in SCHEMA["$defs"]["Entry"]["properties"]:
            continue
        inner = resolved(field)
        if "description" in field:
            yield prefix + name, field
        each = inner.get("additionalProperties") or next(iter(inner.get("patternProperties", {}).values()), None)
        if isinstance(each, dict):
            yield from fields_of(resolved(each), f"{prefix}{name}.NAME.")
        yield from fields_of(inner, f"{prefix}{name}.")


def row(key: str, field: Field) -> str:
    default = field.get("default")
    shown = yaml.safe_dump([default], default_flow_style=True, width=1000).strip()[1:-1]
    inner = resolved(field)
    choices = inner.get("enum") or inner.get("items", {}).get("enum") or []
    meaning = " ".join(field["description"].split())
    if choices:
        meaning += f" The choices are {', '.join(f'`{choice}`' for choice in choices)}."
    return f"| `{key}` | {'' if default in (None, '', {}) else f'`{shown}`'} | {meaning} |"


def reference() -> str:
    def section_of(item: tuple[str, Field]) -> str:
        return name if (name := item[0].partition(".")[0]) in PAGES else ""

    fields = [item for item in fields_of(SCHEMA) if not item[0].startswith(LEFT_OUT)]
    lines = []
    for name, items in groupby(sorted(fields, key=lambda item: ["", *PAGES].index(section_of(item))), section_of):
        lines += ["", f"### [{name}](../docs/{PAGES[name]})" if name else "### General", ""]
        lines += ["| key | default | meaning |", "|---|---|---|", *(row(*item) for item in items)]
    return "\n".join(lines) + "\n"


def main() -> int:
    readme = CHECKOUT / "config/README.md"
    texts = {
        readme: f"{readme.read_text().partition(MARK)[0]}{MARK}\n{reference()}",
        CHECKOUT / "workflow/schemas/config.schema.json": json.dumps(SCHEMA, indent=2) + "\n",
    }
    stale = [path for path, text in texts.items() if path.read_text() != text]
    for path in stale:
        if "--check" in sys.argv:
            print(f"{path} is out of date. Run: python scripts/config-reference.py", file=sys.stderr)
        else:
            path.write_text(texts[path])
    return int(bool(stale) and "--check" in sys.argv)


if __name__ == "__main__":
    sys.exit(main())
