import csv
import io

import pytest

from plmflow.models.checkpoint import save_checkpoint

from support.benchmarks import peer_logits, tiny_checkpoint, tiny_model
from support.data import protein
from support.workdir import plmflow

CLEAN = "mutant,measured\nK2A:A5G,0.5\nV3W,-1.25\n"


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return tiny_checkpoint(tmp_path_factory.mktemp("model") / "tiny")


@pytest.fixture
def score(checkpoint, tmp_path, capfd):
    def run(table, sequence="MKVLA", model=checkpoint, status=0, precision="fp32", more=()):
        (path := tmp_path / "mutants.csv").write_bytes(table.encode() if isinstance(table, str) else table)
        flags = ["--mutants", path, "--threads", 1, "--precision", precision, *more]
        done = plmflow(capfd, "score", model, "--sequence", sequence, *flags, status=status)
        assert not (status and done.out)
        return done.err if status else list(csv.DictReader(io.StringIO(done.out)))

    return run


def scores(rows):
    return [float(row["score"]) for row in rows]


def test_bf16_moves_scores_only_slightly(score):
    exact, fast = (scores(score(CLEAN, precision=precision)) for precision in ("fp32", "bf16"))
    assert fast != exact and fast == pytest.approx(exact, abs=0.05)


@pytest.mark.parametrize("architecture", ["amplify", "amplify_32", "esm2", "esmc"])
@pytest.mark.parametrize(
    ("sequence", "windows"),
    [("MKVLA", {2: 0, 5: 0}), (protein(0, 600), {1: 0, 256: 0, 300: 44, 590: 90, 600: 90})],
    ids=["short", "600 residues"],
)
def test_scores_equal_a_loop_over_another_implementation(architecture, sequence, windows, score, tmp_path):
    model = tiny_model(architecture)
    save_checkpoint(model, tmp_path / "model")
    logits_of, alphabet, token = peer_logits(model, tmp_path / "model"), model.alphabet, model.alphabet.tokens.index
    expected = {}
    for position, start in windows.items():
        tokens = [alphabet.start, *map(token, sequence), alphabet.end]
        tokens[position], old = alphabet.mask, sequence[position - 1]
        at_site = logits_of(tokens[start : start + 512])[position - start].log_softmax(dim=0)
        new = "G" if old == "A" else "A"
        expected[f"{old}{position}{new}"] = float(at_site[token(new)] - at_site[token(old)])
    expected[":".join(expected)] = sum(expected.values())
    rows = score("mutant\n" + "\n".join(expected), sequence, tmp_path / "model")
    assert {row["mutant"]: float(row["score"]) for row in rows} == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeffMutant;Measured\r\nK2A:A5G;0,5\r\nV3W;-1,25\r\n",
        "My mutants, May;;\n\n;;\n;MUTANT;x\n;k2a:a5g;1\n;;\n\n; v3w ;2\n",
        'sep=;\nmutant;note\nK2A:A5G;"two;\nlines"\n# a remark; and another\nV3W\n',
        "id\tmutant\r#1\tK2A, A5G\r#2\tV3W\r".encode("utf-16"),
        "mutant,note\nK2A:A5G,37 °C\nmutant,note\nV3W,\n".encode("cp1252"),
        '"mutant"\n"K2A:A5G"\nV3W',
        "Variants\nhgvs_pro,score\np.[Lys2Ala;Ala5Gly],1\nNP_1.2:p.(Val3Trp),2\n",
        "Mutation\nK2A_A5G\np.V3W\n",
        "aa_substitutions\nK2A-A5G\nVAL3TRP\n",
    ],
)
def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_scores(saved, score):
    assert scores(score(saved)) == scores(score(CLEAN))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("Title\nmutant\nK2A:A5G\n\nV2A\n", "line 5: V2A expects V at position 2, but the sequence has K"),
        ("mutant\nM0A\n", "line 2: M0A lies outside"),
        ("mutant\nA6G\n", "line 2: A6G lies outside"),
        ("mutant\nK2A:K2G\n", "line 2: K2A:K2G changes position 2 twice"),
        ("mutant\nK2*\n", "line 2: 'K2*' is not a list of substitutions"),
        ("mutant\nK2J\n", "line 2: the model has no token for J"),
        ("mutant,x\nK2A,A5G,1\n", "line 2: a value lies under no column name"),
        ('mutant,x\nK2A,"open\nV3W,1\n', "line 2: it is not a table"),
        ("mutant,x\n,1\n", "line 2: 'mutant' is empty"),
        ("mutant,Mutant\nK2A,V3W\n", "appears twice"),
        ("name\nK2A\n", "its header has no column 'mutant'"),
        ("variant,hgvs_pro\nK2A,p.Lys2Ala\n", "it is not clear which of variant, hgvs_pro"),
        ("mutant\np.Lys2Alx\n", "line 2: 'p.Lys2Alx' is not a list of substitutions"),
        ("mutant\np.Val2Ala\n", "line 2: Val2Ala expects V at position 2"),
        ("mutant\n", "lists no mutant"),
    ],
)
def test_a_bad_row_is_named(table, message, score):
    assert message in score(table, status=2)


