"""Building decontaminated corpora from the ledger, and streaming batches from them."""
