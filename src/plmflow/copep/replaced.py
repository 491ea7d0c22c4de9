"""Results that are replaced by ones with other settings. Each is kept, and its replacement is announced."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from plmflow.benchmarks.config import blocks_in
from plmflow.copep.plan import Result
from plmflow.core import paths
from plmflow.core.atomic import build_once
from plmflow.core.documents import Document, read_document, write_document
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.core.settings import leaves
from plmflow.pipeline.job import Job

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Replaced:
    path: Path
    """Where the result was."""
    copy: Path
    result: Document

    def changes(self) -> str:
        """Say how the result that is now at its path differs. One that only has more benchmarks does not."""
        try:
            present = read_document(self.path, "result")
        except InputError:
            return ""
        scored = [name for name in blocks_in(self.result) if name in blocks_in(present)]
        then, now = (leaves(_settings_of(result, scored)) for result in (self.result, present))
        found = [
            f"{'.'.join(keys)} was {then.get(keys, 'not set')}, and is now {now.get(keys, 'not set')}"
            for keys in now | then
            if (then.get(keys) or None) != (now.get(keys) or None)
        ]
        found += [f"{name} is no longer scored" for name in blocks_in(self.result) if name not in scored]
        is_retrained = self.result["checkpoint"] != present["checkpoint"]
        return "; ".join(found) or ("it was trained on other data, or continued another run" if is_retrained else "")


def _settings_of(result: Document, benchmarks: list[str]) -> Document:
    origin = result["provenance"]
    # Later releases record more settings, which is no change.
    settings = {name: of for name, of in origin["settings"].items() if name != "validation_precision"}
    settings["decontamination"] = {name: of for name, of in settings["decontamination"].items() if of}
    about = {"seeds": [of["seed"] for of in result["seeds"]], "validation_set": origin["inputs"]["validation_set"]}
    blocks = {name: {"data": block["data"], **block["settings"]} for name, (_, block) in blocks_in(result).items()}
    return settings | about | {name: blocks[name] for name in benchmarks}


def keep_replaced(jobs: Iterable[Job]) -> list[Replaced]:
    """Copy the results that these jobs will write over, before Snakemake deletes them."""
    kept = []
    for job in (job for job in jobs if isinstance(job, Result) and job.path.exists() and not job.was_made):
        # A damaged result is simply made again.
        with suppress(InputError):
            kept.append(_keep(job.path))
            if not job.validations[0].run.output.exists():
                log.info("%s has other settings, and will be replaced. A copy is kept", job.path)
    return kept


def _keep(path: Path) -> Replaced:
    result, within = read_document(path, "result"), path.relative_to(paths.RESULTS)
    folder = paths.REPLACED / fingerprint(str(within), result)
    build_once(folder, lambda draft: write_document(draft / within, "result", result))
    return Replaced(path, folder / within, result)


def announce(kept: Iterable[Replaced]) -> None:
    for old in kept:
        if changes := old.changes():
            log.warning(
                "%s was replaced: %s. The old one is %s, and 'plmflow models' lists it", old.path, changes, old.copy
            )


def every_replaced() -> Iterator[Replaced]:
    """Yield the kept copies, oldest first."""
    for copy in sorted(paths.REPLACED.glob("[!.]*/**/[!.]*.json"), key=lambda file: file.stat().st_mtime):
        path = paths.RESULTS.joinpath(*copy.relative_to(paths.REPLACED).parts[1:])
        yield Replaced(path, copy, read_document(copy, "result"))
