"""The rule `decontaminate`: the validation proteins' relatives among a layer's new sequences."""

from plmflow.core.allocation import Allocation
from plmflow.corpus.validation_set import ValidationSet
from plmflow.dag.nodes import Search
from plmflow.dag.study import Study
from plmflow.homology.hit_store import hits_folder, search_once
from plmflow.homology.mmseqs import Mmseqs
from plmflow.ledger.layer import Layer


def run(job: Search, study: Study, allocation: Allocation) -> None:
    settings = study.config.decontamination
    searcher = Mmseqs(settings.evalue, settings.db_size, settings.sensitivity)
    queries = ValidationSet(job.queries.folder())
    layer = Layer.open(job.layer.folder())
    folder = hits_folder(queries.digest, searcher, layer.name)
    search_once(folder, searcher, queries.sequences(), layer.new_sequences(), layer.sequences, allocation)
    job.write_receipt(folder=folder)
