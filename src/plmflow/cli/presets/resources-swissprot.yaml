# What each rule asks for: threads, mem_mb, runtime (minutes) and gpu. A rule takes what it does not set from
# `default`. None of it changes a result, and a profile's set-threads and set-resources override it.
default: {threads: 2, mem_mb: 4000, runtime: 60, gpu: 0}
decontaminate: {threads: 8, mem_mb: 8000}
clusters: {threads: 8, mem_mb: 8000}
# Set gpu to 0 to use CPUs, where a task takes days.
stable: {threads: 4, mem_mb: 8000, runtime: 240, gpu: 1}
decay: {threads: 4, mem_mb: 8000, gpu: 1}
trial: {threads: 4, mem_mb: 8000, runtime: 240, gpu: 1}
validate: {gpu: 1}
proteingym: {gpu: 1}
snapshots: {runtime: 480, gpu: 1}
peer: {mem_mb: 32000, runtime: 480, gpu: 1}
dgeb: {mem_mb: 8000, gpu: 1}
lineages: {gpu: 1}
probe_data: {threads: 8}
probe: {gpu: 1}
embed: {gpu: 1}
exposure_search: {threads: 8, mem_mb: 8000, runtime: 240}
exposure_losses: {gpu: 1}
