"""What is known of where a checkpoint came from, by the working directory whose store it lies in."""

from dataclasses import dataclass
from pathlib import Path

from plmflow.core import paths
from plmflow.core.documents import Document, parse_intact
from plmflow.core.settings import SettingsFile
from plmflow.models.files import read_published
from plmflow.training.run import MANIFEST, read_manifest


@dataclass(frozen=True)
class Origin:
    is_simulated: bool
    run: Document | None = None
    """The manifest of the run that trained it."""
    result: Document | None = None
    """A result that is of this checkpoint, with that seed's numbers at its top."""


def origin_of(checkpoint: Path, name: str = "") -> Origin:
    """Find a checkpoint's run and result. Of the results that share it, the one whose path ends in `name` is taken."""
    folder = checkpoint.absolute()
    run = next((parent for parent in folder.parents if parent.parent.match(str(paths.RUNS))), None)
    if not (run and (run / MANIFEST).exists()):
        return Origin(bool(read_published(folder).get("simulated")))
    home = run.parents[len(paths.RUNS.parts)]
    sections = (of for of in (home / paths.RESULTS).iterdir() if of not in (home / paths.STORE, home / paths.RECEIPTS))
    files = sorted(file for section in sections for file in section.rglob("*.json"))
    for file in sorted(files, key=lambda file: (not str(file).endswith(f"/{name}.json"), "copep" not in file.parts)):
        result = parse_intact(text) or {} if run.name.encode() in (text := file.read_bytes()) else {}
        for outcome in [result, *result.get("seeds", []), *result.get("checkpoints", [])]:
            if isinstance(outcome, dict) and outcome.get("checkpoint") == str(folder.relative_to(home)):
                return Origin(result["simulated"], read_manifest(run), result | outcome)
    settings = SettingsFile.read(home / paths.CONFIG).values if (home / paths.CONFIG).exists() else {}
    return Origin(str(settings.get("simulated")).lower() in ("true", "yes", "on", "1"), read_manifest(run))
