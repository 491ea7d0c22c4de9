"""Every setting, with the CoPeP paper's value as its default.

Threads, memory and GPUs are not here: they belong to profiles, and never change a result's name.
"""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from plmflow.core.locations import UNIPROT_RELEASE, split_list
from plmflow.core.settings import Settings

Database = Literal["uniref100", "uniref90", "uniref50", "swissprot"]
SetName = Literal["release", "added", "forget", "novel", "replay", "union", "intersection"]
Stage = Literal["phmmer", "mmseqs", "blastp", "smith_waterman"]
Fraction = Annotated[float, Field(ge=0, le=1)]


def _check_label(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._]{1,64}", text) or not text.strip("."):
        raise ValueError(f"{text!r} should be up to 64 letters, digits, '.' and '_'")
    return text


def _check_locations(text: str) -> str:
    for location in split_list(text):
        if re.match(r"(?!https?:|file:)[a-z0-9+]+://", location, re.IGNORECASE):
            raise ValueError(f"{location} should be an https:// or http:// address, or a path")
    return text


def _check_md5s(text: str) -> str:
    if not all(re.fullmatch(r"[0-9a-fA-F]{32}", md5) for md5 in split_list(text)):
        raise ValueError(f"{text!r} should be an MD5 checksum of 32 hexadecimal digits")
    return text.lower()


Label = Annotated[str, AfterValidator(_check_label)]
Locations = Annotated[str, AfterValidator(_check_locations)]
Md5s = Annotated[str, AfterValidator(_check_md5s)]


class Source(Settings):
    release: str = ""
    """The release's name, such as 2015_12."""
    source: Locations = ""
    """URLs or paths, with ';' between them. Empty means the release's standard place on a mirror."""
    md5: Md5s = ""
    """A checksum for each file, with ';' between them."""
    records: PositiveInt | None = None
    """How many records the source must hold, duplicates included."""

    @model_validator(mode="after")
    def _check_findable(self) -> Self:
        files = len(split_list(self.source))
        if not files and not UNIPROT_RELEASE.fullmatch(self.release):
            raise ValueError(f"with no source, the release should be a name like 2015_12, not {self.release!r}")
        if self.md5 and len(split_list(self.md5)) != max(files, 1):
            raise ValueError("there should be one MD5 checksum for each file of the source")
        return self


class Dataset(Source):
    database: Database | None = None
    """Which database to take from UniProt, if not that of sources.database."""


class SourcesConfig(Settings):
    database: Database = "uniref100"
    """Which database to take from a UniProt mirror or archive."""
    mirrors: tuple[Locations, ...] = Field(
        default=("https://ftp.uniprot.org/pub/databases/uniprot", "https://ftp.ebi.ac.uk/pub/databases/uniprot"),
        min_length=1,
    )
    """URLs or folders in UniProt's layout, tried in order."""
    keep_archives: bool = True
    """If false, a downloaded file is deleted once its layer is built. Local sources never are."""
    retries: NonNegativeInt = 6
    """How many failures in a row, with no progress, a download outlasts on each mirror."""
    stall_seconds: PositiveFloat = 60
    """A connection that brings under 64 KiB in this time is dropped and opened again."""


class LedgerConfig(Settings):
    identity: Literal["record", "sequence"] = "record"
    """What is the same from year to year: an (identifier, sequence) pair, or a sequence under any name."""
    multiplicity: Literal["count", "streak"] = "count"
    """Count every release that held a record, or only its latest unbroken run."""
    malformed: Literal["refuse", "set_aside"] = "refuse"
    """Whether a record that cannot be a protein stops its release, or is listed and counted."""
    unlearn_mass_removals: tuple[Label, ...] = ()
    """Years whose forget set may be trained on although it is over a quarter of the release before."""


class ValidationConfig(Source):
    source: Locations = "https://zenodo.org/records/13834052/files/uniprot_dev.fasta.zip"
    """URLs or paths of the validation proteins. The default is AMPLIFY's UniProt set."""
    seed: NonNegativeInt = 0
    """Fixes the crops and masks, which are the same for every checkpoint."""


class DecontaminationConfig(Settings):
    identity: Fraction = 0.9
    """Sequences that align to a validation protein at this identity or more are left out of every corpus."""
    coverage: Fraction = 0.0
    """The share of both sequences that the alignment must cover. At 0, fragments go too."""
    evalue: PositiveFloat = 1e-3
    """The largest E-value of an alignment that counts."""
    db_size: PositiveInt = 435_574_000
    """The declared database size, in sequences of 400 residues, that E-values refer to."""
    sensitivity: float = Field(default=4.0, ge=1, le=7.5)
    """MMseqs2's -s. Raise it if you lower the identity."""


