# What each rule asks for at the paper's scale: threads, mem_mb, runtime (minutes) and gpu. A rule takes what it
# does not set from `default`. None of it changes a result, and a profile's set-threads and set-resources override it.
default: {threads: 1, mem_mb: 2000, runtime: 60, gpu: 0}
ingest: {threads: 8, mem_mb: 32000, runtime: 480}
summary: {threads: 8, mem_mb: 16000, runtime: 240}
decontaminate: {threads: 32, mem_mb: 64000, runtime: 1440}
taxa: {mem_mb: 4000}
clusters: {threads: 32, mem_mb: 128000, runtime: 1440}
corpus: {threads: 8, mem_mb: 32000, runtime: 480}
stable: {threads: 16, mem_mb: 96000, runtime: 1440, gpu: 4}
decay: {threads: 16, mem_mb: 96000, runtime: 1440, gpu: 4}
trial: {threads: 16, mem_mb: 96000, runtime: 1440, gpu: 4}
starting_weights: {mem_mb: 8000}
validate: {threads: 4, mem_mb: 16000, gpu: 1}
split_choose: {threads: 32, mem_mb: 64000, runtime: 1440}
split_filter: {threads: 16, mem_mb: 16000, runtime: 1440}
split_write: {threads: 8, mem_mb: 32000, runtime: 480}
split_cluster: {threads: 32, mem_mb: 128000, runtime: 720}
split_audit: {threads: 16, mem_mb: 16000, runtime: 720}
benchmark_data: {mem_mb: 4000, runtime: 120}
proteingym: {threads: 4, mem_mb: 16000, runtime: 120, gpu: 1}
snapshots: {threads: 4, mem_mb: 16000, runtime: 1440, gpu: 1}
# Fine-tuning takes days; a job that runs out of time continues from its last finished task and seed.
peer: {threads: 4, mem_mb: 32000, runtime: 480, gpu: 1}
dgeb: {threads: 8, mem_mb: 16000, runtime: 120, gpu: 1}
lineages: {threads: 4, mem_mb: 16000, gpu: 1}
probe_data: {threads: 16, mem_mb: 16000, runtime: 480}
probe: {threads: 4, mem_mb: 16000, runtime: 120, gpu: 1}
leakage_probe: {mem_mb: 4000}
leakage_perplexity: {threads: 4, mem_mb: 16000, gpu: 1}
leakage_pfam: {mem_mb: 4000}
leakage_proteins: {threads: 4, mem_mb: 8000, runtime: 240}
leakage_label: {threads: 16, mem_mb: 16000, runtime: 480}
leakage_homologs: {threads: 16, mem_mb: 32000, runtime: 1440}
leakage_corpus: {threads: 8, mem_mb: 32000, runtime: 240}
head_examples: {mem_mb: 8000, runtime: 480}
head: {threads: 16, mem_mb: 96000, runtime: 1440, gpu: 4}
head_score: {threads: 4, mem_mb: 32000, runtime: 480, gpu: 1}
leakage_case: {threads: 4, mem_mb: 16000}
statistics: {threads: 4, mem_mb: 16000}
sample: {threads: 4, mem_mb: 16000}
embed: {threads: 4, mem_mb: 16000, gpu: 1}
maps: {mem_mb: 16000, runtime: 240}
exposure_set: {mem_mb: 8000}
exposure_search: {threads: 32, mem_mb: 64000, runtime: 1440}
exposure_tally: {threads: 8, mem_mb: 32000, runtime: 480}
exposure_table: {threads: 4, mem_mb: 16000, runtime: 120}
exposure_timeline: {threads: 4, mem_mb: 16000, runtime: 120}
exposure_losses: {threads: 4, mem_mb: 16000, gpu: 1}
exposure_scores: {threads: 4, mem_mb: 16000}
temporal_set: {threads: 4, mem_mb: 8000}
