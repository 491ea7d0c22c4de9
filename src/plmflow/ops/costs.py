"""What a job will cost. The rates are those of docs/performance.md."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from plmflow.benchmarks.config import BENCHMARKS
from plmflow.benchmarks.plan import Evaluate, ReadBenchmark, ReadProbe, Snapshots
from plmflow.corpus.plan import BuildCorpus, CorpusPlan, Decontaminate, FindClusters
from plmflow.exposure.plan import FindRelatives
from plmflow.figures.plan import Maps
from plmflow.leakage.plan import FindHomologs, LabelDomains, StoreProteins, TrainHead
from plmflow.ledger.plan import Download, Ingest, Summary
from plmflow.models.config import ModelConfig
from plmflow.ops.activity import steps_saved
from plmflow.ops.pace import Pace
from plmflow.ops.sizes import MEAN_LENGTH, Sizes, as_count, shape_of
from plmflow.pipeline.job import Job
from plmflow.pipeline.plan import Plan
from plmflow.pipeline.resources import Resources
from plmflow.splits.plan import Filter
from plmflow.study import Config
from plmflow.training.plan import Model, Stable, StartingWeights, Validate, ValidatePublished
from plmflow.tuning.plan import Trial

_ASSUMPTIONS = [
    f"A protein has {MEAN_LENGTH} residues. Where no count is known, a source's size gives it.",
    "A release that is not yet read replaces a tenth of the one before.",
    "CPU rates were measured on AMD EPYC cores, and are taken to scale with threads.",
    "Days are those of the longest chain of jobs, with no wait in the queue, and downloads at 100 MB a second.",
    "A job is counted whole unless its run has a save, though it may find its work already stored.",
]

# These costs are in CPU-seconds.
_START, _START_WITH_TORCH, _START_OF_MMSEQS = 0.9, 4.0, 3.0
_INGEST, _SUMMARY, _CORPUS = 10.5e-6, 1.2e-6, 6.5e-6
_SEARCH_A_RESIDUE_AND_QUERY = 1.33e-9
_SPLIT_A_RESIDUE, _SPLIT_A_RESIDUE_PAIR = 2.09e-5, 2.59e-11
_TABLE_A_RESIDUE_PAIR = 1 / 3e9
_CLUSTER_A_SEQUENCE, _TWO_PASSES = 3e-4, 2
_START_OF_UMAP, _UMAP_A_POINT = 40.0, 2e-3
_LABEL_A_RESIDUE_AND_PROFILE = 2.4e-8
# The cost grows by this factor for each step of MMseqs2's -s above 4.
_SLOWER_A_SENSITIVITY = 2.75
_DOWNLOAD_BYTES_A_SECOND = 100e6
_PFAMSEQ_LENGTH = 400
# These are the operations a second on one core, for a model that is at least so wide.
_CPU_FLOPS, _FULL_SPEED_WIDTH = 63e9, 320
# These were measured on an H200. Training depends on the model's width, and scoring on its precision.
_GPU_TRAINING_FLOPS = {640: 227e12, 1280: 395e12}
_GPU_SCORING_FLOPS = {"fp32": 30e12, "bf16": 143e12}
_START_ON_A_GPU = 45.0
_OUR_GPU_RATE = (
    "GPUs run as fast as one H200 did: 940 sequences a second in training AMPLIFY-120M, and 250 for ESM-2 650M. "
    "'plmflow rehearse' measures yours."
)
# These are the bytes that each record, new sequence and row of a corpus takes.
_LAYER_RECORD, _LAYER_SEQUENCE, _CORPUS_ROW, _CLUSTER_ROW = 30, 200, 212, 20


@dataclass(frozen=True)
class Cost:
    download_bytes: float = 0
    disk_bytes: float = 0
    cpu_seconds: float = 0
    gpu_seconds: float = 0
    seconds: float = 0
    """The job's time by the clock."""

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))


