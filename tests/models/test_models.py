import json

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from plmflow.core.errors import InputError, PlmflowError
from plmflow.corpus.masking import crop_and_mask
from plmflow.models.amplify import RmsNorm
from plmflow.models.architectures import ARCHITECTURES
from plmflow.models.checkpoint import build_model, load_checkpoint, save_checkpoint
from plmflow.models.config import ModelConfig
from plmflow.models.files import locate
from plmflow.models.packing import Packed
from plmflow.sources.records import normalise

from support.data import protein
from support.hugging_face import random_published
from support.reference_amplify import in_published_layout, reference_logits

UBIQUITIN = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG"


@torch.no_grad()
def logits_of(model, proteins):
    offsets = np.cumsum([0, *map(len, proteins)])
    return model(Packed.of(torch.cat(proteins).numpy(), offsets, torch.device("cpu")), torch.arange(offsets[-1]))


def random_model(architecture):
    torch.manual_seed(0)
    model = build_model(ModelConfig(architecture=architecture, layers=2, width=24, heads=3, intermediate_size=40))
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return model


def from_hub(name):
    try:
        return locate(name)
    except PlmflowError as error:
        pytest.skip(f"{error.place} cannot be fetched from the Hugging Face hub")


@pytest.mark.parametrize(
    ("architecture", "size", "count"),
    [
        ("amplify", "120M", 118_276_507),
        ("amplify", "350M", 354_008_667),
        ("amplify_32", "120M", 118_282_912),
        ("esm2", "8M", 7_512_353),
        ("esm2", "35M", 33_501_153),
        ("esm2", "150M", 148_139_553),
        ("esm2", "650M", 651_042_593),
        ("esmc", "300M", 332_997_184),
        ("esmc", "600M", 575_036_992),
    ],
)
def test_the_published_sizes_have_the_published_parameter_counts(architecture, size, count):
    with torch.device("meta"):
        model = build_model(ModelConfig(architecture=architecture, size=size))
    assert sum(parameter.numel() for parameter in model.parameters()) == count


