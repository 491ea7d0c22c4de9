"""Pfam's profiles, clans and permitted nestings, checked once and stored for quick reading."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

from pyhmmer.plan7 import HMM, HMMFile

from plmflow.core.atomic import build_once
from plmflow.core.checksums import checked
from plmflow.core.documents import read_document, write_document
from plmflow.core.errors import InputError, first_line
from plmflow.core.locations import decode
from plmflow.leakage.domains.transitions import Family
from plmflow.sources.containers import unwrap

_MANIFEST, _PROFILES = "pfam.json", "profiles.h3m"
_GIVE_PROFILES = "Set leakage.profiles to Pfam-A.hmm.gz."
_GIVE_CLANS = "Set leakage.clans to the Pfam-A.hmm.dat.gz or Pfam-A.clans.tsv.gz of the same release."


@dataclass(frozen=True)
class Pfam:
    folder: Path
    families: list[Family]
    """The families. A family's number is its index here."""
    nestings: set[tuple[int, int]]
    """The pairs of families that may overlap although they share a clan, each listed both ways round."""

    @classmethod
    def open(cls, folder: Path) -> "Pfam":
        stored = read_document(folder / _MANIFEST, "labels")
        nestings = {pair for a, b in stored["nestings"] for pair in ((a, b), (b, a))}
        return cls(folder, [Family(**family) for family in stored["families"]], nestings)

    @classmethod
    def store(cls, folder: Path, profile_files: Sequence[Path], clan_files: Sequence[Path]) -> "Pfam":
        def fill(draft: Path) -> None:
            clans, nested_names = _read_clans(clan_files)
            families: dict[str, Family] = {}
            with (draft / _PROFILES).open("wb") as binary:
                for path in profile_files:
                    for profile in _read_profiles(path, draft / "unpacked.hmm"):
                        accession = (profile.accession or profile.name).partition(".")[0]
                        if accession in families:
                            raise InputError(path, f"the family {accession} appears twice", "Keep one of them.")
                        families[accession] = Family(accession, profile.name, clans.get(accession, ""), profile.M)
                        profile.write(binary, binary=True)
            if not families.keys() & clans.keys():
                raise InputError(clan_files[0], "it names none of the profiles' families", _GIVE_CLANS)
            numbers = {family.name: number for number, family in enumerate(families.values())}
            nestings = sorted([numbers[a], numbers[b]] for a, b in nested_names if a in numbers and b in numbers)
            listed = [asdict(family) for family in families.values()]
            write_document(draft / _MANIFEST, "labels", {"families": listed, "nestings": nestings})

        build_once(folder, fill)
        return cls.open(folder)

    def profiles(self) -> "list[HMM[Any]]":
        with closing(HMMFile(checked(self.folder / _PROFILES))) as file:
            return list(file)


def _read_profiles(path: Path, unpacked: Path) -> "Iterator[HMM[Any]]":
    with unpacked.open("wb") as plain:
        _unpack(path, plain)
    try:
        with HMMFile(unpacked) as file:
            for profile in file:
                if not profile.alphabet.is_amino() or not profile.cutoffs.gathering_available():
                    cause = f"{profile.name} is not a protein profile with a gathering threshold (GA)"
                    raise InputError(path, cause, _GIVE_PROFILES)
                yield profile
    except (ValueError, EOFError) as error:
        raise InputError(path, f"HMMER cannot read it ({first_line(error)})", _GIVE_PROFILES) from None
    unpacked.unlink()


def _unpack(path: Path, plain: IO[bytes]) -> None:
    with path.open("rb") as file:
        for stream in unwrap(file, path, lambda _: True):
            plain.writelines(stream.blocks())


def _read_clans(paths: Sequence[Path]) -> tuple[dict[str, str], set[tuple[str, str]]]:
    """Return each accession's clan, which is empty if it has none, and the pairs of names that nest."""
    clans: dict[str, str] = {}
    nestings = set()
    for path in paths:
        with path.open("rb") as file:
            data = b"".join(stream.read() for stream in unwrap(file, path, lambda _: True))
        name = accession = ""
        for line in decode(data).splitlines():
            match line.split():
                case ["#=GF", "ID", name]:
                    pass
                case ["#=GF", "AC", versioned]:
                    accession = versioned.partition(".")[0]
                    clans[accession] = ""
                case ["#=GF", "CL", clan]:
                    clans[accession] = clan
                case ["#=GF", "NE", inner]:
                    nestings.add((name, inner))
                case [family, *_] if "\t" in line:
                    # A family in no clan has an empty cell there, or the database's mark for null.
                    cell = line.split("\t")[1].strip(' "')
                    clans[family.strip('"')] = cell if cell.startswith("CL") else ""
    return clans, nestings
