"""What a list of targets needs."""

import pytest

from plmflow.core.errors import InputError
from plmflow.figures.paper_diff import copep_differences, leakage_differences, method_differences
from plmflow.pipeline.plan import listed_jobs

from support.data import protein
from support.workdir import current_plan, plmflow, with_needs

FIG2, FIG4 = "results/figures/copep/fig2.pdf", "results/figures/copep/fig4.pdf"


@pytest.fixture
def paper(workdir, capfd):
    plmflow(capfd, "init", ".", "--preset", "paper")
    return workdir


def listed(workdir, text, encoding="utf-8"):
    (workdir.path / "config/targets/all.txt").write_bytes(text.encode(encoding))
    return listed_jobs(current_plan())


def work():
    return {(job.rule, job.label, job.key) for job in with_needs(*listed_jobs(current_plan()))}


def test_the_lists_hold_every_figure_and_table_of_both_papers(paper):
    def names(which):
        paper.configure(targets=f"config/targets/{which}.txt")
        return {f"{job.output.parent.name}/{job.output.stem}" for job in listed_jobs(current_plan())}

    copep = {
        f"copep/{name}"
        for name in ["published", *(f"fig{n}" for n in range(2, 21)), *(f"table{n}" for n in range(1, 5))]
    }
    leakage = {f"leakage/{name}" for name in ("fig2", "fig3", "fig5", "fig6", "table1", "published")}
    assert (names("copep"), names("leakage"), names("all")) == (copep, leakage, copep | leakage | {"exposure/timeline"})


def test_figure_2_needs_only_the_ledger(paper):
    assert {job.rule for job in with_needs(*listed(paper, FIG2))} == {
        "download",
        "ingest",
        "summary",
        "tabulate",
        "figure",
    }


def test_a_new_release_joins_the_figures_and_retrains_nothing(paper):
    before = work()
    paper.add_release("2025", release="2025_03")
    new = work() - before
    assert {label for rule, label, _ in new if rule in ("stable", "decay", "trial", "head")} == {
        "2025",
        # Table 2's run on the first release goes on for one more task.
        "2015",
    }
    runs = {job for job in with_needs(*listed_jobs(current_plan())) if (job.rule, job.label, job.key) in new}
    assert {job.phase.steps.start for job in runs if job.rule in ("stable", "decay") and job.label == "2015"} == {
        900_000,
        990_000,
    }
    assert "2025" in [job.label[:4] for job in current_plan().job_for(FIG4).table.needs]


def test_restyling_only_redraws(paper):
    # Rewriting the config sorts its methods.
    paper.configure()
    before = work()
    (paper.path / "mine.mplstyle").write_text("font.size: 9")
    for change in ({"style": "mine.mplstyle"}, {"colours": {"replay": "AA3377"}}):
        paper.configure(figures=change)
        assert {rule for rule, *_ in work() - before} == {"figure"}
        before = work()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_list_as_people_save_it(paper, encoding):
    lines = [
        "# café",
        "",
        f'"{FIG2}",',
        f" ./{FIG2[:-3]}png\t# again",
        FIG4.replace("/", "\\"),
        f"{paper.path}/{FIG4}\t\t",
    ]
    assert [str(job.output) for job in listed(paper, "\r\n".join(lines), encoding)] == [FIG2, FIG4]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (
            "results/figure/copep/fig2.pdf",
            f"line 2, results/figure/copep/fig2.pdf: there is no such target. Did you mean '{FIG2}'?",
        ),
        ("results/tables/copep/tabel4.tex", "Did you mean 'results/tables/copep/table4.tex'?"),
        ("results/copep/2024/replai.json", "Did you mean 'replay'?"),
        ("", "it lists no target"),
    ],
)
def test_a_misspelt_target_gets_the_nearest_name(paper, line, message):
    with pytest.raises(InputError) as error:
        listed(paper, f"# mine\n{line}\n")
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("name", "key"),
    [("copep/fig5", "benchmarks.enabled"), ("copep/fig3", "intersections.years"), ("leakage/fig5", "leakage.split")],
)
def test_a_figure_that_is_not_configured_names_the_key(workdir, name, key):
    workdir.study({"1": [("a", protein(0))]}, methods={"replay": None})
    with pytest.raises(InputError, match=key):
        current_plan().job_for(f"results/figures/{name}.png")


def test_only_the_papers_settings_are_comparable(paper):
    def differences():
        study = current_plan().study
        return copep_differences(study) + method_differences(study, "replay") + leakage_differences(study)

    paper.configure(seeds=[3, 4], training={"micro_batch_tokens": 99})
    assert differences() == []
    paper.configure(training={"batch_size": 64}, methods={"replay": {"weight": 0.5}}, leakage={"head": {"epochs": 2}})
    paper.add_release("2025", release="2025_03")
    assert differences() == ["releases", "training", "method", "head"]