class Costs:
    def __init__(self, plan: Plan[Config], resources: Mapping[str, Resources], from_scratch: bool = False) -> None:
        """Prepare to price a plan's jobs. With `from_scratch`, a run's saved steps are counted too."""
        self._plan, self._from_scratch = plan, from_scratch
        self._resources = resources
        self._sizes = Sizes(plan.study)
        self._pace = Pace.last()
        # Both describe the jobs that were priced so far, and keep their order.
        self._uncosted: dict[str, None] = {}
        self._further_assumptions: dict[str, None] = {}

    def assumptions(self) -> list[str]:
        """List the assumptions behind the costs given so far."""
        uncosted = f"Some or all jobs of these count only their start: {', '.join(self._uncosted)}."
        return [*_ASSUMPTIONS, *self._further_assumptions, *([uncosted] if self._uncosted else [])]

    def is_priced(self, rule: str) -> bool:
        """Tell whether every job so far was priced. For one that was not, only its start is counted."""
        return rule not in self._uncosted

    def _assume(self, sentence: str) -> None:
        self._further_assumptions[sentence] = None

    def of(self, job: Job) -> Cost:
        work, resources = self._work(job), self._resources[job.rule]
        computing = work.seconds or work.cpu_seconds / (resources.threads * resources.nodes)
        seconds = _START + computing + work.download_bytes / _DOWNLOAD_BYTES_A_SECOND
        return replace(work, cpu_seconds=_START + work.cpu_seconds, seconds=seconds)

    def _work(self, job: Job) -> Cost:
        sizes = self._sizes
        queries = sizes.records_in(self._plan.behind(job).of(CorpusPlan).validation_set.download)
        match job:
            case Download():
                size = sizes.bytes_to_fetch(job)
                present = sum(file.stat().st_size for file in job.download_folder.rglob("*") if file.is_file())
                left = max(0, size - present)
                return Cost(left, left * self._plan.study.config.sources.keep_archives)
            case Ingest():
                disk = _LAYER_RECORD * sizes.records(job) + _LAYER_SEQUENCE * sizes.new_sequences(job)
                return Cost(0, disk, _INGEST * sizes.records(job))
            case Summary():
                return Cost(cpu_seconds=_SUMMARY * sum(map(sizes.records, job.layer.history)))
            case Decontaminate() | FindRelatives():
                return self._search(job, queries)
            case BuildCorpus():
                return self._corpus(job)
            case FindClusters():
                return self._clusters(job)
            case Stable():
                return self._training(job)
            case Validate():
                return self._scoring(
                    job, job.run, queries * _crop(job.run.phase.model, job.run.phase.validation_length)
                )
            case ValidatePublished():
                return self._scoring(job, job.weights, queries * _crop(self._plan.study.config.model))
            case Evaluate() if job.data.proteins:
                return self._scoring(job, job.model, queries * _crop(self._model_of(job.model)))
            case ReadProbe():
                return Cost(cpu_seconds=_TABLE_A_RESIDUE_PAIR * sizes.residues_of_table(job) ** 2 / 2)
            case Evaluate(data=ReadProbe() as table):
                return self._scoring(job, job.model, sizes.residues_of_table(table), table.name)
            case Evaluate() if (tokens := BENCHMARKS[job.data.name].tokens) and not job.data.source:
                return self._scoring(job, job.model, tokens, job.data.name)
            case Snapshots() if not job.data.source:
                training = job.run.phase.training
                checkpoints = math.ceil(training.steps / training.snapshot_steps)
                return self._scoring(job, job.run, checkpoints * BENCHMARKS[job.data.name].tokens, job.data.name)
            case LabelDomains():
                work = self._residues(job.proteins) * sizes.pfam_families(job.pfam)
                return Cost(cpu_seconds=_LABEL_A_RESIDUE_AND_PROFILE * work / job.count)
            case FindHomologs() if job.proteins:
                return self._filtering(self._residues(job.proteins) / job.count, self._residues(job.test))
            case TrainHead():
                return self._head(job)
            case Maps():
                years = len(self._plan.study.releases)
                points = years * len(job.sets) * self._plan.study.config.figures.embedded * len(job.embeddings)
                return Cost(cpu_seconds=_START_OF_UMAP + _UMAP_A_POINT * points)
            case Filter():
                config = job.choice.config
                self._assume(f"A split's proteins have {_PFAMSEQ_LENGTH} residues, as Pfamseq's do.")
                records = sizes.records_in(job.choice.downloads[0])
                held = as_count(config.valid, records) + as_count(config.test, records)
                return self._filtering(records * _PFAMSEQ_LENGTH / config.jobs, held * _PFAMSEQ_LENGTH)
        if job.cpu_seconds is None:
            self._uncosted[job.rule] = None
        return Cost(cpu_seconds=job.cpu_seconds or 0)

    def _filtering(self, residues: float, held_residues: float) -> Cost:
        self._assume("A split removes 70% of its input. If it removed none, it would cost about 3 times as much.")
        return Cost(cpu_seconds=residues * (_SPLIT_A_RESIDUE + _SPLIT_A_RESIDUE_PAIR * held_residues))

    def _corpus(self, job: BuildCorpus) -> Cost:
        rows, is_chosen = self._sizes.of_set(job.layer, job.set_name), job.data.filters() or job.clusters
        if job.data.filters():
            self._assume("The filters of 'data' keep every record, which is an upper bound.")
        seconds = _CORPUS * rows + _SUMMARY * sum(map(self._sizes.records, job.layer.history))
        return Cost(0, _CORPUS_ROW * rows, seconds * (_TWO_PASSES if is_chosen else 1))

    def _clusters(self, job: FindClusters) -> Cost:
        layers = job.layer.history if job.set_name == "union" else [job.layer]
        if all(self._sizes.names_clusters(layer, job.balance) for layer in layers):
            return Cost()
        rows = self._sizes.of_set(job.layer, job.set_name)
        return Cost(0, _CLUSTER_ROW * rows, _START_OF_MMSEQS + _CLUSTER_A_SEQUENCE * rows)

    def _search(self, job: Decontaminate | FindRelatives, queries: float) -> Cost:
        config = self._plan.behind(job).study.config
        sensitivity = config.decontamination.sensitivity
        if isinstance(job, FindRelatives):
            sensitivity = config.exposure.sensitivity
            match job.queries.source:
                case Download() as file:
                    queries = self._sizes.records_in(file)
                case ReadProbe() as table:
                    queries = self._sizes.residues_of_table(table) / MEAN_LENGTH
                case ReadBenchmark() as data:
                    queries = 0 if data.source else BENCHMARKS[data.name].proteins
                case _:
                    queries = config.exposure.candidates
        work = MEAN_LENGTH * self._sizes.new_sequences(job.layer) * max(queries, 1000)
        rate = _SEARCH_A_RESIDUE_AND_QUERY * _SLOWER_A_SENSITIVITY ** (sensitivity - 4)
        return Cost(cpu_seconds=_START_OF_MMSEQS + rate * work)

    def _training(self, job: Stable) -> Cost:
        model, resources = self._model_of(job), self._resources[job.rule]
        settings = job.phase.training
        steps = job.phase.steps
        saved = None if self._from_scratch else steps_saved(job)
        left = max(0, (job.pause_at if isinstance(job, Trial) else steps.stop) - (saved or steps.start))
        batches = 1 if job.objective.planned.method_config.compute_matched else len(job.corpora)
        tokens = left * batches * (settings.batch_tokens or settings.batch_size * _crop(model))
        # A state is the weights and two moments, in fp32.
        copies = (3 if job.phase.kind == "stable" else 1) + left // settings.snapshot_steps
        disk = Cost(disk_bytes=4 * model.block_parameters() * copies)
        if self._pace and (pace := self._pace.tokens_per_second_for(model, resources)):
            self._assume(f"The model trains as in the rehearsal of {self._pace.date}: {self._pace}.")
            return disk + _holding(resources, tokens / pace)
        if self._pace:
            self._assume("Runs of another model or device than the rehearsal's do not use its pace.")
        return disk + self._compute(job, model, tokens * _flops_a_token(model), _training_flops(model))

    def _scoring(self, job: Job, scored: Model, tokens: float, benchmark: str | None = None) -> Cost:
        model = self._model_of(scored)
        benchmarks = self._plan.behind(job).study.config.benchmarks
        precision = benchmarks.of(benchmark).computed_in() if benchmark else "fp32"
        return self._compute(job, model, tokens * _flops_a_token(model) / 3, _GPU_SCORING_FLOPS[precision])

    def _head(self, job: TrainHead) -> Cost:
        model, train = self._model_of(job.model), job.examples.train
        parameters = 6 * model.width**2 + 6 * model.width * self._sizes.pfam_families(train.pfam)
        tokens = self._plan.study.config.leakage.head.epochs * self._residues(train.proteins)
        flops = tokens * (_flops_a_token(model) / 3 + 6 * parameters)
        return Cost(disk_bytes=4 * parameters) + self._compute(job, model, flops, _training_flops(model))

    def _residues(self, job: StoreProteins) -> float:
        self._assume("A split's train set is as large as its input, which is an upper bound.")
        return self._sizes.residues_of(job)

    def _model_of(self, job: Stable | StartingWeights) -> ModelConfig:
        """Return the model's shape. A checkpoint has its own, whatever the config says."""
        if isinstance(job, StartingWeights):
            return self._shape_of(job, self._plan.study.config.model)
        model = job.phase.model
        shape = self._shape_of(job.initial, model) if job.initial else model
        return shape.model_copy(update={"max_length": model.max_length})

    def _shape_of(self, weights: StartingWeights, otherwise: ModelConfig) -> ModelConfig:
        if shape := shape_of(weights):
            return shape
        self._assume(f"{weights.name} has the config's shape, until it is fetched.")
        return otherwise

    def _compute(self, job: Job, model: ModelConfig, flops: float, gpu_flops: float) -> Cost:
        resources = self._resources[job.rule]
        if resources.gpu:
            self._assume(_OUR_GPU_RATE)
            return _holding(resources, flops / gpu_flops / resources.gpu)
        return Cost(cpu_seconds=_START_WITH_TORCH + flops / _cpu_flops(model))


