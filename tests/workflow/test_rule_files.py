"""What the files in workflow/rules tell their reader, and what the README's graph shows, is what the plan does."""

import re
from collections import defaultdict
from unittest.mock import Mock

from support.data import CHECKOUT
from support.workdir import current_plan, plmflow, with_needs


def declared_reads():
    """Each kind of job's `reads`. Without its blocks of Snakemake's own syntax, a rules file is plain Python."""
    reads = defaultdict(set)
    names = {"report": Mock(), "plmflow": Mock()}
    names["job"] = lambda name, like="", **given: reads[like or name].update(given["reads"])
    for file in re.findall(r'include: "(.*)"', (CHECKOUT / "workflow/Snakefile").read_text()):
        text = (CHECKOUT / "workflow" / file).read_text()
        exec(re.sub(r"^(rule \w+|wildcard_constraints):\n( .*\n)+", "", text, flags=re.MULTILINE), names)
    return dict(reads)


def test_each_rule_reads_what_its_file_says(workdir, capfd):
    plmflow(capfd, "init", ".", "--preset", "demo")
    # A corpus waits for the search only if a method's weights of records depend on what that chooses.
    recency = re.search(r"```python\n(.*?)```", (CHECKOUT / "docs/methods.md").read_text(), re.DOTALL)[1]
    (workdir.path / "recency.py").write_text(recency)
    planned = defaultdict(set)
    published = {"start_from": "facebook/esm2_t6_8M_UR50D"}
    for changes in (
        {"methods": {"tuned": {"file": "recency.py", "tuned": True}}, "references": {"esm": published["start_from"]}},
        {"training": {"schedule": "cosine"}, "leakage": {"reference": published["start_from"]}},
        {"model": published, "methods": {"slow": {"like": "hare_tortoise", "tuned": True}}},
        {"data": {"taxa": [2], "balance": 0.5}, "decontamination": {"against": ["proteingym"]}},
        {"benchmarks": {"probes": {"task": {"source": "recency.py"}}}, "leakage": {"probe": "task"}},
    ):
        workdir.configure(**changes)
        for job in current_plan().jobs.values():
            planned[job.rule] |= {need.rule for need in job.needs}
    assert dict(planned) == declared_reads()


def test_the_readmes_graph_has_the_rules_of_the_main_job(workdir, capfd):
    plmflow(capfd, "init", ".", "--preset", "paper")
    rules = {job.rule for job in with_needs(current_plan().job_for("results/copep/2024/replay.json"))}
    assert set(re.findall(r">(\w+)</text>", (CHECKOUT / "docs/rule-graph.svg").read_text())) == rules
