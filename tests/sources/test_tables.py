"""Releases as tables: Parquet, CSV and TSV, in many files, by an index, and from a stand-in for the hub."""

import gzip
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from plmflow.core.errors import InputError
from plmflow.sources.config import Columns
from plmflow.sources.reader import SourceReader

from support.data import protein, read_pairs, read_rows
from support.studies import with_snakefile
from support.workdir import build, plmflow

ROWS = [(f"p{of}", protein(of, 30), of % 3 or None, None) for of in range(12)]
COMMIT = "c0ffee" * 6 + "abcd"


def write_parquet(path, **columns):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, row_group_size=5)
    return Path(path)


def text_of(separator, header=("Entry", "Sequence", "Organism (ID)")):
    return "".join(separator.join(str(cell or "") for cell in row[:3]) + "\n" for row in [header, *ROWS])


@pytest.mark.parametrize(
    "saved",
    [
        text_of(",").encode(),
        text_of("\t").replace("\n", "\r\n").encode("utf-16"),
        text_of(";").lower().encode("utf-8-sig"),
        gzip.compress(text_of(",", ("ids", "seqs", "taxid")).replace("1\n", "1.0\n").encode()),
    ],
    ids=["csv", "excel's unicode text", "semicolons", "pandas, gzipped"],
)
def test_a_table_as_people_save_it_gives_the_same_records(tmp_path, saved):
    (tmp_path / "table").write_bytes(saved)
    assert read_rows(tmp_path / "table") == ROWS


def test_parquet_is_read_by_its_usual_names_or_by_those_given(tmp_path):
    names, sequences, taxa, _ = zip(*ROWS, strict=True)
    usual = write_parquet(tmp_path / "a", ids=names, seqs=pa.array(sequences).dictionary_encode(), taxon=taxa)
    odd = write_parquet(tmp_path / "b", key=names, heavy=sequences, sequence=names, organism=taxa)
    assert read_rows(usual) == ROWS
    assert read_rows(odd, columns=Columns(identifier="key", sequence="heavy", taxon="organism")) == ROWS


def test_without_identifiers_a_sequence_keeps_its_name_wherever_it_stands(tmp_path):
    sequences = [row[1] for row in ROWS]
    first, second = (write_parquet(tmp_path / str(step), sequence=sequences[::step]) for step in (1, -2))
    assert set(read_pairs(second)) < set(read_pairs(first))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"a": ["MKV"], "b": ["MKV"]}, "not clear which of a, b holds the sequences"),
        ({"seq": ["MKV"], "sequence": ["MKV"]}, "not clear which of sequence, seq"),
        ({"id": ["a", "b"], "sequence": ["MKVW", "MK-VW"]}, "row 2: the record 'b' has '-'"),
        ({"id": ["a", "b"], "sequence": ["MKVW", None]}, "row 2: the record 'b' has no sequence"),
        ({"sequence": ["MKVW"], "taxon": ["human"]}, "row 1: taxon 'human' is not a whole number"),
        ({"sequence": [["M", "K"]]}, "the column 'sequence' holds list"),
    ],
)
def test_an_unclear_table_is_refused(tmp_path, columns, message):
    with pytest.raises(InputError, match=message):
        read_rows(write_parquet(tmp_path / "table.parquet", **columns))


def test_a_truncated_parquet_file_is_refused(tmp_path):
    path = write_parquet(tmp_path / "table.parquet", sequence=[row[1] for row in ROWS])
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="truncated or damaged"):
        read_rows(path)


def write_data_set(folder, is_numbered):
    """In the layout of CoPeP's. In the order of their text, shard 10 would come before shard 2."""
    for shard, start in ((1, 0), (2, 4), (10, 8)):
        rows = range(start, start + 4)[:: -1 if is_numbered else 1]
        numbers = {"row_idx": list(rows)} if is_numbered else {}
        write_parquet(folder / f"train/part-{shard}.parquet", **numbers, aa=[ROWS[of][1] for of in rows])
    write_parquet(folder / "splits/task_0.parquet", row_idx=[0, 1, 5, 9])
    write_parquet(folder / "splits/task_1.parquet", row_idx=[11, 1, 5, 6, 9])


