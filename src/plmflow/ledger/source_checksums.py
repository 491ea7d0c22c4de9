"""What each source was found to hold. With it, a layer can be named after its archive is gone."""

from collections.abc import Callable
from pathlib import Path

from plmflow.core import paths
from plmflow.core.documents import Document, read_document, update_document
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.core.locations import is_url, split_list
from plmflow.ledger.config import LedgerStudy
from plmflow.ledger.plan import Download, layout_of
from plmflow.pipeline.study import signature_of


def remember(download: Download, files: list[Document]) -> None:
    update_document(paths.origin_record(download.origin), "origin", {"files": files})


def recall(download: Download) -> list[Document] | None:
    """Recall each file's path and checksum, unless the release's row now asks for other checksums."""
    path = paths.origin_record(download.origin)
    if not path.exists():
        return None
    files: list[Document] = read_document(path, "origin")["files"]
    own = [file for file in files if not file.get("is_index")]
    return files if split_list(download.source.md5) in ([], _checksums(own)) else None


def layer_folder(download: Download, files: list[Document], parent: Path | None) -> Path:
    layout = layout_of(download.columns, download.indexes)
    return paths.LAYERS / fingerprint(_checksums(files), download.database, parent.name if parent else None, *layout)


def collection_folder(download: Download, files: list[Document]) -> Path:
    return paths.COLLECTIONS / fingerprint(_checksums(files), download.database)


def built_layer(download: Download) -> Path | None:
    """Return the layer of this source and of all before it, if it exists."""
    files = recall(download)
    parent = built_layer(download.previous) if download.previous else None
    if files is None or (download.previous and not parent):
        return None
    folder = layer_folder(download, files, parent)
    return folder if folder.exists() else None


def require_unchanged(download: Download, study: LedgerStudy) -> None:
    """Refuse a source that changed while it was read, which would be stored under the name of its old contents."""
    for location in download.locations:
        if not is_url(location) and signature_of(location) not in (None, study.signatures[location]):
            raise InputError(location, "it changed after this run was planned", "Run the same command again.")


def require_files(download: Download, study: LedgerStudy) -> None:
    require_unchanged(download, study)
    for path in download.every_file():
        if not path.exists():
            raise InputError(
                path,
                f"it is gone, and {download.label} has to be read again",
                "Put it back if it is your own file, then run the same command again.",
            )


def made_once(name: str, make: Callable[[], Path]) -> Path:
    """Return the folder that is made of some files. A rerun does not need them, since they may be gone."""
    if not (folder := _made(name)):
        folder = make()
        update_document(paths.origin_record(name), "origin", {"folder": str(folder)})
    return folder


def name_by_contents(kind: str, files: list[Document]) -> str:
    return f"{kind}-{fingerprint(_checksums(files))}"


def _made(name: str) -> Path | None:
    memory = paths.origin_record(name)
    folder = Path(read_document(memory, "origin")["folder"]) if memory.exists() else None
    return folder if folder and folder.exists() else None


def _checksums(files: list[Document]) -> list[str]:
    return [file["md5"] for file in files]


def was_read(download: Download) -> bool:
    """Tell whether what is made of this source exists, so that its files are not needed."""
    if (files := recall(download)) is None:
        return False
    if download.stored_as == "collection":
        return collection_folder(download, files).exists()
    if download.stored_as == "validation_set":
        return bool(_made(name_by_contents("validation", files)))
    return bool(built_layer(download))
