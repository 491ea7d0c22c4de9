"""Settings of a site's Slurm, or of its profile, under which Snakemake would wait for ever or no job would start."""

import re
import subprocess
from collections.abc import Iterator, Sequence

from plmflow.core import slurm
from plmflow.ops.checks import Finding
from plmflow.ops.profile import Profile

# The plugin asks after its jobs every 180 seconds at worst.
_LEAST_JOB_AGE = 200


def check_scheduling(profile: Profile, partitions: Sequence[str]) -> Iterator[Finding]:
    yield _check_job_age(profile)
    for name in partitions:
        yield from _check_preemption(profile, name)
    yield from _check_precommand(profile)


def seconds_to_save(partition: str) -> int:
    """Between the SIGTERM that announces a pre-emption and SIGKILL. A QOS may grant more."""
    return int(_settings_of(partition).get("GraceTime", 0)) + int(slurm.cluster_settings()["KillWait"].split()[0])


def _check_job_age(profile: Profile) -> Finding:
    settings = slurm.cluster_settings()
    age = int(settings["MinJobAge"].split()[0])
    has_accounting = "slurmdbd" in settings.get("AccountingStorageType", "")
    # Unless told which to use, the plugin takes sacct where that works.
    if (profile.text("slurm-status-command") or ("sacct" if has_accounting else "squeue")) == "sacct":
        if has_accounting:
            return Finding("ok", "Slurm's records", "sacct tells how a job ended")
        remedy = f"In {profile.path}, set slurm-status-command: squeue."
        return Finding("FAIL", "Slurm's records", "the profile asks for sacct, and there is no accounting", remedy)
    if not 0 < age < _LEAST_JOB_AGE:
        return Finding("ok", "Slurm's records", f"MinJobAge is {age} s, which is enough for squeue")
    return Finding(
        "FAIL",
        "Slurm's records",
        f"MinJobAge is {age} s, so squeue may forget a job before Snakemake asks, and Snakemake then waits for ever",
        f"In {profile.path}, set slurm-status-command: sacct."
        if has_accounting
        else f"Ask your administrator for a MinJobAge of {_LEAST_JOB_AGE} or more.",
    )


def _check_preemption(profile: Profile, partition: str) -> Iterator[Finding]:
    settings, own, subject = slurm.cluster_settings(), _settings_of(partition), "Slurm pre-emption"
    modes = own.get("PreemptMode", "OFF").split(",")
    may_requeue = profile.is_set("slurm-requeue") or (
        settings.get("JobRequeue") == "1" and not profile.is_set("slurm-no-requeue")
    )
    if not may_requeue:
        remedy = f"In {profile.path}, set slurm-requeue: true."
        yield Finding(
            "FAIL" if "REQUEUE" in modes else "note", subject, f"jobs in '{partition}' cannot be requeued", remedy
        )
    elif "CANCEL" in modes and not int(own.get("GraceTime", 0)):
        yield Finding(
            "note",
            subject,
            f"PreemptMode is CANCEL in '{partition}', with no GraceTime, so Snakemake would wait for ever on a "
            "pre-empted job",
            "Use a partition or a QOS that requeues or is never pre-empted. Or restart Snakemake after a pre-emption.",
        )
    else:
        yield Finding("ok", subject, f"PreemptMode is {','.join(modes)} in '{partition}'; a QOS may have its own")


def _check_precommand(profile: Profile) -> Iterator[Finding]:
    command = profile.text("precommand")
    if re.search(r"\$\(|`", command) and not profile.is_set("slurm-pass-command-as-script"):
        remedy = f"In {profile.path}, set slurm-pass-command-as-script: true."
        yield Finding("FAIL", "precommand", "its $(...) would be run on this machine, not in the job", remedy)
    if (first := command.partition(" ")[0]) in ("module", "ml", "source"):
        known = subprocess.run(["/bin/sh", "-c", f"command -v {first}"], capture_output=True, check=False)
        if known.returncode:
            remedy = "Write '.' in its place." if first == "source" else "Begin it with: . $MODULESHOME/init/sh &&"
            yield Finding("FAIL", "precommand", f"it is run by /bin/sh, which does not know '{first}'", remedy)


def _settings_of(partition: str) -> dict[str, str]:
    return dict(re.findall(r"(\w+)=(\S*)", slurm.ask("scontrol", "--oneliner", "show", "partition", partition)))
