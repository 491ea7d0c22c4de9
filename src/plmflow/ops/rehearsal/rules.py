"""What the rehearsal's Snakefile asks for."""

from dataclasses import dataclass
from typing import Any

import plmflow.study  # noqa: F401 (it defines every kind of job)
from plmflow.ops.rehearsal.stage import Stage
from plmflow.pipeline.resources import read_resources
from plmflow.pipeline.snakemake import Bridge


@dataclass(frozen=True)
class Rule:
    name: str
    output: str
    log: str
    threads: int
    resources: dict[str, Any]


class Rules:
    def __init__(self, workflow: Any) -> None:
        self.bridge = Bridge(workflow, "plmflow.ops.rehearsal.jobs")
        self.stage = Stage.of_this_job()

    def for_rule(self, name: str) -> Rule:
        resources, for_snakemake = self.bridge.resources_of(name, read_resources()[name])
        # The wildcard reaches the Slurm job's comment, by which the rehearsal knows its jobs from the study's.
        output = self.stage.output(name).with_stem("{rehearsal}")
        return Rule(name, str(output), str(Stage("{rehearsal}").log(name)), resources.threads, for_snakemake)
