# The search programs, for machines where they are neither on PATH nor installable from Debian.
channels:
  - conda-forge
  - bioconda
dependencies:
  - blast >=2.12,<3
  - hmmer >=3.3,<4
  # From version 20, MMseqs2 clusters by another algorithm.
  - mmseqs2 >=14,<20
