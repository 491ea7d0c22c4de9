import os
import subprocess
import sys
from pkgutil import resolve_name
from typing import get_type_hints

import pytest

from plmflow.pipeline import study
from plmflow.pipeline.freshness import commit_to

from support.data import CHECKOUT, fasta, protein
from support.workdir import current_plan, plmflow, with_needs

HISTORY = {year: [("a", protein(0)), (year, protein(year))] for year in ("2020", "2021", "2022")}
TARGET = "results/copep/2022/replay.json"


def needed(*targets):
    plan = current_plan()
    commit_to(plan)
    return {(job.rule, job.label, job.key) for job in with_needs(*map(plan.job_for, targets or [TARGET]))}


def rules_and_labels(jobs):
    return {(rule, label.partition("-")[0]) for rule, label, _ in jobs}


def test_all_methods_share_their_first_task(workdir):
    workdir.study(HISTORY)
    jobs = needed(*(f"results/copep/2020/{method}.json" for method in ("continual", "replay", "single_year")))
    assert sorted(rule for rule, *_ in jobs if rule in ("stable", "decay", "validate")) == [
        "decay",
        "stable",
        "validate",
    ]


def test_a_later_release_changes_no_key(workdir):
    before = workdir.study(HISTORY) and needed()
    workdir.add_release("2023", [("new", protein(9))])
    assert needed() == before


def test_a_source_edited_in_place_changes_its_year_and_the_later_ones(workdir):
    before = workdir.study(HISTORY) and needed()
    path = workdir.path / "2021.fasta"
    times = (path.stat().st_atime_ns, path.stat().st_mtime_ns)
    path.write_text(fasta([("b", protein(0)), ("2021", protein("2021"))]))
    os.utime(path, ns=times)
    assert {year for _, year in rules_and_labels(needed() - before)} == {"2021", "2022"}


def test_a_source_that_is_touched_moved_or_gone_is_no_change(workdir):
    before = workdir.study(HISTORY) and needed()
    (workdir.path / "2020.fasta").touch()
    (workdir.path / "2021.fasta").unlink()
    (workdir.path / "2022.fasta").rename("moved.fasta")
    table = workdir.path / "config/releases.tsv"
    table.write_text(table.read_text().replace("2022.fasta", "moved.fasta"))
    assert needed() == before


def test_a_large_source_is_not_read_while_planning(workdir, monkeypatch):
    monkeypatch.setattr(study, "_SMALL_FILE_BYTES", 0)
    before = workdir.study(HISTORY) and needed()
    assert needed() == before
    os.utime(workdir.path / "2022.fasta", (1, 1))
    assert {year for _, year in rules_and_labels(needed() - before)} == {"2022"}


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        ({"sources": {"mirrors": ["elsewhere"], "keep_archives": False, "retries": 1}}, set()),
        ({"training": {"micro_batch_tokens": 9, "save_minutes": 1, "snapshot_steps": 2}}, set()),
        ({"ledger": {"malformed": "set_aside"}, "datasets": {"extra": {"release": "2011_01"}}}, set()),
        ({"validation": {"seed": 1}}, {"validate", "result"}),
        ({"training": {"steps": 5, "decay_steps": 2}}, {"decay", "validate", "result"}),
        ({"methods": {"replay": {"weight": 0.5}}}, {"stable", "decay", "validate", "result"}),
        ({"decontamination": {"identity": 0.8}}, {"corpus", "stable", "decay", "validate", "result"}),
    ],
)
def test_a_setting_changes_only_the_jobs_that_it_acts_on(workdir, change, redone):
    before = workdir.study(HISTORY) and needed()
    workdir.configure(**change)
    assert {rule for rule, *_ in needed() - before} == redone


def test_the_papers_keys_never_change(workdir):
    """If this fails, an upgrade would retrain users' models. Leave new settings out of keys at their defaults."""
    workdir.init("--preset", "paper")
    run = current_plan().job_for("results/copep/2024/replay.json").validations[0].run
    assert (run.key, run.phase.steps.stop) == ("2d2499d8db0e7063", 910_000)


def test_planning_and_help_import_nothing_heavy():
    # Snakemake's Slurm plugin loads Arrow through pandas. That is forgotten, so that only our imports count.
    code = (
        "import sys, snakemake.cli; sys.modules.pop('pyarrow', None); import plmflow.rules, plmflow.cli.main;"
        "print({'torch', 'duckdb', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=CHECKOUT, text=True) == "set()\n"


def test_every_kind_of_job_has_an_action_that_takes_it(workdir, capfd):
    plmflow(capfd, "init", ".", "--preset", "paper")
    kinds = {type(job) for job in current_plan().jobs.values()}
    assert len(kinds) > 50
    for kind in kinds:
        assert issubclass(kind, get_type_hints(resolve_name(kind.action))["job"])
