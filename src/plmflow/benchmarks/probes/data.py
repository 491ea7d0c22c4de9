"""Reading a probe's table: its labels, which rows are tested on which, and each tested row's nearest relatives."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from plmflow.benchmarks.data import BenchmarkData, BenchmarkPart, Contents, digest_of
from plmflow.benchmarks.probes import ProbeConfig
from plmflow.core.allocation import Allocation
from plmflow.core.arrow import Indices
from plmflow.core.digest import digest_sequences
from plmflow.core.documents import Document
from plmflow.core.errors import InputError
from plmflow.core.tables import as_number, column_key
from plmflow.homology.config import HomologyConfig
from plmflow.homology.identity import identities_of
from plmflow.homology.nearest import nearest
from plmflow.homology.searcher import Pairs
from plmflow.homology.smith_waterman import p_values_of
from plmflow.sources.labelled import Labels, Table, require_table
from plmflow.splits.table.division import Divider, strata_of

log = logging.getLogger(__name__)

PART = "test"
# A row's `fold` is one of these, or else the number, from 1, of the fold that it is tested in.
TRAIN, VALID, _UNUSED = 0, -1, -2

_LABELS = ("label", "labels", "target", "class", "y")
_SETS = dict.fromkeys(("train", "training"), TRAIN) | dict.fromkeys(("valid", "validation", "val", "dev"), VALID)
_SETS |= {"test": 1, "testing": 1, "": _UNUSED}
_MOST_FOLDS, _FEWEST_ROWS = 100, 4
# Over this identity, a pair counts even if it is too short or too biased to be significant.
_PLAINLY_RELATED = 0.6


def read(source: Path, scratch: Path, config: ProbeConfig, allocation: Allocation) -> Contents:
    table = require_table(source, config.sequence_column)
    column = config.label_column or _label_column(table)
    labels = table.labels(column, config.labels)
    has_label = ~np.isnan(labels.values)
    if (distinct := len(np.unique(labels.values[has_label]))) < 2 or len(labels.classes) > has_label.sum() / 2:
        cause = f"its {has_label.sum():,} labelled rows have {distinct:,} different labels"
        raise InputError(source, cause, "Check that the column holds labels: a probe needs two or more, and not names.")
    folds, division = _given_folds(table, column) or _own_folds(table, labels, config, allocation)
    left_out = {"no_label": int(np.sum(~has_label)), "in_no_set": int(np.sum(has_label & (folds == _UNUSED)))}
    if any(left_out.values()):
        log.warning("%s: %d rows have no label and %d are in no set, so they are left out", source, *left_out.values())

    # In this order, nothing depends on that of the table.
    sequences = pa.array(table.sequences, pa.large_string())
    used = np.lexsort((folds, labels.values, digest_sequences(sequences)[0]))
    used = used[has_label[used] & (folds[used] != _UNUSED)]
    sequences, values, folds = sequences.take(used), labels.values[used], folds[used]
    _require_enough(source, values, folds)
    rows = {"sequence": sequences, "label": values, "fold": folds, **_relatives(sequences, folds, allocation)}
    about = {"classes": labels.classes, "division": division, "left_out": left_out}
    if share := np.mean(rows["has_homolog"][folds > 0]):
        log.warning("%s: %.1f%% of the tested rows have a homolog among those that are trained on", source, 100 * share)
    return Contents([PART], [BenchmarkPart(PART, {"rows": pa.table(rows)}, about)])


def test_proteins(data: BenchmarkData, part: str) -> Iterator[tuple[str, str]]:
    """List the tested proteins. The table's own names for them are not stored, so that renaming changes no result."""
    rows = data.tables(part)["rows"]
    tested = rows["sequence"].filter(rows["fold"].to_numpy() > 0).unique().to_pylist()
    return ((digest_of(sequence), sequence) for sequence in tested)


def trains_for(folds: Indices, tested: Indices | int) -> NDArray[np.bool_]:
    """Tell which rows may be trained on when those folds are tested."""
    return np.asarray((folds != tested) & (folds != VALID))


def _label_column(table: Table) -> str:
    found = [name for name in _LABELS if table.index_of(name) is not None]
    if len(found) != 1 and "label" not in found:
        cause = f"it is not clear which of {', '.join(found or table.header[:20])} holds the labels"
        raise InputError(table.place, cause, "Call it 'label', or name it with --label-column or label_column.")
    return found[0]


