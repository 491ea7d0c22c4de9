"""The jobs that train a model through the years, and validate it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, cast

from plmflow.core.documents import Document
from plmflow.core.errors import InputError, suggest
from plmflow.core.fingerprint import fingerprint
from plmflow.core.values import SetName
from plmflow.corpus.config import DataConfig
from plmflow.corpus.plan import Chooser, CorpusJob, CorpusPlan, Mixture, PlannedObjective, ReadValidationSet
from plmflow.methods.base import Term
from plmflow.methods.baselines import FirstYear, Joint
from plmflow.methods.config import DRAWABLE_SETS, MethodConfig, Objective
from plmflow.models.config import ModelConfig
from plmflow.pipeline.job import Job
from plmflow.pipeline.plan import Plan
from plmflow.training.config import TrainingConfig, TrainingSections
from plmflow.training.phase import Phase
from plmflow.training.published import checkpoint_sources, framing_mark
from plmflow.training.recipe import Recipe, recipes_of
from plmflow.training.run import CHECKPOINT

PROTEIN_LOSSES = "proteins.parquet"


class StartingWeights(Job):
    """Fetch and store a published checkpoint. This runs where Snakemake does, for the network."""

    rule = "starting_weights"
    action = "plmflow.training.checkpoint_jobs:store_starting_weights"
    is_local = True
    name: str

    def local_sources(self) -> list[str]:
        return checkpoint_sources(self.name)

    def checkpoint(self) -> Path:
        return self.folder()

    def identity(self) -> Document:
        """Name the checkpoint in a result. Its revision is its commit on the hub, or failing that its digest."""
        digest = self.checkpoint().name
        return {"source": self.name, "revision": self.receipt().get("revision") or digest, "digest": digest}


class Stable(Job):
    """Train to the state before the decay, from which the next year continues."""

    rule = "stable"
    action = "plmflow.training.jobs:train_phase"
    trains = resumes = True
    phase: Phase
    objective: PlannedObjective
    corpora: Mapping[int, CorpusJob]
    """For each term of the objective that may have a weight, the corpus that it draws from."""
    mixes: Mapping[int, Mixture]
    """For some of those terms, the datasets that have a share of its draws."""
    parent: "Stable | None"
    initial: StartingWeights | None
    proteins: Job
    """The job that stores the validation set. It is read only for the metrics."""

    def every_corpus(self) -> list[CorpusJob]:
        return [*self.corpora.values(), *(job for mix in self.mixes.values() for job, _ in mix)]


class Decay(Stable):
    """Decay the learning rate to zero, which gives the model that is evaluated."""

    rule = "decay"

    def checkpoint(self) -> Path:
        return self.folder() / CHECKPOINT


# These jobs leave a checkpoint, which is either ours or a published one.
Model = Decay | StartingWeights


def base_of(model: Model) -> StartingWeights | None:
    """Return the published checkpoint that a model is, or started from."""
    return model.initial if isinstance(model, Decay) else model


class Validation(Job):
    """Measure a checkpoint's perplexity and accuracy on fixed crops and masks of the validation set."""

    rule = "validate"
    action = "plmflow.training.checkpoint_jobs:validate_checkpoint"


class Validate(Validation):
    run: Decay
    proteins: ReadValidationSet

    def is_done(self, others_done: Callable[[Job], bool], readers: Sequence[Job]) -> bool:
        # Up to 0.3.0 no protein's own loss was kept, so a model that is to be compared is validated again.
        if not super().is_done(others_done, readers):
            return False
        is_compared = any(isinstance(reader, ReadsLosses) for reader in readers)
        return not is_compared or "folder" in self.receipt() or not others_done(self.run)


class ReadsLosses:
    """Marks a kind of job that reads `PROTEIN_LOSSES` in the folders of its validations."""


class ValidatePublished(Validation):
    weights: StartingWeights
    proteins: ReadValidationSet
    base_of: Decay | None = None
    """A run that started from these weights, on whose inputs they are validated."""


AnyRun = TypeVar("AnyRun", bound=Stable)


def tasks_of(
    plan: Plan[TrainingSections], method_config: MethodConfig, seed: int, chooser: Chooser | None = None
) -> Iterator[Decay]:
    """Yield each year's last job. With a chooser, the searched hyperparameters come from its receipt."""
    recipes, latest = plan.of(yearly_recipes), None
    method_config = method_config.unchosen() if chooser else method_config
    continual: Phase | None = None
    for year, recipe in recipes.items():
        is_first = continual is None
        objective = PlannedObjective(
            Objective(method_config, is_first), chooser if method_config.acts_on_first_task or not is_first else None
        )
        anew = Phase("stable", 0, seed, recipe.model, recipe.training)
        continual = continual.followed_by(recipe.model, recipe.training) if continual else anew
        if method_config.is_a(Joint):
            anew = replace(anew, training=recipe.training.model_copy(update={"steps": continual.decay.steps.stop}))
        phase = comparable(plan, continual if method_config.continues else anew)
        label = next(iter(recipes)) if method_config.is_a(FirstYear) else year
        corpora, mixes = _corpora_of(plan, label, objective, recipe.data)
        decay = plan_task(plan, label, phase, objective, corpora, latest, mixes=mixes)
        if method_config.continues:
            latest = decay if decay.phase.hands_on else decay.parent
        yield decay


def yearly_recipes(plan: Plan[TrainingSections]) -> dict[str, Recipe]:
    return recipes_of(plan.study.config, [release.year for release in plan.study.releases])


