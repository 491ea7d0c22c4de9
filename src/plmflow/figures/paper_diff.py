"""Which of a study's settings are not its paper's. The defaults are the papers', so those are the measure."""

from plmflow.figures.config import FigureSections, FigureStudy
from plmflow.methods.config import METHODS, Component, MethodConfig
from plmflow.models.config import ModelConfig
from plmflow.training.config import TrainingConfig
from plmflow.training.phase import Phase

# These are not read from the checkout's own config, since its user edits that.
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


def copep_differences(study: FigureStudy) -> list[str]:
    def facts(config: FigureSections) -> dict[str, object]:
        return {
            "data": [config.simulated, config.sources.database, config.ledger.identity, config.ledger.multiplicity],
            "choice of data": [config.data.filters(), config.data.balance, config.data.mix],
            "settings by year": config.from_year,
            "validation set": [config.validation.source, config.decontamination],
            **_model_and_training(config.model, config.training),
        }

    has_others = [release.release for release in study.releases] != _RELEASES
    return (["releases"] if has_others else []) + _unequal(facts(study.config), facts(FigureSections()))


def method_differences(study: FigureStudy, name: str) -> list[str]:
    method_config = study.method_configs[name]
    is_papers = (
        name in METHODS and method_config.hyperparameters() == MethodConfig((Component(name),)).hyperparameters()
    )
    return ["method"] if not is_papers or method_config.compute_matched or method_config.is_tuned else []


def leakage_differences(study: FigureStudy) -> list[str]:
    def facts(config: FigureSections) -> dict[str, object]:
        leakage = config.leakage
        split = config.splits.get(leakage.split)
        control = config.datasets.get(leakage.control)
        return {
            "data": [config.simulated, leakage.profiles, leakage.clans, control, leakage.reference],
            "split": split
            and [split.source, split.test_set, split.deciding(), split.train_identity, split.test_identity],
            "head": leakage.head,
            **_model_and_training(leakage.model, leakage.training),
        }

    return _unequal(facts(study.config), facts(FigureSections.model_validate(_PAPERS)))


def _model_and_training(model: ModelConfig, training: TrainingConfig) -> dict[str, object]:
    return {
        "model": [model.shape(), model.start_from],
        "training": Phase("stable", 0, 0, model, training).task_settings(),
    }


def _unequal(ours: dict[str, object], theirs: dict[str, object]) -> list[str]:
    return [name for name in ours if ours[name] != theirs[name]]
