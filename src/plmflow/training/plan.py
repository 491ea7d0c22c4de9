"""The jobs that train a model through the years, and validate it."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeVar

from plmflow.core.fingerprint import fingerprint
from plmflow.corpus.plan import Chooser, CorpusJob, CorpusPlan, PlannedObjective, ReadValidationSet
from plmflow.methods.baselines import FirstYear, Joint
from plmflow.methods.config import MethodConfig, Objective
from plmflow.models.config import ModelConfig
from plmflow.models.files import checkpoint_files
from plmflow.pipeline.job import Job
from plmflow.pipeline.plan import Plan
from plmflow.training.config import TrainingConfig, TrainingSections
from plmflow.training.phase import Phase
from plmflow.training.run import CHECKPOINT


class StartingWeights(Job):
    """Fetch and store a published checkpoint. This runs where Snakemake does, for the network."""

    rule = "starting_weights"
    action = "plmflow.training.checkpoint_jobs:store_starting_weights"
    is_local = True
    name: str

    def local_sources(self) -> list[str]:
        return checkpoint_files(self.name)

    def checkpoint(self) -> Path:
        return self.folder()


class Stable(Job):
    """Train to the state before the decay, from which the next year continues."""

    rule = "stable"
    action = "plmflow.training.jobs:train_phase"
    trains = resumes = True
    phase: Phase
    objective: PlannedObjective
    corpora: Mapping[int, CorpusJob]
    """For each term of the objective that may have a weight, the corpus that it draws from."""
    parent: "Stable | None"
    initial: StartingWeights | None
    proteins: Job
    """The job that stores the validation set. It is read only for the metrics."""


class Decay(Stable):
    """Decay the learning rate to zero, which gives the model that is evaluated."""

    rule = "decay"

    def checkpoint(self) -> Path:
        return self.folder() / CHECKPOINT


# These jobs leave a checkpoint, which is either ours or a published one.
Model = Decay | StartingWeights


class Validation(Job):
    """Measure a checkpoint's perplexity and accuracy on fixed crops and masks of the validation set."""

    rule = "validate"
    action = "plmflow.training.checkpoint_jobs:validate_checkpoint"


class Validate(Validation):
    run: Decay
    proteins: ReadValidationSet


class ValidatePublished(Validation):
    weights: StartingWeights
    proteins: ReadValidationSet


AnyRun = TypeVar("AnyRun", bound=Stable)


def tasks_of(
    plan: Plan[TrainingSections], method_config: MethodConfig, seed: int, chooser: Chooser | None = None
) -> Iterator[Decay]:
    """Yield each year's last job. With a chooser, the searched hyperparameters come from its receipt."""
    config, latest = plan.study.config, None
    method_config = method_config.unchosen() if chooser else method_config
    for index, release in enumerate(plan.study.releases):
        is_first = index == 0
        objective = PlannedObjective(
            Objective(method_config, is_first), chooser if method_config.acts_on_first_task or not is_first else None
        )
        year = plan.study.releases[0].year if method_config.is_a(FirstYear) else release.year
        training = config.training
        if method_config.is_a(Joint):
            as_long = Phase("decay", index, seed, config.model, training).steps.stop
            training = training.model_copy(update={"steps": as_long})
        phase = Phase("stable", index if method_config.continues else 0, seed, config.model, training)
        decay = plan_task(plan, year, phase, objective, _corpora_of(plan, year, objective), latest)
        if method_config.continues:
            latest = decay if decay.phase.hands_on else decay.parent
        yield decay


def _corpora_of(plan: Plan[TrainingSections], year: str, planned: PlannedObjective) -> dict[int, CorpusJob]:
    return {
        index: plan.of(CorpusPlan).corpus(
            year, term.draws_from, weighed_by=(planned, index) if term.record_weight else None
        )
        for index, (_, term) in enumerate(planned.planned.terms())
        if term.weight or planned.chooser
    }


def plan_task(
    plan: Plan[TrainingSections],
    label: str,
    stable: Phase,
    objective: PlannedObjective,
    corpora: Mapping[int, CorpusJob],
    parent: Stable | None = None,
    proteins: Job | None = None,
) -> Decay:
    initial = plan_published(plan, stable.model.start_from) if stable.model.start_from else None
    proteins = proteins or plan.of(CorpusPlan).validation_set
    terms = objective.planned.terms()
    weighted = [(corpus.key, terms[index][1].weight) for index, corpus in corpora.items()]
    # These are absent for plain training, whose keys must never change.
    extras = list(filter(None, [objective.planned.identity(), objective.chooser and objective.chooser.key]))
    sets = " + ".join(corpus.set_name for corpus in corpora.values())
    sets += "".join(f" with {component.name}" for component in objective.planned.hooked())

    def run(kind: type[AnyRun], phase: Phase, parent: Stable | None) -> AnyRun:
        start = parent or initial
        key = fingerprint(phase.settings(), weighted, start and start.key, *extras)
        needs = [*corpora.values(), *filter(None, (parent, initial, proteins, objective.chooser))]
        message = f"train {label} on {sets}: {phase.kind}, steps {phase.steps.start + 1}-{phase.steps.stop}"
        return plan.add(kind(label, key, needs, message, phase, objective, corpora, parent, initial, proteins))

    return run(Decay, stable.decay, run(Stable, stable, parent))


def plan_validation(plan: Plan[TrainingSections], run: Decay) -> Validate:
    proteins = plan.of(CorpusPlan).validation_set
    key = fingerprint(run.key, proteins.key, plan.study.config.validation.seed)
    return plan.add(Validate(run.label, key, [run, proteins], f"validate {run.label}", run, proteins))


def plan_new_model(
    plan: Plan[TrainingSections],
    label: str,
    corpus: CorpusJob,
    model: ModelConfig,
    training: TrainingConfig,
    seed: int,
    proteins: Job | None = None,
) -> Decay:
    """Plan one task on one corpus. Its stable phase is the parent of the job that is returned."""
    phase = Phase("stable", 0, seed, model, training)
    return plan_task(plan, label, phase, PlannedObjective(), {0: corpus}, None, proteins)


def plan_published(plan: Plan[TrainingSections], name: str) -> StartingWeights:
    key = fingerprint([plan.study.signatures.get(file) or name for file in checkpoint_files(name)])
    return plan.add(StartingWeights("start", key, [], f"fetch the weights of {name}", name))
