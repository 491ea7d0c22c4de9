"""Everything that the demo reads, and its releases as UniProt archives them: gzip, tar, tar, gzip, XML."""

import gzip
import hashlib
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from plmflow.demo.archives import tar_of
from plmflow.demo.benchmarks import validation_header, write_benchmarks
from plmflow.demo.history import Protein, Simulator
from plmflow.demo.pfam import write_leakage_data
from plmflow.sources.fetch import archived_path

RELEASES = {"2021": "2021_04", "2022": "2022_05", "2023": "2023_05", "2024": "2024_06"}
# This release is on the mirror but not in the table, so that adding a release can be tried.
SPARE_RELEASE = "2025_03"
# This one is there to be tried as a dataset for the intersections.
EARLIER_RELEASE = "2020_06"

_NOTICE = "SIMULATED by plmflow. These are not real proteins, and this is not a UniProt release."
# This is NCBI's taxon for synthetic constructs.
_TAXON = 32630


def write_mirror(mirror: Path, simulator: Simulator) -> None:
    names = [*RELEASES.values(), SPARE_RELEASE]
    releases = simulator.releases(len(names))
    for release, proteins in zip([EARLIER_RELEASE, *names], [simulator.before(releases[0]), *releases], strict=True):
        write_release(mirror, release, proteins)


def write_release(mirror: Path, release: str, proteins: Sequence[Protein]) -> Path:
    # The coarser levels are not really clustered; they are there to be skipped, as the real ones are.
    levels = {
        100: proteins,
        90: list({protein.sequence: protein for protein in proteins}.values()),
        50: list({protein.family: protein for protein in proteins}.values()),
    }
    inner = {f"uniref{level}.tar": _level_tar(level, release, members) for level, members in levels.items()}
    archive = gzip.compress(_tar(inner), mtime=0)
    path = mirror / archived_path("uniref100", release)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(archive)
    path.with_name("RELEASE.metalink").write_text(
        f"""<metalink xmlns="http://www.metalinker.org/" version="3.0">
  <description>{_NOTICE}</description>
  <version>{release}</version>
  <files>
    <file name="{path.name}">
      <size>{len(archive)}</size>
      <verification><hash type="md5">{hashlib.md5(archive, usedforsecurity=False).hexdigest()}</hash></verification>
    </file>
  </files>
</metalink>
"""
    )
    return path


def _level_tar(level: int, release: str, proteins: Sequence[Protein]) -> bytes:
    xml = (
        '<?xml version="1.0" encoding="ISO-8859-1" ?>\n'
        f'<UniRef{level} xmlns="http://uniprot.org/uniref" version="{release}">\n'
        f"{''.join(_entry(level, protein) for protein in proteins)}</UniRef{level}>\n"
    )
    note = f"{_NOTICE}\n\nRelease: {release}\nNumber of clusters: {len(proteins):,}\n"
    return _tar(
        {
            "README": _NOTICE.encode(),
            f"uniref{level}.release_note": note.encode(),
            f"uniref{level}.xml.gz": gzip.compress(xml.encode("latin-1"), mtime=0),
        }
    )


def _entry(level: int, protein: Protein) -> str:
    return f"""<entry id="UniRef{level}_{protein.accession}">
<name>Cluster: Simulated protein of family {protein.family}</name>
<property type="member count" value="1"/>
<property type="common taxon" value="synthetic construct"/>
<property type="common taxon ID" value="{_TAXON}"/>
<representativeMember>
<dbReference type="UniParc ID" id="{protein.accession}"/>
<sequence length="{len(protein.sequence)}">{protein.sequence}</sequence>
</representativeMember>
</entry>
"""


def _tar(files: Mapping[str, bytes]) -> bytes:
    return tar_of(files, tarfile.GNU_FORMAT)


def write_demo_data(folder: Path) -> None:
    write_mirror(folder / "mirror", Simulator())
    records = (f">{validation_header(protein)}\n{protein.sequence}\n" for protein in Simulator().validation)
    (folder / "validation.fasta").write_text("".join(records))
    write_benchmarks(folder / "benchmarks", Simulator())
    write_leakage_data(folder / "pfam")
