"""From a history to stratified scores, the jump and the temporal test set, with a tiny model."""

import math
import os
import shutil
from pathlib import Path
from statistics import fmean

import pytest

from plmflow.benchmarks.evaluation import held_out_proteins
from plmflow.benchmarks.plan import data_of
from plmflow.core.documents import read_document, write_document
from plmflow.homology.mmseqs import Mmseqs

from support.benchmarks import evaluated, simulated
from support.data import fasta, mutate, protein, read_pairs
from support.workdir import Workdir, build, current_plan

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("scores by exposure")]

BENCHMARKS = ["proteingym", "peer", "dgeb"]
MINE = {"seen": protein("seen"), "cousin": protein("cousin"), "new": protein("new"), "newer": protein("newer")}
SCORES, JUMP = (f"results/exposure/{kind}/2021/continual.json" for kind in ("scores", "jumps"))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """Half of the assays' proteins come in the second year, with a third of PEER's."""
    workdir = Workdir(tmp_path_factory.mktemp("scores"))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(workdir.path)
        for name in BENCHMARKS:
            shutil.copytree(simulated(name), name)
        Path("mine.fasta").write_text(fasta(MINE.items()))
        sources = {name: {"source": name} for name in BENCHMARKS}
        sources["peer"] |= {"seeds": [0], "epochs": 1}
        first = [("seen", MINE["seen"]), ("cousin", mutate(MINE["cousin"], 30)), ("gone", protein("gone"))]
        workdir.study(
            {"2020": first},
            benchmarks={"enabled": BENCHMARKS, **sources},
            exposure={"test_sets": {"mine": "mine.fasta"}, "sensitivity": 4},
        )
        workdir.held_out = {}
        for name in BENCHMARKS:
            build(data := data_of(current_plan(), name))
            workdir.held_out[name] = list(held_out_proteins(data.folder()))
        wild_types = [assay.sequence for assay in workdir.held_out["proteingym"]]
        others = sorted({member.sequence for member in workdir.held_out["peer"]} - set(wild_types))[::3]
        workdir.arrivals = [*wild_types[5:], *others]
        late = [("orphan", protein("orphan")), ("kin", mutate(protein("gone"), 30)), ("peptide", "MKWVC")]
        workdir.add_release("2021", [*first[:2], *late, *enumerate(workdir.arrivals)])

        # The benchmarks' proteins are all in a few families, so here only their copies are looked for.
        search = Mmseqs.search
        patch.setattr(
            Mmseqs,
            "search",
            lambda self, queries, *rest: (
                search(self, queries, *rest) if MINE["seen"] in queries.to_pylist() else iter(())
            ),
        )
        build(SCORES)
        build(JUMP)
        os.environ.pop("PLMFLOW_STUDY")
    return workdir


@pytest.fixture
def study(built, tmp_path, monkeypatch):
    copy = built.copy(tmp_path / "copy")
    monkeypatch.chdir(copy.path)
    return copy


def perplexity_by_command(capfd, checkpoint, records):
    Path("some.fasta").write_text(fasta(records))
    return evaluated(capfd, checkpoint, Path("o.json"), "--validation", "some.fasta")["validation"]["perplexity"]


def test_a_stratums_perplexity_is_that_of_its_proteins_alone(study, capfd):
    result = study.json(SCORES)
    strata = result["test_sets"]["mine"]["strata"]
    for name, members in {"exact": ["seen"], "50": ["cousin"], "none": ["new", "newer"]}.items():
        expected = perplexity_by_command(capfd, result["checkpoint"], [(of, MINE[of]) for of in members])
        assert (strata[name]["proteins"], strata[name]["perplexity"]) == (len(members), pytest.approx(expected))
    assert strata["90"] == {"perplexity": None, "accuracy": None, "proteins": 0, "masked_tokens": 0}
    assert result["corpora"] == [{"year": year, "set": "release"} for year in ("2020", "2021")]
    assert result["simulated"], "the benchmarks are, though the config does not say so"


