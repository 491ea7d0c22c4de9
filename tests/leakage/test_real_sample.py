import subprocess
import sys

import pytest
import torch

from plmflow.core.errors import PlmflowError
from plmflow.leakage.domains.annotator import Annotator, score_set
from plmflow.leakage.jobs.data import labels_of
from plmflow.models.checkpoint import build_model, save_checkpoint
from plmflow.models.files import locate, read_config

from support.data import CHECKOUT, shared
from support.workdir import build, current_plan

PUBLISHED = "facebook/esm2_t6_8M_UR50D"


@pytest.mark.long
def test_a_head_on_esm2_finds_remote_domains_and_one_on_an_untrained_encoder_does_not(workdir):
    try:
        untrained = build_model(read_config(locate(PUBLISHED)))
    except PlmflowError as error:
        pytest.skip(f"{error.place} cannot be fetched from the Hugging Face hub")
    untrained.initialise(0)
    save_checkpoint(untrained, workdir.path / "untrained")
    data = shared("pfam").parent
    subprocess.run([sys.executable, CHECKOUT / "perf/leakage.py", "sample", data, workdir.path], check=True)

    sensitivity = {}
    for encoder in (PUBLISHED, "untrained"):
        workdir.configure(leakage={"reference": encoder})
        score = current_plan().job_for("results/leakage/reference.json").score
        for job in (score.head, *score.held_out.values()):
            build(job)
        annotator = Annotator(score.head.folder(), torch.device("cpu"))
        sets = [score_set(annotator, labels_of(job), workdir.path / "matches") for job in score.held_out.values()]
        found = sum(each["rules"]["single"]["family"] * each["scored"]["domains"] for each in sets)
        sensitivity[encoder] = found / sum(each["scored"]["domains"] for each in sets)
        print(encoder, sensitivity[encoder], sets)

    assert len(list(labels_of(score.head.examples.train))) >= 400
    assert sum(each["scored"]["sequences"] for each in sets) >= 100
    assert sensitivity[PUBLISHED] >= max(0.25, 3 * sensitivity["untrained"])
