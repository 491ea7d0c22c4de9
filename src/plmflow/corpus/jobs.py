"""What the jobs do that store the validation set, search for its relatives, and write a corpus without them."""

import logging
from functools import partial
from numbers import Real
from pathlib import Path

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.corpus.config import CorpusStudy
from plmflow.corpus.decontamination import list_contaminated
from plmflow.corpus.manifest import Corpus, write_corpus
from plmflow.corpus.plan import BuildCorpus, Decontaminate, ReadValidationSet
from plmflow.corpus.validation_set import ValidationSet
from plmflow.homology.hit_store import hits_folder, program_version, search_once
from plmflow.homology.mmseqs import Mmseqs
from plmflow.ledger import source_checksums
from plmflow.ledger.database import Connection, connect
from plmflow.ledger.layer import Layer, with_ancestors
from plmflow.ledger.sets import MAX_WEIGHT, RecordSet, summarise
from plmflow.methods.base import History, Term
from plmflow.methods.config import Component
from plmflow.methods.user_code import blaming_user_code
from plmflow.sources.expectations import Expectations
from plmflow.sources.reader import SourceReader

log = logging.getLogger(__name__)


def store_validation_set(job: ReadValidationSet, study: CorpusStudy, allocation: Allocation) -> None:
    download = job.download

    def read() -> Path:
        source_checksums.require_files(download, study)
        reader = SourceReader(download.files(), expectations=Expectations(records=download.source.records))
        return ValidationSet.store(reader, paths.VALIDATION_SETS).folder

    name = source_checksums.name_by_contents("validation", download.receipt()["files"])
    job.write_receipt(folder=source_checksums.made_once(name, read))


def decontaminate(job: Decontaminate, study: CorpusStudy, allocation: Allocation) -> None:
    settings = study.config.decontamination
    searcher = Mmseqs(settings.evalue, settings.db_size, settings.sensitivity)
    queries = ValidationSet(job.queries.folder())
    layer = Layer.open(job.layer.folder())
    folder = hits_folder(queries.digest, searcher, layer.name)
    search_once(folder, searcher, queries.sequences(), layer.new_sequences(), layer.sequences, allocation)
    job.write_receipt(folder=folder)


def build_corpus(job: BuildCorpus, study: CorpusStudy, allocation: Allocation) -> None:
    other = Layer.open(job.other.folder()) if job.other else None
    records = RecordSet(job.set_name, with_ancestors(job.layer.folder()), study.config.ledger, other)
    settings = job.settings | ({"other": other.name} if other else {})
    weigh = None
    if job.weighed_by:
        planned, index = job.weighed_by
        component, term = planned.resolved().terms()[index]
        settings["weighed_by"] = [component.identity(), *settings["weighed_by"][1:]]
        weigh = partial(_weight_of, component, term)
    hits = [search.folder() for search in job.searches]
    # The folders of hits name the layers, the validation set and the search.
    folder = paths.CORPORA / fingerprint(settings, list(map(str, hits)))
    if not folder.exists():
        with connect(allocation) as connection:
            if job.set_name == "forget":
                _require_consent(connection, records, job.layer.label)
            contaminated = list_contaminated(connection, hits, study.config.decontamination)
            write_corpus(folder, records.weighted_sequences(connection, contaminated, weigh))
    corpus = Corpus.open(folder)
    log.info("%s of %s: %s sequences", job.set_name, job.layer.label, f"{corpus.rows:,}")
    job.write_receipt(folder=folder, digest=corpus.digest, tools={"mmseqs": program_version(*hits)})


def _weight_of(component: Component, term: Term, present: tuple[bool, ...]) -> float:
    assert term.record_weight
    with blaming_user_code():
        weight = term.record_weight(History(present))
    if not isinstance(weight, Real) or not 0 <= float(weight) <= MAX_WEIGHT:
        cause = f"its record_weight gave {weight!r} for the history {present}"
        raise InputError(component.source, cause, f"Give a number from 0 to {MAX_WEIGHT:,}.")
    return float(weight)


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
