"""The jobs of the leakage study."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from plmflow.core import paths
from plmflow.core.config import Source, TrainingConfig
from plmflow.core.config.leakage import CONTROL, REFERENCE, Condition
from plmflow.core.errors import InputError, suggest
from plmflow.core.fingerprint import fingerprint
from plmflow.dag import leakage_nodes as kinds
from plmflow.dag.nodes import Job, Model, Stable, Target
from plmflow.dag.splits import Cluster

if TYPE_CHECKING:
    from plmflow.dag.plan import Plan

AnyJob = TypeVar("AnyJob", bound=Job)
AnyShare = TypeVar("AnyShare", bound=kinds.Share)

RESULTS = paths.RESULTS / "leakage"
HELD_OUT = ("valid", "test")


def plan_leakage(plan: "Plan") -> None:
    """Every condition, and their comparison."""
    _explain_unplanned(plan)
    if plan.study.config.leakage.split:
        _check_names(plan)
        _Planner(plan).add_results()


def _explain_unplanned(plan: "Plan") -> None:
    config = plan.study.config.leakage
    of_control = [CONTROL, f"{CONTROL}_homologs", "cases/checkpoints"]
    every = [*config.every_condition(), *of_control, REFERENCE, "comparison", "datasets", "cases/conditions"]
    # The split is last, since it is the first thing to set.
    for key, names, what, value in (
        ("control", of_control, "UniRef50 control", "a name under datasets"),
        ("reference", [REFERENCE], "reference model", "a checkpoint, such as facebook/esm2_t33_650M_UR50D"),
        ("split", every, "leakage study", "a name under splits"),
    ):
        for name in [] if getattr(config, key) else names:
            remedy = f"In {paths.CONFIG}, set leakage.{key} to {value}."
            plan.refuse(RESULTS / f"{name}.json", f"no {what} is configured", remedy)


def _check_names(plan: "Plan") -> None:
    config = plan.study.config
    for key, section, known in (("split", "splits", config.splits), ("control", "datasets", config.datasets)):
        if (name := getattr(config.leakage, key)) and name not in known:
            place = f"{paths.CONFIG}, leakage.{key}"
            raise InputError(place, f"there is no '{name}' under {section}", suggest(name, known))
    split = config.splits[config.leakage.split]
    place = f"{paths.CONFIG}, splits.{config.leakage.split}"
    if not split.valid or not (split.test or split.test_set):
        raise InputError(place, "the leakage study needs a validation and a test set", "Set valid and test above 0.")


class _Planner:
    def __init__(self, plan: "Plan") -> None:
        self._plan = plan
        self._config = plan.study.config.leakage
        self._seed = plan.study.config.seeds[0]
        self._report = plan.splits[self._config.split]
        clusters = {job.set_name: job for job in self._report.needs if isinstance(job, Cluster)}
        self._written = clusters["test"].needs[0]
        sources: dict[str, tuple[Job, str | None]] = {
            "train": (clusters["train"], "train.fasta"),
            "valid": (self._written, "valid.fasta"),
            "test": (clusters["test"], "test.fasta"),
            "test_full": (self._written, "test.full.fasta"),
        }
        if self._config.control:
            sources[CONTROL] = plan.layers[self._config.control], None
        self._sets = {
            name: self._job(kinds.StoreProteins, name, f"store the proteins of {name}", [job], file, job, file)
            for name, (job, file) in sources.items()
        }
        valid = self._sets["valid"]
        self._monitored = self._job(kinds.StoreMonitored, "monitored", "store valid for metrics", [valid], None, valid)

        files = [
            plan.download(f"pfam-{key}", Source(source=getattr(self._config, key)), "uniref100", "collection")
            for key in ("profiles", "clans")
        ]
        pfam = self._job(kinds.ReadPfam, "pfam", "read Pfam", files, None, *files)
        self._labels = {
            name: self._shares(kinds.Label, name, f"label {name} with Pfam", [proteins, pfam], proteins, pfam)
            for name, proteins in self._sets.items()
        }
        train = self._labels["train"]
        settings = self._config.head.model_dump(exclude={"epochs", "learning_rate"})
        self._examples = self._job(kinds.Augment, "train", "augment train", train, [settings, self._seed], train[0])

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
        self._target(kinds.Comparison, "comparison", list(compared.values()), list(compared), compared)
        needs = [self._report, *(job for jobs in self._labels.values() for job in jobs)]
        firsts = {name: jobs[0] for name, jobs in self._labels.items()}
        self._target(kinds.Datasets, "datasets", needs, None, firsts, self._report)

    def _condition(self, name: str, condition: Condition) -> kinds.ScoreHead:
        leaks: Sequence[Job] = []
        if condition.copies:
            leaks = self._homologs("removed", None) if condition.identity else [self._sets["test_full"]]
        described = f"train + {condition.copies} x {'homologs' if condition.identity else 'test'}" if leaks else "train"
        corpus = self._corpus(name, described, self._sets["train"], condition, leaks)
        runs = self._pretrain(name, corpus, self._config.training)
        score = self._score(name, runs[-1], self._config.training.steps)
        self._target(kinds.ConditionResult, name, [score, *runs, corpus], None, score, runs, corpus, [])
        return score

    def _control(self) -> dict[str, kinds.ScoreHead]:
        """Its first job ends at the other conditions' step, so the comparison need not wait for the second."""
        training = self._config.training
        steps = self._config.control_checkpoints()
        if steps[-1] > training.steps:
            longer = {"steps": steps[-1], "decay_steps": steps[-1] - training.steps}
            training = training.model_copy(update=longer)
        corpus = self._corpus(CONTROL, self._config.control, self._sets[CONTROL], Condition(copies=0), [])
        runs = self._pretrain(CONTROL, corpus, training)
        scores = {}
        for step in steps:
            run = next(run for run in runs if step <= run.phase.steps.stop)
            scores[f"{CONTROL}@{step}"] = self._score(f"{CONTROL}-{step}", run, step)
        matched = scores[f"{CONTROL}@{self._config.training.steps}"]
        every = list(scores.values())
        self._target(kinds.ConditionResult, CONTROL, [*every, *runs, corpus], matched.key, matched, runs, corpus, every)
        search = self._homologs(CONTROL, self._sets[CONTROL])
        self._target(kinds.HomologCount, f"{CONTROL}_homologs", search, None, search[0])
        return scores

    def _reference(self) -> kinds.ScoreHead:
        score = self._score(REFERENCE, self._plan.published(self._config.reference), None)
        self._target(kinds.ConditionResult, REFERENCE, [score], None, score, [], None, [])
        return score

    def _homologs(self, name: str, proteins: kinds.StoreProteins | None) -> list[kinds.FindHomologs]:
        choice, test = self._report.choice, self._sets["test_full"]
        needs = [choice, test, proteins or self._written]
        message = f"find the test set's homologs in {name}"
        return self._shares(kinds.FindHomologs, name, message, needs, choice, test, proteins)

    def _corpus(
        self, name: str, described: str, base: kinds.StoreProteins, condition: Condition, leaks: Sequence[Job]
    ) -> kinds.Mix:
        message = f"build the corpus of {name}"
        fields = (described, base, condition, next(iter(leaks), None))
        return self._job(kinds.Mix, name, message, [base, *leaks], condition.model_dump(), *fields)

    def _pretrain(self, name: str, corpus: kinds.Mix, training: TrainingConfig) -> list[Stable]:
        last = self._plan.new_model(name, corpus, self._config.model, training, self._seed, self._monitored)
        assert last.parent
        return [last.parent, last]

    def _score(self, name: str, model: Model | Stable, step: int | None) -> kinds.ScoreHead:
        needs = [self._examples, model]
        settings = [self._config.head.model_dump(), step]
        head = self._job(kinds.TrainHead, name, f"train a head on {name}", needs, settings, *needs, step)
        train = self._sets["train"]
        held_out = {set_name: self._labels[set_name][0] for set_name in HELD_OUT}
        inputs = [head, train, *held_out.values()]
        seed = self._plan.study.config.validation.seed
        return self._job(kinds.ScoreHead, name, f"score the head on {name}", inputs, seed, head, train, held_out)

    def _case(self, name: str, scores: dict[str, kinds.ScoreHead], contrast: tuple[str, str], identifier: str) -> None:
        (labels,) = self._labels["test_full"]
        needs = [*scores.values(), labels]
        settings = [list(scores), identifier]
        self._target(kinds.Case, f"cases/{name}", needs, settings, scores, contrast, identifier, labels)

    def _job(
        self, kind: type[AnyJob], label: str, message: str, needs: Sequence[Job], settings: object, *fields: Any
    ) -> AnyJob:
        """`settings` go into its key, and `fields` are those that its kind adds."""
        key = fingerprint([job.key for job in needs], settings)
        return self._plan.add(kind(label, key, needs, message, *fields))

    def _shares(
        self, kind: type[AnyShare], name: str, message: str, needs: Sequence[Job], *fields: Any
    ) -> list[AnyShare]:
        """The held-out sets are small, and get one job each."""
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
