"""Every job of each preset: its output, its key and its message. A changed line means work done again after an upgrade.

`python tests/compatibility/test_jobs.py PRESET` prints a preset's lines as they are now.
"""

import os
import sys
import tempfile
from argparse import Namespace
from contextlib import chdir
from pathlib import Path

import pytest

from plmflow.cli import init
from plmflow.figures.plan import Draw, Tabulate, Typeset
from plmflow.study import load_study, make_plan


def lines_of(preset, folder):
    with chdir(folder):
        own = {"releases": None, "validation": None}
        if preset == "small":
            for name in ("1", "2", "3", "v"):
                Path(f"{name}.fasta").write_text(f">{name}\nMKVLA{'C' * len(name)}{'W' * ord(name)}\n")
            Path("r.tsv").write_text("year\trelease\tsource\n" + "".join(f"{n}\tr{n}\t{n}.fasta\n" for n in "123"))
            own = {"releases": Path("r.tsv"), "validation": "v.fasta"}
        init.run(Namespace(directory=Path(), preset=preset, start_from=None, fasta=None, **own))
        study = load_study()
        # The demo's files are compressed, and so differ with the compressor's version.
        study.signatures.update({place: os.path.relpath(place) for place in study.signatures if preset == "demo"})
        jobs = dict.fromkeys(make_plan(study).jobs.values())
    # A figure's key follows the code that draws it.
    return sorted(
        f"{job.output}\t{'' if isinstance(job, Draw | Tabulate | Typeset) else job.key}\t{job.message}" for job in jobs
    )


@pytest.mark.parametrize("preset", ["demo", "small", "swissprot", "paper"])
def test_no_pinned_job_has_changed(preset, tmp_path):
    pinned = (Path(__file__).with_name("jobs") / f"{preset}.tsv").read_text().splitlines()
    assert len(pinned) > 200
    assert sorted(set(pinned) - set(lines_of(preset, tmp_path)))[:10] == []


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(*lines_of(sys.argv[1], scratch), sep="\n")
