"""A test set's hits in a layer's new sequences, kept where decontamination keeps its own."""

from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.exposure.config import Criteria
from plmflow.exposure.queries import QuerySet
from plmflow.homology import cascade_searcher, hit_store
from plmflow.homology.config import HomologyConfig
from plmflow.homology.mmseqs import Mmseqs
from plmflow.homology.searcher import StoredSearcher
from plmflow.ledger.layer import Layer


def search_layer(queries: QuerySet, layer: Layer, criteria: Criteria, allocation: Allocation) -> Path:
    """Gives the folder of hits, which is filled unless that has been done."""
    searcher: StoredSearcher
    if criteria.search == "cascade":
        searcher = cascade_searcher.CascadeSearcher(HomologyConfig(evalue=criteria.evalue, db_size=criteria.db_size))
        shard_residues = cascade_searcher.SHARD_RESIDUES
    else:
        searcher = Mmseqs(criteria.evalue, criteria.db_size, criteria.sensitivity)
        shard_residues = hit_store.SHARD_RESIDUES
    folder = hit_store.hits_folder(queries.digest, searcher, layer.name)
    targets = layer.new_sequences()
    hit_store.search_once(folder, searcher, queries.sequences, targets, layer.sequences, allocation, shard_residues)
    return folder
