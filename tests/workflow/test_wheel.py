import sys
import zipfile

from support.data import CHECKOUT
from support.workdir import Workdir


def test_the_workflow_runs_from_the_wheel_alone(tmp_path):
    Workdir(CHECKOUT).run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    outside, env = Workdir(tmp_path), {"PYTHONPATH": str(tmp_path / "site")}
    bundle = outside.run(sys.executable, "-c", "from plmflow.core.paths import BUNDLE; print(BUNDLE)", env=env).stdout
    assert bundle.strip() == str(tmp_path / "site/plmflow/bundle")
    outside.run("plmflow", "init", "study", env=env)
    study = Workdir(tmp_path / "study")
    study.snakemake("results/ledger/2021/summary.json", env=env)
    assert study.json("results/ledger/2021/summary.json")["records"] == 1200
