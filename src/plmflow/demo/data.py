"""Everything that the demo reads."""

from pathlib import Path

from plmflow.demo.benchmarks.suite import write_benchmarks
from plmflow.demo.benchmarks.taxonomy import validation_header
from plmflow.demo.history import Simulator
from plmflow.demo.mirror import write_mirror
from plmflow.demo.pfam import write_leakage_data


def write_demo_data(folder: Path) -> None:
    write_mirror(folder / "mirror", Simulator())
    records = (f">{validation_header(protein)}\n{protein.sequence}\n" for protein in Simulator().validation)
    (folder / "validation.fasta").write_text("".join(records))
    write_benchmarks(folder / "benchmarks", Simulator())
    write_leakage_data(folder / "pfam")
