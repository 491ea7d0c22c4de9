"""Each experiment's results, and which result each one is compared with."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from plmflow.copep.plan import CopepPlan, Result, compared_years, plan_results
from plmflow.core import paths
from plmflow.core.documents import Document
from plmflow.core.errors import InputError, suggest
from plmflow.core.fingerprint import fingerprint
from plmflow.core.settings import leaves
from plmflow.experiments.config import MAIN, SECTIONS, ExperimentSections, entry_of
from plmflow.exposure.plan import plan_exclusions
from plmflow.figures.plan import Gallery
from plmflow.pipeline.job import Target
from plmflow.pipeline.plan import Plan
from plmflow.pipeline.study import Study
from plmflow.training.plan import ReadsLosses

# A change to how rows are worked out must raise this, so that stored comparisons are written again.
_STATISTICS_VERSION = 1


@dataclass(frozen=True)
class Side:
    experiment: str
    method: str
    result: Result
    study: Study[ExperimentSections]

    @property
    def name(self) -> str:
        return f"{self.experiment}/{self.method}"

    def settings(self) -> Document:
        method = self.study.method_configs[self.method]
        own = {"compute_matched": method.compute_matched, "tuned": method.is_tuned}
        own |= {} if method.is_tuned else method.hyperparameters()
        return self.study.config.model_dump(mode="json", include=set(SECTIONS)) | {"methods": {self.method: own}}


@dataclass(frozen=True)
class Pair:
    own: Side
    against: Side | None

    @property
    def sides(self) -> list[Side]:
        return [self.own, self.against] if self.against else [self.own]

    def differences(self) -> str:
        if not self.against:
            return ""
        own, other = (leaves(side.settings()) for side in self.sides)
        is_same_method = self.own.method == self.against.method
        found = [] if is_same_method else [f"the method is {self.own.method}, not {self.against.method}"]
        for keys in (keys for keys in own | other if is_same_method or keys[0] != "methods"):
            mine, theirs = ("unset" if of.get(keys) in (None, "", {}) else of[keys] for of in (own, other))
            found += [f"{'.'.join(keys)} is {mine}, not {theirs}"] if mine != theirs else []
        return "; ".join(found) or "nothing"


class Comparison(Target, ReadsLosses):
    """Set results beside one another, with an interval for each difference."""

    rule = "comparison"
    action = "plmflow.experiments.comparison:write_comparison"
    is_local = True
    pairs: list[Pair]


class ExperimentsPlan:
    def __init__(self, plan: Plan[ExperimentSections]) -> None:
        self._plan = plan
        self._studies = {MAIN: plan.study, **plan.study.experiments}
        self._results = {MAIN: plan.of(CopepPlan).results}
        for name, study in plan.study.experiments.items():
            branch = plan.branch(study, paths.EXPERIMENTS / name)
            try:
                branch.of(plan_exclusions)
                self._results[name] = plan_results(branch, branch.folder)
            except InputError as error:
                raise InputError(f"{error.place}, in the experiment {name}", error.cause, error.remedy) from None
            folder = f"{branch.folder}/".replace(".", r"\.")
            plan.offer(rf"{folder}([^/]+)/.*", "year", [release.year for release in study.releases])
            plan.offer(rf"{folder}[^/]+/(.*)\.json", "method", study.method_configs)
        plan.offer(rf"{paths.EXPERIMENTS}/([^/]+)/.*", "experiment", plan.study.experiments)
        plan.groups["experiments"] = [
            self._results[name][study.releases[-1].year, method]
            for name, study in plan.study.experiments.items()
            for method in self.methods_of(name)
        ]
        self._plan_figure("experiments", plan.study.experiments, "Each experiment minus the main study")
        self._plan_figure("methods", [MAIN], f"Each method minus {self._baseline}")

    @property
    def _baseline(self) -> str:
        """The method that the main study's others are compared with."""
        named = self.methods_of(MAIN)
        return "continual" if "continual" in named else named[0]

    def methods_of(self, name: str) -> list[str]:
        """List the methods that an experiment is about."""
        config = self._studies[name].config
        return list(config.methods or ["continual"]) if name == MAIN else entry_of(config)[1]

    def sides(self) -> list[Side]:
        """List every result that can be asked for."""
        return [self._side(name, *entry) for name, results in self._results.items() for entry in results]

    def pairs(self, names: Sequence[str] = (), against: str = "") -> list[Pair]:
        """Pair the results that are named in the config or built. A name is of an experiment, a grid or a method."""
        sides = self.sides()
        groups = {name: entry_of(study.config)[0] for name, study in self._plan.study.experiments.items()}
        methods = dict.fromkeys(side.method for side in sides)
        for name in (name for name in names if name not in [*self._studies, *groups.values(), *methods]):
            known = dict.fromkeys([*self._studies, *groups.values(), *methods])
            raise InputError(name, "there is no experiment or method of this name", suggest(name, known))
        whose, _, method = (f"{MAIN}/{against}" if against in methods and against not in groups else against).partition(
            "/"
        )
        if against and (whose not in self._studies or (method and method not in self._studies[whose].method_configs)):
            remedy = suggest(against, [*self._studies, *self._plan.study.method_configs])
            raise InputError(f"--against {against}", "there is no one experiment or method of this name", remedy)
        of_experiments = {name for name in names if name in self._studies or name in groups.values()}
        of_methods = set(names) - of_experiments
        usual = {side.result for name in self._studies for side in self._usual_sides(name)}
        return [
            self._pair(side, whose, method)
            for side in sides
            if (not of_experiments or {side.experiment, groups.get(side.experiment)} & of_experiments)
            and (not of_methods or side.method in of_methods)
            and (side.result in usual or side.method in of_methods or side.result.path.exists())
        ]

    def differences_of(self, result: Target) -> str:
        """Say how an experiment's result differs from the main study's. For any other result, say nothing."""
        branch = self._plan.behind(result)
        if branch is self._plan or not isinstance(result, Result):
            return ""
        return self._pair(self._side(branch.folder.name, result.year, result.heading["method"])).differences()

    def _side(self, name: str, year: str, method: str) -> Side:
        return Side(name, method, self._results[name][year, method], self._studies[name])

    def _usual_sides(self, name: str) -> list[Side]:
        return [self._side(name, *entry) for entry in compared_years(self._studies[name], self.methods_of(name))]

    def _pair(self, side: Side, whose: str = "", method: str = "") -> Pair:
        whose, year = whose or MAIN, side.result.year
        has_same_method = side.experiment != whose and (year, side.method) in self._results[whose]
        method = method or (side.method if has_same_method else self._baseline)
        if (whose, method) == (side.experiment, side.method) or (year, method) not in self._results[whose]:
            return Pair(side, None)
        return Pair(side, self._side(whose, year, method))

    def _plan_figure(self, name: str, experiments: Iterable[str], caption: str) -> None:
        pairs = [self._pair(side) for experiment in experiments for side in self._usual_sides(experiment)]
        path = Path(paths.RESULTS, "comparisons", f"{name}.json")
        gallery, caption = Gallery(self._plan, "comparisons"), f"{caption}, with paired 95% intervals."
        if not any(pair.against for pair in pairs):
            obstacle = "there is nothing to compare", f"Add entries under '{name}' in the config."
            self._plan.refuse(path, *obstacle)
            gallery.figure(name, caption, "comparisons:differences", {}, obstacle=obstacle)
            return
        results = list(dict.fromkeys(side.result for pair in pairs for side in pair.sides))
        needs = list(dict.fromkeys([*results, *(job for result in results for job in result.validations)]))
        about = [([(side.name, side.result.key) for side in pair.sides], pair.differences()) for pair in pairs]
        job = self._plan.add(
            Comparison(name, fingerprint(about, _STATISTICS_VERSION), needs, f"write {path}", path, pairs)
        )
        gallery.figure(name, caption, "comparisons:differences", {"comparison": [job]})