def test_the_benchmarks_strata_share_out_their_examples(built, study):
    build("results/copep/2021/continual.json")
    whole, by_exposure = study.json("results/copep/2021/continual.json"), study.json(SCORES)["test_sets"]
    assert by_exposure["validation"]["perplexity"] == pytest.approx(whole["validation"]["perplexity"])
    assert by_exposure["proteingym"]["spearman"] == whole["proteingym"]["spearman"]
    # One assay of each category, so the official average is a plain one.
    exposed = [whole["proteingym"]["assays"][assay.task]["spearman"] for assay in built.held_out["proteingym"][5:]]
    expected = {"spearman": pytest.approx(fmean(exposed), abs=5e-4), "assays": 5}
    assert by_exposure["proteingym"]["strata"]["exact"] == expected
    scored = 0
    for name in ("peer", "dgeb"):
        for task, block in by_exposure[name]["tasks"].items():
            sequences = {member.sequence for member in built.held_out[name] if member.task == task}
            assert block["strata"]["exact"]["proteins"] == len(sequences & set(built.arrivals))
            assert block["strata"]["none"]["proteins"] == len(sequences - set(built.arrivals))
            if block["score"] is not None:
                assert block["score"] == pytest.approx(whole[name]["tasks"][task]["score"], abs=1e-4)
                scored += bool(block["strata"]["exact"]["examples"] and block["strata"]["none"]["examples"])
    assert scored >= 10
    assert by_exposure["peer"]["tasks"]["yeast_ppi"]["mixed_examples"] > 0


@pytest.mark.parametrize(("planted", "verdict"), [(0.2, "jump"), (0, "none")])
def test_a_jump_planted_in_the_stored_scores_is_reported(built, study, planted, verdict):
    assays = [assay.task for assay in built.held_out["proteingym"]]
    for year, (evaluation,) in enumerate(current_plan().job_for(JUMP).evaluations):
        path = evaluation.folder() / "scores.json"
        document = read_document(path, "benchmark")
        for index, name in enumerate(assays):
            change = 0.05 + 0.02 * math.sin(index % 5) + planted * (index >= 5)
            document["block"]["assays"][name]["spearman"] = index / 20 + year * change
        write_document(path, "benchmark", document)
    build(JUMP)
    result = study.json(JUMP)
    assert (result["verdict"], result["difference"]) == (verdict, pytest.approx(planted))
    assert [result["assays"][name]["close_relatives"] for name in assays] == [[0, 0]] * 5 + [[0, 1]] * 5


def test_a_temporal_set_holds_only_what_had_no_relative_even_among_the_removed(workdir, capfd):
    gone, orphan, last = protein("gone"), protein("orphan"), protein("last")
    history = {
        "2020": [("gone", gone)],
        "2021": [("orphan", orphan), ("peptide", "MKWVC"), ("repeat", "Q" * 80)],
        "2022": [("kin", mutate(gone, 40)), ("child", mutate(orphan, 20)), ("last", last), ("back", gone)],
        "2023": [("last", last)],
    }
    workdir.study(history, exposure={"sensitivity": 4})
    build("results/exposure/temporal/2020/continual.json")
    chosen = read_pairs(Path("results/exposure/temporal/2020.fasta"))
    assert sorted(name for name, _ in chosen) == ["child", "last", "orphan"]
    result = workdir.json("results/exposure/temporal/2020/continual.json")
    assert result["perplexity"] == pytest.approx(perplexity_by_command(capfd, result["checkpoint"], chosen))
    assert {year: of["proteins"] for year, of in result["by_first_year"].items()} == {"2021": 1, "2022": 2, "2023": 0}

    build("results/exposure/temporal/2021.fasta")
    assert Path("results/exposure/temporal/2021.fasta").read_text() == f">last first_year=2022\n{last}\n"
    build("results/exposure/temporal/2022.fasta")
    assert "is empty" in capfd.readouterr().err and not Path("results/exposure/temporal/2022.fasta").read_text()
