"""What `transformers` saves, we read, and we compute what it does. Anything else is refused by name."""

import json
import os
import re
import shlex
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import plmflow
from plmflow.core.errors import InputError
from plmflow.models.architectures import ESM2

from support.benchmarks import published_esm2
from support.data import protein, shared
from support.hugging_face import masked_marginal, random_published
from support.workdir import plmflow as run

SEQUENCE, MUTANTS = "MKVLAJ" + protein(0, 40), ["K2A", "V3W"]


@pytest.fixture(autouse=True)
def in_a_folder(workdir):
    return workdir


def save(model, tokens=ESM2.tokens, added=(), **options):
    model.save_pretrained("model", **options)
    Path("vocab.txt").write_text("\n".join(tokens))
    is_esmc = model.config.model_type == "esmc"
    tokenizer = transformers.EsmcTokenizer() if is_esmc else transformers.EsmTokenizer("vocab.txt")
    tokenizer.add_tokens(list(added))
    tokenizer.save_pretrained("model")
    return tokenizer


def edit(config=None, weights=lambda tensors: tensors):
    path = Path("model/config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | (config or {})))
    tensors = {name: tensor.clone() for name, tensor in load_file("model/model.safetensors").items()}
    save_file({name: of.clone() for name, of in weights(tensors).items()}, "model/model.safetensors")


def assert_same(model, tokenizer, has_head=True):
    ours = plmflow.load("model")
    vectors = model.base_model(**tokenizer(SEQUENCE, return_tensors="pt")).last_hidden_state[0, 1:-1]
    assert ours.embed([SEQUENCE, "MK"])[0] == pytest.approx(vectors.mean(0).numpy(), abs=1e-4)
    if has_head:
        expected = [masked_marginal(model, tokenizer, SEQUENCE, mutant) for mutant in MUTANTS]
        assert ours.score(SEQUENCE, MUTANTS) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("kind", "options", "saving"),
    [
        ("EsmForMaskedLM", {}, {}),
        ("EsmForMaskedLM", {}, {"save_original_format": False}),
        ("EsmForMaskedLM", {"tie_word_embeddings": False}, {}),
        ("EsmForMaskedLM", {"rope_theta": 50.0, "token_dropout": False, "layer_norm_eps": 0.1}, {}),
        ("EsmForMaskedLM", {}, {"max_shard_size": "12KB"}),
        ("EsmForMaskedLM", {"vocab_size": 34}, {"added": ["J"]}),
        ("EsmForMaskedLM", {"vocab_size": 40}, {"added": ["<phospho>", "J"]}),
        ("EsmForMaskedLM", {}, {"tokens": [*ESM2.tokens[:4], *sorted(ESM2.tokens[4:24]), *ESM2.tokens[24:]]}),
        ("EsmcForMaskedLM", {}, {}),
        ("EsmcForMaskedLM", {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0}}, {"added": ["J"]}),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else value,
)
def test_a_saved_model_gives_its_scores_and_vectors(kind, options, saving):
    model = random_published(kind, **options)
    assert_same(model, save(model, **saving))


@pytest.mark.parametrize("architecture", ["Esm", "Esmc"])
@pytest.mark.parametrize(
    ("kind", "name"),
    [("Model", "bare encoder"), ("ForSequenceClassification", "classifier"), ("ForTokenClassification", "classifier")],
)
def test_a_model_with_no_head_embeds_and_does_not_score(architecture, kind, name):
    model = random_published(architecture + kind)
    assert_same(model, save(model), has_head=False)
    with pytest.raises(InputError, match=rf"is a {name} \({architecture}{kind}\), with no masked-LM head"):
        plmflow.load("model").score(SEQUENCE, MUTANTS)


class Payload:
    def __reduce__(self):
        return os.mkdir, ("it ran",)


def test_a_pickle_is_read_for_its_tensors_and_never_run():
    tokenizer = save(model := random_published("EsmForMaskedLM"))
    Path("model/model.safetensors").unlink()
    torch.save(model.state_dict(), "model/pytorch_model.bin")
    assert_same(model, tokenizer)
    torch.save({"weight": Payload()}, "model/pytorch_model.bin")
    with pytest.raises(InputError, match=r"pytorch_model\.bin: it is damaged, or holds code"):
        plmflow.load("model")
    assert not Path("it ran").exists()


