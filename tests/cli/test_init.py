import pytest

from plmflow.corpus.plan import CorpusPlan
from plmflow.ledger.plan import LedgerPlan

from support.data import fasta, protein
from support.workdir import current_plan, plmflow


@pytest.fixture
def own_files(tmp_path):
    folder = tmp_path / 'my "data": #1'
    folder.mkdir()
    (folder / "a.fasta").write_text(fasta([("a", protein(0))]))
    (folder / "releases.csv").write_text("Year,Release,Source,Date\r\n2020,first,a.fasta,May 2020\r\n")
    return ["--releases", folder / "releases.csv", "--validation", folder / "a.fasta"]


def test_small_uses_the_users_files_where_they_are(workdir, capfd, own_files):
    plmflow(capfd, "init", ".", *own_files)
    plan = current_plan()
    assert (
        plan.of(LedgerPlan).layers["2020"].download.locations
        == plan.of(CorpusPlan).validation_set.download.locations
        == [str(own_files[3])]
    )
    assert not plan.study.config.simulated


@pytest.mark.parametrize(("preset", "database"), [("paper", "uniref100"), ("swissprot", "swissprot")])
def test_the_real_presets_plan_the_papers_ten_years(workdir, capfd, preset, database):
    plmflow(capfd, "init", ".", "--preset", preset)
    downloads = [layer.download for layer in current_plan().of(LedgerPlan).layers["2024"].history]
    assert [download.database for download in downloads] == [database] * 10
    assert (downloads[0].source.release, downloads[0].source.records is None) == ("2015_12", preset == "swissprot")


def test_init_overwrites_nothing(workdir, capfd):
    (workdir.path / "Snakefile").write_text("mine")
    assert "overwrites nothing" in plmflow(capfd, "init", ".", status=2).err
    assert [path.read_text() for path in workdir.path.iterdir()] == ["mine"]


def test_bad_input_leaves_no_directory(workdir, capfd, own_files):
    assert "--releases TSV and --validation" in plmflow(capfd, "init", "new", "--preset", "small", status=2).err
    own_files[3].write_text(">empty\n")
    assert "'empty' has no sequence" in plmflow(capfd, "init", "new", *own_files, status=2).err
    own_files[3].unlink()
    assert "there is no file" in plmflow(capfd, "init", "new", *own_files, status=2).err
    assert list(workdir.path.iterdir()) == []
