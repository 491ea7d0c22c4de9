"""An exported model, opened by a Python that cannot import plmflow."""

import csv
import io
import json
import re
import sys
import sysconfig
from pathlib import Path

import pytest
import torch

from plmflow.benchmarks.inference import pack, tokenise
from plmflow.models.architectures import ARCHITECTURES
from plmflow.models.checkpoint import load_checkpoint, save_checkpoint
from plmflow.models.files import checkpoint_digest

from support.benchmarks import tiny_model
from support.data import protein
from support.workdir import build, plmflow

pytestmark = pytest.mark.slow

SEQUENCES = ["MKJUBV", protein(0, 300), protein(1, 40)]
# With -S, Python reads no .pth file, and it is by one of those that plmflow is installed.
WITHOUT_PLMFLOW = r"""
import importlib.util, json, os, re, sys
sys.path.append(sys.argv[1])
assert not importlib.util.find_spec("plmflow") or not importlib.util.find_spec("plmflow.models")
for name in sys.argv[3:]:
    os.chdir(name)
    code = re.search(r"```python(.*?)```", open("README.md").read(), re.DOTALL)[1]
    exec(re.sub(r'\["MKT.*?\]', sys.argv[2], code).replace('"."', repr(os.getcwd())))
    is_real = batch.attention_mask.bool()
    json.dump([of[is_real].tolist() for of in (batch.input_ids, logits, vectors)], open("../" + name + ".json", "w"))
    os.chdir("..")
"""


def test_every_architecture_gives_our_numbers_by_the_code_on_its_card(workdir, capfd):
    models = {name: tiny_model(name) for name in ARCHITECTURES}
    for name, model in models.items():
        for parameter in model.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
        save_checkpoint(model, Path("stored", name))
        plmflow(capfd, "export-model", f"stored/{name}", name)
        torch.testing.assert_close(load_checkpoint(name).state_dict(), model.state_dict(), atol=0, rtol=0)
    command = sys.executable, "-I", "-S", "-c", WITHOUT_PLMFLOW, sysconfig.get_path("purelib"), json.dumps(SEQUENCES)
    workdir.run(*command, *models, env={"HF_HOME": str(workdir.path / "home"), "HF_HUB_OFFLINE": "1"})
    for name, model in models.items():
        packed = pack(model, [tokenise(sequence, model.alphabet) for sequence in SEQUENCES])
        ours = [packed.tokens, model(packed, torch.arange(len(packed.tokens))), model.embeddings(packed)]
        torch.testing.assert_close(list(map(torch.tensor, workdir.json(f"{name}.json"))), ours, atol=1e-4, rtol=0)
    assert "overwrites nothing" in plmflow(capfd, "export-model", "stored/esm2", "esmc", status=2).err


def test_a_result_is_found_by_its_name_listed_and_described(workdir, capfd):
    def listed():
        return list(csv.DictReader(io.StringIO(plmflow(capfd, "models").out), delimiter="\t"))

    history = {year: [("a", protein(0)), (year, protein(year))] for year in ("2023", "2024")}
    workdir.study(history, simulated=True, methods={"replay": None}, model={"architecture": "esmc"})
    assert (
        "snakemake results/copep/2024/replay.json" in plmflow(capfd, "export-model", "2024/replay", "x", status=2).err
    )
    assert "Did you mean '2024/replay'" in plmflow(capfd, "export-model", "2024/repaly", "x", status=2).err
    build("results/copep/2024/replay.json")
    old = workdir.json("results/copep/2024/replay.json")
    plmflow(capfd, "export-model", "2024/replay", "out")
    assert checkpoint_digest(Path("out")) == checkpoint_digest(Path(old["checkpoint"]))
    card, perplexity = Path("out/README.md").read_text(), old["validation"]["perplexity"]
    facts = "simulated data", "random weights", "r2023, r2024", "| method | replay |", "| steps | 7 |", "90% identity"
    assert [fact for fact in (*facts, f"{perplexity:.3f}", "novel of 2024") if fact not in card] == []
    assert not re.search(re.escape(str(workdir.path.parent)), card)

    workdir.configure(training={"learning_rate": 0.01})
    assert "present settings" in plmflow(capfd, "export-model", "2024/replay", "x", status=2).err
    build("results/copep/2024/replay.json")
    new = workdir.json("results/copep/2024/replay.json")
    assert [(row["name"], row["differs"], float(row["perplexity"]), row["path"]) for row in listed()] == [
        ("2024/replay", "", round(new["validation"]["perplexity"], 4), new["checkpoint"]),
        ("2024/replay", "learning_rate was 0.0005, and is now 0.01", round(perplexity, 4), old["checkpoint"]),
    ]
    plmflow(capfd, "export-model", old["checkpoint"], "superseded")
    assert "simulated data" in Path("superseded/README.md").read_text()
