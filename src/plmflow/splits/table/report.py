"""The whole of `plmflow split TABLE`: each row's set, and a report that accounts for every row."""

import logging
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from plmflow import __version__
from plmflow.core.allocation import Allocation
from plmflow.core.arrow import Indices
from plmflow.core.documents import Document
from plmflow.core.errors import InputError
from plmflow.core.fingerprint import fingerprint
from plmflow.homology.cascade import Cascade
from plmflow.homology.identity import identities_of, identity_criterion
from plmflow.homology.mmseqs import cluster
from plmflow.homology.nearest import nearest
from plmflow.homology.searcher import Pairs
from plmflow.sources.labelled import Labels, Table
from plmflow.splits.config import SplitSettings
from plmflow.splits.report import criterion
from plmflow.splits.table.config import TableSettings
from plmflow.splits.table.division import SLACK, Divider, Division, strata_of

log = logging.getLogger(__name__)

_UNEVEN_LABELS = 0.05


@dataclass(frozen=True)
class TableSplit:
    column: str
    cells: list[str]
    """Each row's set, or nothing if it is in none."""
    report: Document


def split_table(table: Table, settings: SplitSettings, own: TableSettings, allocation: Allocation) -> TableSplit:
    rows, shares = len(table.rows), _shares(len(table.rows), settings, own)
    labels = table.labels(own.stratify, own.labels) if own.stratify else None
    rule = identity_criterion(own.identity) if own.identity else criterion(settings.evalue, settings.db_size, rows)
    log.info("%s", rule)
    divider = Divider(settings, own.identity, np.array([*shares.values()]), settings.seed, allocation, table.place)
    strata = strata_of(labels) if labels else np.zeros(rows, np.int64)
    division = divider.divide(table.sequences, strata)
    with suppress(InputError):
        # Labels that were not asked for are only described, so a fault in them stops nothing.
        labels = labels or table.labels("label", own.labels)
    sets, components = division.sets[division.nodes], connected_components(division.graph, directed=False)[1]
    identities, removed = _nearest_identities(division, allocation), {"bridging": int(np.sum(sets < 0)), "thinned": 0}
    described = {}
    for index, name in enumerate(shares):
        if abs(np.mean(sets[sets >= 0] == index) / shares[name] - 1) > 2 * SLACK:
            log.warning(
                "whole families cannot give %s the %.0f%% of the rows that it should have", name, 100 * shares[name]
            )
        if (setting := "test_identity" if name == "test" else "train_identity") in settings.model_fields_set:
            thinned = _thinned(division, index, getattr(settings, setting), allocation) if name != "valid" else []
            sets[thinned], removed["thinned"] = -1, removed["thinned"] + len(thinned)
        nodes = division.nodes[sets == index]
        described[name] = {
            "rows": len(nodes),
            "components": len(np.unique(components[nodes])),
            "nearest_identity": {
                "median": float(np.median(identities[nodes])),
                "highest": float(identities[nodes].max()),
            },
            **({"labels": _described(labels, sets == index)} if labels else {}),
        }
    if own.stratify and (off := divider.imbalance(sets, strata)) > _UNEVEN_LABELS:
        log.warning("the labels are uneven: some set's share of one is %.0f points off. See the report", 100 * off)
    report = {
        "simulated": False,
        "criterion": rule,
        "sizes": {
            "input": rows,
            **{name: of["rows"] for name, of in described.items()},
            "removed": sum(removed.values()),
        },
        "kept_fraction": float(np.mean(sets >= 0)),
        "removed": removed,
        "largest_component": int(np.bincount(components[division.nodes]).max()),
        "audit": {"verdict": "not run"} if own.identity else _audit(division, settings, allocation),
        "labels": _described(labels, np.ones(rows, bool)) if labels else None,
        "sets": described,
        "provenance": {
            "simulated": False,
            "inputs": {"sequences": fingerprint(sorted(table.sequences))},
            "settings": own.model_dump() | ({} if own.identity else settings.criterion()) | {"shares": shares},
            "seed": settings.seed,
            "tools": {"plmflow": __version__, **({} if own.identity else Cascade(settings, allocation).versions())},
        },
    }
    return TableSplit("fold" if own.folds else "split", [[*shares, ""][index] for index in sets], report)


def _shares(rows: int, settings: SplitSettings, own: TableSettings) -> dict[str, float]:
    if own.folds:
        return {str(fold): 1 / own.folds for fold in range(1, own.folds + 1)}
    sizes = {"valid": settings.valid, "test": settings.test}
    held = {name: size if size < 1 else size / rows for name, size in sizes.items() if size}
    if not 0 < sum(held.values()) < 1:
        cause = f"they come to {sum(held.values()) * rows:,.0f} rows, and the table has {rows:,}"
        raise InputError("--valid and --test", cause, "Hold out some of the rows, and leave some for train.")
    return {"train": 1 - sum(held.values()), **held}


def _nearest_identities(division: Division, allocation: Allocation) -> np.typing.NDArray[np.float64]:
    """Return each sequence's identity with its nearest neighbour in the other sets."""
    kept, found = np.flatnonzero(division.sets >= 0), np.zeros(len(division.sets))
    sequences, sets = division.sequences.take(kept), division.sets[kept]
    (pairs,) = nearest(sequences, [lambda pairs: sets[pairs.queries] != sets[pairs.targets]], allocation)
    found[kept[pairs.queries]] = identities_of(sequences, pairs)
    return found


def _thinned(division: Division, index: int, identity: float, allocation: Allocation) -> list[int]:
    """List a set's rows but for the first of each cluster's representative."""
    nodes = np.flatnonzero(division.sets == index)
    representatives = nodes[cluster([division.sequences.take(nodes)], len(nodes), identity, allocation)]
    firsts: Indices = np.unique(division.nodes, return_index=True)[1][representatives]
    return sorted({*np.flatnonzero(division.sets[division.nodes] == index).tolist()} - {*firsts.tolist()})


def _described(labels: Labels, is_member: np.typing.NDArray[np.bool_]) -> Document:
    values = labels.values[is_member & ~np.isnan(labels.values)]
    if labels.classes:
        counts = np.bincount(values.astype(np.int64), minlength=len(labels.classes)).tolist()
        return {"classes": dict(zip(labels.classes, counts, strict=True))}
    return {"quartiles": np.quantile(values, [0.25, 0.5, 0.75]).tolist() if len(values) else []}


def _audit(division: Division, settings: SplitSettings, allocation: Allocation) -> Document:
    """Search the first sequences of each set against those of the others, with no shortcut."""
    if not settings.audit:
        return {"verdict": "not run"}
    members = [np.flatnonzero(division.sets == index) for index in range(division.sets.max() + 1)]
    samples = [nodes[: settings.audit] for nodes in members]
    # One search serves every pair of sets, since each start of MMseqs2 costs seconds.
    a, b = np.concatenate(samples[:-1]), np.concatenate(samples[1:])
    found = Pairs.of(Cascade(settings, allocation).links_without_shortcuts(*map(division.sequences.take, (a, b))))
    if matches := int(np.sum(division.sets[a[found.queries]] < division.sets[b[found.targets]])):
        log.warning("the audit found %d significant matches between the sets", matches)
    is_sample = max(map(len, members)) > settings.audit
    return {"verdict": "leaks" if matches else "clean", "is_sample": is_sample, "matches": matches}
