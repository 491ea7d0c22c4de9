# The search programs, for machines where they are neither on PATH nor installable from Debian.
channels:
  - conda-forge
  - bioconda
  - nodefaults
dependencies:
  - blast >=2.12
  - hmmer >=3.3
  - mmseqs2 >=14
