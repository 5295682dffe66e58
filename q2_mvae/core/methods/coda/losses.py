"""The losses of the CoDA-PCA paper, with their slopes and curvatures.

c is a sample's clr, x̌ = exp(c), and y is its reconstruction, with Σy = 0. Each loss is shifted to
be zero at y = c, and written in r = y - c so that nothing cancels when one part dwarfs the rest.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

_MAX_EXPONENT = 30.0  # times the largest part, its exp stays within float32


class LossTerms(NamedTuple):
    loss: Tensor  # for each sample
    slope: Tensor  # -∂loss/∂y, up to a constant per sample
    weight: Tensor  # the Hessian's diagonal


def squared(y: Tensor, c: Tensor) -> LossTerms:
    """‖y - c‖²"""
    r = y - c
    return LossTerms((r * r).sum(1), -2 * r, torch.full_like(r, 2))


def bregman(y: Tensor, c: Tensor) -> LossTerms:
    """Σ(eʸ - x̌·y)"""
    r, parts = y - c, c.exp()
    excess = r.clamp(max=_MAX_EXPONENT).expm1_().mul_(parts)
    loss = torch.addcmul(excess, parts, r, value=-1).sum(1)
    return LossTerms(loss, -excess, excess.add_(parts))


def surrogate(y: Tensor, c: Tensor) -> LossTerms:
    """(Σx̌·e⁻ʸ)(Σeʸ)/d - Σx̌·y, which is the Bregman loss plus (Σeʸ)·mean(e⁻ʳ - 1)."""
    loss, slope, rate = bregman(y, c)
    shortfall = (c - y).clamp_(max=_MAX_EXPONENT).expm1_()
    gap, mean_rate = shortfall.mean(1, keepdim=True), rate.mean(1, keepdim=True)
    shortfall.mul_(mean_rate)
    return LossTerms(
        loss + shortfall.sum(1),
        slope.addcmul_(rate, gap, value=-1).add_(shortfall),
        shortfall.add_(mean_rate).addcmul_(rate, 1 + gap),
    )


Loss = Callable[[Tensor, Tensor], LossTerms]
LOSSES: dict[str, Loss] = {loss.__name__: loss for loss in (squared, bregman, surrogate)}


def loss_named(name: str, tether: float) -> Loss:
    """The paper's loss, plus tether · mean(x̌) · ‖y - c‖²/2."""
    plain = LOSSES[name]

    def tethered(y: Tensor, c: Tensor) -> LossTerms:
        loss, slope, weight = plain(y, c)
        r, stiffness = y - c, tether * c.exp().mean(1, keepdim=True)
        pull = r * stiffness
        return LossTerms(loss + r.mul_(pull).sum(1) / 2, slope.sub_(pull), weight.add_(stiffness))

    return tethered if tether else plain
