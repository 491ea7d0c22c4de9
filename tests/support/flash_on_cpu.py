"""FlashAttention's two CUDA kernels, written plainly for a CPU. All of torch above them is then the GPU's own path."""

from itertools import pairwise

import torch


def _spans(offsets, longest):
    spans = [slice(*ends) for ends in pairwise(offsets.tolist())]
    assert offsets.dtype == torch.int32 and all(0 < span.stop - span.start <= longest for span in spans)
    return spans


def _weights(query, key):
    return (torch.einsum("qhd,khd->hqk", query, key) / query.shape[-1] ** 0.5).softmax(-1)


def _forward(query, key, value, offsets, _, longest, *__, **___):
    assert offsets[-1] == len(query) and query.dtype == key.dtype == value.dtype
    out = torch.empty_like(query)
    for span in _spans(offsets, longest):
        q, k, v = (tensor[span].float() for tensor in (query, key, value))
        out[span] = torch.einsum("hqk,khd->qhd", _weights(q, k), v)
    return out, torch.zeros(query.shape[1], len(query)), *(torch.empty(0) for _ in range(3))


def _backward(slope, query, key, value, _, __, offsets, ___, longest, *____, **_____):
    slopes = [torch.empty_like(tensor) for tensor in (query, key, value)]
    for span in _spans(offsets, longest):
        s, q, k, v = (tensor[span].float() for tensor in (slope, query, key, value))
        weights, of_weights = _weights(q, k), torch.einsum("qhd,khd->hqk", s, v)
        of_scores = weights * (of_weights - (weights * of_weights).sum(-1, keepdim=True)) / q.shape[-1] ** 0.5
        slopes[0][span] = torch.einsum("hqk,khd->qhd", of_scores, k)
        slopes[1][span] = torch.einsum("hqk,qhd->khd", of_scores, q)
        slopes[2][span] = torch.einsum("hqk,qhd->khd", weights, s)
    return tuple(slopes)


def install():
    """For as long as what it gives is held."""
    library = torch.library.Library("aten", "IMPL")
    library.impl("_flash_attention_forward", _forward, "CPU")
    library.impl("_flash_attention_backward", _backward, "CPU")
    return library
