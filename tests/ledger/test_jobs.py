import gzip
import hashlib
import os
import shutil

import pytest

from plmflow.core.errors import InputError
from plmflow.corpus.manifest import Corpus
from plmflow.corpus.plan import CorpusPlan
from plmflow.demo.history import Simulator
from plmflow.demo.mirror import write_release
from plmflow.ledger.plan import LedgerPlan
from plmflow.pipeline import study

from support.data import fasta, protein
from support.server import Server
from support.workdir import build, current_plan

RECORDS = [(f"p{index}", protein(index)) for index in range(10)]


def summary(workdir, year):
    build(f"results/ledger/{year}/summary.json")
    return workdir.json(f"results/ledger/{year}/summary.json")


def test_a_mass_removal_is_reported_and_is_unlearnt_only_with_consent(workdir, caplog):
    workdir.study({"1": RECORDS, "2": RECORDS[:4], "3": RECORDS[:3]})
    assert (summary(workdir, "2")["lost_fraction"], summary(workdir, "2")["mass_removal"]) == (0.6, True)
    assert "2 lost 60% of the records" in caplog.text
    assert not summary(workdir, "3")["mass_removal"]
    with pytest.raises(InputError, match=r"60% of the release before.*unlearn_mass_removals: \[2\]"):
        build(current_plan().of(CorpusPlan).corpus("2", "forget"))
    workdir.configure(ledger={"unlearn_mass_removals": ["2"]})
    build(current_plan().of(CorpusPlan).corpus("2", "forget"))
    assert Corpus.open(current_plan().of(CorpusPlan).corpus("2", "forget").folder()).rows == 6


def test_malformed_records_stop_a_release_unless_they_are_set_aside(workdir):
    workdir.study({"1": [*RECORDS[:2], ("=bad", ""), *RECORDS[2:]]})
    with pytest.raises(InputError, match="line 5: the record '=bad' has no sequence"):
        summary(workdir, "1")
    assert not list(workdir.path.glob("results/store/layers/*/"))
    workdir.configure(ledger={"malformed": "set_aside"})
    assert (summary(workdir, "1")["records"], summary(workdir, "1")["rejected"]) == (10, 1)
    listing = current_plan().of(LedgerPlan).layers["1"].folder() / "rejected.tsv"
    assert listing.read_text().splitlines()[1].endswith("line 5\tthe record '=bad' has no sequence")
    current_plan().of(LedgerPlan).layers["1"].check(current_plan().study)
    workdir.configure(ledger={"malformed": "refuse"})
    with pytest.raises(InputError, match="1 has the 1 malformed records"):
        current_plan().of(LedgerPlan).layers["1"].check(current_plan().study)


def test_a_source_may_be_several_files_local_or_remote(workdir, tmp_path):
    first, second = gzip.compress(fasta(RECORDS[:6]).encode()), fasta(RECORDS[4:]).rstrip().encode()
    (workdir.path / "second.fa").write_bytes(second)
    checksums = ";".join(hashlib.md5(contents).hexdigest() for contents in (first, second))
    with Server(tmp_path / "served") as server:
        workdir.study({})
        row = f"1\tr\t{server.publish('first.fa.gz', first)}; ../second.fa\t{checksums}\t12\n"
        (workdir.path / "config/releases.tsv").write_text(f"year\trelease\tsource\tmd5\trecords\n{row}")
        assert (summary(workdir, "1")["records"], summary(workdir, "1")["duplicates"]) == (10, 2)


def test_dropped_archives_are_fetched_again_only_when_their_layer_must_be_rebuilt(workdir, tmp_path):
    with Server(tmp_path / "served") as server:
        workdir.study({"1": RECORDS[:5]}, sources={"keep_archives": False})
        workdir.add_release("2", source=server.publish("2.fa", fasta(RECORDS[3:]).encode()))
        before = summary(workdir, "2")
        assert not list(workdir.path.glob("resources/**/*.fa")) and (workdir.path / "1.fasta").exists()
        shutil.rmtree(workdir.path / "results/receipts")
        assert (summary(workdir, "2"), len(server.starts("2.fa"))) == (before, 1)
        (workdir.path / "1.fasta").write_text(fasta(RECORDS[:4]))
        assert (summary(workdir, "2")["added"], len(server.starts("2.fa"))) == (6, 2)


def test_a_local_source_that_is_gone_matters_only_when_it_must_be_read(workdir):
    workdir.study({"1": RECORDS[:5], "2": RECORDS})
    before = summary(workdir, "2")
    (workdir.path / "2.fasta").unlink()
    shutil.rmtree(workdir.path / "results/receipts")
    assert summary(workdir, "2") == before
    (workdir.path / "1.fasta").write_text(fasta(RECORDS[:4]))
    with pytest.raises(InputError, match=r"2\.fasta: it is gone"):
        summary(workdir, "2")


def test_touching_a_large_earlier_source_downloads_no_later_one_again(workdir, tmp_path, monkeypatch):
    monkeypatch.setattr(study, "_SMALL_FILE_BYTES", 0)
    with Server(tmp_path / "served") as server:
        workdir.study({"1": RECORDS[:5]}, sources={"keep_archives": False})
        workdir.add_release("2", source=server.publish("2.fa", fasta(RECORDS).encode()))
        before = summary(workdir, "2")
        os.utime(workdir.path / "1.fasta", (1, 1))
        assert (summary(workdir, "2"), len(server.starts("2.fa"))) == (before, 1)


def test_a_dataset_shares_its_releases_archive(workdir, tmp_path):
    with Server(tmp_path / "served") as server:
        archive = write_release(server.root, "2020_01", Simulator().releases(1)[0])
        datasets = {"coarse": {"release": "2020_01", "database": "uniref50"}}
        workdir.study({}, sources={"mirrors": [server.url], "keep_archives": False}, datasets=datasets)
        workdir.add_release("1", release="2020_01")
        assert summary(workdir, "1")["records"] == 1200
        build("results/datasets/coarse/summary.json")
        assert workdir.json("results/datasets/coarse/summary.json")["records"] == 16
        assert len(server.starts(archive.name)) == 1
        assert not list(workdir.path.glob("resources/**/*.gz"))
