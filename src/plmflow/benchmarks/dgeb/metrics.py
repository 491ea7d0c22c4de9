"""Each kind of task's primary metric, from one layer's embeddings."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sklearn.cluster import MiniBatchKMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, f1_score, v_measure_score
from sklearn.metrics.pairwise import paired_distances
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import MultiLabelBinarizer, normalize

from plmflow.benchmarks.correlation import pearson
from plmflow.benchmarks.data import digest_of
from plmflow.benchmarks.dgeb.tasks import TASKS, Kind, Task
from plmflow.benchmarks.journal import outcomes_among

Matrix = NDArray[np.float32]
Tables = Mapping[str, pa.Table]
# The data is keyed by split and then by column.
Vectors = Mapping[tuple[str, str], Matrix]

_SEED = 42
_DISTANCES = ("cosine", "euclidean", "manhattan")
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Scored:
    score: float | None
    outcomes: pa.Table | None = None
    """A row for each test example, in tasks whose score is a function of those rows alone."""


def score_task(task: Task, tables: Tables, vectors: Vectors) -> Scored:
    with warnings.catch_warnings():
        # The protocol stops at 1,000 iterations, converged or not, and has 400 classes of five proteins.
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        scorer = _SCORERS[task.kind]
        result = scorer(tables, vectors)
    return Scored(score_of(task, result), result) if isinstance(result, pa.Table) else Scored(result)


def score_of(task: Task, outcomes: pa.Table) -> float:
    if task.kind == "retrieval":
        return float(outcomes["average_precision"].to_numpy().mean())
    targets, predictions = (np.array(outcomes[column].to_pylist()) for column in ("target", "prediction"))
    return float(f1_score(targets, predictions, average="macro", zero_division=0))


def score_subset(evaluation: Path, task: str, digests: set[str]) -> tuple[float | None, int] | None:
    """Return None for a task whose score is of the set as a whole, as a clustering's is."""
    if "test" not in TASKS[task].splits:
        return None
    kept = outcomes_among(evaluation, task, digests)
    return score_of(TASKS[task], kept) if len(kept) else None, len(kept)


def _classes(tables: Tables, vectors: Vectors) -> pa.Table:
    classifier = LogisticRegression(max_iter=1000, random_state=_SEED)
    classifier.fit(vectors["train", "Sequence"], tables["train"]["Label"].to_pylist())
    test = tables["test"]
    predictions = classifier.predict(vectors["test", "Sequence"]).tolist()
    digests = [[digest_of(sequence)] for sequence in test["Sequence"].to_pylist()]
    return pa.table({"target": test["Label"], "prediction": predictions, "digests": digests})


def _multi_label(tables: Tables, vectors: Vectors) -> pa.Table:
    """Classify clusters of genes. A cluster's vector is the mean of its genes' vectors."""
    members, means, labels = {}, {}, {}
    for split, table in tables.items():
        rows_of, classes = defaultdict(list), table["class"].to_pylist()
        for row, entry in enumerate(table["Entry"].to_pylist()):
            rows_of[entry].append(row)
        members[split] = [rows_of[entry] for entry in sorted(rows_of)]
        means[split] = np.array([vectors[split, "Sequence"][rows].mean(axis=0) for rows in members[split]])
        labels[split] = [classes[rows[-1]].split(", ") for rows in members[split]]
    flags = MultiLabelBinarizer().fit(labels["train"] + labels["test"]).transform
    predictions = (
        KNeighborsClassifier(5, metric="cosine").fit(means["train"], flags(labels["train"])).predict(means["test"])
    )
    sequences = tables["test"]["Sequence"].to_pylist()
    digests = [[digest_of(sequences[row]) for row in rows] for rows in members["test"]]
    return pa.table({"target": flags(labels["test"]).tolist(), "prediction": predictions.tolist(), "digests": digests})


def _clusters(tables: Tables, vectors: Vectors) -> float:
    labels = tables["train"]["Label"].to_pylist()
    clustering = MiniBatchKMeans(len(set(labels)), batch_size=500, n_init=1, random_state=_SEED)
    return float(v_measure_score(labels, clustering.fit(vectors["train", "Sequence"]).labels_))


