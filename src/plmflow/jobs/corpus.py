"""The rule `corpus`: a set of the ledger, decontaminated and laid out for training."""

import logging

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.corpus.decontamination import list_contaminated
from plmflow.corpus.manifest import Corpus, write_corpus
from plmflow.dag.nodes import BuildCorpus
from plmflow.dag.study import Study
from plmflow.homology.hit_store import program_version
from plmflow.ledger.database import Connection, connect
from plmflow.ledger.layer import with_ancestors
from plmflow.ledger.sets import RecordSet
from plmflow.ledger.summary import summarise

log = logging.getLogger(__name__)


def run(job: BuildCorpus, study: Study, allocation: Allocation) -> None:
    records = RecordSet(job.set_name, with_ancestors(job.layer.folder()), study.config.ledger)
    hits = [search.folder() for search in job.searches]
    # The folders of hits name the layers, the validation set and the search.
    folder = paths.CORPORA / fingerprint(job.settings, list(map(str, hits)))
    if not folder.exists():
        with connect(allocation) as connection:
            if job.set_name == "forget":
                _require_consent(connection, records, job.layer.label)
            contaminated = list_contaminated(connection, hits, study.config.decontamination)
            write_corpus(folder, records.weighted_sequences(connection, without=contaminated))
    corpus = Corpus.open(folder)
    log.info("%s of %s: %s sequences", job.set_name, job.layer.label, f"{corpus.rows:,}")
    job.write_receipt(folder=folder, digest=corpus.digest, tools={"mmseqs": program_version(hits[-1])})


def _require_consent(connection: Connection, records: RecordSet, year: str) -> None:
    if year in records.settings.unlearn_mass_removals:
        return
    counts = summarise(connection, records.layers, records.settings)
    if counts["mass_removal"]:
        raise InputError(
            f"the forget set of {year}",
            f"it is {counts['lost_fraction']:.0%} of the release before, which points to a change of policy, "
            "not to bad proteins",
            f"To unlearn it all the same, set 'ledger.unlearn_mass_removals: [{year}]'.",
        )
