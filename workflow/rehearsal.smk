# The two jobs of `plmflow rehearse`, which starts Snakemake on this file.
# They have the names of real rules, so a site's profile gives them the same resources.

from plmflow.core.paths import BUNDLE
from plmflow.rehearsal.rules import Rules

rehearsal = Rules(workflow)

PROGRAMS = str(BUNDLE / "envs" / "search.yaml")
STABLE = rehearsal.for_rule("stable")
DECONTAMINATE = rehearsal.for_rule("decontaminate")


rule stable:
    """Train until signalled, and on the next start resume for a few steps."""
    output:
        STABLE.output,
    log:
        STABLE.log,
    conda:
        PROGRAMS
    threads: STABLE.threads
    resources:
        **STABLE.resources,
    shell:
        rehearsal.bridge.job_command


rule decontaminate:
    """Have every search program find a planted relative."""
    output:
        DECONTAMINATE.output,
    log:
        DECONTAMINATE.log,
    conda:
        PROGRAMS
    threads: DECONTAMINATE.threads
    resources:
        **DECONTAMINATE.resources,
    shell:
        rehearsal.bridge.job_command


onstart:
    rehearsal.bridge.start(holding=rehearsal.stage.folder)
