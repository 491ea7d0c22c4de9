"""Whether this machine has what a study needs, as `plmflow doctor` reports it and as a run requires it."""

import re
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import requests

from plmflow.core import paths
from plmflow.core.errors import InputError, PlmflowError
from plmflow.core.locations import files_matching, is_url, resolve
from plmflow.core.messages import format_bytes
from plmflow.leakage.plan import TrainHead
from plmflow.ledger.plan import Download
from plmflow.ops.costs import Cost, Costs
from plmflow.pipeline.job import Job
from plmflow.pipeline.plan import Plan
from plmflow.pipeline.resources import Resources
from plmflow.sources.fetch import find_release, remedy_for_missing
from plmflow.sources.hub import page_of
from plmflow.sources.transfer import Client, Unavailable
from plmflow.study import Config
from plmflow.training.plan import Stable

_PROGRAMS = {"mmseqs": "version", "blastp": "-version", "makeblastdb": "-version"}
# These are the versions that envs/search.yaml asks for.
_MMSEQS_VERSIONS = range(14, 20)
_TORCH_PROBE = """
import torch
print(torch.version.cuda or '', *map(torch.cuda.get_device_name, range(torch.cuda.device_count())), sep=';')
"""


@dataclass(frozen=True)
class Finding:
    """The outcome of one check. The verdict `note` is for something that only some uses need."""

    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    detail: str
    remedy: str = ""

    def __str__(self) -> str:
        return f"{self.verdict:<5} {self.subject}: {self.detail}" + (f"\n      {self.remedy}" if self.remedy else "")


def check_software() -> Iterator[Finding]:
    # The import is here because planning needs no Arrow.
    from plmflow.homology.searcher import run_program

    for name in ("plmflow", "snakemake", "snakemake-executor-plugin-slurm", "duckdb", "torch", "deepspeed"):
        try:
            yield Finding("ok", name, metadata.version(name))
        except metadata.PackageNotFoundError:
            remedy = "Install plmflow with its extra 'train'."
            yield Finding("note", name, "not installed, so only the ledger and splits work", remedy)
    for program, flag in _PROGRAMS.items():
        try:
            version = run_program([program, flag]).strip().split("\n")[0].removeprefix(f"{program}: ")
        except PlmflowError as error:
            yield Finding("FAIL", program, error.cause, error.remedy)
            continue
        # Some builds of MMseqs2 give only a commit.
        release = re.match(r"(\d+)[.-]", version) if program == "mmseqs" else None
        if release and int(release[1]) not in _MMSEQS_VERSIONS:
            remedy = f"It may cluster differently. Use version {_MMSEQS_VERSIONS[0]} to {_MMSEQS_VERSIONS[-1]}."
            yield Finding("note", program, version, remedy)
        else:
            yield Finding("ok", program, version)


def check_packages(jobs: Collection[Job], config: Config) -> Iterator[Finding]:
    """Check for the packages that these jobs would otherwise miss only after their wait for a GPU."""
    settings = {"training": config.training, "leakage.training": config.leakage.training}
    used = {job.phase.training for job in jobs if isinstance(job, Stable)}
    used |= {config.leakage.training for job in jobs if isinstance(job, TrainHead)}
    for tracker in sorted({tracker for training in used for tracker in training.trackers if not find_spec(tracker)}):
        key = next((key for key, training in settings.items() if tracker in training.trackers), "from_year")
        remedy = f"Run '{sys.executable} -m pip install {tracker}', or take it out of the list."
        yield Finding("FAIL", f"{key}.trackers", f"{tracker} is not installed", remedy)
    for package in (name for name in ("torch", "deepspeed") if used and not find_spec(name)):
        remedy = "Run 'make install', or install plmflow with its extra 'train'."
        yield Finding("FAIL", package, "this package is not installed", remedy)


def require_packages(jobs: Collection[Job], config: Config) -> None:
    for finding in check_packages(jobs, config):
        raise InputError(finding.subject, finding.detail, finding.remedy)


def check_gpu(wanted: int) -> Iterator[Finding]:
    """Check this machine's GPUs. `wanted` is the most that any rule asks for."""
    probe = subprocess.run([sys.executable, "-c", _TORCH_PROBE], capture_output=True, text=True, check=False)
    cuda, *cards = probe.stdout.strip().split(";")
    remedy = "Or set gpu to 0 in profiles/default/resources.yaml."
    if cards:
        detail = f"{len(cards)} x {cards[0]}, CUDA {cuda}; a job asks for up to {wanted}"
        yield Finding("ok", "GPU", detail) if len(cards) >= wanted else Finding("note", "GPU", detail, "Lower its gpu.")
    elif not wanted:
        yield Finding("ok", "GPU", "none, and no job asks for one")
    elif not cuda:
        yield Finding(
            "FAIL", "GPU", "jobs ask for one, and this torch has no CUDA", f"Run 'make install TORCH=cuda'. {remedy}"
        )
    else:
        yield Finding(
            "note" if shutil.which("sbatch") else "FAIL",
            "GPU",
            f"none that torch can use on this machine; its build is for CUDA {cuda}",
            f"Run with --profile slurm, and try the nodes' drivers with 'plmflow rehearse'. {remedy}",
        )


