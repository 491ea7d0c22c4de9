import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from plmflow.core.config import ModelConfig
from plmflow.models.amplify import Amplify
from plmflow.models.checkpoint import load_checkpoint, save_checkpoint
from plmflow.models.packing import Packed

from support.reference_amplify import reference_logits


@pytest.mark.parametrize(
    ("config", "count"),
    [(ModelConfig(), 118_276_507), (ModelConfig(layers=32, width=960, heads=15, intermediate_size=3840), 354_008_667)],
)
def test_the_published_sizes_have_the_published_parameter_counts(config, count):
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in Amplify(config).parameters()) == count


def test_a_saved_model_computes_the_same_packed_as_the_reference_does_on_each_protein(tmp_path):
    torch.manual_seed(0)
    model = Amplify(ModelConfig(layers=2, width=24, heads=3, intermediate_size=40))
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    save_checkpoint(model, tmp_path / "model")
    proteins = [torch.randint(27, (length,)) for length in (5, 40, 40, 602, 3)]
    offsets = np.cumsum([0, *map(len, proteins)])
    packed = Packed.of(torch.cat(proteins).numpy(), offsets, torch.device("cpu"))
    logits = load_checkpoint(tmp_path / "model")(packed, torch.arange(offsets[-1]))
    weights = load_file(tmp_path / "model/model.safetensors")
    expected = torch.cat([reference_logits(weights, tokens, heads=3) for tokens in proteins])
    torch.testing.assert_close(logits.double(), expected, atol=1e-4, rtol=0)


def test_initial_weights_are_uniform_and_follow_the_seed():
    def initial(seed):
        model = Amplify(ModelConfig(layers=1, width=64, heads=2, intermediate_size=64))
        model.initialise(seed)
        return model.state_dict()

    weights = initial(1)
    assert weights["transformer_encoder.0.q.weight"].abs().max() == pytest.approx(0.02, abs=1e-4)
    assert weights["transformer_encoder.0.q.weight"].std() == pytest.approx(0.02 / 3**0.5, rel=0.05)
    assert (weights["decoder.bias"] == 0).all() and (weights["layer_norm_2.weight"] == 1).all()
    torch.testing.assert_close(weights, initial(1), atol=0, rtol=0)
    assert not torch.equal(weights["encoder.weight"], initial(2)["encoder.weight"])
