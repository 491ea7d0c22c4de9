from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import transformers

import plmflow
from plmflow.benchmarks.embedding import Embedder
from plmflow.use import embedding_file

from support.data import fasta, protein
from support.hugging_face import random_published
from support.workdir import plmflow as run

# The third is a repeat, and the last needs three pieces of the context of 50 residues.
PROTEINS = [
    ("b", protein(0, 50)),
    ("a", "M"),
    ("a", protein(0, 50)),
    ("=x", protein(1, 20) + "J"),
    ("c", protein(2, 101)),
]


@pytest.fixture
def states_of(workdir):
    (model := random_published("EsmcModel", max_position_embeddings=52)).save_pretrained("model")
    Path("in.fasta").write_text(fasta(PROTEINS))
    tokenizer = transformers.EsmcTokenizer()

    def states(sequence, layer):
        pieces = [sequence[:33], sequence[33:67], sequence[67:]] if len(sequence) > 50 else [sequence]
        outputs = (model(**tokenizer(piece, return_tensors="pt"), output_hidden_states=True) for piece in pieces)
        return np.concatenate([output.hidden_states[layer][0, 1:-1] for output in outputs])

    return states


def embedded(capfd, *flags, file="in.fasta"):
    run(capfd, "embed", "model", file, "--out", "out.parquet", "--threads", 1, *flags)
    return pq.read_table("out.parquet").to_pydict()


@pytest.mark.parametrize("layer", [-1, 0, 1, 2])
def test_vectors_are_those_of_transformers_in_input_order(states_of, capfd, layer):
    expected = [states_of(sequence, layer) for _, sequence in PROTEINS]
    plain, detailed = embedded(capfd, "--layer", layer), embedded(capfd, "--layer", layer, "--per-residue")
    assert list(plain) == ["identifier", "embedding"] and plain["identifier"] == [name for name, _ in PROTEINS]
    for table in (plain, detailed):
        np.testing.assert_allclose(table["embedding"], [vectors.mean(0) for vectors in expected], atol=1e-4)
    for found, vectors in zip(detailed["residues"], expected, strict=True):
        np.testing.assert_allclose(found, vectors, atol=1e-4)


def test_a_table_python_and_a_protein_alone_give_the_same(states_of, capfd):
    expected = embedded(capfd)
    Path("in.csv").write_text("\ufeffKey;AA\r\n" + "".join(f"{name};{text.lower()}\r\n" for name, text in PROTEINS))
    assert embedded(capfd, "--sequence-column", "aa", "--identifier-column", "key", file="in.csv") == expected
    model = plmflow.load(Path("model"))
    assert model.embed(text for _, text in PROTEINS).tolist() == expected["embedding"]
    np.testing.assert_allclose([model.embed([text])[0] for _, text in PROTEINS], expected["embedding"], atol=1e-5)
    assert model.embed([]).shape == (0, 24)


def test_a_stopped_command_goes_on_and_never_reuses_what_no_longer_holds(states_of, capfd, monkeypatch):
    monkeypatch.setattr(embedding_file, "_CPU_RESIDUES", 30)
    means, seen = Embedder.means, []

    def watched(embedder, sequences):
        seen.append(list(sequences))
        if len(seen) == 3:
            raise KeyboardInterrupt
        return means(embedder, sequences)

    monkeypatch.setattr(Embedder, "means", watched)
    run(capfd, "embed", "model", "in.fasta", "--out", "out.parquet", status=130)
    assert not Path("out.parquet").exists()
    edited = [("b", protein(9, 50)), *PROTEINS[1:]]
    Path("in.fasta").write_text(fasta(edited))
    found = embedded(capfd)["embedding"]
    assert seen[3:] == [[edited[0][1]], seen[2]]
    np.testing.assert_allclose(found, [states_of(text, -1).mean(0) for _, text in edited], atol=1e-4)
    assert sorted(path.name for path in Path().iterdir()) == ["in.fasta", "model", "out.parquet"]


def test_bad_input_is_refused_before_any_work(states_of, capfd):
    command = "embed", "model", "in.fasta", "--out"
    assert "no layer 3" in run(capfd, *command, "out.parquet", "--layer", 3, status=2).err
    assert "or the input" in run(capfd, *command, "in.fasta", status=2).err
    Path("in.fasta").write_text(fasta([*PROTEINS, ("bad", "MK1V")]))
    assert "the record 'bad'" in run(capfd, *command, "out.parquet", status=2).err
    assert sorted(path.name for path in Path().iterdir()) == ["in.fasta", "model"]
