"""Every figure and table of the two papers, and the results that each is made from."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

from plmflow.copep.plan import CopepPlan
from plmflow.core import paths
from plmflow.core.documents import Document
from plmflow.figures.config import FigureSections
from plmflow.figures.paper_diff import copep_differences, leakage_differences, method_differences
from plmflow.figures.plan import Gallery, Obstacle, plan_maps, plan_similarity, plan_statistics
from plmflow.methods.config import MethodConfig
from plmflow.pipeline.job import Job
from plmflow.pipeline.plan import Plan
from plmflow.training.plan import Model


def plan_papers(plan: Plan[FigureSections]) -> None:
    gallery = Gallery(plan, "copep")
    _data(plan, gallery)
    _methods(plan, gallery)
    _benchmarks(plan, gallery)
    _experiments(plan, gallery)
    _leakage(plan, Gallery(plan, "leakage"))
    caption = "The share of each test set that some release so far held, or held a relative of."
    sources = {"timeline": _planned(plan, "exposure/timeline")}
    Gallery(plan, "exposure").figure("timeline", caption, "leakage:exposure", sources, drawing="history:exposure")


def _data(plan: Plan[FigureSections], gallery: Gallery) -> None:
    copep = plan.of(CopepPlan)
    years = [release.year for release in plan.study.releases]
    summaries = {"summaries": _planned(plan, *(f"ledger/{year}/summary" for year in years))}
    gallery.figure("fig2", "Records added to and removed from each release.", "history:churn", summaries)
    dates = {release.year: release.date for release in plan.study.releases}
    gallery.table("table4", "The releases.", "history:releases", summaries, context={"dates": dates})
    statistics = {"statistics": [plan_statistics(plan, year) for year in years]}
    gallery.figure(
        "fig10", "Quantiles of sequence statistics, against the first release's.", "history:quantiles", statistics
    )
    gallery.figure(
        "fig16",
        "The validation set's largest lineages.",
        "history:lineages",
        {"composition": [copep.composition]},
        context={"depth": plan.study.config.benchmarks.of("lineages").deciding()["depth"]},
        obstacle=_unless_enabled(plan, "lineages"),
    )
    similarity = {"similarity": [plan_similarity(plan)]}
    gallery.figure("fig17", "Identity between validation proteins.", "history:similarity", similarity)

    # The paper embeds with its published model.
    published: dict[str, Model] = {name: job.validation.weights for name, job in copep.references.items()}
    name, model = next(iter(published.items()), ("continual", copep.runs(years[-1], "continual")[0]))
    maps = {"maps": [plan_maps(plan, "releases", {name: model}, ("release", "added", "forget"))]}
    of_maps = partial(gallery.figure, sources=maps, of_first_seed=not published)
    of_maps("fig7", "Embeddings of every release's sample.", "history:release_map")
    caption = "Embeddings of the records added and removed each year."
    of_maps("fig8", caption, "history:churn_map", obstacle=_unless_history(plan))


def _methods(plan: Plan[FigureSections], gallery: Gallery) -> None:
    copep = plan.of(CopepPlan)
    config = plan.study.config
    last = plan.study.releases[-1].year
    obstacle = _unless_methods(plan)
    gallery.figure("fig4", "Validation perplexity by year.", "methods:perplexity", _compared(plan), obstacle=obstacle)
    finals = {name: copep.results[last, name] for name in config.methods}
    maps = plan_maps(
        plan, "methods", {name: job.validations[0].run for name, job in finals.items()}, ("added", "forget")
    )
    gallery.figure(
        "fig9",
        "The same records, embedded by each method's last model. PPL is perplexity, and PG ProteinGym's Spearman.",
        "history:method_maps",
        {"maps": [maps], "results": list(finals.values())},
        obstacle=obstacle or _unless_history(plan),
        of_first_seed=True,
    )
    finals = {"first_year": copep.results[last, "first_year"], **finals}
    sources = _compared(plan) | {
        "results": [job for name, job in finals.items() if plan.study.method_configs[name].continues]
    }
    gallery.table(
        "table2", "As many steps on the first release alone, and through all.", "methods:long_run_table", sources
    )
    of_method = {name: method_differences(plan.study, name) for name in finals}
    context = {"differences": copep_differences(plan.study), "of_method": of_method}
    gallery.table("published", "Our values beside CoPeP's.", "published:copep", sources, context=context)
    method_configs = {name: plan.study.method_configs[name] for name in config.methods}
    gallery.table(
        "table3",
        "Hyperparameters: their ranges, and the values used.",
        "methods:hyperparameter_table",
        {
            "searches": _planned(
                plan, *(f"search/{name}" for name, method_config in method_configs.items() if method_config.is_tuned)
            )
        },
        context={
            "hyperparameters": {name: _hyperparameters(method_config) for name, method_config in method_configs.items()}
        },
        obstacle=obstacle,
    )


def _benchmarks(plan: Plan[FigureSections], gallery: Gallery) -> None:
    copep = plan.of(CopepPlan)

    def unless(name: str) -> Obstacle | None:
        return _unless_methods(plan) or _unless_enabled(plan, name)

    compared, obstacle = _compared(plan), unless("proteingym")
    runs = {release.year: copep.runs(release.year, "continual")[0] for release in plan.study.releases}
    context = {"task_ends": {year: run.phase.steps.stop for year, run in runs.items()}}
    gallery.figure("fig5", "ProteinGym's Spearman by year.", "methods:spearman", compared, obstacle=obstacle)
    caption = "ProteinGym's AUC by year."
    own = {"results": compared["results"]}
    gallery.table("table1", caption, "methods:auc_table", own, context=context, obstacle=obstacle)
    snapshots: dict[str, list[Job]] = {
        "trajectories": [copep.trajectories[entry] for entry in copep.compared],
        "references": compared["references"],
    }
    of_snapshots = partial(gallery.figure, sources=snapshots, context=context, obstacle=obstacle, of_first_seed=True)
    of_snapshots("fig11", "The best ProteinGym Spearman among each year's snapshots.", "methods:best_of_each_year")
    of_snapshots("fig12", "ProteinGym's Spearman at every snapshot.", "methods:trajectories")
    caption = "ProteinGym's Spearman over the snapshots after the first year."
    of_snapshots("fig13", caption, "methods:later_years", drawing="methods:distributions")

    rates = {"win_rates": [copep.win_rates[name] for name in ("peer", "dgeb") if not unless(name)]}
    obstacle = unless("peer") and unless("dgeb")
    caption = "Win rates on PEER and DGEB, for the first seed."
    gallery.figure("fig6", caption, "methods:win_rates", rates, obstacle=obstacle, of_first_seed=True)
    for name, benchmark in (("fig14", "peer"), ("fig15", "dgeb")):
        caption = f"Every task of {benchmark.upper()}."
        data = f"methods:{benchmark}_tasks"
        gallery.figure(name, caption, data, compared, drawing="methods:tasks", obstacle=unless(benchmark))
    caption = "Validation perplexity by lineage, for the first seed."
    gallery.figure(
        "fig18", caption, "methods:perplexity_by_lineage", own, obstacle=unless("lineages"), of_first_seed=True
    )


def _experiments(plan: Plan[FigureSections], gallery: Gallery) -> None:
    copep = plan.of(CopepPlan)

    def grid(name: str, caption: str, drawing: str, results: Sequence[Job], key: str) -> None:
        obstacle = None if results else ("it has no models", f"In {paths.CONFIG}, set intersections.{key}.")
        gallery.figure(name, caption, "methods:intersections", {"results": results}, drawing=drawing, obstacle=obstacle)

    caption = "Models trained on the intersection of two releases."
    grid("fig3", caption, "methods:intersections", copep.intersections, "years")
    caption = "An intersection and its two releases, with a larger model."
    grid("fig20", caption, "methods:large_model", copep.large_model, "large_pair")
    caption = "The first task under either schedule, for the first seed."
    sources = {"results": copep.schedules}
    gallery.figure("fig19", caption, "methods:schedules", sources, of_first_seed=True)


def _leakage(plan: Plan[FigureSections], gallery: Gallery) -> None:
    def results(*names: str) -> list[Job]:
        return _planned(plan, *(f"leakage/{name}" for name in names))

    config = plan.study.config.leakage
    obstacle = None if config.split else ("no leakage study is configured", f"In {paths.CONFIG}, set leakage.split.")
    if config.split and config.probe:
        obstacle = (
            "the leakage study scores a probe, and this is of domains",
            f"In {paths.CONFIG}, remove leakage.probe.",
        )
    no_control = obstacle or (
        None if config.control else ("it has no control", f"In {paths.CONFIG}, set leakage.control.")
    )
    sources = {"control": results("ur50"), "reference": results("reference")}
    gallery.figure("fig2", "The UniRef50 control as it trains.", "leakage:compute", sources, obstacle=no_control)
    caption = "One test protein, at each checkpoint of the control."
    sources = {"case": results("cases/checkpoints")}
    gallery.figure("fig3", caption, "leakage:case_study", sources, obstacle=no_control)
    sources = {"conditions": results(*config.every_condition()), "comparison": results("comparison")}
    gallery.figure("fig5", "Pretraining with and without leakage.", "leakage:conditions", sources, obstacle=obstacle)
    caption = "One test protein, under each condition."
    sources = {"case": results("cases/conditions")}
    gallery.figure("fig6", caption, "leakage:case_study", sources, obstacle=obstacle)
    gallery.table(
        "table1", "The datasets.", "leakage:dataset_table", {"datasets": results("datasets")}, obstacle=obstacle
    )
    sources = {name: results(name) for name in ("datasets", "comparison", "reference")}
    context = {"differences": leakage_differences(plan.study)}
    gallery.table(
        "published",
        "Our values beside the leakage paper's.",
        "published:leakage",
        sources,
        context=context,
        obstacle=obstacle,
    )


def _planned(plan: Plan[FigureSections], *names: str) -> list[Job]:
    """Return those of these results that the config leads to."""
    return [job for name in names if (job := plan.jobs.get(paths.RESULTS / f"{name}.json"))]


def _compared(plan: Plan[FigureSections]) -> dict[str, list[Job]]:
    copep = plan.of(CopepPlan)
    return {
        "results": [copep.results[entry] for entry in copep.compared],
        "references": list(copep.references.values()),
    }


def _hyperparameters(method_config: MethodConfig) -> Document:
    """Describe the hyperparameters that have a range, and all those of a user's own method."""
    return {
        f"{component.name}.{name}": (asdict(component.ranges[name]) if name in component.ranges else {})
        | {"value": value}
        for component in method_config.components
        for name, value in component.method.model_dump(mode="json").items()
        if name in component.ranges or component.code
    }


def _unless_enabled(plan: Plan[FigureSections], name: str) -> Obstacle | None:
    is_enabled = name in plan.study.config.benchmarks.enabled
    return (
        None
        if is_enabled
        else (f"it needs {name}", f"In {paths.CONFIG}, add that to benchmarks.enabled; nothing is retrained.")
    )


def _unless_methods(plan: Plan[FigureSections]) -> Obstacle | None:
    return (
        None if plan.of(CopepPlan).compared else ("it has nothing to compare", f"In {paths.CONFIG}, name some methods.")
    )


def _unless_history(plan: Plan[FigureSections]) -> Obstacle | None:
    return None if plan.study.releases[1:] else ("it needs two releases", f"Add one to {plan.study.config.releases}.")
