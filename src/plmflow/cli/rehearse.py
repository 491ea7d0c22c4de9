"""`plmflow rehearse`."""

import logging
import os
import signal
from argparse import Namespace

from plmflow.cli.tables import print_findings
from plmflow.core import paths
from plmflow.dag.plan import Plan
from plmflow.dag.study import Study
from plmflow.rehearsal.rehearse import rehearse

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    # However it is ended, it must take its jobs with it.
    is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    for number in [signal.SIGINT, signal.SIGTERM] + [signal.SIGHUP] * (not is_under_nohup):
        signal.signal(number, signal.default_int_handler)
    profile = arguments.profile or os.environ.get("SNAKEMAKE_PROFILE")
    print_findings(rehearse(Plan(Study.load()), profile), "the rehearsal")
    log.info("'plmflow plan' now uses this pace, which is in %s", paths.REHEARSAL)
