import json

import pytest
import torch

from plmflow.models.checkpoint import build_model, load_checkpoint, save_checkpoint
from plmflow.models.config import ModelConfig

from support.data import protein
from support.workdir import build, current_plan

RESULT = "results/copep/2/continual.json"


@pytest.mark.slow
def test_a_study_starts_from_any_checkpoint_and_validates_as_it_trains(workdir):
    def publish(seed):
        model = build_model(ModelConfig(architecture="esm2", layers=1, width=12, heads=2, intermediate_size=7))
        model.initialise(seed)
        save_checkpoint(model, workdir.path / str(seed))
        workdir.configure(model={"start_from": str(seed)})
        return model

    training = {"learning_rate": 1e-6, "schedule": "cosine", "validate_steps": 8}
    workdir.study({year: [("a", protein(year))] for year in "12"}, training=training)
    start = publish(seed=7)
    build(RESULT)
    result = workdir.json(RESULT)
    trained = load_checkpoint(result["checkpoint"])
    assert (result["steps"], trained.config.architecture, trained.config.max_length) == (8, "esm2", 32)
    torch.testing.assert_close(trained.state_dict(), start.state_dict(), atol=1e-4, rtol=0)
    last = json.loads((workdir.path / result["checkpoint"]).with_name("metrics.jsonl").read_text().splitlines()[-1])
    assert last["validation/perplexity"] == result["validation"]["perplexity"]
    key = current_plan().job_for(RESULT).key
    publish(seed=8)
    assert current_plan().job_for(RESULT).key != key
