"""Planning the leakage study, which scores its models on Pfam's domains or on a probe."""

from collections.abc import Sequence
from typing import Any, TypeVar

from plmflow.benchmarks.plan import Evaluate, data_of, evaluation_of
from plmflow.core import paths
from plmflow.core.errors import InputError, suggest
from plmflow.core.fingerprint import fingerprint
from plmflow.leakage.config import CONTROL, REFERENCE, Condition, LeakageSections
from plmflow.leakage.plan import (
    HELD_OUT,
    Augment,
    Case,
    Comparison,
    ConditionResult,
    Datasets,
    FindHomologs,
    HoldOutProbe,
    HomologCount,
    LabelDomains,
    LeakageResult,
    Mix,
    Perplexities,
    ProbeComparison,
    ProbeResult,
    ReadPfam,
    ScoreHead,
    Share,
    StoreMonitored,
    StoreProteins,
    TrainHead,
)
from plmflow.ledger.plan import LedgerPlan
from plmflow.pipeline.job import Job, Target
from plmflow.pipeline.plan import AnyJob, Plan
from plmflow.sources.config import Source
from plmflow.splits.plan import Cluster, Report, SplitPlan, plan_split
from plmflow.training.config import TrainingConfig
from plmflow.training.plan import Decay, Model, Stable, plan_new_model, plan_published

AnyShare = TypeVar("AnyShare", bound=Share)

RESULTS = paths.RESULTS / "leakage"


def plan_leakage(plan: Plan[LeakageSections]) -> None:
    """Plan every condition, and their comparison."""
    _explain_unplanned(plan)
    if plan.study.config.leakage.split:
        _check_names(plan)
        (_OfProbe if plan.study.config.leakage.probe else _OfDomains)(plan).add_results()
    plan.groups["leakage"] = [*plan.jobs_of(LeakageResult), *plan.jobs_of(Case)]


def _explain_unplanned(plan: Plan[LeakageSections]) -> None:
    config = plan.study.config.leakage
    of_control = [CONTROL, f"{CONTROL}_homologs", "cases/checkpoints"]
    every = [*config.every_condition(), *of_control, REFERENCE, "comparison", "datasets", "cases/conditions"]
    for name in ["datasets", "cases/conditions", "cases/checkpoints"] if config.probe else []:
        plan.refuse(RESULTS / f"{name}.json", "it is about Pfam's domains", f"In {paths.CONFIG}, remove leakage.probe.")
    # The split is last, since it is the first thing to set.
    for key, names, what, value in (
        ("control", of_control, "UniRef50 control", "a name under datasets"),
        ("reference", [REFERENCE], "reference model", "a checkpoint, such as facebook/esm2_t33_650M_UR50D"),
        ("split", every, "leakage study", "a name under splits"),
    ):
        for name in [] if getattr(config, key) else names:
            remedy = f"In {paths.CONFIG}, set leakage.{key} to {value}."
            plan.refuse(RESULTS / f"{name}.json", f"no {what} is configured", remedy)


def _check_names(plan: Plan[LeakageSections]) -> None:
    config = plan.study.config
    for key, section, known in (
        ("split", "splits", config.splits),
        ("control", "datasets", config.datasets),
        ("probe", "benchmarks.probes", config.benchmarks.probes),
    ):
        if (name := getattr(config.leakage, key)) and name not in known:
            place = f"{paths.CONFIG}, leakage.{key}"
            raise InputError(place, f"there is no '{name}' under {section}", suggest(name, known))
    split = config.splits[config.leakage.split]
    place = f"{paths.CONFIG}, splits.{config.leakage.split}"
    if not split.valid or not (split.test or split.test_set or config.leakage.probe):
        raise InputError(place, "the leakage study needs a validation and a test set", "Set valid and test above 0.")