@pytest.mark.parametrize("architecture", ["amplify", "amplify_32"])
def test_saved_amplify_computes_the_same_packed_as_the_reference_does_on_each_protein(tmp_path, architecture):
    save_checkpoint(random_model(architecture), tmp_path / "model")
    proteins = [torch.randint(27, (length,)) for length in (5, 40, 40, 602, 3)]
    weights = load_file(tmp_path / "model/model.safetensors")
    assert ("transformer_encoder.1.qkv.weight" in weights) == (architecture == "amplify_32")
    expected = torch.cat([reference_logits(in_published_layout(weights, 3), tokens, heads=3) for tokens in proteins])
    torch.testing.assert_close(
        logits_of(load_checkpoint(tmp_path / "model"), proteins).double(), expected, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("name", ["chandar-lab/AMPLIFY_120M", "chandar-lab/copep-checkpoints/continual/task_9"])
@pytest.mark.slow
def test_published_amplify_knows_ubiquitin(name):
    model = load_checkpoint(from_hub(name))
    tokens = torch.tensor([3, *model.alphabet.by_byte[list(UBIQUITIN.encode())], 4])
    sites = torch.arange(2, 77, 5)
    logits = logits_of(model, [tokens.index_fill(0, sites, 2)])
    assert (logits[sites].argmax(dim=1) == tokens[sites]).float().mean() > 0.6


@pytest.mark.parametrize("name", ["facebook/esm2_t6_8M_UR50D", "facebook/esm2_t12_35M_UR50D"])
@pytest.mark.slow
def test_published_esm2_matches_transformers_alone_and_packed(name):
    from_hub(name)
    theirs, tokenizer = (
        transformers.EsmForMaskedLM.from_pretrained(name),
        transformers.AutoTokenizer.from_pretrained(name),
    )
    texts = [UBIQUITIN[:9] + "<mask>" + UBIQUITIN[10:], "MKV", "<mask>" * 30 + protein(0, 570)]
    proteins = [tokenizer(text, return_tensors="pt").input_ids[0] for text in texts]
    with torch.no_grad():
        expected = [theirs(tokens[None]).logits[0] for tokens in proteins]
    ours = load_checkpoint(name)
    assert ours.alphabet.tokens == tuple(tokenizer.convert_ids_to_tokens(range(33)))
    torch.testing.assert_close(logits_of(ours, proteins), torch.cat(expected), atol=1e-4, rtol=0)
    torch.testing.assert_close(logits_of(ours, proteins[1:2]), expected[1], atol=1e-4, rtol=0)


def test_esmc_matches_transformers_alone_and_packed(tmp_path):
    (theirs := random_published("EsmcForMaskedLM", num_hidden_layers=3)).save_pretrained(tmp_path)
    proteins = [torch.randint(33, (length,)) for length in (5, 40, 40, 602, 3)]
    ours, expected = load_checkpoint(tmp_path), [theirs(tokens[None]).logits[0] for tokens in proteins]
    assert ours.alphabet.tokens == tuple(transformers.EsmcTokenizer().convert_ids_to_tokens(range(33)))
    torch.testing.assert_close(logits_of(ours, proteins), torch.cat(expected), atol=1e-4, rtol=0)
    torch.testing.assert_close(logits_of(ours, proteins[1:2]), expected[1], atol=1e-4, rtol=0)


def test_our_esm2_checkpoint_opens_in_transformers(tmp_path):
    model = random_model("esm2")
    model.frequencies.copy_(model.frequencies.half())
    save_checkpoint(model, tmp_path / "model")
    theirs, loading = transformers.AutoModelForMaskedLM.from_pretrained(tmp_path / "model", output_loading_info=True)
    assert all("contact_head" in key for key in loading["missing_keys"])
    padded = transformers.AutoTokenizer.from_pretrained(tmp_path / "model")(
        ["MK<mask>V", protein(0, 300)], padding=True, return_tensors="pt"
    )
    is_real = padded.attention_mask.bool()
    proteins = [tokens[real] for tokens, real in zip(padded.input_ids, is_real, strict=True)]
    expected = theirs(**padded).logits[is_real]
    torch.testing.assert_close(logits_of(load_checkpoint(tmp_path / "model"), proteins), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("architecture", "expected"),
    [
        ("amplify", [3, 22, 17, 1, 1, 1, 1, 26, 1, 1, 4]),
        ("amplify_32", [3, 28, 23, 11, 11, 9, 8, 7, 10, 6, 4]),
        ("esm2", [0, 20, 15, 3, 3, 26, 28, 25, 27, 24, 2]),
    ],
)
def test_every_residue_is_one_token_in_each_vocabulary(architecture, expected):
    sequences, keys = pa.array([normalise("mkJJUOBZX*")]), np.zeros(1, np.uint64)
    assert crop_and_mask(sequences, keys, ARCHITECTURES[architecture].alphabet, 99, 0).tokens.tolist() == expected


def test_normalisation_survives_half_precision():
    norm, hidden = RmsNorm(ModelConfig(width=4, heads=1)), torch.tensor([[300.0, 1, -2, 50]])
    torch.testing.assert_close(norm(hidden.half()), hidden / hidden.square().mean().sqrt(), atol=2e-3, rtol=0)


def test_initial_amplify_weights_are_uniform_and_follow_the_seed():
    def initial(seed):
        model = build_model(ModelConfig(layers=1, width=64, heads=2, intermediate_size=64))
        model.initialise(seed)
        return model.state_dict()

    weights = initial(1)
    assert weights["transformer_encoder.0.q.weight"].abs().max() == pytest.approx(0.02, abs=1e-4)
    assert weights["transformer_encoder.0.q.weight"].std() == pytest.approx(0.02 / 3**0.5, rel=0.05)
    assert (weights["decoder.bias"] == 0).all() and (weights["layer_norm_2.weight"] == 1).all()
    torch.testing.assert_close(weights, initial(1), atol=0, rtol=0)
    assert not torch.equal(weights["encoder.weight"], initial(2)["encoder.weight"])


def test_a_checkpoint_that_is_not_what_it_says_is_refused(tmp_path):
    folder = tmp_path / "model"
    save_checkpoint(random_model("esm2"), folder)
    weights, config = load_file(folder / "model.safetensors"), json.loads((folder / "config.json").read_text())
    save_file(
        {name: tensor.clone() for name, tensor in weights.items() if name != "lm_head.bias"},
        folder / "model.safetensors",
    )
    with pytest.raises(InputError, match=r"does not fit its config.*bias"):
        load_checkpoint(folder)
    (folder / "config.json").write_text(json.dumps(config | {"position_embedding_type": "absolute"}))
    with pytest.raises(InputError, match="position_embedding_type is absolute"):
        load_checkpoint(folder)
    (folder / "model.safetensors").rename(folder / "weights.pth")
    with pytest.raises(InputError, match=r"no model\.safetensors"):
        load_checkpoint(folder)
