"""The config's JSON Schema, for editors. `python -m plmflow.dag.schema` prints it."""

import json
from typing import Any

from plmflow.core.config import Config
from plmflow.methods import METHODS


def config_schema() -> dict[str, Any]:
    schema = Config.model_json_schema()
    methods = {}
    for name, method in METHODS.items():
        schema["$defs"][method.__name__] = method.model_json_schema()
        methods[name] = {"anyOf": [{"$ref": f"#/$defs/{method.__name__}"}, {"type": "null"}]}
    schema["properties"]["methods"] |= {"properties": methods, "additionalProperties": False}
    return schema


if __name__ == "__main__":
    print(json.dumps(config_schema(), indent=2))
