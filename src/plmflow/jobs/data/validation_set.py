"""The rule `validation_set`: the validation proteins, stored by their digest."""

from pathlib import Path

from plmflow.core import paths
from plmflow.core.allocation import Allocation
from plmflow.corpus.validation_set import ValidationSet
from plmflow.dag.nodes import ReadValidationSet
from plmflow.dag.study import Study
from plmflow.jobs import origins
from plmflow.sources.expectations import Expectations
from plmflow.sources.reader import SourceReader


def run(job: ReadValidationSet, study: Study, allocation: Allocation) -> None:
    download = job.download

    def read() -> Path:
        origins.require_files(download, study)
        reader = SourceReader(download.files(), expectations=Expectations(records=download.source.records))
        return ValidationSet.store(reader, paths.VALIDATION_SETS).folder

    name = origins.name_by_contents("validation", download.receipt()["files"])
    job.write_receipt(folder=origins.made_once(name, read))