def seconds_along_longest_chain(jobs: Sequence[Job], costs: Mapping[Job, Cost]) -> float:
    """Return the time of the longest chain of `jobs`, which are in an order in which they could run."""
    ends: dict[Job, float] = {}
    for job in jobs:
        ends[job] = costs[job].seconds + max((ends.get(need, 0) for need in job.needs), default=0)
    return max(ends.values(), default=0)


def _holding(resources: Resources, computing_seconds: float) -> Cost:
    """Price a job that holds all its cores and GPUs until it ends."""
    seconds = computing_seconds + (_START_ON_A_GPU if resources.gpu else _START_WITH_TORCH)
    return Cost(0, 0, seconds * resources.threads * resources.nodes, computing_seconds * resources.gpu, seconds)


def _training_flops(model: ModelConfig) -> float:
    return float(np.interp(model.width, list(_GPU_TRAINING_FLOPS), list(_GPU_TRAINING_FLOPS.values())))


def _crop(model: ModelConfig, length: int | None = None) -> float:
    """Estimate the mean length of a crop, for lengths that are spread about as real ones are."""
    return float((MEAN_LENGTH**-2 + (length or model.max_length) ** -2) ** -0.5)


def _flops_a_token(model: ModelConfig) -> float:
    return model.training_flops(model.block_parameters(), 1, _crop(model))


def tokens_a_second(model: ModelConfig, cores: int) -> float:
    """Estimate the pace of training on so many cores, or with none on one GPU."""
    return (_cpu_flops(model) * cores or _training_flops(model)) / _flops_a_token(model)


def _cpu_flops(model: ModelConfig) -> float:
    return float(_CPU_FLOPS * min(1, model.width / _FULL_SPEED_WIDTH) ** 0.5)
