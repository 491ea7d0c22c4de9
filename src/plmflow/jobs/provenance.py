"""What every result says of where it came from."""

from collections.abc import Iterable
from importlib.metadata import version

from plmflow.core.documents import Document
from plmflow.dag.nodes import Ingest
from plmflow.dag.study import Study


def provenance(
    study: Study, inputs: Document, settings: Document, packages: Iterable[str] = (), **more: object
) -> Document:
    tools = {name: version(name) for name in ("plmflow", *packages)}
    return {
        "simulated": study.config.simulated,
        "inputs": inputs,
        "settings": settings,
        "tools": tools,
        **more,
    }


def releases_behind(layers: Iterable[Ingest]) -> list[Document]:
    return [
        {"year": layer.label, "release": layer.download.source.release, "layer": layer.folder().name}
        for layer in layers
    ]
