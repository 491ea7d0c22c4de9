"""AMPLIFY on one protein, in float64 and by the published tensor names, with nothing from plmflow."""

import torch


def reference_logits(weights, tokens, heads):
    weights = {name: tensor.double() for name, tensor in weights.items()}
    hidden = weights["encoder.weight"][tokens]
    size = hidden.shape[1] // heads

    def norm(x, name):
        return x / torch.sqrt((x**2).mean(dim=1, keepdim=True) + 1e-5) * weights[f"{name}.weight"]

    def dense(x, name):
        return x @ weights[f"{name}.weight"].T

    def rotate(x):
        columns = []
        for i in range(size // 2):
            angle = torch.arange(len(tokens), dtype=torch.float64) * 10000 ** (-2 * i / size)
            a, b = x[:, 2 * i], x[:, 2 * i + 1]
            columns += [a * angle.cos() - b * angle.sin(), a * angle.sin() + b * angle.cos()]
        return torch.stack(columns, dim=1)

    for index in range(sum(name.endswith("wo.weight") for name in weights)):
        block = f"transformer_encoder.{index}"
        x = norm(hidden, f"{block}.attention_norm")
        per_head = zip(*(dense(x, f"{block}.{name}").split(size, dim=1) for name in "qkv"), strict=True)
        attended = [torch.softmax(rotate(q) @ rotate(k).T / size**0.5, dim=1) @ v for q, k, v in per_head]
        hidden = hidden + dense(torch.cat(attended, dim=1), f"{block}.wo")
        gate, value = dense(norm(hidden, f"{block}.ffn_norm"), f"{block}.ffn.w12").chunk(2, dim=1)
        hidden = hidden + dense(gate * torch.sigmoid(gate) * value, f"{block}.ffn.w3")
    return dense(norm(hidden, "layer_norm_2"), "decoder") + weights["decoder.bias"]


def in_published_layout(weights, heads):
    """From the 32-token variant's tensors; others pass unchanged."""
    renamed = {}
    for name, tensor in weights.items():
        if "qkv" in name:
            pieces = tensor.chunk(3 * heads)
            renamed |= {name.replace("qkv", part): torch.cat(pieces[index::3]) for index, part in enumerate("qkv")}
        elif "c_fc" in name:
            value, gate = tensor.chunk(2)
            renamed[name.replace("c_fc", "ffn.w12")] = torch.cat([gate, value])
        else:
            renamed[name.replace("mlp_c_proj", "ffn.w3").replace("layer_norm.", "layer_norm_2.")] = tensor
    return renamed
