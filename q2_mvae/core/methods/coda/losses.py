"""The losses of the CoDA-PCA paper, with their slopes and curvatures.

c is a sample's clr, x̌ = exp(c), and y is its reconstruction, with Σy = 0. Each loss is shifted to
be zero at y = c, and written in r = y - c so that nothing cancels when one part dwarfs the rest.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_MAX_EXPONENT = 30.0  # times the largest part, its exp stays within float32
_LOG2_E = math.log2(math.e)


class LossTerms(NamedTuple):
    loss: Tensor  # for each sample
    slope: Tensor  # -∂loss/∂y, up to a constant per sample
    weight: Tensor  # the Hessian's diagonal


class Target:
    """What a loss needs of c. A Newton step asks twice."""

    def __init__(self, c: Tensor) -> None:
        self.c, self.parts = c, (c * _LOG2_E).exp2_()  # on some CPUs, a third of the time of exp
        self.mean_part = self.parts.mean(1, keepdim=True)


def _squared(r: Tensor, _: Target) -> LossTerms:
    """‖y - c‖²"""
    return LossTerms(_squares(r), -2 * r, torch.full_like(r, 2))


def _bregman(r: Tensor, target: Target) -> LossTerms:
    """Σ(eʸ - x̌·y)"""
    excess = r.clamp(max=_MAX_EXPONENT).expm1_().mul_(target.parts)
    each = torch.addcmul(excess, target.parts, r, value=-1)
    loss, rate = each.sum(1), torch.add(excess, target.parts, out=each)
    return LossTerms(loss, excess.neg_(), rate)


def _surrogate(r: Tensor, target: Target) -> LossTerms:
    """(Σx̌·e⁻ʸ)(Σeʸ)/d - Σx̌·y, which is the Bregman loss plus (Σeʸ)·mean(e⁻ʳ - 1)."""
    loss, slope, rate = _bregman(r, target)
    shortfall = r.neg().clamp_(max=_MAX_EXPONENT).expm1_()
    gap, mean_rate = shortfall.mean(1, keepdim=True), rate.mean(1, keepdim=True)
    shortfall.mul_(mean_rate)
    return LossTerms(
        loss + shortfall.sum(1),
        slope.addcmul_(rate, gap, value=-1).add_(shortfall),
        shortfall.add_(mean_rate).addcmul_(rate, 1 + gap),
    )


def _squares(r: Tensor) -> Tensor:
    sums: Tensor = torch.linalg.vector_norm(r, dim=1) ** 2
    return sums


LOSSES = {"squared": _squared, "bregman": _bregman, "surrogate": _surrogate}


class Loss(NamedTuple):
    """The paper's loss of that name, plus tether · mean(x̌) · ‖y - c‖²/2."""

    name: str
    tether: float = 0

    @property
    def is_quadratic(self) -> bool:
        return LOSSES[self.name] is _squared

    def __call__(self, r: Tensor, target: Target) -> LossTerms:
        loss, slope, weight = terms = LOSSES[self.name](r, target)
        if not self.tether:
            return terms
        stiffness = self.tether * target.mean_part
        loss = loss + stiffness[:, 0] * _squares(r) / 2
        return LossTerms(loss, slope.addcmul_(r, stiffness, value=-1), weight.add_(stiffness))