def test_the_users_columns_are_kept_as_text(score):
    wild_type, silent = score("Score;mutant;note\n-0,5;WT;=1+1\n+2;K2K;-\n")
    assert wild_type == {"input_Score": "-0,5", "mutant": "WT", "note": "'=1+1", "score": "0.000000"}
    assert silent == {"input_Score": "+2", "mutant": "K2K", "note": "-", "score": "0.000000"}


def test_the_sequence_may_be_typed_loosely_or_be_a_file(score, tmp_path):
    (tmp_path / "p.fasta").write_text(">p\nMKV\nLA\n")
    assert score(CLEAN, "mkv la*") == score(CLEAN, tmp_path / "p.fasta") == score(CLEAN)
    assert "it is no file" in score(CLEAN, "q.fasta", status=2)


NOT_SUBSTITUTIONS = [
    *("K2*", "K2X", "k2x", "p.Lys2Ter", "K2stop", "V3W:K2*", "K2-", "K2del", "p.Lys2_Val3del", "p.Lys2_Val3insGly"),
    *("p.Lys2delinsAlaGly", "p.Lys2dup", "p.Lys2AlafsTer3", "K2fs", "p.Ter6GlnextTer9", "p.Met1?", "delK2", "NA"),
]


def test_stops_and_indels_are_refused_or_left_empty_and_never_scored(score):
    for text in NOT_SUBSTITUTIONS:
        assert f"{text!r} is not a list of substitutions: it has a stop" in score(f"mutant\n{text}\n", status=2)
    table = "\n".join(["mutant", *NOT_SUBSTITUTIONS, "V3W", "p.Leu4=", "p.="])
    found = [row["score"] for row in score(table, more=["--skip-unscorable"])]
    assert found == [*[""] * len(NOT_SUBSTITUTIONS), score(CLEAN)[1]["score"], "0.000000", "0.000000"]
    assert "expects V" in score("mutant\nV2A\n", status=2, more=["--skip-unscorable"])


def test_all_singles_are_the_table_of_them_in_any_numbering(score, checkpoint, capfd, tmp_path):
    singles = [f"{old}{n}{new}" for n, old in enumerate("MKVLA", -1) for new in "ACDEFGHIKLMNPQRSTVWY" if new != old]
    flags = ["--offset", -2, "--heat-map", tmp_path / "map.png"]
    out = plmflow(capfd, "score", checkpoint, "--sequence", "MKVLA", "--all-singles", *flags).out
    rows = list(csv.DictReader(io.StringIO(out)))
    assert rows == score("\n".join(["mutant", *singles]), more=flags[:2])
    assert scores(rows)[singles.index("V1W")] == pytest.approx(scores(score(CLEAN))[1], abs=1e-5)
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
