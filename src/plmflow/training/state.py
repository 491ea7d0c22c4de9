"""All that passes between training jobs: one unsharded file, by parameter name."""

from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError, safe_open

from plmflow.core.checksums import BLANK, Damaged
from plmflow.core.documents import from_text, to_text
from plmflow.core.errors import first_line
from plmflow.models.tensors import Tensors, write_tensors
from plmflow.training.files import keep_as_previous
from plmflow.training.stopping import Diverged

_GROUPS = ("weights", "exp_avg", "exp_avg_sq", "method")


@dataclass(frozen=True)
class State:
    step: int
    """How many steps are done."""
    weights: Tensors
    exp_avg: Tensors
    exp_avg_sq: Tensors
    method: Tensors

    def save(self, path: Path) -> None:
        tensors = {f"{group}/{name}": tensor for group in _GROUPS for name, tensor in getattr(self, group).items()}
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise Diverged.at(path.parent, "the weights are", self.step)
        keep_as_previous(path.parent)
        write_tensors(path, tensors, {"plmflow": to_text("state", {"step": self.step, "seal": BLANK})})

    @classmethod
    def load(cls, path: Path) -> "State":
        """The launcher has checked it, once for all ranks."""
        groups: dict[str, Tensors] = {group: {} for group in _GROUPS}
        try:
            with safe_open(path, "pt") as file:
                step = from_text("state", (file.metadata() or {}).get("plmflow", ""), path)["step"]
                for key in file.keys():  # noqa: SIM118 (it is not a dict)
                    group, _, name = key.partition("/")
                    groups[group][name] = file.get_tensor(key).clone()
        except (SafetensorError, FileNotFoundError, KeyError) as error:
            raise Damaged.at(path, first_line(error)) from None
        return cls(step, **groups)
