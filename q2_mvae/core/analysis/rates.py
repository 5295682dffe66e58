"""What the model and a sample's own reads together say of each feature's rate in it."""

from typing import NamedTuple

import torch
from torch import Tensor

from q2_mvae.core.engine.blocks import Block, Blocks
from q2_mvae.core.engine.compute import Compute
from q2_mvae.core.methods.marginal.entries import Entries
from q2_mvae.core.projection import Projection

_MAX_OFFSET_STEPS = 12
_MAX_OFFSET_CHANGE = 3  # far from the answer, a Newton step on a sum of exps overshoots
_OFFSET_TOLERANCE = 1e-3


class RatePosterior(NamedTuple):
    """For each entry of a block. They last until the thread's next block."""

    theta: Tensor
    slope: Tensor
    weight: Tensor
    noise: Tensor

    @property
    def log_mean(self) -> Tensor:
        """E[log λ]"""
        return torch.addcmul(self.theta, self.slope, self.noise)

    def log_variance(self, theta_variance: Tensor) -> Tensor:
        """Var[log λ]. Doubt about θ passes on to it as far as the count leaves it open."""
        left_open = (1 - self.noise * self.weight).clamp_(min=0)
        return torch.addcmul(self.noise, left_open, theta_variance).mul_(left_open)

    def mean(self, counts: Tensor) -> Tensor:
        """E[λ], which is x - g. That cancels where λ is tiny, but there w is as good as λ."""
        return torch.maximum(counts - self.slope, self.weight)


class Rates:
    def __init__(self, placed: Projection, compute: Compute) -> None:
        self.blocks = Blocks(placed.as_reads.counts, compute)
        self.decoder = placed.decoder(compute)
        self._entries = Entries(compute.tensor(placed.model.parameters.noise), compute)
        offsets = placed.placement.offsets
        self._offsets = None if offsets is None else compute.tensor(offsets)[:, None]

    def posterior(self, block: Block) -> RatePosterior:
        """At the depth offsets that make each sample's rates add up to its reads."""
        theta = self.decoder(block.rows)
        if self._offsets is None:
            theta += block.dense().sum(1, keepdim=True).log() - theta.logsumexp(1, keepdim=True)
        else:
            theta += self._offsets[block.rows]
        slope, weight, _ = self._entries(theta.clone(), block)
        for _step in range(_MAX_OFFSET_STEPS):
            change = slope.sum(1, keepdim=True) / weight.sum(1, keepdim=True)
            if change.abs().max() < _OFFSET_TOLERANCE:
                break
            theta += change.clamp(-_MAX_OFFSET_CHANGE, _MAX_OFFSET_CHANGE)
            slope, weight, _ = self._entries(theta.clone(), block)
        return RatePosterior(theta, slope, weight, self._entries.noise)
