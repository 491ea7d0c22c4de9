"""The config's JSON Schema, for editors and for the manual's tables of settings."""

from typing import Any

from plmflow.methods.config import METHODS
from plmflow.methods.entries import Entry
from plmflow.study import Config


def config_schema() -> dict[str, Any]:
    schema = Config.model_json_schema()
    methods, entry = {}, Entry.model_json_schema()
    for name, method in METHODS.items():
        schema["$defs"][method.__name__] = own = method.model_json_schema()
        own["properties"] |= {key: entry["properties"][key] for key in ("compute_matched", "tuned", "ranges")}
        methods[name] = {"anyOf": [{"$ref": f"#/$defs/{method.__name__}"}, {"type": "null"}]}
    schema["properties"]["methods"] |= {"properties": methods, "additionalProperties": {"$ref": "#/$defs/Entry"}}
    schema["$defs"]["Entry"] = entry | {"additionalProperties": True}
    return schema
