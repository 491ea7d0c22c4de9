"""Getting any source or reference file onto this machine, verified. Local files are used where they are."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from plmflow.core.checksums import checksum_of
from plmflow.core.errors import InputError, PlmflowError
from plmflow.core.locations import is_url, resolve
from plmflow.core.values import Database
from plmflow.sources.config import SourcesConfig
from plmflow.sources.expectations import Expectations
from plmflow.sources.transfer import Client, Missing, RemoteFile, Unavailable
from plmflow.sources.uniprot import Listing, find_release, look_up, remedy_for_missing

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Fetched:
    path: Path
    md5: str
    stated_records: int | None = None


def fetch_file(location: str, md5: str | None, release: str, folder: Path, settings: SourcesConfig) -> Fetched:
    """The file at a URL or a path. A URL under one of the mirrors is also tried under the others."""
    if not is_url(location):
        return _first_of({location: lambda: Listing(RemoteFile(location))}, md5, release, folder, settings)
    client = Client(settings)
    finders = {copy: partial(look_up, client, copy) for copy in _copies_of(location, _mirrors(settings))}
    return _first_of(finders, md5, release, folder, settings)


def fetch_release(
    database: Database, release: str, md5: str | None, folder: Path, settings: SourcesConfig, records: int | None = None
) -> Fetched:
    """A release from its standard place, on the first mirror that can give it, unless it has not so many records."""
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
