"""The files in a layer's folder, for those who should not wait for DuckDB to be imported."""

MANIFEST = "layer.json"
REJECTED = "rejected.tsv"