def comparable(plan: Plan[TrainingSections], phase: Phase) -> Phase:
    """Have perplexity measured at the config's own length, whatever length the year trains at."""
    length = plan.study.config.model.max_length
    return phase if phase.model.max_length == length else replace(phase, validation_length=length)


def _corpora_of(
    plan: Plan[TrainingSections], year: str, planned: PlannedObjective, data: DataConfig
) -> tuple[dict[int, CorpusJob], dict[int, Mixture]]:
    """Plan each term's corpus, and the datasets that are mixed into it."""
    datasets, planner = plan.study.config.datasets, plan.of(CorpusPlan)
    corpora: dict[int, CorpusJob] = {}
    mixes = {}
    for index, (component, term) in enumerate(planned.planned.terms()):
        is_a_set = term.draws_from in DRAWABLE_SETS
        if not is_a_set and term.draws_from not in list(datasets):
            remedy = suggest(str(term.draws_from), [*DRAWABLE_SETS, *datasets])
            raise InputError(component.source, f"there is no set {term.draws_from!r}, and no such dataset", remedy)
        if term.weight or planned.chooser:
            name, set_name = (year, term.draws_from) if is_a_set else (term.draws_from, "release")
            weighed_by = (planned, index) if term.record_weight else None
            corpora[index] = planner.corpus(name, cast(SetName, set_name), weighed_by=weighed_by, data=data)
            # A dataset is there to be learnt, so it stays out of what a method unlearns.
            if is_a_set and set_name != "forget" and term.weight >= 0 and (mix := planner.mix(data)):
                mixes[index] = mix
    return corpora, mixes


def plan_task(
    plan: Plan[TrainingSections],
    label: str,
    stable: Phase,
    objective: PlannedObjective,
    corpora: Mapping[int, CorpusJob],
    parent: Stable | None = None,
    proteins: Job | None = None,
    mixes: Mapping[int, Mixture] | None = None,
) -> Decay:
    mixes = mixes or {}
    initial = plan_published(plan, stable.model.start_from) if stable.model.start_from else None
    proteins = proteins or plan.of(CorpusPlan).validation_set
    terms = objective.planned.terms()
    weighted = [(corpus.key, terms[index][1].weight) for index, corpus in corpora.items()]
    # These are absent for plain training, whose keys must never change.
    extras: list[object] = list(
        filter(None, [objective.planned.identity(), objective.chooser and objective.chooser.key])
    )
    extras += filter(None, [{index: [(job.key, share) for job, share in mix] for index, mix in mixes.items()}])
    mixed = list(dict.fromkeys(job for mix in mixes.values() for job, _ in mix))
    sets = " + ".join(name_of(terms[index][1], corpus) for index, corpus in corpora.items())
    sets += f" mixed with {' and '.join(job.source for job in mixed)}" if mixed else ""
    sets += "".join(f" with {component.name}" for component in objective.planned.hooked())

    def run(kind: type[AnyRun], phase: Phase, parent: Stable | None) -> AnyRun:
        start = parent or initial
        key = fingerprint(phase.settings(), weighted, start and start.key, *extras)
        needs = [
            *dict.fromkeys([*corpora.values(), *mixed]),
            *filter(None, (parent, initial, proteins, objective.chooser)),
        ]
        message = f"train {label} on {sets}: {phase.kind}, steps {phase.steps.start + 1}-{phase.steps.stop}"
        return plan.add(kind(label, key, needs, message, phase, objective, corpora, mixes, parent, initial, proteins))

    return run(Decay, stable.decay, run(Stable, stable, parent))


def name_of(term: Term, corpus: CorpusJob) -> str:
    """Name a loss term by its set, or by its dataset."""
    return corpus.set_name if term.draws_from in DRAWABLE_SETS else term.draws_from


def plan_validation(plan: Plan[TrainingSections], run: Decay) -> Validate:
    proteins = plan.of(CorpusPlan).validation_set
    crops = *run.phase.other_length(), *framing_mark(run.phase.model.start_from, run.phase.perplexity_length)
    key = fingerprint(run.key, proteins.key, plan.study.config.validation.seed, *crops)
    needs = [run, proteins, *filter(None, [run.initial])]
    return plan.add(Validate(run.label, key, needs, f"validate {run.label}", run, proteins))


def plan_base_validation(plan: Plan[TrainingSections], run: Decay) -> ValidatePublished | None:
    """Plan the validation of the checkpoint that a run started from, if there is one."""
    if not (weights := run.initial):
        return None
    proteins, crops = (
        plan.of(CorpusPlan).validation_set,
        (run.phase.perplexity_length, bool(run.phase.model.frame_as_whole)),
    )
    key = fingerprint(weights.key, proteins.key, plan.study.config.validation.seed, crops)
    message = f"validate {weights.name}, which training starts from"
    return plan.add(ValidatePublished("base", key, [weights, proteins], message, weights, proteins, run))


def plan_new_model(
    plan: Plan[TrainingSections],
    label: str,
    corpus: CorpusJob,
    model: ModelConfig,
    training: TrainingConfig,
    seed: int,
    proteins: Job | None = None,
    mix: Mixture | None = None,
) -> Decay:
    """Plan one task on one corpus. Its stable phase is the parent of the job that is returned."""
    phase = Phase("stable", 0, seed, model, training)
    return plan_task(plan, label, phase, PlannedObjective(), {0: corpus}, None, proteins, {0: mix} if mix else {})


def plan_published(plan: Plan[TrainingSections], name: str) -> StartingWeights:
    key = fingerprint([plan.study.signatures.get(file) or name for file in checkpoint_sources(name)])
    return plan.add(StartingWeights("start", key, [], f"fetch the weights of {name}", name))
