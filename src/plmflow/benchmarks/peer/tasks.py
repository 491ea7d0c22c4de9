"""Each task's archive, and the training that PEER's ESM configs give it."""

from dataclasses import dataclass
from typing import Literal

from plmflow.benchmarks.peer import PeerConfig

_TAPE = "http://s3.amazonaws.com/songlabdata/proteindata/data_pytorch/"
_MILA = "https://miladeepgraphlearningproteindata.s3.us-east-2.amazonaws.com/"
_FLIP = "https://github.com/J-SNACKKB/FLIP/raw/d5c35cc716ca93c3c74a0b43eef5b60cbf88521f/splits/"

SPLITS = ("train", "valid", "test")
# This is the label of a residue whose structure is unknown.
NO_LABEL = -1

Metric = Literal["spearman", "accuracy", "rmse"]


@dataclass(frozen=True)
class Task:
    name: str
    address: str
    md5: str
    target: str = "target"
    classes: int = 0
    """The number of classes, or 0 if the target is a real number."""
    is_pair: bool = False
    is_per_residue: bool = False
    test_split: str = "test"
    flip_table: str = ""
    """For a task from FLIP, the name of its table in the archive. The other tasks are LMDB databases."""
    kept: tuple[int, int | None] = (0, None)
    """The slice of each sequence that the task is about."""

    @property
    def stem(self) -> str:
        return self.name if self.flip_table else self.address.rpartition("/")[2].partition(".")[0]

    @property
    def archive(self) -> str:
        """The name under which we keep the archive, since FLIP calls all of its archives splits.zip."""
        return f"{self.name}_splits.zip" if self.flip_table else self.address.rpartition("/")[2]

    @property
    def metric(self) -> Metric:
        return "accuracy" if self.classes else "rmse" if self.is_pair else "spearman"

    @property
    def higher_is_better(self) -> bool:
        return self.metric != "rmse"

    @property
    def split_names(self) -> dict[str, str]:
        """Our name for each of the archive's splits."""
        return dict(zip(("train", "valid", self.test_split), SPLITS, strict=True))


# fmt: off
TASKS = {task.name: task for task in (
    Task("gb1", f"{_FLIP}gb1/splits.zip", "14216947834e6db551967c2537332a12", flip_table="two_vs_rest.csv"),
    Task("aav", f"{_FLIP}aav/splits.zip", "cabdd41f3386f4949b32ca220db55c58", flip_table="two_vs_many.csv",
         kept=(474, 674)),
    Task("thermostability", f"{_FLIP}meltome/splits.zip", "0f8b1e848568f7566713d53594c0ca90",
         flip_table="human_cell.csv"),
    Task("fluorescence", f"{_TAPE}fluorescence.tar.gz", "d63d1d51ec8c20ff0d981e4cbd67457a", "log_fluorescence"),
    Task("stability", f"{_TAPE}stability.tar.gz", "aa1e06eb5a59e0ecdae581e9ea029675", "stability_score"),
    Task("beta_lactamase", f"{_MILA}peerdata/beta_lactamase.tar.gz", "65766a3969cc0e94b101d4063d204ba4",
         "scaled_effect1"),
    Task("solubility", f"{_MILA}peerdata/solubility.tar.gz", "8a8612b7bfa2ed80375db6e465ccf77e", "solubility", 2),
    Task("subcellular_localization", f"{_MILA}peerdata/subcellular_localization.tar.gz",
         "37cb6138b8d4603512530458b7c8a77d", "localization", 10),
    Task("binary_localization", f"{_MILA}peerdata/subcellular_localization_2.tar.gz",
         "5d2309bf1c0c2aed450102578e434f4e", "localization", 2),
    Task("fold", f"{_TAPE}remote_homology.tar.gz", "1d687bdeb9e3866f77504d6079eed00a", "fold_label", 1195,
         test_split="test_fold_holdout"),
    Task("secondary_structure", f"{_TAPE}secondary_structure.tar.gz", "2f61e8e09c215c032ef5bc8b910c8e97", "ss3", 3,
         is_per_residue=True, test_split="cb513"),
    Task("yeast_ppi", f"{_MILA}ppidata/yeast_ppi.zip", "3993b02c3080d74996cddf6fe798b1e8", "interaction", 2,
         is_pair=True),
    Task("human_ppi", f"{_MILA}ppidata/human_ppi.zip", "89885545ebc2c11d774c342910230e20", "interaction", 2,
         is_pair=True),
    Task("ppi_affinity", f"{_MILA}ppidata/ppi_affinity.zip", "d114907fd20c75820e41881f8901e9e4", "interaction",
         is_pair=True),
)}
# fmt: on


@dataclass(frozen=True)
class ProbeSettings:
    epochs: int
    batch_size: int
    """The batch size over all of PEER's GPUs, of which most tasks had four."""
    learning_rate: float
    truncation: int
    """The most residues that the model sees of a protein."""
    random_window: bool = False
    has_hidden_layer: bool = True


def probe_settings_of(task: Task, config: PeerConfig, max_residues: int) -> ProbeSettings:
    is_heavy = task.is_pair or task.name == "thermostability"
    if config.regime == "frozen":
        epochs = config.epochs or (50 if task.name in ("solubility", "human_ppi") else 100)
        batch_size = 32 if is_heavy or task.is_per_residue else 128
        return ProbeSettings(epochs, batch_size, config.learning_rate or 5e-5, min(1022, max_residues))
    is_cut = task.is_pair or bool(task.classes)
    is_lactamase = task.name == "beta_lactamase"
    return ProbeSettings(
        epochs=config.epochs or (50 if task.name == "human_ppi" else 100),
        batch_size=8 if is_heavy or is_lactamase else 16 if task.classes else 32,
        learning_rate=config.learning_rate or 2e-4,
        truncation=min(550 if is_cut else 1022, max_residues),
        random_window=is_cut and task.name != "solubility",
        has_hidden_layer=not is_lactamase,
    )
