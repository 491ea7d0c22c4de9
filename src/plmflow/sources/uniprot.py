"""Where a UniProt mirror keeps a release, and what it publishes beside the file."""

import re
from dataclasses import dataclass
from urllib.parse import unquote
from xml.etree import ElementTree

from plmflow.core.locations import UNIPROT_RELEASE
from plmflow.core.values import Database
from plmflow.sources.expectations import read_note
from plmflow.sources.transfer import Client, RemoteFile


@dataclass(frozen=True)
class Listing:
    """A file, with the release and the number of records that its publisher states for it."""

    file: RemoteFile
    release: str | None = None
    records: int | None = None


def archived_path(database: Database, release: str) -> str:
    if database == "swissprot":
        return f"previous_releases/release-{release}/knowledgebase/uniprot_sprot-only{release}.tar.gz"
    return f"previous_releases/release-{release}/uniref/uniref{release}.tar.gz"


def current_path(database: Database) -> str:
    if database == "swissprot":
        return "current_release/knowledgebase/complete/uniprot_sprot.fasta.gz"
    return f"current_release/uniref/{database}/{database}.fasta.gz"


def remedy_for_missing(release: str) -> str:
    is_kept = not UNIPROT_RELEASE.fullmatch(release) or release.endswith("_01")
    following = "" if is_kept else f" The next such is {int(release[:4]) + 1}_01."
    return f"Check the source and the release's name. Some mirrors keep only each year's first release.{following}"


def find_release(client: Client, mirror: str, database: Database, release: str) -> Listing:
    """The current release's FASTA if it is the one wanted, being a quarter the size; or else the archive."""
    base = mirror.rstrip("/")
    listing = look_up(client, f"{base}/{current_path(database)}")
    if listing.release == release:
        note = f"{base}/current_release/relnotes.txt"
    else:
        listing = look_up(client, f"{base}/{archived_path(database, release)}")
        note = f"{base}/previous_releases/release-{release}/relnotes.txt"
    noted_release, records = read_note((client.read_small(note) or b"").decode("latin-1"), database)
    return Listing(listing.file, listing.release, records if noted_release == release else None)


def look_up(client: Client, location: str) -> Listing:
    """Add what the `RELEASE.metalink` in the file's folder says of it, if there is one."""
    folder, _, name = location.partition("?")[0].rpartition("/")
    text = client.read_small(f"{folder}/RELEASE.metalink") or b""
    try:
        metalink = ElementTree.fromstring(text)
    # The last two are for an encoding that Python lacks.
    except (ElementTree.ParseError, LookupError, ValueError):
        return Listing(RemoteFile(location))
    for entry in metalink.iterfind("{*}files/{*}file"):
        if entry.get("name") == unquote(name):
            md5 = entry.findtext("{*}verification/{*}hash[@type='md5']", "").strip().lower()
            size = entry.findtext("{*}size", "").strip()
            file = RemoteFile(location, md5 or None, int(size) if re.fullmatch(r"[0-9]{1,18}", size) else None)
            return Listing(file, metalink.findtext("{*}version", "").strip())
    return Listing(RemoteFile(location))
