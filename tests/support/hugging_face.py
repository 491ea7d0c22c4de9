"""Random models made and saved by `transformers`, which is the oracle for the checkpoints that we read."""

import torch
import transformers

SIZES = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 40}
ESM2 = {
    **{"vocab_size": 33, "mask_token_id": 32, "pad_token_id": 1},
    **{"position_embedding_type": "rotary", "token_dropout": True},
}


def random_published(kind, **options):
    """`kind` is a class's name, such as EsmForMaskedLM."""
    model_class = getattr(transformers, kind)
    torch.manual_seed(0)
    model = model_class(model_class.config_class(**SIZES | ({} if "Esmc" in kind else ESM2) | options)).eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, mean=float(parameter.dim() == 1) / 2, std=0.3)
    return model.requires_grad_(False)


def masked_marginal(model, tokenizer, sequence, mutant):
    tokens, position = tokenizer(sequence, return_tensors="pt").input_ids, int(mutant[1:-1])
    tokens[0, position] = tokenizer.mask_token_id
    old, new = model(tokens).logits[0, position, tokenizer.convert_tokens_to_ids([mutant[0], mutant[-1]])]
    return float(new - old)
