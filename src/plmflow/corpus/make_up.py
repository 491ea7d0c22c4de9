"""What a corpus's draws look like: their lengths and their taxa, estimated from a sample."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from plmflow.core.digest import digest_sequences
from plmflow.core.documents import Document
from plmflow.corpus.filters import Filters
from plmflow.corpus.manifest import Corpus
from plmflow.ledger.database import Connection
from plmflow.ledger.layer import Partition
from plmflow.ledger.sets import RecordSet

PERCENTILES = (5, 25, 50, 75, 95)

_SAMPLE, _LEAST_OF_A_PART, _MOST_TAXA = 20_000, 64, 5


def make_up(connection: Connection, corpus: Corpus, records: RecordSet, filters: Filters) -> Document:
    """Return percentiles of length, and the shares of the commonest taxa, or of the domains if there is a taxonomy."""
    if not corpus.rows:
        return {}
    sample = _sample_of(corpus)
    lengths = np.percentile(sample["length"], PERCENTILES, method="inverted_cdf", weights=sample["share"].to_numpy())
    connection.register("sample", sample)
    sightings = " UNION ALL ".join(
        f"""SELECT hi, lo, taxon, {age} AS age FROM {layer.rows("records", Partition())}
        WHERE hi <= {pc.max(sample["hi"]).as_py()}::UBIGINT"""
        for age, layer in enumerate(reversed(records.history))
    )
    name = f"(SELECT domain FROM {filters.taxa} AS known WHERE known.taxon = latest.taxon)" if filters.taxa else "NULL"
    taxa = connection.execute(
        f"""SELECT coalesce({name}, 'taxon ' || taxon, 'no taxon') AS name, round(sum(share), 4) AS share FROM (
            SELECT * FROM (SELECT *, {filters.verdict(by_taxon_alone=True)} AS verdict
                FROM ({sightings}) JOIN sample USING (hi, lo))
            QUALIFY row_number() OVER (PARTITION BY hi, lo ORDER BY verdict NULLS FIRST, age, taxon) = 1) AS latest
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {_MOST_TAXA}"""
    ).fetchall()
    return {"lengths": dict(zip(map(str, PERCENTILES), map(int, lengths), strict=True)), "taxa": dict(taxa)}


def _sample_of(corpus: Corpus) -> pa.Table:
    """Take the first rows of each part, which are a uniform sample of it, each with the share that it stands for."""
    mass, pieces = sum(part.rows * part.weight for part in corpus.parts), []
    for part in corpus.parts:
        share = part.rows * part.weight / mass
        sequences = corpus.block(part, 0)[: max(_LEAST_OF_A_PART, math.ceil(share * _SAMPLE))]
        hi, lo = digest_sequences(sequences)
        shares = np.full(len(sequences), share / len(sequences))
        pieces.append(pa.table({"hi": hi, "lo": lo, "length": pc.binary_length(sequences), "share": shares}))
    return pa.concat_tables(pieces)