class _Planner:
    """The sets, the corpora and the pretraining, which are the same whatever the models are then scored on."""

    def __init__(self, plan: Plan[LeakageSections], report: Report) -> None:
        self._plan, self._report = plan, report
        self._config = plan.study.config.leakage
        self._seed = plan.study.config.seeds[0]
        clusters = {job.set_name: job for job in self._report.needs if isinstance(job, Cluster)}
        self._written = clusters["test"].needs[0]
        sources: dict[str, tuple[Job, str | None]] = {
            "train": (clusters["train"], "train.fasta"),
            "valid": (self._written, "valid.fasta"),
            "test": (clusters["test"], "test.fasta"),
            "test_full": (self._written, "test.full.fasta"),
        }
        if self._config.control:
            sources[CONTROL] = plan.of(LedgerPlan).layers[self._config.control], None
        self._sets = {
            name: self._job(StoreProteins, name, f"store the proteins of {name}", [job], file, job, file)
            for name, (job, file) in sources.items()
        }
        valid = self._sets["valid"]
        self._monitored = self._job(StoreMonitored, "monitored", "store valid for metrics", [valid], None, valid)

    def _corpus_of(self, name: str, condition: Condition) -> Mix:
        leaks: Sequence[Job] = []
        if condition.copies:
            leaks = self._homologs("removed", None) if condition.identity else [self._sets["test_full"]]
        described = f"train + {condition.copies} x {'homologs' if condition.identity else 'test'}" if leaks else "train"
        return self._corpus(name, described, self._sets["train"], condition, leaks)

    def _control_corpus(self) -> Mix:
        """Plan the control's corpus, and the count of the test set's homologs in it."""
        search = self._homologs(CONTROL, self._sets[CONTROL])
        self._target(HomologCount, f"{CONTROL}_homologs", search, None, search[0])
        return self._corpus(CONTROL, self._config.control, self._sets[CONTROL], Condition(copies=0), [])

    def _homologs(self, name: str, proteins: StoreProteins | None) -> list[FindHomologs]:
        choice, test = self._report.choice, self._sets["test_full"]
        needs = [choice, test, proteins or self._written]
        message = f"find the test set's homologs in {name}"
        return self._shares(FindHomologs, name, message, needs, choice, test, proteins)

    def _corpus(
        self, name: str, described: str, base: StoreProteins, condition: Condition, leaks: Sequence[Job]
    ) -> Mix:
        message = f"build the corpus of {name}"
        fields = (described, base, condition, next(iter(leaks), None))
        return self._job(Mix, name, message, [base, *leaks], condition.model_dump(), *fields)

    def _pretrain(self, name: str, corpus: Mix, training: TrainingConfig) -> list[Stable]:
        last = plan_new_model(self._plan, name, corpus, self._config.model, training, self._seed, self._monitored)
        assert last.parent
        return [last.parent, last]

    def _job(
        self, kind: type[AnyJob], label: str, message: str, needs: Sequence[Job], settings: object, *fields: Any
    ) -> AnyJob:
        """Plan a job. `settings` go into its key, and `fields` are those that its kind adds."""
        key = fingerprint([job.key for job in needs], settings)
        return self._plan.add(kind(label, key, needs, message, *fields))

    def _shares(
        self, kind: type[AnyShare], name: str, message: str, needs: Sequence[Job], *fields: Any
    ) -> list[AnyShare]:
        """Return the shares of a set's search. The held-out sets are small, and get one job each."""
        count = 1 if name in (*HELD_OUT, "test_full") else self._config.jobs
        shares = []
        for index in range(count):
            label = f"{name}-{index + 1}"
            part = f"{message}, part {index + 1} of {count}"
            shares.append(self._job(kind, label, part, needs, count, index, count, *fields))
        return shares

    def _target(self, kind: type[Target], name: str, needs: Sequence[Job], settings: object, *fields: Any) -> None:
        path = RESULTS / f"{name}.json"
        self._job(kind, name, f"write {path}", needs, [settings, self._plan.study.config.simulated], path, *fields)


