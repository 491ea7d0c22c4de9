# CoPeP at the paper's scale: 1.4 TB to download and weeks of GPU time. For anything smaller, use `plmflow init`.
# Down to `methods`, these are the defaults, written out. README.md, beside this file, describes every key.
seeds: [0]

sources:
  database: uniref100
  keep_archives: true

ledger:
  identity: record
  multiplicity: count

validation:
  source: https://zenodo.org/records/13834052/files/uniprot_dev.fasta.zip

decontamination:
  identity: 0.9
  coverage: 0

# AMPLIFY-120M
model:
  layers: 24
  width: 640
  heads: 10
  intermediate_size: 2560
  max_length: 512

training:
  steps: 100000
  warmup_steps: 10000
  decay_steps: 10000
  batch_size: 4096
  learning_rate: 5e-4
  weight_decay: 0.01

methods:
  continual:
  replay:
    weight: 0.357495045651384
  single_year:

# The leakage paper's split: results/splits/pfamseq/report.json. It costs tens of thousands of core-hours.
splits:
  pfamseq:
    source: https://ftp.ebi.ac.uk/pub/databases/Pfam/releases/Pfam37.2/pfamseq.gz
    method: sequences
    valid: 17000
    test: 97000
    audit: 5000
    jobs: 400
