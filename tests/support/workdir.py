import hashlib
import json
import os
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from plmflow.cli.main import main
from plmflow.core.allocation import Allocation
from plmflow.pipeline.entry import run_job
from plmflow.pipeline.freshness import Freshness, commit_to
from plmflow.study import load_plan

from support.data import fasta, protein

TINY = {
    "validation": {"source": "validation.fasta"},
    "decontamination": {"db_size": 1000},
    "model": {"layers": 1, "width": 8, "heads": 2, "intermediate_size": 12, "max_length": 32},
    "training": {"steps": 4, "warmup_steps": 1, "decay_steps": 1, "batch_size": 4},
}


@dataclass
class Workdir:
    path: Path

    def run(self, *command, status=0, env=None, timeout=1800):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.path,
            capture_output=True,
            text=True,
            env={**os.environ, **(env or {})},
            timeout=timeout,
        )
        done.output = done.stdout + done.stderr
        assert done.returncode == status, done.output[-6000:]
        assert "Traceback" not in done.output, done.output[-6000:]
        return done

    def init(self, *flags):
        self.path.mkdir(exist_ok=True)
        self.run("plmflow", "init", ".", *flags)
        return self

    def snakemake(self, *arguments, **options):
        return self.run("snakemake", *arguments, **options)

    def planned(self, *targets):
        """What a dry run lists: each job's message."""
        return sorted(re.findall(r"^Job \d+: (.*)", self.snakemake(*targets, "-n").output, re.MULTILINE))

    def json(self, name):
        return json.loads((self.path / name).read_text())

    def copy(self, destination, **options):
        return Workdir(shutil.copytree(self.path, destination, **options))

    def contents(self, folder="results"):
        """Each file's digest and inode: a file written anew gets another inode, even with equal bytes."""
        files = (path for path in (self.path / folder).rglob("*") if path.is_file())
        return {
            path.relative_to(self.path): (hashlib.md5(path.read_bytes()).digest(), path.stat().st_ino) for path in files
        }

    def configure(self, **sections):
        path = self.path / "config/config.yaml"
        path.parent.mkdir(exist_ok=True)
        config = yaml.safe_load(path.read_text()) if path.exists() else json.loads(json.dumps(TINY))
        for name, values in sections.items():
            config[name] = (config.get(name) or {}) | values if isinstance(values, dict) else values
        path.write_text(yaml.safe_dump(config))

    def add_release(self, year, records=None, source=None, release=None):
        if records is not None:
            source = f"../{year}.fasta"
            (self.path / f"{year}.fasta").write_text(fasta(records))
        table = self.path / "config/releases.tsv"
        header = "" if table.exists() else "year\trelease\tsource\n"
        with table.open("a") as file:
            file.write(f"{header}{year}\t{release or f'r{year}'}\t{source or ''}\n")

    def study(self, history, validation=None, **sections):
        """A tiny study, from each year's (identifier, sequence) pairs."""
        self.configure(**sections)
        (self.path / "validation.fasta").write_text(fasta(validation or [("v", protein("validation"))]))
        for year, records in history.items():
            self.add_release(year, records)
        return self


def current_plan():
    return load_plan({})


def build(job_or_target):
    """Run in this process the jobs that are not done, in the current directory. Gives how many of each."""
    plan, ran = current_plan(), Counter()
    commit_to(plan)

    def make(job):
        for need in job.needs:
            if not Freshness(plan).is_done(plan.jobs[need.output]):
                make(need)
        run_job(job, plan.behind(job).study, Allocation())
        ran[job.rule] += 1

    make(plan.job_for(job_or_target) if isinstance(job_or_target, str) else job_or_target)
    return ran


def plmflow(capfd, *arguments, status=0):
    """Run a command in this process, and give its standard output and standard error."""
    capfd.readouterr()
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    captured = capfd.readouterr()
    assert stop.value.code == status, captured.err
    assert "Traceback" not in captured.err
    return captured


def with_needs(*jobs):
    found, waiting = set(), list(jobs)
    while waiting:
        if (job := waiting.pop()) not in found:
            found.add(job)
            waiting += job.needs
    return found
