"""Getting any source onto this machine, verified, from its address or from its place on a UniProt mirror."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit
from xml.etree import ElementTree

from plmflow.core.checksums import checksum_of
from plmflow.core.errors import InputError, PlmflowError
from plmflow.core.locations import UNIPROT_RELEASE, files_matching, is_url, resolve
from plmflow.core.values import Database
from plmflow.sources.config import SourcesConfig
from plmflow.sources.expectations import Expectations, read_note
from plmflow.sources.hub import fetch_from_hub
from plmflow.sources.transfer import Client, Missing, RemoteFile, Unavailable

log = logging.getLogger(__name__)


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
    """Find the current release's FASTA if that is the one wanted, being a quarter the size, or else the archive."""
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


@dataclass(frozen=True)
class Fetched:
    path: Path
    md5: str
    stated_records: int | None = None


def fetch_files(location: str, md5: str | None, release: str, folder: Path, settings: SourcesConfig) -> list[Fetched]:
    """Return the files at any location, which may be a pattern."""
    if location.startswith("hf://"):
        places = list(map(str, fetch_from_hub(location, folder)))
    else:
        places = [location] if is_url(location) else files_matching(location) or [location]
    return [fetch_file(place, md5, release, folder, settings) for place in places]


def fetch_file(location: str, md5: str | None, release: str, folder: Path, settings: SourcesConfig) -> Fetched:
    """Return the file at a URL or a path. A URL under one of the mirrors is also tried under the others."""
    if not is_url(location):
        return _first_of({location: lambda: Listing(RemoteFile(location))}, md5, release, folder, settings)
    client = Client(settings)
    finders = {copy: partial(look_up, client, copy) for copy in _copies_of(location, _mirrors(settings))}
    return _first_of(finders, md5, release, folder, settings)


def fetch_release(
    database: Database, release: str, md5: str | None, folder: Path, settings: SourcesConfig, records: int | None = None
) -> Fetched:
    """Fetch a release from the first mirror that has it, and refuse it if its count of records is wrong."""
    client = Client(settings)
    finders = {mirror: partial(find_release, client, mirror, database, release) for mirror in _mirrors(settings)}
    return _first_of(finders, md5, release, folder, settings, partial(_check_records, database, release, records))


def _check_records(database: Database, release: str, expected: int | None, listing: Listing) -> None:
    if expected and listing.records not in (None, expected):
        raise InputError(
            listing.file.location,
            f"the mirror's relnotes.txt gives {database} {release} {listing.records:,} records, "
            f"and your 'records' gives {expected:,}",
            f"Nothing was fetched. If this is the release that you mean, set its 'records' to {listing.records} or "
            "leave that empty. The counts that come with plmflow are CoPeP's, and are of UniRef100.",
        )


def _mirrors(settings: SourcesConfig) -> list[str]:
    return [resolve(mirror, Path()).rstrip("/") for mirror in settings.mirrors]


def _copies_of(url: str, mirrors: Sequence[str]) -> list[str]:
    tails = [url.removeprefix(mirror) for mirror in mirrors if url.startswith(f"{mirror}/")]
    return [url, *(mirror + tail for tail in tails for mirror in mirrors)]


def _first_of(
    finders: dict[str, Callable[[], Listing]] | dict[str, partial[Listing]],
    md5: str | None,
    release: str,
    folder: Path,
    settings: SourcesConfig,
    check: Callable[[Listing], None] = lambda _: None,
) -> Fetched:
    failures: dict[str, Unavailable] = {}
    for location, find in finders.items():
        try:
            listing = find()
            location = listing.file.location
            Expectations(release).check_release(listing.release, location)
            check(listing)
            path, found_md5 = _obtain(replace(listing.file, md5=md5 or listing.file.md5), folder, settings)
            return Fetched(path, found_md5, listing.records)
        except Unavailable as failure:
            failures[location] = failure
            if len(failures) < len(finders):
                log.info("%s: %s; trying the next mirror", location, failure)
    raise _explain(failures, release)


def _obtain(file: RemoteFile, folder: Path, settings: SourcesConfig) -> tuple[Path, str]:
    if is_url(file.location):
        name = re.sub(r"[^\w.+-]", "_", urlsplit(file.location).path.rpartition("/")[2]).lstrip(".")[-100:]
        path = folder / (name or "download")
        return path, Client(settings).download(file, path)
    path = Path(file.location)
    if not path.is_file():
        raise Missing("there is no such file")
    md5 = checksum_of(path)
    if file.md5 not in (None, md5):
        raise Missing(f"its MD5 checksum is {md5}, not {file.md5}")
    return path, md5


def _explain(failures: dict[str, Unavailable], release: str) -> PlmflowError:
    (place, first), *others = failures.items()
    cause = "; ".join([str(first), *(f"{location}: {failure}" for location, failure in others)])
    if all(isinstance(failure, Missing) for failure in failures.values()):
        return InputError(place, cause, remedy_for_missing(release))
    return PlmflowError(
        place,
        cause,
        "Check the network, any proxy and the checksum, then run the command again: the download resumes.",
    )