class _OfDomains(_Planner):
    def __init__(self, plan: Plan[LeakageSections]) -> None:
        super().__init__(plan, plan.of(SplitPlan).reports[plan.study.config.leakage.split])
        files = [
            plan.of(LedgerPlan).download(
                f"pfam-{key}", Source(source=getattr(self._config, key)), "uniref100", "collection"
            )
            for key in ("profiles", "clans")
        ]
        pfam = self._job(ReadPfam, "pfam", "read Pfam", files, None, *files)
        self._labels = {
            name: self._shares(LabelDomains, name, f"label {name} with Pfam", [proteins, pfam], proteins, pfam)
            for name, proteins in self._sets.items()
        }
        train = self._labels["train"]
        settings = self._config.head.model_dump(exclude={"epochs", "learning_rate"})
        self._examples = self._job(Augment, "train", "augment train", train, [settings, self._seed], train[0])

    def add_results(self) -> None:
        scores = {name: self._condition(name, condition) for name, condition in self._config.every_condition().items()}
        checkpoints = self._control() if self._config.control else {}
        if checkpoints:
            scores[CONTROL] = checkpoints[f"{CONTROL}@{self._config.training.steps}"]
        published = {REFERENCE: self._reference()} if self._config.reference else {}
        self._case("conditions", scores, ("clean", "leaky10x"), self._config.conditions_case)
        if checkpoints:
            ends = next(iter(checkpoints)), next(reversed(checkpoints))
            self._case("checkpoints", checkpoints | published, ends, self._config.checkpoints_case)
        compared = scores | published
        self._target(Comparison, "comparison", list(compared.values()), list(compared), compared)
        needs = [self._report, *(job for jobs in self._labels.values() for job in jobs)]
        firsts = {name: jobs[0] for name, jobs in self._labels.items()}
        self._target(Datasets, "datasets", needs, None, firsts, self._report)

    def _condition(self, name: str, condition: Condition) -> ScoreHead:
        corpus = self._corpus_of(name, condition)
        runs = self._pretrain(name, corpus, self._config.training)
        score = self._score(name, runs[-1], self._config.training.steps)
        self._target(ConditionResult, name, [score, *runs, corpus], None, score, runs, corpus, [])
        return score

    def _control(self) -> dict[str, ScoreHead]:
        """Plan the control as two jobs, so that the comparison need only wait for the steps that the others take."""
        training = self._config.training
        steps = self._config.control_checkpoints()
        if steps[-1] > training.steps:
            longer = {"steps": steps[-1], "decay_steps": steps[-1] - training.steps}
            training = training.model_copy(update=longer)
        corpus = self._control_corpus()
        runs = self._pretrain(CONTROL, corpus, training)
        scores = {}
        for step in steps:
            run = next(run for run in runs if step <= run.phase.steps.stop)
            scores[f"{CONTROL}@{step}"] = self._score(f"{CONTROL}-{step}", run, step)
        matched = scores[f"{CONTROL}@{self._config.training.steps}"]
        every = list(scores.values())
        self._target(ConditionResult, CONTROL, [*every, *runs, corpus], matched.key, matched, runs, corpus, every)
        return scores

    def _reference(self) -> ScoreHead:
        score = self._score(REFERENCE, plan_published(self._plan, self._config.reference), None)
        self._target(ConditionResult, REFERENCE, [score], None, score, [], None, [])
        return score

    def _score(self, name: str, model: Model | Stable, step: int | None) -> ScoreHead:
        needs = [self._examples, model]
        settings = [self._config.head.model_dump(), step]
        head = self._job(TrainHead, name, f"train a head on {name}", needs, settings, *needs, step)
        train = self._sets["train"]
        held_out = {set_name: self._labels[set_name][0] for set_name in HELD_OUT}
        inputs = [head, train, *held_out.values()]
        seed = self._plan.study.config.validation.seed
        return self._job(ScoreHead, name, f"score the head on {name}", inputs, seed, head, train, held_out)

    def _case(self, name: str, scores: dict[str, ScoreHead], contrast: tuple[str, str], identifier: str) -> None:
        (labels,) = self._labels["test_full"]
        needs = [*scores.values(), labels]
        settings = [list(scores), identifier]
        self._target(Case, f"cases/{name}", needs, settings, scores, contrast, identifier, labels)


class _OfProbe(_Planner):
    def __init__(self, plan: Plan[LeakageSections]) -> None:
        config = plan.study.config.leakage
        data, message = data_of(plan, config.probe), f"hold out the tested proteins of {config.probe}"
        given = plan.add(HoldOutProbe(config.probe, fingerprint(data.key), [data], message, data))
        split = plan.study.config.splits[config.split].model_copy(update={"test": 0.0, "test_set": ""})
        super().__init__(plan, plan_split(plan, f"{config.split}-{config.probe}", split, given))

    def add_results(self) -> None:
        corpora = {name: self._corpus_of(name, of) for name, of in self._config.every_condition().items()}
        corpora |= {CONTROL: self._control_corpus()} if self._config.control else {}
        evaluations = {}
        for name, corpus in corpora.items():
            runs = self._pretrain(name, corpus, self._config.training)
            assert isinstance(runs[-1], Decay)
            evaluations[name] = self._result(name, runs[-1], runs, corpus)
        if self._config.reference:
            evaluations[REFERENCE] = self._result(
                REFERENCE, plan_published(self._plan, self._config.reference), [], None
            )
        self._target(ProbeComparison, "comparison", list(evaluations.values()), list(evaluations), evaluations)

    def _result(self, name: str, model: Model, runs: list[Stable], corpus: Mix | None) -> Evaluate:
        evaluation = evaluation_of(self._plan, self._config.probe, model)
        sets = {"train": self._sets["train"], "valid": self._sets["valid"], "test": self._sets["test_full"]}
        needs, seed = [model, *sets.values()], self._plan.study.config.validation.seed
        measured = self._job(Perplexities, name, f"measure the perplexities of {name}", needs, seed, model, sets)
        behind = [evaluation, measured, *runs, *filter(None, [corpus])]
        self._target(ProbeResult, name, behind, None, evaluation, measured, runs, corpus)
        return evaluation