def check_disk(needed: float) -> Iterator[Finding]:
    free = shutil.disk_usage(Path()).free
    detail = f"{format_bytes(free)} free, and about {format_bytes(needed)} needed; a quota is not seen"
    remedy = "Work on a larger disk, set 'sources.keep_archives: false', or run 'plmflow gc'."
    yield Finding("ok", "disk", detail) if needed < free else Finding("FAIL", "disk", detail, remedy)


def check_sources(plan: Plan[Config], pending: list[Job], is_offline: bool) -> Iterator[Finding]:
    """Check the sources that are still needed. Servers are asked only for headers."""
    downloads = [job for job in pending if isinstance(job, Download)]
    places = [page_of(place) for job in downloads for place in job.locations]
    for place in (place for place in places if not is_url(place) and not _exists(place)):
        yield Finding("FAIL", "source", f"there is no file {place}", "Correct the path, or put the file back.")
    yield Finding("ok", "sources", f"{len(downloads)} are still to be read")
    mirrors = [
        resolve(mirror, Path())
        for mirror in plan.study.config.sources.mirrors
        if any(not job.locations for job in downloads)
    ]
    for place in (place for place in mirrors if not is_url(place) and not Path(place).is_dir()):
        yield Finding("FAIL", "mirror", f"there is no folder {place}", "Correct sources.mirrors.")
    answering = set()
    for host, url in {urlsplit(place).netloc: place for place in (*mirrors, *places) if is_url(place)}.items():
        yield (found := Finding("note", host, "not asked", "Leave out --offline.") if is_offline else _ask(host, url))
        answering |= {host} if found.verdict == "ok" else set()
    if all(urlsplit(mirror).netloc in answering for mirror in mirrors if is_url(mirror)):
        yield from _check_releases([job for job in downloads if not job.locations], mirrors, plan.study.config)


def _check_releases(downloads: list[Download], mirrors: list[str], config: Config) -> Iterator[Finding]:
    """Check every release now. UniProt drops most old ones, and a run would meet a gap only after many downloads."""
    client = Client(config.sources.model_copy(update={"retries": 0}))
    for job in (job for job in downloads if not paths.origin_record(job.origin).exists()):
        with suppress(Unavailable, requests.RequestException):
            places = (
                find_release(client, mirror, job.database, job.source.release).file.location for mirror in mirrors
            )
            if not any(map(_exists, places)):
                cause = f"no mirror has {job.database} {job.source.release}"
                yield Finding("FAIL", f"source of {job.label}", cause, remedy_for_missing(job.source.release))


def _exists(place: str) -> bool:
    if is_url(place):
        return requests.head(place, timeout=10, allow_redirects=True).status_code not in (404, 410)
    return any(Path(file).is_file() for file in files_matching(place))


def _ask(host: str, url: str) -> Finding:
    remedy = "Check the address, the network and https_proxy; or copy the files here and give their paths."
    try:
        status = requests.head(url, timeout=10, allow_redirects=True).status_code
    except requests.RequestException as error:
        return Finding("FAIL", host, f"it cannot be reached ({type(error).__name__})", remedy)
    is_absent = status in (404, 410)
    return Finding("FAIL", host, f"it has no {url}", remedy) if is_absent else Finding("ok", host, "it answers")


_LARGE_DOWNLOAD = 50e9


def require_capacity(
    plan: Plan[Config], jobs: Iterable[Job], resources: Mapping[str, Resources], is_local: bool
) -> None:
    costs, jobs = Costs(plan, resources), list(jobs)
    total = sum(map(costs.of, jobs), Cost())
    if total.download_bytes < _LARGE_DOWNLOAD or not plan.study.config.check_capacity:
        return
    free, lacks = shutil.disk_usage(Path()).free, []
    if total.disk_bytes > free:
        lacks.append(f"needs about {format_bytes(total.disk_bytes)} of disk where {format_bytes(free)} is free")
    wanted = max(resources[job.rule].gpu for job in jobs)
    if is_local and wanted > (present := gpus_here()):
        lacks.append(
            f"needs {total.gpu_seconds / 3600:,.0f} GPU-hours, {wanted} GPUs at a time, where there are {present}"
        )
    if lacks:
        raise InputError(
            "this run",
            f"it would download about {format_bytes(total.download_bytes)}, and {' and '.join(lacks)}",
            "Nothing was fetched. 'plmflow plan' shows the cost. "
            "'make demo' or 'plmflow init demo' is the same workflow at a laptop's size. "
            "On a cluster, add --profile slurm. To go on regardless, set 'check_capacity: false'.",
        )


def gpus_here() -> int:
    return len(list(Path("/dev").glob("nvidia[0-9]*")))