class HomologyConfig(Settings):
    stages: tuple[Stage, ...] = Field(default=get_args(Stage), min_length=1)
    """The search programs, in order. A pair is homologous if any finds it, in either direction."""
    evalue: PositiveFloat = 0.01
    """The largest significant E-value."""
    db_size: PositiveInt = 81_514_348
    """The declared database size, in sequences of 400 residues. The default is Pfamseq's."""


def _check_size(size: float) -> float:
    if size > 1 and not size.is_integer():
        raise ValueError(f"{size} should be a fraction below 1, or a whole number")
    return size


class SplitSettings(HomologyConfig):
    method: Literal["components", "sequences"] = "components"
    """Hold out whole groups of homologs, which keeps more; or sequences, dropping their homologs, at any scale."""
    valid: Annotated[float, Field(ge=0), AfterValidator(_check_size)] = 0.05
    """The validation set's size: a fraction of the input, or a count from 1 up."""
    test: Annotated[float, Field(ge=0), AfterValidator(_check_size)] = 0.05
    """The test set's size before clustering, likewise."""
    seed: NonNegativeInt = 0
    """Decides what is drawn."""
    train_identity: Fraction = 0.9
    """The identity at which train is clustered."""
    test_identity: Fraction = 0.5
    """The identity at which test is clustered."""
    audit: NonNegativeInt = 50
    """How many sequences of each set the audit samples; 0 for no audit."""
    shard_residues: PositiveInt = 10_000_000
    """The input is searched in shards of this many residues. It changes no decision."""

    def deciding(self) -> dict[str, Any]:
        """The settings that decide which set a record is in. Stored splits are named by them."""
        return self.model_dump(mode="json", include={"stages", "evalue", "db_size", "method", "valid", "test", "seed"})

    def identity_of(self, set_name: str) -> float:
        return self.train_identity if set_name == "train" else self.test_identity


class SplitConfig(SplitSettings, Dataset):
    test_set: Locations = ""
    """Your own test proteins, in place of drawn ones."""
    jobs: PositiveInt = 1
    """How many jobs share the shards."""


# Layers, width and heads. The intermediate size is four times the width.
PUBLISHED_SHAPES = {
    "amplify": {"120M": (24, 640, 10), "350M": (32, 960, 15)},
    "esm2": {"8M": (6, 320, 20), "35M": (12, 480, 20), "150M": (30, 640, 20), "650M": (33, 1280, 20)},
}


class ModelConfig(Settings):
    architecture: Literal["amplify", "amplify_32", "esm2"] = "amplify"
    """`amplify_32` is the 32-token layout of CoPeP's checkpoints."""
    size: str = ""
    """A published size, in place of the next four keys: 120M or 350M for AMPLIFY; 8M, 35M, 150M or 650M for ESM-2."""
    layers: PositiveInt = 24
    """Transformer blocks."""
    width: PositiveInt = 640
    """The hidden size."""
    heads: PositiveInt = 10
    """Attention heads."""
    intermediate_size: int = Field(default=2560, ge=2)
    """The feed-forward width. AMPLIFY's SwiGLU layer is two thirds of it."""
    max_length: int = Field(default=512, ge=3)
    """Tokens in a crop, the start and end tokens included."""
    norm_epsilon: PositiveFloat = 1e-5
    """Of every normalisation."""
    token_dropout: bool = True
    """For ESM-2: whether masked tokens' embeddings are zeroed and the others rescaled."""
    start_from: str = ""
    """A checkpoint's folder or hub name to start from. It then sets every key here but max_length."""

    def shape(self) -> dict[str, Any]:
        """What decides the computation. Runs are named by it."""
        shape = self.model_dump(include={"architecture", "layers", "width", "heads", "intermediate_size", "max_length"})
        return shape | self.model_dump(include={"norm_epsilon", "token_dropout"}, exclude_defaults=True)

    @model_validator(mode="before")
    @classmethod
    def _fill_in_size(cls, values: Any) -> Any:
        if not isinstance(values, dict) or not values.get("size"):
            return values
        shapes = PUBLISHED_SHAPES["esm2" if values.get("architecture") == "esm2" else "amplify"]
        if (size := str(values["size"]).upper()) not in shapes:
            raise ValueError(f"size should be one of {', '.join(shapes)} for this architecture, not {size}")
        layers, width, heads = shapes[size]
        shape = {"layers": layers, "width": width, "heads": heads, "intermediate_size": 4 * width}
        for key, value in shape.items():
            if str(values.get(key) or value) != str(value):
                raise ValueError(f"size {size} has {key} {value}, so remove either size or {key}")
        return values | shape

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError(f"width ({self.width}) should be a multiple of twice the heads ({self.heads})")
        return self


