"""How far bf16 moves ProteinGym's scores from fp32's, on published weights.

    python perf/precision.py FOLDER [MODEL...]

FOLDER holds the reference file and some assays. On a GPU this runs the kernels that a benchmark would.
"""

import argparse
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from plmflow.benchmarks.evaluation import read_benchmark
from plmflow.benchmarks.inference import MaskedMarginals, load_for_inference
from plmflow.benchmarks.proteingym.scoring import metrics_of, scored_range
from plmflow.core.allocation import Allocation
from plmflow.models.files import locate
from plmflow.training.device import with_any_gpu

from measure import print_table

MODELS = ["facebook/esm2_t6_8M_UR50D", "facebook/esm2_t12_35M_UR50D"]


class ProductsInFp32(TorchDispatchMode):
    """Multiplies bf16 matrices as a GPU does, summing in fp32 and rounding once. A CPU's own way is 10 times slower."""

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        is_product = operation.overloadpacket in (torch.ops.aten.mm, torch.ops.aten.addmm)
        if is_product and arguments[0].dtype == torch.bfloat16:
            return operation(*tree_map_only(torch.Tensor, torch.Tensor.float, arguments), **options or {}).bfloat16()
        return operation(*arguments, **options or {})


def spearmans(name: str, data, precision: str) -> tuple[dict[str, float], float]:
    allocation = with_any_gpu(Allocation())
    model, found, started = load_for_inference(locate(name), allocation, precision), {}, time.perf_counter()
    with ProductsInFp32() if precision == "bf16" and not allocation.gpus else nullcontext():
        for assay in data.parts:
            mutants = data.tables(assay)["mutants"]
            start, end = scored_range(data.about(assay), mutants, msa_crop=True)
            scores = MaskedMarginals(model).score(data.about(assay)["sequence"][start - 1 : end], mutants, start)
            found[assay] = metrics_of(mutants, scores)["spearman"]
    return found | {"mean": sum(found.values()) / len(found)}, time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as root:
        data = read_benchmark("proteingym", arguments.folder, Path(root))
        for name in arguments.models:
            (exact, exact_seconds), (fast, fast_seconds) = (spearmans(name, data, of) for of in ("fp32", "bf16"))
            rows = [[of, f"{exact[of]:.4f}", f"{fast[of]:.4f}", f"{fast[of] - exact[of]:+.4f}"] for of in exact]
            print_table([name, "fp32", "bf16", "difference"], [*rows, ["seconds", exact_seconds, fast_seconds, ""]])


if __name__ == "__main__":
    main()
