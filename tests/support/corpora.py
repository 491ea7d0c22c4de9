import numpy as np
import pyarrow as pa

from plmflow.core.digest import digest_sequences
from plmflow.corpus.manifest import write_corpus


def corpus_of(folder, weights, batch_rows=1000):
    """From each sequence's weight."""
    sequences = pa.array(list(weights))
    hi, lo = digest_sequences(sequences)
    table = pa.table({"hi": hi, "lo": lo, "sequence": sequences, "weight": list(weights.values())})
    return write_corpus(folder, table.take(np.lexsort((lo, hi))).to_batches(batch_rows))
