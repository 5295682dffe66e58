"""The bound on one count, with its log rate integrated out.

A count x is Poisson with log rate y ~ N(θ, σ²). Give y the posterior N(m, t), and let
λ = exp(m + t/2). Then log p(x | θ) is at least

    f(θ) = x·m - λ - log x! - ((m - θ)² + t)/(2σ²) + ½ log(t/σ²) + ½

at the m and t that solve x - λ = (m - θ)/σ² and 1/t = λ + 1/σ². Its slope is g = x - λ and its
curvature w = λ/(1 + σ²λ + λt²/2).

Both equations depend on θ and x only through u = θ + σ²x = m + σ²λ. So we tabulate their solution
once per σ²: on an even grid for zeros, where u = θ, and on a logarithmic grid for the rest.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from q2_mvae.core.engine.blocks import Block
from q2_mvae.core.engine.compute import Compute

NOISE_RANGE = (1e-3, 60.0)  # the σ² for which the tables hold
_REACH = 32  # zeros are tabulated for |θ| up to this
_STEPS = 512  # per unit of θ for zeros, and per doubling of u for the rest
_DOUBLINGS = 48
_SMALL_NOISE = 0.5  # below this, dividing by σ² magnifies m's rounding enough to matter


class Terms(NamedTuple):
    slope: Tensor  # g, for each entry
    weight: Tensor  # w, for each entry
    sums: Tensor | None  # for each row: f, i and i², where i = λ/(1 + σ²λ)


class _Solution(NamedTuple):
    rate: Tensor
    mean: Tensor
    weight: Tensor
    information: Tensor
    variance: Tensor
    spread_gain: Tensor  # ½(1 - t/σ² + log(t/σ²))


class EntryBound:
    def __init__(self, noise: float, compute: Compute) -> None:
        self.noise, self._scratch = noise, compute.scratch
        even = (np.arange(2 * _REACH * _STEPS) + 0.5) / _STEPS - _REACH
        logarithmic = np.exp2(np.arange(_DOUBLINGS * _STEPS + 2) / _STEPS) - _REACH - 1
        zero = _solve(even, noise, compute, newton_steps=0)
        edges = _solve(logarithmic, noise, compute, newton_steps=1)
        # m and λ are interpolated, since g needs them exactly. The rest take their cell's middle.
        self._mean, self._rate = ((column, column.diff()) for column in (edges.mean, edges.rate))
        self._held = _Solution(*((column[1:] + column[:-1]) / 2 for column in edges))
        self._zero_slope, self._zero_weight = -zero.rate, zero.weight
        self._zero_information = zero.information
        self._zero_bound = zero.spread_gain - zero.rate - noise / 2 * zero.rate**2

    def __call__(self, theta: Tensor, block: Block, with_sums: bool = False) -> Terms:
        """The terms of a block at θ. They overwrite θ, and last until the thread's next call."""
        flat, held, x = theta.view(-1), block.flat_indices, block.values
        held_theta = flat.index_select(0, held)
        cell = self._scratch("cell", len(flat), dtype=torch.int32)
        cell.copy_(flat.add_(_REACH).mul_(_STEPS).clamp_(0, 2 * _REACH * _STEPS - 1))

        place = torch.add(held_theta, x, alpha=self.noise).add_(_REACH + 1)
        place = place.clamp_(1, 2.0**_DOUBLINGS).log2_().mul_(_STEPS)
        held_cell = place.int()
        fraction = place.frac_()

        def interpolate(edges: Tensor, rises: Tensor) -> Tensor:
            start = edges.index_select(0, held_cell)
            return start.addcmul_(fraction, rises.index_select(0, held_cell))

        # g is both (m - θ)/σ² and x - λ. In float32 the first is the more exact if σ²λ > 1.
        mean = interpolate(*self._mean)
        held_slope = (mean - held_theta).div_(self.noise)
        if self.noise < _SMALL_NOISE:
            rate = interpolate(*self._rate)
            held_slope = torch.where(rate < 1 / self.noise, x - rate, held_slope)

        def fill(for_zeros: Tensor, for_held: Tensor, out: Tensor) -> Tensor:
            looked_up = torch.index_select(for_zeros, 0, cell, out=out)
            return looked_up.scatter_(0, held, for_held).view_as(theta)

        slope = fill(self._zero_slope, held_slope, self._scratch("slope", len(flat)))
        sums = None
        if with_sums:
            bound = fill(
                self._zero_bound, self._held_bound(x, mean, held_slope, held_cell), flat
            ).sum(1)
            information = self._held.information.index_select(0, held_cell)
            information = fill(self._zero_information, information, flat)
            squares = torch.linalg.vector_norm(information, dim=1) ** 2
            sums = torch.stack([bound, information.sum(1), squares], 1)
        weight = fill(self._zero_weight, self._held.weight.index_select(0, held_cell), flat)
        return Terms(slope, weight, sums)

    def _held_bound(self, x: Tensor, mean: Tensor, slope: Tensor, cell: Tensor) -> Tensor:
        """f + log x! - x·log x + x, in a form whose terms stay small however large x is."""
        shortfall = slope / x
        # Both are m - log x. The first is the more exact when λ is near x, and x is large.
        near = shortfall.neg().log1p_().sub_(self._held.variance.index_select(0, cell), alpha=0.5)
        bound = torch.where(shortfall < 0.1, near, mean - x.log()).mul_(x).add_(slope)
        bound.addcmul_(slope, slope, value=-self.noise / 2)
        return bound.add_(self._held.spread_gain.index_select(0, cell))


def saturated_loss(block: Block) -> Tensor:
    """Σ log x! - x·log x + x: what `Terms.sums` leaves out of -f, as no parameter changes it."""
    x = block.values.double()
    return (torch.lgamma(x + 1) - x * x.log() + x).sum()


def _solve(u: np.ndarray, noise: float, compute: Compute, newton_steps: int) -> _Solution:
    """Invert u(λ) = log λ - t/2 + σ²λ, which rises with λ."""

    def at(log_rate: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rate = np.exp(log_rate)
        variance = noise / (1 + noise * rate)
        return rate, variance, 1 + rate * (noise + variance * variance / 2)

    grid = np.arange(-_REACH - 2, _DOUBLINGS * math.log(2) - math.log(noise) + 1, 1 / 128)
    rate, variance, _ = at(grid)
    log_rate = np.interp(u, grid - variance / 2 + noise * rate, grid)
    for _ in range(newton_steps):
        rate, variance, rise = at(log_rate)
        log_rate -= (log_rate - variance / 2 + noise * rate - u) / rise
    rate, variance, rise = at(log_rate)
    shrink = variance / noise
    columns = [rate, log_rate - variance / 2, rate / rise, rate * shrink, variance]
    return _Solution(*compute.tensor([*columns, (1 - shrink + np.log(shrink)) / 2]))
