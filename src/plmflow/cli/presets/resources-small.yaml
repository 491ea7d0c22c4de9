# What each rule asks for: threads, mem_mb, runtime (minutes) and gpu. A rule takes what it does not set from
# `default`. None of it changes a result, and a profile's set-threads and set-resources override it.
default: {threads: 1, mem_mb: 2000, runtime: 30, gpu: 0}
decontaminate: {mem_mb: 4000}
clusters: {mem_mb: 4000}
stable: {runtime: 60}
decay: {runtime: 60}
exposure_search: {mem_mb: 4000}
