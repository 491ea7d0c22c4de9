"""`plmflow export-model`."""

import logging
from argparse import Namespace

from plmflow.use.export import export_model
from plmflow.use.names import find_model, name_of
from plmflow.use.origin import origin_of

log = logging.getLogger(__name__)


def run(arguments: Namespace) -> None:
    checkpoint = find_model(arguments.model)
    origin = origin_of(checkpoint, name_of(arguments.model))
    export_model(checkpoint, arguments.model, origin, arguments.directory)
    if not origin.result:
        log.warning("no result is of this checkpoint, so its model card gives neither data nor scores")
    log.info("wrote %s. Read its README.md, and add a licence, before you publish it", arguments.directory)
