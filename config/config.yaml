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

# Hyperparameters default to the paper's Table 3.
methods:
  continual:
  replay:
    weight: 0.357495045651384
  shrink_perturb:
  hare_tortoise:
  gradient_ascent:
  random_labels:
  single_year:
  joint:

benchmarks:
  enabled: [proteingym, peer, dgeb, lineages]

# AMPLIFY's first stage is the paper's AMPLIFY-1M.
references:
  amplify_1m: chandar-lab/AMPLIFY_120M_base

# The paper does not name its releases before 2015. Of those years UniProt keeps only each January's, so a year
# is represented by the one that follows it. These are outside the ledger, and change no multiplicity.
datasets:
  "2011": {release: "2012_01"}
  "2012": {release: "2013_01"}
  "2013": {release: "2014_01"}
  "2014": {release: "2015_01"}
  # The leakage paper's control has 50 million sequences. It names no release, and this one's size is unconfirmed.
  uniref50: {release: "2021_01", database: uniref50}

intersections:
  years: [2011, 2012, 2013, 2014, 2015, 2016]
  large_pair: [2014, 2016]

# The leakage paper's split: results/splits/pfamseq/report.json. It costs about 11,000 core-hours.
splits:
  pfamseq:
    source: https://ftp.ebi.ac.uk/pub/databases/Pfam/releases/Pfam37.2/pfamseq.gz
    method: sequences
    valid: 17000
    test: 97000
    audit: 5000
    jobs: 400

# The leakage paper: `snakemake leakage`. Its model, recipe and Pfam 37.2 are the defaults.
leakage:
  jobs: 200
  split: pfamseq
  control: uniref50
  reference: facebook/esm2_t33_650M_UR50D

# Decontamination's sensitivity, which suits the bands exact, 90 and 50. docs/exposure.md has the cost of more.
exposure:
  sensitivity: 4
