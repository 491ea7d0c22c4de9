"""The jobs that score checkpoints on benchmarks. No training run needs any of them."""

from pathlib import Path

from plmflow.benchmarks import PROTOCOL_VERSION
from plmflow.benchmarks.benchmark import Benchmark
from plmflow.benchmarks.config import BENCHMARKS, KINDS, BenchmarkSections
from plmflow.benchmarks.probes import PROBE
from plmflow.core.fingerprint import fingerprint
from plmflow.core.locations import resolve
from plmflow.corpus.plan import CorpusPlan, ReadValidationSet
from plmflow.pipeline.job import Job
from plmflow.pipeline.plan import Plan
from plmflow.training.plan import Decay, Model, base_of
from plmflow.training.published import framing_mark


class ReadBenchmark(Job):
    """Fetch, check and store a benchmark's data. This runs where Snakemake does, for the network."""

    rule = "benchmark_data"
    action = "plmflow.benchmarks.jobs:read_data"
    is_local = True
    name: str
    source: str
    """A local folder, or empty for the pinned download."""
    proteins: ReadValidationSet | None

    def local_sources(self) -> list[str]:
        return [self.source]


class ReadProbe(ReadBenchmark):
    """Store a table of labelled proteins, with homology-free folds if it has no split of its own."""

    rule = "probe_data"
    action = "plmflow.benchmarks.jobs:read_probe"
    is_local = False


class Evaluate(Job):
    """Score a checkpoint on a benchmark."""

    action = "plmflow.benchmarks.jobs:score_checkpoints"
    model: Model
    data: ReadBenchmark
    length: int | None
    """The length of the crops, for a benchmark of perplexity and a year that trains at another than the config's."""


class Snapshots(Job):
    """Score on ProteinGym the weights that one task's training kept."""

    rule = "snapshots"
    action = "plmflow.benchmarks.jobs:score_checkpoints"
    resumes = True
    run: Decay
    data: ReadBenchmark


def _kind_for(benchmark: Benchmark) -> type[Evaluate]:
    """Each benchmark has a rule of its own, so that each can be given its own resources."""
    doc = f"Score a checkpoint on {benchmark.title}."
    return type(benchmark.name, (Evaluate,), {"__doc__": doc, "rule": benchmark.name, "resumes": benchmark.resumes})


_KINDS = {name: _kind_for(benchmark) for name, benchmark in KINDS.items()}


def data_of(plan: Plan[BenchmarkSections], name: str) -> ReadBenchmark:
    """Plan the reading of a benchmark, whether or not it is enabled. The job's folder is a `BenchmarkData`."""
    config = plan.study.config
    source = resolve(typed, Path()) if (typed := config.benchmarks.of(name).source) else ""
    if probe := config.benchmarks.probes.get(name):
        key = fingerprint(name, plan.study.signatures[source], probe.reading(), PROTOCOL_VERSION)
        return plan.add(ReadProbe(name, key, [], f"read the table of {name}", name, source, None))
    proteins = plan.of(CorpusPlan).validation_set if BENCHMARKS[name].reads_validation_set else None
    contents = plan.study.signatures[source] if source else "pinned"
    key = fingerprint(name, contents, proteins and (proteins.key, config.validation.seed), PROTOCOL_VERSION)
    message = f"read the data of {name}" if source else f"fetch the data of {name}"
    return plan.add(ReadBenchmark(name, key, [proteins] if proteins else [], message, name, source, proteins))


def evaluation_of(plan: Plan[BenchmarkSections], name: str, model: Model) -> Evaluate:
    """Plan a model's scoring on a benchmark, whether or not that is enabled. The job's folder is an `Evaluation`."""
    data = data_of(plan, name)
    length = model.phase.validation_length if data.proteins and isinstance(model, Decay) else None
    base = base_of(model) if data.proteins else None
    crops = *filter(None, [length]), *framing_mark(base.name if base else "", plan.study.config.model.max_length)
    key = fingerprint(model.key, data.key, plan.study.config.benchmarks.of(name).deciding(), *crops)
    needs = list(dict.fromkeys(filter(None, [model, data, base])))
    message = f"score {model.label} on {name}"
    return plan.add(
        _KINDS[PROBE.name if isinstance(data, ReadProbe) else name](
            model.label, key, needs, message, model, data, length
        )
    )


def evaluations_of(plan: Plan[BenchmarkSections], model: Model) -> list[Evaluate]:
    """Plan a job for each enabled benchmark and each probe. Its receipt has `blocks`, for the model's result."""
    return [evaluation_of(plan, name, model) for name in plan.study.config.benchmarks.in_results()]


def snapshots_of(plan: Plan[BenchmarkSections], year: str, run: Decay) -> Snapshots:
    data = data_of(plan, "proteingym")
    key = fingerprint(run.key, data.key, plan.study.config.benchmarks.of(data.name).deciding())
    needs = [*filter(None, [run.parent]), run, data]
    return plan.add(Snapshots(year, key, needs, f"score the snapshots of {year} on proteingym", run, data))
