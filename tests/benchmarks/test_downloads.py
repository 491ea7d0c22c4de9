"""The pinned downloads, from a loopback server that holds the simulated files."""

import hashlib
import json
import shutil
from dataclasses import replace

import pytest

from plmflow.benchmarks.config import BENCHMARKS
from plmflow.benchmarks.dgeb.tasks import REVISIONS
from plmflow.benchmarks.downloads import download
from plmflow.benchmarks.evaluation import read_benchmark
from plmflow.benchmarks.lineages import data as taxonomy
from plmflow.benchmarks.peer import tasks as peer
from plmflow.benchmarks.plan import data_of
from plmflow.benchmarks.proteingym import data as proteingym
from plmflow.core.errors import PlmflowError
from plmflow.corpus.plan import CorpusPlan
from plmflow.sources.config import SourcesConfig

from support.benchmarks import simulated
from support.data import fasta, protein
from support.server import Server
from support.workdir import build, current_plan

SETTINGS = SourcesConfig(retries=1)


@pytest.fixture
def server(tmp_path, monkeypatch):
    with Server(tmp_path / "server") as server:
        monkeypatch.setattr(proteingym, "ADDRESS", f"{server.url}/")
        for name in proteingym.SHA256:
            server.publish(name, contents := (simulated("proteingym") / name).read_bytes())
            monkeypatch.setitem(proteingym.SHA256, name, hashlib.sha256(contents).hexdigest())
        for task in peer.TASKS.values():
            contents, tail = (simulated("peer") / task.archive).read_bytes(), task.address.rpartition("/")[2]
            address, md5 = server.publish(f"{task.name}/{tail}", contents), hashlib.md5(contents).hexdigest()
            monkeypatch.setitem(peer.TASKS, task.name, replace(task, address=address, md5=md5))
        addresses = [server.publish(file.name, file.read_bytes()) for file in simulated("lineages").glob("[st]*")]
        monkeypatch.setattr(taxonomy, "ADDRESSES", addresses)
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        for name, revision in REVISIONS.items():
            listing = [
                {"type": "directory", "path": "data", "oid": "0"},
                {"type": "file", "path": "README.md", "oid": "0", "size": 0},
            ]
            for file in (simulated("dgeb") / name).rglob("*.parquet"):
                server.publish(
                    f"datasets/tattabio/{name}/resolve/{revision}/data/{file.name}", data := file.read_bytes()
                )
                in_git = {"oid": hashlib.sha1(f"blob {len(data)}\0".encode() + data).hexdigest()}
                in_lfs = {
                    "oid": "0",
                    "lfs": {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130},
                }
                listing.append(
                    {"type": "file", "path": f"data/{file.name}", "size": len(data)}
                    | (in_git if "test" in file.name else in_lfs)
                )
            server.publish(f"api/datasets/tattabio/{name}/tree/{revision}", json.dumps(listing).encode())
        yield server


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("proteingym", "DMS_substitutions.csv"),
        ("peer", "stability.tar.gz"),
        ("dgeb", "train-00000-of-00001.parquet"),
        ("dgeb", "test-00000-of-00001.parquet"),
    ],
)
def test_a_corrupt_file_fails_the_download_and_a_second_try_completes_it(name, file, server, tmp_path):
    server.faults[file] = ["corrupt"] * (2 if name == "peer" else 1)
    with pytest.raises(PlmflowError, match=f"checksum.*benchmarks.{name}.source"):
        download(name, BENCHMARKS[name].downloads(), tmp_path / name, SETTINGS)
    download(name, BENCHMARKS[name].downloads(), tmp_path / name, SETTINGS)
    (tmp_path / name / "SIMULATED.txt").touch()
    fetched, local = (read_benchmark(name, folder, tmp_path) for folder in (tmp_path / name, simulated(name)))
    assert fetched.coverage()["complete"] and fetched.coverage()["verified"]
    assert all(fetched.tables(part) == local.tables(part) for part in local.parts)


def test_a_data_set_that_the_hub_lacks_is_an_error_and_not_a_smaller_benchmark(server, tmp_path):
    server.faults[REVISIONS["mopb_clustering"]] = [404]
    with pytest.raises(PlmflowError, match=r"mopb_clustering.*lists no table"):
        download("dgeb", BENCHMARKS["dgeb"].downloads(), tmp_path / "dgeb", SETTINGS)


def test_a_study_without_a_source_fetches_once_and_can_fetch_its_validation_headers_again(server, workdir):
    address = server.publish("v.fasta", fasta([("P1|A_SIM00", protein(0)), ("P2|B_SIM15", protein(1))]).encode())
    workdir.study({2020: [("p", protein(2))]}).configure(validation={"source": address})
    build(current_plan().of(CorpusPlan).validation_set)
    shutil.rmtree("resources")
    build("results/validation/lineages.json")
    found = workdir.json("results/validation/lineages.json")
    assert [group["name"] for group in found["groups"] if group["parent"] is None] == ["Archaea", "Eukaryota"]
    requests = len(server.requests)
    shutil.rmtree("resources")
    build(data_of(current_plan(), "lineages"))
    assert len(server.requests) == requests
