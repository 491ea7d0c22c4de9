import gzip
import shutil
import subprocess

import pyarrow as pa
import pytest

from plmflow.core.errors import InputError
from plmflow.corpus.protein_set import ProteinSet
from plmflow.corpus.validation_set import distinct_sequences
from plmflow.demo.pfam import write_leakage_data
from plmflow.leakage.domains.labels import Hit, Labels, search, without_clan_overlaps
from plmflow.leakage.domains.pfam import Pfam
from plmflow.leakage.domains.transitions import Family
from plmflow.sources.reader import SourceReader

from support.data import fasta, protein, read_pairs, shared
from support.server import Server
from support.workdir import build, current_plan


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    write_leakage_data(folder)
    return folder


@pytest.mark.parametrize("count", [150, pytest.param(2000, marks=pytest.mark.long)])
def test_hits_equal_stock_hmmsearch(tmp_path, count):
    if not shutil.which("hmmsearch"):
        pytest.skip("hmmsearch is not installed")
    files = [shared("pfam/Pfam-A.hmm.gz"), shared("pfam/Pkinase_PF00069.17.hmm.gz")]
    sequences = [sequence for _, sequence in read_pairs(shared("proteins/uniprot_20k.fasta.xz"))[:count]]
    (tmp_path / "proteins.fasta").write_text(fasta(enumerate(sequences)))
    expected = {}
    for file in files:
        (tmp_path / "profiles.hmm").write_bytes(gzip.decompress(file.read_bytes()))
        command = "hmmsearch --cut_ga --cpu 0 -o out --domtblout table profiles.hmm proteins.fasta"
        subprocess.run(command.split(), cwd=tmp_path, check=True)
        for line in (tmp_path / "table").read_text().splitlines():
            if not line.startswith("#"):
                cells = line.split()
                places = (int(cells[column]) for column in (19, 20, 17, 18, 15, 16))
                expected[int(cells[0]), cells[4].partition(".")[0], *places] = float(cells[13])

    pfam = Pfam.store(tmp_path / "pfam", files, [shared("pfam/Pfam-A.clans.tsv.gz")])
    hits = search(pfam.profiles(), sequences, threads=1)
    found = {(hit.row, pfam.families[hit.family].accession, *hit[2:8]): hit.bits for hit in hits}
    assert len(hits) == len(expected) > count / 4
    assert found == pytest.approx(expected, abs=0.051)

    def on_both_kinases(some):
        return [
            (a, b)
            for a in some
            if pfam.families[a.family].accession == "PF00069"
            for b in some
            if pfam.families[b.family].accession == "PF07714" and a.row == b.row
            if a.aligned_start <= b.aligned_stop and b.aligned_start <= a.aligned_stop
        ]

    assert on_both_kinases(hits) and not on_both_kinases(without_clan_overlaps(hits, pfam))


def test_the_overlap_rule():
    clans = ["CL1", "CL1", "CL1", "CL2", "", ""]
    pfam = Pfam(None, [Family(f"PF{n}", f"f{n}", clan, 50) for n, clan in enumerate(clans)], {(0, 2), (2, 0)})

    def kept(*hits):
        made = [Hit(0, family, start - 5, stop + 5, start, stop, 1, 50, 30, p) for family, start, stop, p in hits]
        return sorted(made.index(hit) for hit in without_clan_overlaps(made, pfam))

    assert kept((0, 10, 60, 1e-9), (1, 60, 110, 1e-20)) == [1]
    # Only their envelopes overlap.
    assert kept((0, 10, 60, 1e-9), (1, 61, 110, 1e-20)) == [0, 1]
    # A hit that was dropped drops no other.
    assert kept((0, 10, 60, 1e-30), (1, 50, 110, 1e-20), (0, 100, 150, 1e-9)) == [0, 2]
    assert kept((0, 10, 160, 1e-9), (2, 50, 100, 1e-20)) == [0, 1]
    assert kept((0, 10, 60, 1e-9), (3, 10, 60, 1e-9), (4, 10, 60, 1e-9), (5, 10, 60, 1e-9)) == [0, 1, 2, 3]


def test_shards_jobs_and_threads_change_no_label(simulated, tmp_path):
    pfam = Pfam.store(tmp_path / "pfam", [simulated / "Pfam-A.hmm.gz"], [simulated / "Pfam-A.hmm.dat.gz"])
    assert pfam.nestings == {(2, 3), (3, 2)}
    assert [family.clan for family in pfam.families[:5]] == ["CL9001", "CL9001", "CL9002", "CL9002", ""]
    rows = distinct_sequences(SourceReader([simulated / "pfamseq.gz"]))[:200]
    whole = Labels(tmp_path, ProteinSet.store(tmp_path / "whole", rows.to_batches()), pfam)
    doubled = rows.take(pa.array([row // 2 for row in range(400)])).to_batches(7)
    shared_out = Labels(tmp_path, ProteinSet.store(tmp_path / "cut", doubled, shard_residues=3000), pfam)
    assert shared_out.proteins.digest == whole.proteins.digest and shared_out.proteins.shards > 4
    whole.write(threads=1)
    for job in range(3):
        shared_out.write(2, job, 3)
    assert [(each.sequence, each.domains) for each in shared_out] == [(each.sequence, each.domains) for each in whole]
    assert whole.hit_count() > whole.family_counts().sum() == sum(len(each.hits) for each in whole) > 100


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: b"<html>Not found</html>", "HMMER cannot read it"),
        (lambda text: b"", "HMMER cannot read it"),
        (lambda text: text[:5000], "HMMER cannot read it"),
        (lambda text: gzip.compress(text)[:5000], "truncated or damaged"),
        (lambda text: text.replace(b"GA    17.00 17.00\n", b""), "Simulated_1 is not a protein profile with a gath"),
        (lambda text: text + text, "PF99001 appears twice"),
        (lambda text: text.replace(b"ACC   PF99", b"ACC   PF88"), "names none of the profiles' families"),
    ],
)
def test_bad_profiles_are_refused(simulated, tmp_path, spoil, message):
    (tmp_path / "bad.hmm").write_bytes(spoil(gzip.decompress((simulated / "Pfam-A.hmm.gz").read_bytes())))
    with pytest.raises(InputError, match=message):
        Pfam.store(tmp_path / "pfam", [tmp_path / "bad.hmm"], [simulated / "Pfam-A.hmm.dat.gz"])
    assert not (tmp_path / "pfam").exists()


def test_pfam_is_downloaded_and_its_table_of_clans_is_read(simulated, workdir, tmp_path):
    table = b'\xef\xbb\xbfPF99001\tCL9001\tc\tA\ta\r\nPF99002\t\t\tCL2\tb\r\n"PF99003"\t"CL9001"\t"c"\t"C"\t"c d"\r\n'
    with Server(tmp_path / "server") as server:
        profiles = server.publish("Pfam-A.hmm.gz", (simulated / "Pfam-A.hmm.gz").read_bytes())
        leakage = {"split": "own", "profiles": profiles, "clans": server.publish("Pfam-A.clans.tsv", table)}
        workdir.study({"2020": [("a", protein(0))]}, splits={"own": {"source": "2020.fasta"}}, leakage=leakage)
        job = current_plan().job_for("results/leakage/datasets.json").labels["train"].pfam
        build(job)
    pfam = Pfam.open(job.folder())
    assert [family.clan for family in pfam.families[:4]] == ["CL9001", "", "CL9001", ""]
    assert len(pfam.profiles()) == 16