def _neighbours(tables: Tables, vectors: Vectors) -> float:
    """Score pairs of neighbours. A gene's label says whether the next gene is in its operon."""
    genes = vectors["train", "Sequence"]
    labels = tables["train"]["Label"].to_numpy()[:-1]
    similarities = [-paired_distances(genes[:-1], genes[1:], metric=metric) for metric in _DISTANCES]
    similarities.append(np.einsum("ij,ij->i", genes[:-1], genes[1:]))
    return max(float(average_precision_score(labels, similarity)) for similarity in similarities)


def _distances(tables: Tables, vectors: Vectors) -> float | None:
    proteins, links = vectors["train", "Sequence"], tables["links"]
    row_of = {entry: row for row, entry in enumerate(tables["train"]["Entry"].to_pylist())}
    pairs = np.array([[row_of[entry] for entry in links[column].to_pylist()] for column in ("ID1", "ID2")])
    blocks = np.array_split(pairs, -(-len(links) // _ROWS_AT_ONCE), axis=1)
    correlations = []
    for metric in _DISTANCES:
        found = [paired_distances(proteins[first], proteins[second], metric=metric) for first, second in blocks]
        correlations.append(pearson(links["distance"].to_numpy(), np.concatenate(found)))
    return max((value for value in correlations if value is not None), default=None)


def _matching(tables: Tables, vectors: Vectors) -> float:
    nearest = [cosines.argmax() for cosines in _cosines(vectors["train", "Seq1"], vectors["train", "Seq2"])]
    return float(f1_score(range(len(nearest)), nearest, average="weighted", zero_division=0))


def _recall(tables: Tables, vectors: Vectors) -> float:
    rows = enumerate(_cosines(vectors["train", "Seq1"], vectors["train", "Seq2"]))
    return float(np.mean([row in np.argsort(-cosines, kind="stable")[:50] for row, cosines in rows]))


def _retrieval(tables: Tables, vectors: Vectors) -> pa.Table:
    """Rank as trec_eval does: a tie goes to the later name, and a query without judgements is skipped."""
    relevant: dict[str, set[str]] = defaultdict(set)
    for link in tables["links"].to_pylist():
        relevant[link["query_id"]].update([link["corpus_id"]] if link["fuzz_ratio"] >= 1 else [])
    names = np.array(tables["train"]["Entry"].to_pylist())
    by_name, outcomes = np.argsort(names)[::-1], []
    all_cosines = _cosines(vectors["test", "Sequence"], vectors["train", "Sequence"][by_name])
    for query, cosines in zip(tables["test"].to_pylist(), all_cosines, strict=True):
        if (wanted := relevant.get(query["Entry"])) is not None:
            ranked = dict.fromkeys(names[by_name[np.argsort(-cosines, kind="stable")[:50]]].tolist())
            hits = np.array([name in wanted for name in ranked if name != query["Entry"]][:5], bool)
            precisions = hits.cumsum() / np.arange(1, len(hits) + 1)
            precision = float(precisions[hits].sum()) / max(1, len(wanted))
            outcomes.append({"average_precision": precision, "digests": [digest_of(query["Sequence"])]})
    return pa.Table.from_pylist(outcomes)


def _cosines(queries: Matrix, corpus: Matrix) -> Iterator[Matrix]:
    """Yield the cosines of each query in turn with the whole corpus."""
    queries, corpus = normalize(queries), normalize(corpus)
    for first in range(0, len(queries), _ROWS_AT_ONCE):
        yield from queries[first : first + _ROWS_AT_ONCE] @ corpus.T


_SCORERS: dict[Kind, Callable[[Tables, Vectors], pa.Table | float | None]] = {
    "classes": _classes,
    "multi_label": _multi_label,
    "clusters": _clusters,
    "neighbours": _neighbours,
    "distances": _distances,
    "matching": _matching,
    "recall": _recall,
    "retrieval": _retrieval,
}
