"""Every command's flags."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import get_args

from plmflow import __version__
from plmflow.benchmarks.config import BENCHMARKS
from plmflow.benchmarks.peer import Regime
from plmflow.core import paths
from plmflow.core.settings import Settings
from plmflow.core.values import Database, LabelKind, Precision, SetName
from plmflow.homology.config import HomologyConfig
from plmflow.splits.config import SplitSettings
from plmflow.splits.table.config import IdentitySetting, TableSettings

# This makes a command's parser from its name and its summary. A command that shares a module is `module:name`.
Command = Callable[[str, str], argparse.ArgumentParser]

_MODEL = "a result's name such as 2024/replay, a checkpoint's folder, or a name on the Hugging Face hub"
_PROTEINS = "FASTA, or a table (CSV, TSV or Parquet) with a column of sequences"
_FORMATS = ["fasta", "tsv", "sheet"]
_SHEET = "sheet: the same, with a ' before any identifier that a spreadsheet would run as a formula"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="plmflow",
        description="Set up and look into a plmflow working directory. Snakemake runs the work.",
    )
    parser.add_argument("--version", action="version", version=f"plmflow {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(place: str, summary: str) -> argparse.ArgumentParser:
        module, _, name = place.rpartition(":")
        added = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        added.set_defaults(action=f"{module}:run_{name}" if module else f"{name.replace('-', '_')}:run")
        return added

    for add in (_add_running, _add_ledger, _add_splits, _add_scoring, _add_using, _add_annotating):
        add(command)
    return parser


def _add_running(command: Command) -> None:
    init = command("init", "make a working directory in which plain snakemake runs")
    init.add_argument("directory", type=Path, metavar="DIR")
    init.add_argument(
        "--preset",
        choices=["demo", "small", "swissprot", "paper"],
        help="demo: simulated data; small: a CPU-sized model on your files; swissprot: ten real years on a "
        "workstation; paper: CoPeP's scale (default: small with --releases, else demo)",
    )
    init.add_argument("--releases", type=Path, metavar="TSV", help="a table with the columns year, release, source")
    init.add_argument("--validation", metavar="FASTA", help="the validation proteins, as a path or a URL")
    init.add_argument("--start-from", metavar="MODEL", help=f"with --fasta, a model to continue: {_MODEL}")
    init.add_argument("--fasta", type=Path, metavar="FILE", help="the proteins to continue it on")
    _add_threads(init)

    plan = command("plan", "estimate the disk, GPU-hours and days still needed, and show what Slurm is asked for")
    plan.add_argument("targets", nargs="*", metavar="TARGET", help="as for snakemake")
    status = command("running:status", "show each unfinished job's progress, and why any failed")
    for parser in (plan, status):
        summary = "as for snakemake. Default: the last run's. With no value, the config file alone counts"
        parser.add_argument("--config", nargs="*", metavar="KEY=VALUE", help=summary)
    doctor = command(
        "site:doctor", "check the programs, GPUs, Slurm, disk and sources, and exit with 3 if any is lacking"
    )
    doctor.add_argument("--offline", action="store_true", help="ask no server")
    for parser in (plan, doctor):
        parser.add_argument("--profile", metavar="P", help="the cluster's Snakemake profile. Default: slurm")
    rehearse = command("site:rehearse", "try the study's training and searches on stand-in data, before any download")
    rehearse.add_argument("--profile", metavar="P", help="as for snakemake. Without it, the jobs run on this machine")
    gc = command("store:gc", "list the corpora, which can be rebuilt, and the runs that nothing refers to")
    gc.add_argument("--delete", action="store_true", help="delete the corpora and unfinished drafts")
    gc.add_argument(
        "--runs", action="store_true", help="with --delete: those runs too, which only training brings back"
    )

    verify = command("store:verify", "check the store against its checksums, and exit with 1 if anything is damaged")
    verify.add_argument("--repair", action="store_true", help="set damaged work aside, so that the next run remakes it")
    verify.add_argument("--runs", action="store_true", help="with --repair: damaged runs too, which are trained again")

    report = command("report", "write one self-contained HTML file of whatever has been built")
    report.add_argument("--out", type=Path, default=paths.REPORT, metavar="HTML", help="Default: %(default)s")
    command(
        "running:resume", "after Snakemake was killed: wait for the jobs that it left, then run it with these arguments"
    )


def _add_ledger(command: Command) -> None:
    convert = command("convert", "write any supported input to standard output")
    convert.add_argument("file", type=Path, metavar="FILE")
    convert.add_argument("--format", choices=_FORMATS, default="fasta", help=f"tsv: identifier, sequence. {_SHEET}")
    convert.add_argument(
        "--database",
        choices=get_args(Database),
        default="uniref100",
        help="which to take from a UniRef archive",
    )

    export = command("ledger:export", "write a set of the ledger to standard output")
    export.add_argument("--year", required=True, metavar="Y", help="a year, or the name of a dataset")
    export.add_argument("--set", required=True, choices=get_args(SetName))
    export.add_argument("--with", dest="other", metavar="Y", help="the other year or dataset of an intersection")
    export.add_argument("--decontaminated", action="store_true", help="only what training could draw")
    export.add_argument(
        "--format", choices=_FORMATS, default="fasta", help=f"tsv: identifier, sequence, multiplicity. {_SHEET}"
    )

    sample = command("sample", "list the first proteins that a model's last task reads, even before it is trained")
    sample.add_argument("model", metavar="MODEL", help="a result's name, such as 2024/replay or leakage/clean")
    sample.add_argument("--count", type=int, default=10, metavar="N", help="Default: %(default)s")

    history = command("ledger:history", "follow one protein through the years")
    history.add_argument("protein", metavar="ID_OR_SEQUENCE", help="an identifier, an accession or a sequence")

    sql = command("ledger:sql", "query the views releases, records, sequences and lifetimes")
    sql.add_argument("query", metavar="QUERY", help="one SELECT statement in DuckDB's SQL")

    exposure = command("exposure", "say in which year each protein, or a relative of it, first entered the ledger")
    exposure.add_argument("fasta", type=Path, metavar="FILE", help=_PROTEINS)
    _add_column("sequence", exposure)
    exposure.add_argument(
        "--cascade", action="store_true", help="search with the four programs of a split, which is far slower"
    )
    _add_threads(exposure)


def _add_splits(command: Command) -> None:
    split = command("split", "split proteins into train, validation and test sets with no homology between them")
    split.add_argument("fasta", type=Path, metavar="FILE", help=_PROTEINS)
    split.add_argument("--out", type=Path, required=True, metavar="DIR")
    split.add_argument("--test-set", type=Path, metavar="FASTA", help="your own test proteins, in place of drawn ones")
    _add_settings(split, SplitSettings, TableSettings)

    audit = command("audit", "list the significant matches between two files, and exit with 1 if there are any")
    audit.add_argument("a", type=Path, metavar="A", help=_PROTEINS)
    audit.add_argument("b", type=Path, metavar="B", help=_PROTEINS)
    _add_settings(audit, HomologyConfig, IdentitySetting)
    _add_column("sequence", split, audit)


def _add_scoring(command: Command) -> None:
    evaluate = command("evaluate", "score a checkpoint on a validation set, ProteinGym, PEER, DGEB or your own table")
    score = command("score", "add a model's score to a table of mutants, on standard output")
    _add_model(evaluate, score)

    evaluate.add_argument("--out", type=Path, required=True, metavar="JSON")
    evaluate.add_argument("--validation", type=Path, metavar="FASTA", help="proteins for perplexity and accuracy")
    for name, benchmark in BENCHMARKS.items():
        summary = f"score on {benchmark.title}, from a folder of its files, all or some of them"
        evaluate.add_argument(f"--{name}", type=Path, metavar="DIR", help=summary)
    evaluate.add_argument(
        "--probe",
        type=Path,
        nargs="+",
        action="extend",
        default=[],
        metavar="TABLE",
        help="score a linear model of the embeddings on a table of 'sequence', 'label' and perhaps 'split' or 'fold'",
    )
    for name in ("sequence", "label"):
        _add_column(name, evaluate)
    evaluate.add_argument(
        "--labels",
        choices=get_args(LabelKind),
        default="auto",
        help="what a probe's labels are. Default: classes if they are text, or up to 20 whole numbers",
    )
    evaluate.add_argument("--no-msa-crop", action="store_true", help="ProteinGym: show the model whole proteins")
    evaluate.add_argument("--regime", choices=get_args(Regime), default="frozen", help="PEER's. Default: frozen")
    evaluate.add_argument(
        "--max-length",
        type=int,
        metavar="N",
        help="to compare models: show each the same inputs, of at most N tokens with the start and end tokens. "
        "Default: the model's own context",
    )

    score.add_argument("--sequence", required=True, metavar="SEQ", help="the wild type, or a FASTA file that holds it")
    mutants = score.add_mutually_exclusive_group(required=True)
    mutants.add_argument(
        "--mutants", type=Path, metavar="CSV", help="a table of mutants such as A14D:K20R or p.Ala14Asp"
    )
    mutants.add_argument("--all-singles", action="store_true", help="score every single substitution")
    score.add_argument(
        "--column", metavar="NAME", help="the column of mutants. Default: 'mutant', or another usual name"
    )
    score.add_argument(
        "--offset",
        type=int,
        default=0,
        metavar="N",
        help="the sequence's first residue has the number N + 1. Default: 0",
    )
    score.add_argument("--skip-unscorable", action="store_true", help="leave the score of a stop or an indel empty")
    score.add_argument("--heat-map", type=Path, metavar="FILE", help="with --all-singles: also draw a PNG, PDF or SVG")


def _add_using(command: Command) -> None:
    command("models", "list every checkpoint here, superseded ones too, with its scores")
    compare = command("compare", "set experiments beside the main study, and methods beside one another, as TSV")
    compare.add_argument("names", nargs="*", metavar="NAME", help="experiments, grids or methods. Default: all")
    compare.add_argument(
        "--against",
        default="",
        metavar="NAME",
        help="an experiment, a method, or EXPERIMENT/METHOD. Default: the main study, and within that 'continual'",
    )
    export = command("export-model", "write a folder that transformers opens without plmflow, with a model card")
    export.add_argument("model", metavar="MODEL", help=_MODEL)
    export.add_argument("directory", type=Path, metavar="DIR")

    embed = command("embed", "write each protein's embedding to a Parquet file; after a stop, the same command goes on")
    _add_model(embed)
    embed.add_argument("file", type=Path, metavar="FILE", help=_PROTEINS)
    embed.add_argument("--out", type=Path, required=True, metavar="PARQUET")
    embed.add_argument(
        "--layer",
        type=int,
        default=-1,
        metavar="N",
        help="the output of block N; 0 is the embedded tokens. Default: the last block's, after the final norm",
    )
    embed.add_argument("--per-residue", action="store_true", help="add a column 'residues', with a vector for each")
    embed.add_argument(
        "--max-length",
        type=int,
        metavar="N",
        help="a protein of more tokens is read in equal pieces. Default: the model's own context",
    )
    for name in ("sequence", "identifier"):
        _add_column(name, embed)


def _add_column(name: str, *commands: argparse.ArgumentParser) -> None:
    for command in commands:
        command.add_argument(f"--{name}-column", default="", metavar="NAME", help="Default: one of the usual names")


def _add_model(*commands: argparse.ArgumentParser) -> None:
    for command in commands:
        command.add_argument("model", metavar="MODEL", help=_MODEL)
        command.add_argument(
            "--precision",
            choices=get_args(Precision),
            default="fp32",
            help="bf16 is 4 to 6 times as fast on a GPU, and moves the numbers slightly. Perplexity is always in fp32. "
            "Default: fp32",
        )
    _add_threads(*commands)


def _add_annotating(command: Command) -> None:
    annotate = command("annotate", "call the Pfam domains of proteins with a trained head")
    annotate.add_argument("head", type=Path, metavar="HEAD", help="the folder under 'head' in a leakage result")
    annotate.add_argument("fasta", type=Path, metavar="FASTA")
    annotate.add_argument(
        "--probabilities",
        type=Path,
        metavar="TSV",
        help="also write each residue's probability of no domain, and of each family that is called",
    )
    annotate.add_argument(
        "--family",
        action="append",
        default=[],
        metavar="ACCESSION",
        help="a family to include in --probabilities even where it is not called; may be repeated",
    )
    _add_threads(annotate)


def _add_settings(command: argparse.ArgumentParser, *sections: type[Settings]) -> None:
    """Add a flag for each key of the config, so that the two cannot drift apart."""
    for name, field in (item for section in sections for item in section.model_fields.items()):
        is_list = isinstance(field.default, tuple)
        default = ",".join(field.default) if is_list else field.default
        command.add_argument(
            f"--{name.replace('_', '-')}",
            type=(lambda text: text.split(",")) if is_list else str,
            help=str(field.description).replace("%", "%%") + ("" if default in (None, "") else f" Default: {default}"),
        )
    _add_threads(command)


def _add_threads(*commands: argparse.ArgumentParser) -> None:
    for command in commands:
        command.add_argument("--threads", type=int, metavar="N", help="Default: every core that this process may use")
