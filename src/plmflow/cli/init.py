"""`plmflow init`."""

import json
import logging
import shlex
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from plmflow.cli.flags import allocation_from
from plmflow.core import paths
from plmflow.core.errors import InputError
from plmflow.core.locations import files_matching, is_url, resolve, split_list
from plmflow.corpus.validation_set import distinct_sequences
from plmflow.demo.mirror import RELEASES, write_demo_data
from plmflow.pipeline.resources import RESOURCES
from plmflow.sources.reader import SourceReader
from plmflow.sources.releases import OPTIONAL_COLUMNS, REQUIRED_COLUMNS, Release, read_releases

log = logging.getLogger(__name__)

_PRESETS = Path(__file__).with_name("presets")
_RELEASES = Path("config/releases.tsv")
_TARGETS = Path("config/targets")
_OWN_YEAR = "mine"

_SNAKEFILE = """from plmflow.core.paths import BUNDLE


include: BUNDLE / "workflow" / "Snakefile"


# Snakemake ignores an included file's default target.
rule default:
    default_target: True
    input:
        rules.all.input,
"""


def run(arguments: Namespace) -> None:
    directory: Path = arguments.directory
    preset = arguments.preset or ("small" if arguments.releases or arguments.start_from else "demo")
    _check_flags(preset, arguments)
    files = {
        Path("Snakefile"): _SNAKEFILE,
        Path(".gitignore"): "/.snakemake/\n/logs/\n/resources/\n/results/\n",
        paths.CONFIG: _config(preset, arguments.validation),
        _RELEASES: _table(
            [_only_release(arguments.fasta)] if arguments.fasta else _releases(preset, arguments.releases)
        ),
        Path("config/README.md"): (paths.BUNDLE / "config/README.md").read_text(),
        paths.SITE_PROFILE: (paths.BUNDLE / paths.SITE_PROFILE).read_text(),
        Path("profiles/default/config.yaml"): (paths.BUNDLE / "workflow/profiles/default/config.yaml").read_text(),
        RESOURCES: _resources(preset).read_text(),
        **{_TARGETS / path.name: path.read_text() for path in (paths.BUNDLE / _TARGETS).glob("*.txt")},
    }
    if (directory / ".gitignore").exists():
        del files[Path(".gitignore")]
    for path in (directory / name for name in files):
        if path.exists():
            raise InputError(path, "it exists already, and init overwrites nothing", "Name a new directory.")
    if directory.exists() and not directory.is_dir():
        raise InputError(directory, "it is a file", "Name a new directory.")
    if arguments.start_from:
        # Its imports take a second, which the other presets need not wait for.
        from plmflow.cli.start_from import files_for

        files |= files_for(arguments, allocation_from(arguments))
    if preset == "demo":
        write_demo_data(directory / "simulated")
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text, encoding="utf-8")
    kind, command = ("", "snakemake") if arguments.start_from else (f" '{preset}'", "snakemake -n")
    log.info("made a%s working directory. Next: cd %s && %s", kind, shlex.quote(str(directory)), command)


def _check_flags(preset: str, arguments: Namespace) -> None:
    if arguments.start_from or arguments.fasta:
        if not (arguments.start_from and arguments.fasta) or arguments.preset or arguments.releases:
            remedy = "Give both, and neither --preset nor --releases. In any other study, set model.start_from."
            raise InputError("--start-from and --fasta", "together they make a study of their own", remedy)
    elif preset == "small" and not (arguments.releases and arguments.validation):
        raise InputError("--preset small", "it runs on your own files", "Give --releases TSV and --validation FASTA.")
    if preset == "demo" and (arguments.releases or arguments.validation):
        raise InputError("--preset demo", "it simulates its own data", "For your own files, use --preset small.")


def _config(preset: str, validation: str | None) -> str:
    template = paths.BUNDLE / paths.CONFIG if preset == "paper" else _PRESETS / f"{preset}.yaml"
    text = template.read_text()
    if not validation:
        return text
    location = _absolute(validation, Path(), "--validation")
    if not is_url(location):
        distinct_sequences(SourceReader(list(map(Path, files_matching(location)))))
    # JSON's strings are YAML's too.
    source_line = f"  source: {json.dumps(location, ensure_ascii=False)}\n"
    before, section, rest = text.partition("\nvalidation:\n")
    return before + section + source_line + rest.partition("\n")[2]


def _resources(preset: str) -> Path:
    if preset == "paper":
        return paths.BUNDLE / "workflow" / RESOURCES
    return _PRESETS / f"resources-{'swissprot' if preset == 'swissprot' else 'small'}.yaml"


def _releases(preset: str, table: Path | None) -> list[Release]:
    if table:
        # The files stay where they are: they may be very large.
        own = [release.model_copy(update=_sources(release, table)) for release in read_releases(table)]
        if preset == "small" and (years := [release.year for release in own if not release.source]):
            log.warning("%s: %s has no source, so all of UniRef100 would be fetched for it", table, ", ".join(years))
        return own
    if preset == "demo":
        return [Release(year=year, release=release) for year, release in RELEASES.items()]
    papers = read_releases(paths.BUNDLE / _RELEASES)
    return papers if preset == "paper" else [release.model_copy(update={"records": None}) for release in papers]


def _only_release(fasta: Path) -> Release:
    if ";" in (source := _absolute(str(fasta), Path(), "--fasta")):
        raise InputError("--fasta", "a ';' separates the files of a release", "Rename the file, or its folder.")
    return Release(year=_OWN_YEAR, release=_OWN_YEAR, source=source)


def _sources(release: Release, table: Path) -> dict[str, str]:
    place = f"{table}, year {release.year}"
    cells = {"source": split_list(release.source), "index": split_list(release.index)}
    return {name: "; ".join(_absolute(each, table.parent, place) for each in cell) for name, cell in cells.items()}


def _absolute(location: str, folder: Path, place: str) -> str:
    resolved = resolve(location, folder.absolute())
    if not is_url(resolved) and not any(Path(file).is_file() for file in files_matching(resolved)):
        raise InputError(place, f"there is no file {resolved}", "Correct the path.")
    return resolved


def _table(releases: Iterable[Release]) -> str:
    rows = [release.model_dump() for release in releases]
    columns = [
        *REQUIRED_COLUMNS,
        *(column for column in OPTIONAL_COLUMNS if any(row[column] for row in rows)),
    ]
    lines = [columns, *([str(row[column] or "") for column in columns] for row in rows)]
    return "".join("\t".join(line) + "\n" for line in lines)