@pytest.mark.parametrize("is_fused", [False, True])
def test_esmc_in_the_layouts_of_its_original_code(is_fused):
    tokenizer = save(model := random_published("EsmcForMaskedLM", intermediate_size=256))
    new = model.state_dict()
    old = {"embed.weight": new["esmc.embed_tokens.weight"], "transformer.norm.weight": new["esmc.norm.weight"]}
    norm, qkv, gate, down = ("layer_norm_", "", "fc1_", "fc2_") if is_fused else ("0.", "1.", "1.", "3.")
    for n, layer in enumerate(model.esmc.layers):
        attention, mlp = layer.self_attn, layer.mlp
        block = {
            f"attn.layernorm_qkv.{qkv}weight": torch.cat([getattr(attention, f"{of}_proj").weight for of in "qkv"]),
            **{f"attn.layernorm_qkv.{norm}{name}": of for name, of in layer.input_layernorm.state_dict().items()},
            **{f"attn.{of}_ln.weight": getattr(attention, f"{of}_norm").weight for of in "qk"},
            "attn.out_proj.weight": attention.o_proj.weight,
            **{f"ffn.{norm}{name}": of for name, of in layer.post_attention_layernorm.state_dict().items()},
            f"ffn.{gate}weight": torch.cat([mlp.gate_proj.weight, mlp.up_proj.weight]),
            f"ffn.{down}weight": mlp.down_proj.weight,
        }
        old |= {f"transformer.blocks.{n}.{name}": tensor for name, tensor in block.items()}
    old = {"esmc." * is_fused + name: tensor for name, tensor in old.items()}
    for index, module in {0: "dense", 2: "layer_norm", 3: "decoder"}.items():
        head = "lm_head" if is_fused else "sequence_head"
        old |= {f"{head}.{index}.{part}": new[f"lm_head.{module}.{part}"] for part in ("weight", "bias")}
    edit(weights=lambda _: old)
    config = {"model_type": "esmc", "vocab_size": 64, "d_model": 24, "n_heads": 3, "n_layers": 2}
    Path("model/config.json").write_text(json.dumps(config))
    assert_same(model, tokenizer)


@pytest.mark.parametrize(
    ("kind", "config", "tensors", "named"),
    [
        ("Esm", {"is_decoder": True}, {}, "is_decoder is True"),
        ("Esm", {"emb_layer_norm_before": True}, {}, "emb_layer_norm_before is True"),
        ("Esm", {"mask_token_id": 31}, {}, "mask_token_id is 31"),
        ("Esm", {"quantization_config": {"load_in_8bit": True}}, {}, "quantization_config is"),
        ("Esm", {"vocab_size": 30}, {}, "the vocabulary has 33 tokens, and vocab_size is 30"),
        ("Esm", {"intermediate_size": 41}, {}, "the shape differs for esm.encoder.layer.0.intermediate.dense.bias"),
        ("Esm", {"tie_word_embeddings": False}, {}, "it lacks lm_head.decoder.weight"),
        ("Esm", {}, {"lm_head.decoder.weight": torch.ones(33, 24)}, "set tie_word_embeddings to false"),
        ("Esm", {}, {"esm.encoder.layer.0.lora_A": torch.ones(2)}, "no place for esm.encoder.layer.0.lora_A"),
        ("Esm", {"model_type": "bert"}, {}, "model_type is bert"),
        ("Esmc", {"hidden_act": "gelu"}, {}, "hidden_act is gelu"),
        ("Esmc", {"rope_parameters": {"rope_type": "linear", "factor": 2.0}}, {}, "rope_parameters is"),
        ("Esmc", {"num_hidden_layers": 3}, {}, "it lacks esmc.layers.2."),
    ],
)
def test_what_would_change_the_output_is_refused_by_name(kind, config, tensors, named):
    save(random_published(f"{kind}ForMaskedLM"))
    edit(config, lambda stored: stored | tensors)
    with pytest.raises(InputError, match=re.escape(named)):
        plmflow.load("model")


def test_a_missing_shard_and_a_token_of_several_residues_are_named():
    save(random_published("EsmForMaskedLM", vocab_size=34), added=["GGS"], max_shard_size="12KB")
    with pytest.raises(InputError, match="the token GGS stands for several residues"):
        plmflow.load("model")
    next(Path("model").glob("model-00002-*")).unlink()
    with pytest.raises(InputError, match=r"model-00002-.*: this shard is missing"):
        plmflow.load("model")


@pytest.mark.parametrize("number", [1, 2, 3, 4, 5, 6, 7, 8, 9, 14])
@pytest.mark.slow
def test_the_reported_cases(number, monkeypatch, capfd):
    """Each case's README has its commands, and the scores that `transformers` gives."""
    monkeypatch.chdir(next(shared("cases").glob(f"{number:02}-*")))
    commands, expected = Path("README.md").read_text().splitlines()[:2]
    refusal = {6: "a classifier (EsmForSequenceClassification), with no masked-LM head", 7: "'K27X' is not a list"}
    for command in commands.removeprefix("Command: ").split(" ; "):
        if "facebook/" in command:
            published_esm2("8M")
        done = run(capfd, *shlex.split(command)[1:], status=2 * (number in refusal))
        if number in refusal:
            assert refusal[number] in done.err
        else:
            scores = [float(line.rpartition(",")[2]) for line in done.out.splitlines()[1:]]
            assert scores == pytest.approx(json.loads(f"[{expected[10:].partition('(')[0]}]"), abs=1e-4)
