"""Whether this machine has what a study needs."""

import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

import requests

from plmflow.core.errors import PlmflowError
from plmflow.core.locations import is_url, resolve
from plmflow.core.messages import format_bytes
from plmflow.dag.nodes import Download, Job
from plmflow.dag.plan import Plan
from plmflow.homology.programs import run_program

_PROGRAMS = {"mmseqs": "version", "blastp": "-version", "makeblastdb": "-version"}
_TORCH_PROBE = """
import torch
print(torch.version.cuda or '', *map(torch.cuda.get_device_name, range(torch.cuda.device_count())), sep=';')
"""


@dataclass(frozen=True)
class Finding:
    """`note` is what only some uses need."""

    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    detail: str
    remedy: str = ""


def check_software() -> Iterator[Finding]:
    for name in ("plmflow", "snakemake", "snakemake-executor-plugin-slurm", "duckdb", "torch", "deepspeed"):
        try:
            yield Finding("ok", name, metadata.version(name))
        except metadata.PackageNotFoundError:
            yield Finding(
                "note",
                name,
                "not installed, so only the ledger and splits work",
                "Install plmflow with its extra 'train'.",
            )
    for program, flag in _PROGRAMS.items():
        try:
            yield Finding(
                "ok", program, run_program([program, flag]).strip().split("\n")[0].removeprefix(f"{program}: ")
            )
        except PlmflowError as error:
            yield Finding("FAIL", program, error.cause, error.remedy)


def check_gpu(wanted: int) -> Iterator[Finding]:
    """`wanted` is the most that any rule asks for."""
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
            "none on this machine",
            f"Run with --profile slurm. {remedy}",
        )


def check_disk(needed: float) -> Iterator[Finding]:
    free = shutil.disk_usage(Path()).free
    detail = f"{format_bytes(free)} free, and about {format_bytes(needed)} needed; a quota is not seen"
    remedy = "Work on a larger disk, set 'sources.keep_archives: false', or run 'plmflow gc'."
    yield Finding("ok", "disk", detail) if needed < free else Finding("FAIL", "disk", detail, remedy)


def check_sources(plan: Plan, pending: list[Job], is_offline: bool) -> Iterator[Finding]:
    """Those that are still needed. Each server is asked once, for one file's headers."""
    downloads = [job for job in pending if isinstance(job, Download)]
    places = [place for job in downloads for place in job.locations]
    for place in (place for place in places if not is_url(place) and not Path(place).is_file()):
        yield Finding("FAIL", "source", f"there is no file {place}", "Correct the path, or put the file back.")
    yield Finding("ok", "sources", f"{len(downloads)} are still to be read")
    mirrors = [
        resolve(of, Path()) for of in plan.study.config.sources.mirrors if any(not job.locations for job in downloads)
    ]
    for place in (place for place in mirrors if not is_url(place) and not Path(place).is_dir()):
        yield Finding("FAIL", "mirror", f"there is no folder {place}", "Correct sources.mirrors.")
    for host, url in {urlsplit(place).netloc: place for place in (*mirrors, *places) if is_url(place)}.items():
        yield Finding("note", host, "not asked", "Leave out --offline.") if is_offline else _ask(host, url)


def _ask(host: str, url: str) -> Finding:
    remedy = "Check the address, the network and https_proxy; or copy the files here and give their paths."
    try:
        status = requests.head(url, timeout=10, allow_redirects=True).status_code
    except requests.RequestException as error:
        return Finding("FAIL", host, f"it cannot be reached ({type(error).__name__})", remedy)
    is_absent = status in (404, 410)
    return Finding("FAIL", host, f"it has no {url}", remedy) if is_absent else Finding("ok", host, "it answers")
