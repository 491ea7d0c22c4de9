# The search programs, for machines where they are neither on PATH nor installable from Debian.
channels:
  - conda-forge
  - bioconda
  - nodefaults
dependencies:
  - mmseqs2 >=14
