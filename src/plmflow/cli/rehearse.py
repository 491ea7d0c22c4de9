"""`plmflow rehearse`."""

import logging
import os
import signal
from argparse import Namespace

from plmflow.cli.tables import print_findings
from plmflow.core import paths
from plmflow.ops.rehearsal.rehearse import rehearse
from plmflow.study import load_plan

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    # However it is ended, it must take its jobs with it.
    is_under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    for number in [signal.SIGINT, signal.SIGTERM] + [signal.SIGHUP] * (not is_under_nohup):
        signal.signal(number, signal.default_int_handler)
    profile = arguments.profile or os.environ.get("SNAKEMAKE_PROFILE")
    print_findings(rehearse(load_plan(), profile), "the rehearsal")
    log.info("'plmflow plan' now uses this pace, which is in %s", paths.REHEARSAL)
