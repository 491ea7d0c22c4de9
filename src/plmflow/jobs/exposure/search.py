"""The rule `exposure_search`: a test set's relatives among a layer's new sequences."""

from plmflow.core.allocation import Allocation
from plmflow.dag.exposure_nodes import FindRelatives
from plmflow.dag.study import Study
from plmflow.exposure.criteria import Criteria
from plmflow.exposure.queries import QuerySet
from plmflow.exposure.search import search_layer
from plmflow.homology.hit_store import program_version
from plmflow.ledger.layer import Layer


def run(job: FindRelatives, study: Study, allocation: Allocation) -> None:
    queries = QuerySet.open(job.queries.folder())
    layer = Layer.open(job.layer.folder())
    criteria = Criteria.of(study.config)
    folder = search_layer(queries, layer, criteria, allocation)
    job.write_receipt(folder=folder, tools={criteria.search: program_version(folder)})
