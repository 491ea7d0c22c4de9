"""Domain annotation: Pfam's labels, the PSALM head and decoder, and how often they agree."""
