"""Which of a study's settings are not its paper's. The defaults are the papers', so those are the measure."""

from plmflow.core.config import Config, ModelConfig, TrainingConfig
from plmflow.dag.study import Study
from plmflow.methods.recipe import METHODS, Part, Recipe
from plmflow.training.phase import Phase

# Not read from the checkout's own config, which its user edits.
_RELEASES = [
    "2015_12",
    "2016_11",
    "2017_12",
    "2018_11",
    "2019_11",
    "2020_06",
    "2021_04",
    "2022_05",
    "2023_05",
    "2024_06",
]
_PFAMSEQ = "https://ftp.ebi.ac.uk/pub/databases/Pfam/releases/Pfam37.2/pfamseq.gz"
_PAPERS = {
    "splits": {"pfamseq": {"source": _PFAMSEQ, "method": "sequences", "valid": 17_000, "test": 97_000}},
    "datasets": {"uniref50": {"release": "2021_01", "database": "uniref50"}},
    "leakage": {"split": "pfamseq", "control": "uniref50", "reference": "facebook/esm2_t33_650M_UR50D"},
}


def copep_differences(study: Study) -> list[str]:
    def facts(config: Config) -> dict[str, object]:
        return {
            "data": [config.simulated, config.sources.database, config.ledger.identity, config.ledger.multiplicity],
            "validation set": [config.validation.source, config.decontamination],
            **_recipe(config.model, config.training),
        }

    has_others = [release.release for release in study.releases] != _RELEASES
    return (["releases"] if has_others else []) + _unequal(facts(study.config), facts(Config()))


def method_differences(study: Study, name: str) -> list[str]:
    recipe = study.recipes[name]
    is_papers = name in METHODS and recipe.hyperparameters() == Recipe((Part(name),)).hyperparameters()
    return ["method"] if not is_papers or recipe.compute_matched or recipe.is_tuned else []


def leakage_differences(study: Study) -> list[str]:
    def facts(config: Config) -> dict[str, object]:
        leakage = config.leakage
        split = config.splits.get(leakage.split)
        control = config.datasets.get(leakage.control)
        return {
            "data": [config.simulated, leakage.profiles, leakage.clans, control, leakage.reference],
            "split": split
            and [split.source, split.test_set, split.deciding(), split.train_identity, split.test_identity],
            "head": leakage.head,
            **_recipe(leakage.model, leakage.training),
        }

    return _unequal(facts(study.config), facts(Config.model_validate(_PAPERS)))


def _recipe(model: ModelConfig, training: TrainingConfig) -> dict[str, object]:
    return {
        "model": [model.shape(), model.start_from],
        "training": Phase("stable", 0, 0, model, training).task_settings(),
    }


def _unequal(ours: dict[str, object], theirs: dict[str, object]) -> list[str]:
    return [name for name in ours if ours[name] != theirs[name]]
