from dataclasses import replace

import pytest
import torch

from plmflow.core.allocation import Allocation
from plmflow.core.errors import PlmflowError
from plmflow.models.kernels import dropped_out
from plmflow.training.launch import train
from plmflow.training.phase import Phase
from plmflow.training.run import Run, saved_step_in

from support.runs import MODEL, TRAINING, final_weights, make_terms


def test_numbers_are_zeroed_independently_at_the_rate_and_the_mean_is_kept():
    keys = torch.randint(2**47, (4000,), generator=torch.Generator().manual_seed(0))
    first, second = (dropped_out(torch.ones(4000, 64), keys + shift, 0.1) for shift in (0, 64))
    assert first.unique().tolist() == pytest.approx([0, 1 / 0.9])
    assert (first == 0).float().mean(0).sub(0.1).abs().max() < 0.02 and first.mean() == pytest.approx(1, abs=0.003)
    correlations = torch.corrcoef(torch.cat([first, second], dim=1).T) - torch.eye(128)
    assert correlations.abs().max() < 0.08


def test_dropout_changes_the_run_and_is_the_same_however_that_is_stopped_or_cut(tmp_path, monkeypatch):
    terms = make_terms(tmp_path)

    def task(name, rate=0.1, **changes):
        phase = Phase(
            "stable", 0, 3, MODEL.model_copy(update={"hidden_dropout": rate}), TRAINING.model_copy(update=changes)
        )
        stable = Run(tmp_path / name, phase, terms)
        return stable, replace(stable, phase=phase.decay, parent=stable.folder)

    expected = final_weights(task("whole"))
    assert (final_weights(task("none", rate=0))["encoder.weight"] - expected["encoder.weight"]).abs().max() > 1e-3
    in_pieces = final_weights(task("cut", micro_batch_tokens=20, activation_checkpointing=True))
    torch.testing.assert_close(in_pieces, expected, atol=5e-6, rtol=0)
    stopped, rate_of = task("stopped", save_minutes=0), Phase.learning_rate
    with monkeypatch.context() as patch:
        patch.setattr(Phase, "learning_rate", lambda phase, step: rate_of(phase, step) if step < 2 else _stop())
        with pytest.raises(PlmflowError, match="stopped"):
            train(stopped[0], Allocation())
    assert saved_step_in(stopped[0].folder) == 2
    torch.testing.assert_close(final_weights(stopped), expected, atol=0, rtol=0)


def _stop():
    raise PlmflowError("the test", "stopped", "")
