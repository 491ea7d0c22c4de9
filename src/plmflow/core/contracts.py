"""The Arrow tables that cross between stages."""

import pyarrow as pa

# What every reader yields. Sequences are normalised: the letters A to Z and nothing else.
RECORDS = pa.schema(
    [("identifier", pa.string()), ("sequence", pa.string()), ("taxon", pa.int32()), ("members", pa.int32())]
)

# Sequences by their xxh3-128 digest. It is two columns because DuckDB writes a 128-bit integer to
# Parquet as a double, without a warning.
SEQUENCES = pa.schema([("hi", pa.uint64()), ("lo", pa.uint64()), ("sequence", pa.large_string())])

# What every search program yields. Queries and targets are row numbers, which no program can rewrite.
# Identity and coverage are null where a program only scores.
HITS = pa.schema(
    [
        ("query", pa.int64()),
        ("target", pa.int64()),
        ("evalue", pa.float64()),
        ("identity", pa.float64()),
        ("query_coverage", pa.float64()),
        ("target_coverage", pa.float64()),
    ]
)