def _given_folds(table: Table, label_column: str) -> tuple[Indices, Document] | None:
    """Read the column `split` or `fold`. Of both, the later counts, since `plmflow split` adds its own at the end."""
    names = {"split", "fold"} - {column_key(label_column)}
    present = sorted((index, name) for name in names if (index := table.index_of(name)) is not None)
    if not present:
        return None
    name = present[-1][1]
    if len(present) > 1:
        log.info("%s has both 'split' and 'fold', and the later one is used: '%s'", table.place, name)
    cells = [cell.casefold() for cell in table.column(name)]
    known = _SETS
    if name == "fold":
        numbers = {cell: number for cell in set(cells) if (number := as_number(cell)) is not None and not number % 1}
        order = sorted(set(numbers.values()))
        if not 2 <= len(order) <= _MOST_FOLDS:
            cause = f"the column 'fold' has {len(order):,} different whole numbers"
            raise InputError(table.place, cause, f"Number from 2 to {_MOST_FOLDS} folds, or rename the column.")
        # As in scikit-learn, the fold -1 is never tested.
        known = {cell: TRAIN if of == -1 else order.index(of) + 1 for cell, of in numbers.items()} | {"": _UNUSED}
    for row in (row for row, cell in enumerate(cells) if cell not in known):
        remedy = f"Write {'a whole number' if name == 'fold' else 'train, valid or test'}, or nothing to leave it out."
        raise InputError(table.place_of(row), f"{name} is {cells[row][:40]!r}", remedy)
    return np.array([known[cell] for cell in cells]), {"by": name}


def _own_folds(table: Table, labels: Labels, config: ProbeConfig, allocation: Allocation) -> tuple[Indices, Document]:
    log.info("%s has no column 'split' or 'fold', so it is split into %d folds by homology", table.place, config.folds)
    shares = np.full(config.folds, 1 / config.folds)
    divider = Divider(HomologyConfig(), config.identity, shares, config.seed, allocation, table.place)
    division = divider.divide(table.sequences, strata_of(labels))
    sets = division.sets[division.nodes]
    about = {"by": "homology", **config.model_dump(include={"folds", "identity", "seed"})}
    return np.where(sets < 0, _UNUSED, sets + 1), about


def _require_enough(source: Path, values: NDArray[np.float64], folds: Indices) -> None:
    if not (folds > 0).any():
        raise InputError(source, "none of its labelled rows is for testing", "Write 'test' in their column 'split'.")
    for fold in np.unique(folds[folds > 0]):
        if len(train := values[trains_for(folds, fold)]) < _FEWEST_ROWS or len(set(train)) < 2:
            cause = f"a model would be trained on {len(train)} rows with {len(set(train))} different labels"
            raise InputError(source, cause, f"Give it at least {_FEWEST_ROWS} rows and two labels.")


def _relatives(sequences: pa.Array, folds: Indices, allocation: Allocation) -> dict[str, NDArray[np.generic]]:
    """Find each tested row's nearest neighbour in training, and every row's family."""

    def is_trained_on(pairs: Pairs) -> NDArray[np.bool_]:
        return (folds[pairs.queries] > 0) & trains_for(folds[pairs.targets], folds[pairs.queries])

    def is_earlier(pairs: Pairs) -> NDArray[np.bool_]:
        return np.asarray(pairs.targets < pairs.queries)

    def are_homologs(pairs: Pairs) -> NDArray[np.bool_]:
        is_significant = p_values_of(sequences, sequences, pairs, allocation) * limits.db_size <= limits.evalue
        return np.asarray(is_significant | (identities_of(sequences, pairs) > _PLAINLY_RELATED))

    limits, count = HomologyConfig(), len(sequences)
    in_train, earlier = nearest(sequences, [is_trained_on, is_earlier], allocation)
    neighbours, has_homolog = np.full(count, -1), np.zeros(count, bool)
    neighbours[in_train.queries], has_homolog[in_train.queries] = in_train.targets, are_homologs(in_train)
    # One link for each row is enough to hold a family together, where all of its pairs would not fit in memory.
    links = earlier[are_homologs(earlier)]
    forest = sparse.csr_array((np.ones(len(links), bool), (links.queries, links.targets)), (count, count))
    return {
        "nearest": neighbours,
        "has_homolog": has_homolog,
        "family": connected_components(forest, directed=False)[1],
    }
