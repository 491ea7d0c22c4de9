"""Each method on the real engine, in modules that fresh processes can run."""

import importlib
import os
import re
import signal
import sys
from pathlib import Path

from plmflow.core.allocation import Allocation
from plmflow.methods.config import Component, MethodConfig, Objective
from plmflow.training.phase import Phase
from plmflow.training.process import train_as_rank
from plmflow.training.ranks import Rank
from plmflow.training.run import LaunchSpec, LossTerm, Run
from plmflow.training.stopping import StopRequests

from support.corpora import corpus_of
from support.data import CHECKOUT, protein
from support.runs import MODEL, TRAINING
from support.workdir import build

EXAMPLES = dict(
    re.findall(r"^This `(\w+)\.py`.*?```python\n(.*?)```", (CHECKOUT / "docs/methods.md").read_text(), re.S | re.M)
)

ANCHORED = """
from plmflow.methods import Method, Term

class Anchored(Method):
    def start_task(self, task):
        task.state.update(task.weights)

    def terms(self):
        return [Term("release", loss=self.loss)]

    def loss(self, batch):
        drift = sum((weight - batch.state[name]).square().sum() for name, weight in batch.weights.items())
        # Cross-entropy again, by way of the embeddings.
        logits = batch.embeddings() @ batch.weights["decoder.weight"].T + batch.weights["decoder.bias"]
        return -logits.log_softmax(-1).gather(1, batch.targets[:, None])[:, 0] + drift
"""

METHOD_CONFIGS = {
    "continual": MethodConfig(),
    "replay": MethodConfig((Component("replay", {"weight": 0.3}),)),
    "shrink_perturb": MethodConfig((Component("shrink_perturb", {"shrink": 0.4, "noise": 0.7}),)),
    "hare_tortoise": MethodConfig((Component("hare_tortoise", {"momentum": 0.8, "reset_steps": 3}),)),
    "gradient_ascent": MethodConfig((Component("gradient_ascent", {"weight": 0.2}),)),
    "random_labels": MethodConfig((Component("random_labels", {"weight": 0.6}),)),
    "distil": MethodConfig((Component("distil.py", {"strength": 50}, EXAMPLES["distil"]),)),
    "anchored": MethodConfig((Component("anchored.py", {}, ANCHORED),)),
    "combined": MethodConfig(
        (Component("replay", {"weight": 0.3}), Component("shrink_perturb", {"shrink": 0.4, "noise": 0.7})),
        compute_matched=True,
    ),
}


def make_corpora(folder):
    names = ("release", "novel", "replay", "forget")
    return {name: corpus_of(folder / name, {protein(f"{name}{n}", 15 + n): 1 for n in range(12)}) for name in names}


def runs_of(root, method_config, corpora, **changes):
    """Two steps of a first task, then two of a second and one of its decay."""
    training, runs = TRAINING.model_copy(update={"steps": 3, "decay_steps": 1, **changes}), []
    first = Phase("stable", 0, 3, MODEL, training)
    for phase in (first, second := first.followed_by(MODEL, training), second.decay):
        objective = Objective(method_config, is_first=phase is first)
        terms = [
            LossTerm(corpora[t.draws_from], t.weight, t.draws_from, i) for i, (_, t) in enumerate(objective.terms())
        ]
        parent = runs[-1].folder if runs else None
        runs.append(Run(root, phase, [t for t in terms if t.weight], parent, None, objective))
    return runs


def be_one_of_two_ranks(folder, number):
    rank, corpora = Rank(int(number), 2, int(number), Path(folder, "meeting")), make_corpora(Path(folder))
    for stage, (name, method_config) in enumerate(METHOD_CONFIGS.items()):
        root = Path(folder, name)
        root.mkdir(exist_ok=True)
        for run in runs_of(root, method_config, corpora, zero_stage=2 - stage // 7, micro_batch_tokens=30):
            launch = LaunchSpec(run, Allocation(), None, None, None, "plmflow.training.process:pretraining", None)
            train_as_rank(launch, StopRequests(None), rank)


def build_with_kills(*targets):
    """Each run dies by SIGKILL before its first step is taken, and again before its second."""
    os.environ["DS_ACCELERATOR"] = "cpu"
    # Once, for all the children.
    for module in ("deepspeed", "torch._dynamo", "pandas", "plmflow.corpus.jobs"):
        importlib.import_module(module)

    def learning_rate(run, step):
        mark = run.folder / f"killed at {step}"
        if step - run.steps.start < 2 and run.phase.kind == "stable" and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return run.phase.learning_rate(step)

    Run.learning_rate, status = learning_rate, -signal.SIGKILL
    while status == -signal.SIGKILL:
        if not (child := os.fork()):
            for target in targets:
                if not Path(target).exists():
                    build(target)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    sys.exit(status)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