class TrainingConfig(Settings):
    steps: PositiveInt = 100_000
    """Optimiser steps in a task, its warm-up and decay included."""
    warmup_steps: NonNegativeInt = 10_000
    """Steps of linear warm-up, at the start of a model's first task."""
    decay_steps: PositiveInt = 10_000
    """Steps of linear decay to zero, at the end of every task."""
    schedule: Literal["wsd", "cosine"] = "wsd"
    """Warm-up, stable, decay; or in every task a warm-up, a cosine, and then a constant rate."""
    cosine_steps: PositiveInt | None = None
    """The step of a task at which the cosine ends, if not its last."""
    final_fraction: Fraction = 0.1
    """The share of the learning rate at which the cosine ends."""
    batch_size: PositiveInt = 4096
    """Sequences in a step, for each loss term."""
    batch_tokens: PositiveInt | None = None
    """In place of batch_size: as many sequences as hold this many tokens on average."""
    learning_rate: PositiveFloat = 5e-4
    """The rate between warm-up and decay."""
    betas: tuple[Annotated[float, Field(ge=0, lt=1)], Annotated[float, Field(ge=0, lt=1)]] = (0.9, 0.95)
    """AdamW's moment decays."""
    epsilon: PositiveFloat = 1e-8
    """AdamW's epsilon."""
    weight_decay: float = Field(default=0.01, ge=0)
    """AdamW's decoupled decay, on every parameter."""
    clip_norm: float = Field(default=1.0, ge=0)
    """The largest gradient norm; 0 for no clipping."""
    mask_fraction: float = Field(default=0.15, gt=0, le=1)
    """The chance that a residue is chosen for prediction in training."""
    micro_batch_tokens: PositiveInt = 32_768
    """Tokens in one forward pass. Lower it if memory runs out; it retrains nothing."""
    save_minutes: float = Field(default=15.0, ge=0)
    """How often a running job saves its state."""
    snapshot_steps: PositiveInt = 10_000
    """Weights are also kept at every multiple of this step."""
    validate_steps: PositiveInt = 2000
    """The run's metrics include validation at every multiple of this step."""
    zero_stage: int = Field(default=0, ge=0, le=2)
    """DeepSpeed's ZeRO: 1 shares the optimiser's moments out over the GPUs, and 2 the gradients too."""
    activation_checkpointing: bool = False
    """Recompute activations in the backward pass: a third more time, and far less memory."""
    compile: bool | None = None
    """Whether to use torch.compile. By default, on GPUs only."""
    trackers: tuple[Literal["tensorboard", "wandb"], ...] = ()
    """Also send the metrics to tensorboard or wandb, which you install yourself."""

    @model_validator(mode="after")
    def _check_phases(self) -> Self:
        if max(self.warmup_steps, 1) + self.decay_steps > self.steps:
            raise ValueError(
                f"steps ({self.steps}) should leave room for warmup_steps ({self.warmup_steps}) "
                f"and decay_steps ({self.decay_steps})"
            )
        if self.cosine_steps and self.cosine_steps <= self.warmup_steps:
            raise ValueError(f"cosine_steps ({self.cosine_steps}) should come after the warm-up")
        return self


class Config(Settings):
    releases: str = "config/releases.tsv"
    """The table of releases."""
    simulated: bool = False
    """Marks every result as coming from simulated data."""
    seeds: tuple[NonNegativeInt, ...] = Field(default=(0,), min_length=1)
    """Each method is trained once for each seed."""
    sources: SourcesConfig = Field(default_factory=SourcesConfig)
    datasets: dict[Label, Dataset] = Field(default_factory=dict)
    """Named collections beside the ledger, outside its history."""
    ledger: LedgerConfig = Field(default_factory=LedgerConfig)
    validation: ValidationConfig = Field(default_factory=ValidationConfig)
    decontamination: DecontaminationConfig = Field(default_factory=DecontaminationConfig)
    splits: dict[Label, SplitConfig] = Field(default_factory=dict)
    """Named homology-free splits."""
    model: ModelConfig = Field(default_factory=ModelConfig)
    training: TrainingConfig = Field(default_factory=TrainingConfig)
    methods: dict[str, dict[str, Any] | None] = Field(default_factory=dict)
    """Hyperparameters, under each method's name. Plain snakemake builds the methods named here."""

    @model_validator(mode="after")
    def _check_seeds(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise ValueError(f"the seeds {list(self.seeds)} should all differ")
        return self
