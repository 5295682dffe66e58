"""One σ² for each feature, under a learned normal prior on log σ².

The slope of an entry's log likelihood in σ² is h/2, where h = g² - w.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from q2_mvae.core.engine.blocks import BlockedTable

from .entries import NOISE_RANGE, Terms, rounded
from .newton import Step

_LEAST = 2**-6  # a feature with less would pin an axis to itself
_START_SPREAD = 0.5  # of log σ² among the features; real tables have 0.1 to 2
_SPREAD_RANGE = (0.01, 4)
_MAX_STEP = 0.7  # in log σ², so σ² at most doubles in an epoch
_MAX_RATIO = 5  # by which a correction may change a sum. More comes from an outlier.
_PACE = 0.7  # σ² and the loadings answer each other, and with whole steps they swing for ever


class _Sums(NamedTuple):
    """Over a feature's entries."""

    g: Tensor
    h: Tensor
    gh: Tensor
    hh: Tensor
    ww: Tensor


def noise_sums(terms: Terms, scratch: Tensor) -> Tensor:
    """For each row of a block, the columns of `_Sums`."""
    g, w = terms.slope, terms.weight
    h = torch.mul(g, g, out=scratch).sub_(w)
    hh, ww = (torch.linalg.vector_norm(part, dim=1) ** 2 for part in (h, w))
    sums = _Sums(g=g.sum(1), h=h.sum(1), gh=h.mul_(g).sum(1), hh=hh, ww=ww)
    return torch.stack(sums, 1)


@dataclass
class Noise:
    """log σ² - anchor has the variance `spread`. The anchor is a pretrained model's, or 0."""

    log_values: Tensor
    anchor: Tensor
    spread: Tensor | float = _START_SPREAD
    loss: Tensor | float = 0  # what the features' own values cost under that prior

    @property
    def values(self) -> Tensor:
        return self.log_values.exp()

    @property
    def relative_sd(self) -> Tensor:
        """Each σ over the typical one."""
        return ((self.log_values - self.log_values.mean()) / 2).exp()

    def step(self, features: Step, table: BlockedTable, length: float, together: bool) -> Tensor:
        """Move each σ², or all `together`. Returns the change in the intercepts that goes with it.

        σ² is right where Σg² = Σw - Σw²·Var θ. For a rare feature, a larger σ² acts much like a
        larger intercept, so the step is taken with the intercept at its best.
        """
        before, sums = rounded(self.values), _Sums(*features.sums.T)
        weight = features.total_weight.clamp(min=1e-9)
        squares = (sums.h + weight).clamp(min=1e-12)
        like_intercept = (sums.gh / squares / 2).clamp(0, 0.5)  # the slope of h/2 on g
        observed = (squares - 2 * like_intercept * sums.g).maximum(squares / _MAX_RATIO)
        from_offsets = table.n_samples / weight.sum()
        theta_variance = (features.dof + features.design_dof) / weight + from_offsets
        expected = (weight - sums.ww * theta_variance).maximum(weight / 10)
        if together:
            self._move(length * (observed.sum() / expected.sum()).log())
        else:
            # The curvature is a Gaussian's, but more if σ² is too small or the tails are heavy.
            gaussian = sums.ww.clamp(min=1e-20) / 2
            scatter = (sums.hh - sums.gh**2 / squares) / 4
            excess = (scatter / gaussian).clamp(1, _MAX_RATIO).maximum(observed / expected)
            information = before**2 * gaussian * excess
            slope = before * (observed - expected) / 2
            slope -= information * (self.log_values - before.log())  # it was taken at a level
            self._newton_step(slope, information, length)
        return like_intercept * (before - rounded(self.values))

    def _newton_step(self, slope: Tensor, information: Tensor, length: float) -> None:
        """For each log σ² and the prior's mean at once. The prior's variance then follows."""
        variance = 1 / (information + 1 / self.spread)
        alone = (slope - self._deviations() / self.spread) * variance
        follows_mean = variance / self.spread
        of_mean = (alone.mean() / (1 - follows_mean.mean()).clamp(min=1e-6)).clamp(-0.5, 0.5)
        self._move(length * _PACE * (alone + follows_mean * of_mean))
        squares = self._deviations() ** 2
        self.spread = (squares + variance).mean().clamp(*_SPREAD_RANGE)
        self.loss = (squares / self.spread + (information * self.spread).log1p()).sum() / 2

    def _deviations(self) -> Tensor:
        own = self.log_values - self.anchor
        return own - own.mean()

    def _move(self, change: Tensor) -> None:
        moved = self.log_values + change.clamp(-_MAX_STEP, _MAX_STEP)
        self.log_values = moved.clamp(math.log(_LEAST), math.log(NOISE_RANGE[1]))
