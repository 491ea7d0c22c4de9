"""The rows of a comparison of experiments or of methods."""

from plmflow.figures.data.results import Results
from plmflow.figures.table import Row


def differences(results: Results) -> list[Row]:
    return list(results.one("comparison")["rows"])
