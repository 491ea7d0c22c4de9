# The two jobs of `plmflow rehearse`, which starts Snakemake on this file.
# They have the names of real rules, so a site's profile gives them the same resources.

from plmflow.core.paths import BUNDLE
from plmflow.ops.rehearsal.rules import Rules

rehearsal = Rules(workflow)

# `stable` trains until it is signalled, and resumes on its next start. `decontaminate` tries each search program.
for declared in map(rehearsal.for_rule, ["stable", "decontaminate"]):

    rule:
        name:
            declared.name
        output:
            declared.output,
        log:
            declared.log,
        conda:
            str(BUNDLE / "envs" / "search.yaml")
        threads: declared.threads
        resources:
            **declared.resources,
        shell:
            rehearsal.bridge.job_command


onstart:
    rehearsal.bridge.start(holding=rehearsal.stage.folder)
