"""The commands on every page name real flags and targets, and the workflow is one that Snakemake's tools accept."""

import re
import shlex

import pytest

from plmflow.cli.parser import build_parser
from plmflow.pipeline.plan import jobs_named

from support.data import CHECKOUT
from support.workdir import Workdir, current_plan, plmflow

PAGES = [*sorted(CHECKOUT.glob("*.md")), CHECKOUT / "config/README.md", *sorted(CHECKOUT.glob("docs/*.md"))]


def commands(program, pages=PAGES):
    for page in pages:
        for block in re.findall(r"```sh\n(.*?)```", page.read_text().replace("\\\n", ""), re.DOTALL):
            for line in re.findall(rf"(?:^|&& ){program}\b(.*)", block, re.MULTILINE):
                words = shlex.split(line, comments=True)
                yield words[: next((index for index, word in enumerate(words) if word in (">", "|", "&&")), None)]


def test_every_plmflow_command_parses():
    found = [words for words in commands("plmflow") if words[0] != "resume"]
    assert len(found) > 20
    for words in found:
        assert build_parser().parse_args(words).command == words[0]


def test_every_target_is_planned_at_the_papers_scale(workdir, capfd):
    plmflow(capfd, "init", ".", "--preset", "paper")
    workdir.add_release("2025", release="2025_03")
    workdir.configure(methods={"newest": {"like": "continual"}, "replay_heavy": {"like": "replay"}})
    workdir.configure(experiments={"muon": {"training": {"optimizer": "muon"}}})
    # This page has a history of its own, on which test_real_history.py runs it.
    pages = [page for page in PAGES if page.name != "own-task.md"]
    words = [word.replace("YEAR", "2024") for words in commands("snakemake", pages) for word in words]
    targets = {word for word in words if word.startswith("results/")}
    assert "results/figures/copep/fig2.pdf" in targets
    assert len(jobs_named(current_plan(), sorted(targets))) == len(targets)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_snakemakes_lint_finds_nothing(workdir):
    assert "in a good condition" in Workdir(workdir.path).init("--preset", "paper").snakemake("--lint").output