def add_tasks(workdir, root):
    rows = [
        f"{task}\tr{task}\t{root}/train/*.parquet\t{root}/splits/task_{task}.parquet\t{4 + task}\n" for task in (0, 1)
    ]
    workdir.study({}, sources={"columns": {"sequence": "aa"}})
    Path("config/releases.tsv").write_text("year\trelease\tsource\tindex\trecords\n" + "".join(rows))


def assert_has_the_tasks(capfd):
    for name, rows in {"release": [1, 5, 6, 9, 11], "added": [6, 11], "forget": [0]}.items():
        exported = plmflow(capfd, "export", "--year", 1, "--set", name, "--format", "tsv").out.splitlines()
        assert {line.split("\t")[1] for line in exported} == {ROWS[of][1] for of in rows}


@pytest.mark.parametrize("is_numbered", [True, False])
def test_a_release_is_the_rows_that_its_index_lists(workdir, capfd, is_numbered):
    write_data_set(Path("copep"), is_numbered)
    add_tasks(workdir, "../copep")
    build("results/ledger/1/summary.json")
    assert_has_the_tasks(capfd)


def test_an_index_notices_a_missing_or_repeated_file(tmp_path):
    write_data_set(tmp_path, is_numbered=True)
    first, last, second = sorted(tmp_path.glob("train/*"))
    options = {"columns": Columns(sequence="aa"), "index": [tmp_path / "splits/task_0.parquet"]}
    with pytest.raises(InputError, match="it lists 4 rows, and the table lacks 1, such as row 9"):
        list(SourceReader([first, second], **options))
    with pytest.raises(InputError, match="it lists 4 rows, and 5 have those numbers"):
        list(SourceReader([first, second, last, last], **options))


class Hub(BaseHTTPRequestHandler):
    """As much of the hub's protocol as its own client needs, for one commit of one data set."""

    def log_message(self, *_):
        pass

    def do_HEAD(self, with_body=False):
        root, path = self.server.root, self.path.partition("?")[0]
        file = root / path.removeprefix(f"/datasets/lab/copep/resolve/{COMMIT}/").lstrip("/")
        if path == f"/api/datasets/lab/copep/tree/{COMMIT}":
            names = [str(of.relative_to(root)) for of in root.rglob("*.parquet")]
            body = json.dumps([{"type": "file", "path": name, "size": 1, "oid": "0"} for name in names]).encode()
        else:
            body = file.read_bytes() if file.is_file() else b""
            self.server.sent += [file.name] * (with_body and file.is_file())
        self.send_response(200 if body else 404)
        headers = {"Content-Length": len(body), "X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()}
        for name, value in (headers | ({} if body else {"X-Error-Code": "RevisionNotFound"})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body * with_body)

    def do_GET(self):
        self.do_HEAD(with_body=True)


@pytest.mark.slow
def test_the_hub_gives_the_table_once_for_all_releases(workdir, tmp_path, capfd):
    write_data_set(tmp_path / "hub", is_numbered=True)
    study = with_snakefile(workdir.path)
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        hub.root, hub.sent = tmp_path / "hub", []
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path / "home")}
        try:
            add_tasks(study, f"hf://datasets/lab/copep@{'0' * 40}")
            assert "the hub does not give it" in study.snakemake("ledger", env=env, status=1).output
            add_tasks(study, f"hf://datasets/lab/copep@{COMMIT}")
            study.snakemake("ledger", env=env)
        finally:
            hub.shutdown()
    assert len(hub.sent) == len(set(hub.sent)) == 5
    assert_has_the_tasks(capfd)


@pytest.mark.parametrize("address", ["hf://datasets/lab/copep/a.parquet", "hf://datasets/lab/copep@main/a.parquet"])
def test_an_address_on_the_hub_must_be_pinned(workdir, capfd, address):
    workdir.study({})
    workdir.add_release(1, source=address)
    assert "commit" in plmflow(capfd, "plan", status=2).err
