"""What every result of the exposure study says of its test sets and searches."""

from collections.abc import Mapping, Sequence

from plmflow.core.documents import Document
from plmflow.dag.exposure_nodes import FindRelatives
from plmflow.dag.nodes import Job
from plmflow.dag.study import Study
from plmflow.exposure.criteria import Criteria
from plmflow.homology.hit_store import program_version
from plmflow.jobs.provenance import provenance, releases_behind


def searched(searches: Sequence[FindRelatives]) -> Document:
    """Of one test set's searches."""
    tools = dict.fromkeys(searches[-1].receipt()["tools"], program_version(*(job.folder() for job in searches)))
    return {"releases": releases_behind(job.layer for job in searches), "tools": tools}


def origin_of(
    study: Study, test_sets: Mapping[str, Job], search: Document, settings: Document, **more: object
) -> Document:
    """The keys `simulated` and `provenance`. `search` is from `searched`, and `more` are further inputs."""
    about = {name: {"proteins": job.folder().name, **job.receipt()["about"]} for name, job in test_sets.items()}
    inputs = {"test_sets": about, "releases": search["releases"], **more}
    origin = provenance(study, inputs, Criteria.of(study.config).deciding() | settings)
    origin["tools"] |= search["tools"]
    origin["simulated"] = study.config.simulated or any(of.get("simulated") for of in about.values())
    return {"simulated": origin["simulated"], "provenance": origin}
