"""Cross-entropy after a very wide last layer, without ever holding all of its logits."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from plmflow.training.fast_path import agrees
from plmflow.training.ranks import Rank

# A GPU's matrix products are several times slower unless every side is a multiple of this.
_ALIGNMENT = 64
# With all of Pfam that is 7,424 residues, whose products far outweigh the adding up of their gradients.
_LOGITS_AT_ONCE_ON_A_GPU = 1 << 29


def _loss_and_slopes(logits: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
    """The summed cross-entropy, and its gradient with respect to the logits."""
    exact = logits.float()
    totals = exact.logsumexp(-1, keepdim=True)
    is_true = torch.arange(logits.shape[1], device=logits.device) == classes[:, None]
    slopes = (exact - totals).exp() - is_true.float()
    return (totals - exact.gather(1, classes[:, None])).sum(), slopes.to(logits.dtype)


@dataclass(frozen=True)
class HeadLoss:
    logits_at_once: int = 1 << 26
    in_bf16: bool = False
    loss_and_slopes: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]] = _loss_and_slopes

    def compiled(self) -> "HeadLoss":
        whole = torch.compile(_loss_and_slopes, dynamic=False, fullgraph=True)

        def for_any_rows(logits: Tensor, classes: Tensor) -> tuple[Tensor, Tensor]:
            for tensor in (logits, classes):
                torch._dynamo.maybe_mark_dynamic(tensor, 0)
            return whole(logits, classes)

        return replace(self, loss_and_slopes=for_any_rows)

    def __call__(self, features: Tensor, layer: torch.nn.Linear, classes: Tensor) -> Tensor:
        loss: Tensor = _InPieces.apply(features, layer.weight, layer.bias, classes, self)  # type: ignore[no-untyped-call]
        return loss


def choose_loss(layer: torch.nn.Linear, in_bf16: bool, compiles: bool, rank: Rank) -> HeadLoss:
    """It is compiled only if that gives the plain loss and gradients on every rank."""
    device = layer.weight.device
    loss = HeadLoss(_LOGITS_AT_ONCE_ON_A_GPU if device.type == "cuda" else HeadLoss.logits_at_once, in_bf16)
    if not compiles:
        return loss
    generator = torch.Generator().manual_seed(0)
    features = torch.randn(100, layer.in_features, generator=generator).to(device)
    classes = torch.randint(layer.out_features, (100,), generator=generator).to(device)

    def with_gradients(value: Tensor) -> list[Tensor]:
        return [value.detach(), *torch.autograd.grad(value, [layer.weight, layer.bias])]

    compiled, expected = loss.compiled(), with_gradients(cross_entropy(layer(features), classes, reduction="sum"))
    is_right = agrees("the compiled loss", lambda: with_gradients(compiled(features, layer, classes)), expected, rank)
    return compiled if is_right else loss


class _InPieces(torch.autograd.Function):
    """A piece's gradients are taken while its logits are at hand, so they need be neither kept nor made twice."""

    @staticmethod
    def forward(context: Any, features: Tensor, weight: Tensor, bias: Tensor, classes: Tensor, how: HeadLoss) -> Tensor:
        dtype, count = torch.bfloat16 if how.in_bf16 else weight.dtype, len(bias)
        # The added classes are impossible, so they change neither the loss nor a gradient.
        wide_weight = pad(weight.to(dtype), (0, 0, 0, -count % _ALIGNMENT))
        wide_bias = pad(bias.to(dtype), (0, -count % _ALIGNMENT), value=-torch.inf)
        loss, gradients = weight.new_zeros(()), [torch.zeros_like(of) for of in (features, weight, bias)]
        rows = max(1, how.logits_at_once // len(wide_bias) // _ALIGNMENT) * _ALIGNMENT
        for start in range(0, len(classes), rows):
            within = slice(start, start + rows)
            piece = features[within].to(dtype)
            share, slopes = how.loss_and_slopes(torch.addmm(wide_bias, piece, wide_weight.T), classes[within])
            loss += share
            gradients[0][within] = slopes @ wide_weight
            gradients[1] += (slopes.T @ piece)[:count]
            gradients[2] += slopes.sum(0, dtype=bias.dtype)[:count]
        context.gradients = gradients
        return loss

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * scale for gradient in context.gradients), None, None
