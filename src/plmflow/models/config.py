"""The settings of a model's architecture and size."""

from typing import Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from plmflow.core.settings import Deciding, Settings
from plmflow.models.architectures import ARCHITECTURES, Alphabet, ArchitectureName

# A published size stands for these.
SHAPE_KEYS = ("layers", "width", "heads", "intermediate_size")


class ModelConfig(Settings):
    architecture: Deciding[ArchitectureName] = "amplify"
    """The model's architecture. `amplify_32` is the 32-token layout of CoPeP's checkpoints."""
    size: Deciding[str] = ""
    """A published size, in place of the next four keys. The manual's page on training lists them."""
    layers: Deciding[PositiveInt] = 24
    """The number of transformer blocks."""
    width: Deciding[PositiveInt] = 640
    """The hidden size."""
    heads: Deciding[PositiveInt] = 10
    """The number of attention heads."""
    intermediate_size: Deciding[int] = Field(default=2560, ge=2)
    """The feed-forward width. AMPLIFY's SwiGLU layer is two thirds of it."""
    max_length: Deciding[int] = Field(default=512, ge=3)
    """The most tokens in a crop, the start and end tokens included."""
    norm_epsilon: Deciding[PositiveFloat] = 1e-5
    """The epsilon of every normalisation."""
    token_dropout: Deciding[bool] = True
    """Whether ESM-2 zeroes the embeddings of masked tokens, and rescales the others."""
    start_from: Deciding[str] = ""
    """A checkpoint's folder or hub name to start from. It then sets the keys above but `max_length`."""
    hidden_dropout: Deciding[float] = Field(default=0.0, ge=0, lt=1)
    """The share of each residual branch's output that is zeroed in training."""
    frame_as_whole: Deciding[bool | None] = None
    """Whether each crop is framed as a whole protein. By default, only if the model in `start_from` expects that."""

    def shape(self) -> dict[str, Any]:
        """Return the settings that decide the computation. Runs are named by them."""
        always = {"architecture", "layers", "width", "heads", "intermediate_size", "max_length"}
        # A size is only a name for a shape, and a starting checkpoint is known by its contents.
        unsaid = {"size", "start_from", *([] if self.frame_as_whole or self.start_from else ["frame_as_whole"])}
        return self.model_dump(include=always) | self.deciding_beyond(always | unsaid)

    def block_parameters(self) -> int:
        """Count the weights of the blocks' matrices, which are nearly all that a model has."""
        feed = ARCHITECTURES[self.architecture].feed_matrices * self.intermediate_size
        return self.layers * self.width * (4 * self.width + feed)

    def training_flops(self, parameters: float, tokens: float, attended_pairs: float) -> float:
        """Count a forward and a backward pass in the usual way: 6 for each parameter and token, plus attention."""
        return 6 * parameters * tokens + 12 * self.layers * self.width * attended_pairs

    @model_validator(mode="before")
    @classmethod
    def _fill_in_size(cls, values: Any) -> Any:
        if not isinstance(values, dict) or not values.get("size"):
            return values
        if not (architecture := ARCHITECTURES.get(str(values.get("architecture") or "amplify"))):
            # The field's own check names the choices.
            return values
        shapes = architecture.sizes
        if (size := str(values["size"]).upper()) not in shapes:
            raise ValueError(f"size should be one of {', '.join(shapes)} for this architecture, not {size}")
        shape = dict(zip(SHAPE_KEYS, shapes[size], strict=True))
        for key, value in shape.items():
            if str(values.get(key) or value) != str(value):
                raise ValueError(f"size {size} has {key} {value}, so remove either size or {key}")
        return values | shape

    @model_validator(mode="after")
    def _check_heads(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError(f"width ({self.width}) should be a multiple of twice the heads ({self.heads})")
        if self.architecture == "esmc" and self.norm_epsilon != 1e-5:
            raise ValueError("ESM-C's checkpoints cannot record another norm_epsilon, so remove that key")
        return self


class CheckpointConfig(ModelConfig):
    """A model's settings, with those that only a checkpoint can give it."""

    vocabulary: Deciding[tuple[str, ...]] = ()
    """The token of each row, or nothing for a spare row. It is empty for the architecture's own."""
    untied_head: Deciding[bool] = False
    """Whether ESM-2's logits come from a matrix of their own, and not from the embedding's."""
    rope_theta: Deciding[PositiveFloat] = 10_000.0

    @classmethod
    def of(cls, config: ModelConfig) -> Self:
        return config if isinstance(config, cls) else cls.model_construct(**dict(config))

    @property
    def alphabet(self) -> Alphabet:
        usual = ARCHITECTURES[self.architecture].alphabet
        tokens = tuple(filter(None, self.vocabulary))
        return Alphabet(tokens, usual.start_token, len(self.vocabulary) - len(tokens)) if tokens else usual
