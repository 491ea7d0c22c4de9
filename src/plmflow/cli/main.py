"""The entry point. Each command's module is imported only when it runs, so that help is quick."""

import argparse
import io
import sys
from collections.abc import Sequence
from pkgutil import resolve_name

from plmflow.cli.parser import build_parser
from plmflow.core.errors import exit_status_of
from plmflow.core.messages import show_messages


def main(argv: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if argv is None else argv)
    # What follows `resume` is Snakemake's to parse.
    passes_on = words[:1] == ["resume"] and words[1:] not in (["-h"], ["--help"])
    arguments = build_parser().parse_args(words[:1] if passes_on else words, argparse.Namespace(snakemake=words[1:]))
    show_messages()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    sys.exit(exit_status_of(lambda: resolve_name(f"plmflow.cli.{arguments.action}")(arguments)))
