"""The exact log likelihood f(θ) of each count, with its slope g and curvature -w, from tables.

`quadrature` has the maths. Each feature's σ² is rounded to one of a few levels, and each level has
two tables: an even grid in θ for zeros, and a grid in asinh(u/2) for the other counts.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.interpolate import CubicSpline
from torch import Tensor

from q2_mvae.core.engine.blocks import Block
from q2_mvae.core.engine.compute import Compute

from .quadrature import Moments, moments

_PER_OCTAVE = 4  # so σ is rounded by at most 4%
_LEVELS = np.exp2(np.arange(-10 * _PER_OCTAVE, 7 * _PER_OCTAVE + 1) / _PER_OCTAVE)
NOISE_RANGE = (float(_LEVELS[0]), float(_LEVELS[-1]))
_STEPS = 128  # cells in a unit of either grid
_REACH = 64  # zeros are tabulated for |θ| up to this, which is over five of the largest σ
_LOW, _HIGH = -4.25, 33  # in asinh(u/2): from u = -70, to the largest count times the largest σ²
_ZERO_CELLS, _COUNT_CELLS = 2 * _REACH * _STEPS, round((_HIGH - _LOW) * _STEPS)
# Where the integrals are taken. Splines fill in the rest, and need few points where u is large.
_KNOTS = np.concatenate([np.arange(_LOW, 5, 0.04), np.arange(5.1, _HIGH + 1, 0.25)])
_ZERO_PLACES = np.arcsinh(((np.arange(_ZERO_CELLS) + 0.5) / _STEPS - _REACH) / 2)
_COUNT_EDGES = _LOW + np.arange(_COUNT_CELLS + 1) / _STEPS
_NEAR = 0.1  # the share by which λ may fall short of x
_SMALL_NOISE = 0.1  # below this, dividing by σ² magnifies the error in E[y] enough to matter


class Terms(NamedTuple):
    slope: Tensor  # g, for each entry
    weight: Tensor  # w, for each entry
    log_likelihood: Tensor  # if asked for: Σf for each row, less that of a perfect Poisson fit


class _ForZeros(NamedTuple):
    slope: Tensor
    weight: Tensor
    log_likelihood: Tensor


class _ForCounts(NamedTuple):
    """E[y] and E[λ] are interpolated, as g needs them exactly. The rest are at cells' middles."""

    mean: Tensor
    mean_rise: Tensor
    rate: Tensor
    rate_rise: Tensor
    weight: Tensor
    gap: Tensor
    remainder: Tensor


class _Tables:
    """Each holds all the levels, end to end. A level is filled when it is first needed."""

    def __init__(self, device: torch.device) -> None:
        self._zeros = torch.empty(len(_ForZeros._fields), len(_LEVELS), _ZERO_CELLS, device=device)
        self._counts = torch.empty(
            len(_ForCounts._fields), len(_LEVELS), _COUNT_CELLS, device=device
        )
        self.for_zeros = _ForZeros(*self._zeros.flatten(1))
        self.for_counts = _ForCounts(*self._counts.flatten(1))
        self._filled: set[int] = set()

    def fill(self, levels: range, compute: Compute) -> None:
        missing = sorted(set(levels) - self._filled)
        for level, (zeros, counts) in zip(missing, compute.map(_tabulate, missing), strict=True):
            self._zeros[:, level] = compute.tensor(zeros)
            self._counts[:, level] = compute.tensor(counts)
            self._filled.add(level)


_tables = cache(_Tables)


def _tabulate(level: int) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """In the order of `_ForZeros` and of `_ForCounts`."""
    exact = moments(2 * np.sinh(_KNOTS), _LEVELS[level])
    exact = exact._replace(log_zero=np.arcsinh(exact.log_zero))  # it grows too fast for a spline
    spline = CubicSpline(_KNOTS, exact, axis=1)
    zero, edges = Moments(*spline(_ZERO_PLACES)), Moments(*spline(_COUNT_EDGES))
    middle = Moments(*((values[1:] + values[:-1]) / 2 for values in edges))
    rate = np.exp(edges.log_rate)
    return [-np.exp(zero.log_rate), np.exp(zero.log_weight), np.sinh(zero.log_zero)], [
        *(edges.mean[:-1], np.diff(edges.mean), rate[:-1], np.diff(rate)),
        *(np.exp(middle.log_weight), np.exp(middle.log_gap), middle.remainder),
    ]


def level_of(noise: Tensor) -> Tensor:
    level = (noise / NOISE_RANGE[0]).log2() * _PER_OCTAVE
    return level.round().clamp(0, len(_LEVELS) - 1).int()


def rounded(noise: Tensor) -> Tensor:
    """The σ² that the tables use."""
    return _noise_at(level_of(noise))


def _noise_at(levels: Tensor) -> Tensor:
    return (levels / _PER_OCTAVE).exp2() * NOISE_RANGE[0]


class Entries:
    """For blocks of samples, or for blocks of features if `by_feature`."""

    def __init__(
        self,
        noise: Tensor,
        compute: Compute,
        by_feature: bool = False,
        with_likelihood: bool = False,
    ) -> None:
        self._with_likelihood = with_likelihood
        levels, tables = level_of(noise), _tables(compute.device)
        self.noise, self._by_feature, self._scratch = _noise_at(levels), by_feature, compute.scratch
        lowest, highest = torch.stack(levels.aminmax()).tolist()  # one wait for the device
        tables.fill(range(lowest, highest + 1), compute)
        self._for_zeros, self._for_counts = tables.for_zeros, tables.for_counts
        self._has_small_noise = _LEVELS[lowest] < _SMALL_NOISE
        self._cell_of_origin = (levels * _ZERO_CELLS + _REACH * _STEPS).float()
        self._first_cell = levels * _COUNT_CELLS

    def __call__(self, theta: Tensor, block: Block) -> Terms:
        """The terms of a block at θ. They overwrite θ, and last until the thread's next call."""
        flat, where_counts = theta.view(-1), block.flat_indices
        counts = self._of_counts(flat.index_select(0, where_counts), block)

        origin = (
            self._cell_of_origin[block.rows, None] if self._by_feature else self._cell_of_origin
        )
        theta.clamp_(-_REACH, _REACH - 1 / _STEPS)
        cells = self._scratch("spare", len(flat), dtype=torch.int32)
        cells.copy_(torch.add(origin, theta, alpha=_STEPS, out=theta).view(-1))

        def look_up(for_zeros: Tensor, for_counts: Tensor, out: Tensor) -> Tensor:
            # torch copies integers faster than floats, and the bits are the same.
            torch.index_select(for_zeros.view(torch.int32), 0, cells, out=out.view(torch.int32))
            return out.scatter_(0, where_counts, for_counts).view_as(theta)

        zeros, sums = self._for_zeros, flat[:0]
        if self._with_likelihood:
            sums = look_up(zeros.log_likelihood, counts.log_likelihood, flat).sum(1)
        slope = look_up(zeros.slope, counts.slope, self._scratch("slope", len(flat)))
        return Terms(slope, look_up(zeros.weight, counts.weight, flat), sums)

    def _of_counts(self, theta: Tensor, block: Block) -> Terms:
        """For the non-zero entries alone, and with f not yet summed."""
        x, table = block.values, self._for_counts
        features = block.owners + block.rows.start if self._by_feature else block.columns
        noise = self.noise.index_select(0, features)
        place = _asinh_of_half(torch.addcmul(theta, x, noise))
        place = place.sub_(_LOW).mul_(_STEPS).clamp_(0, _COUNT_CELLS - 1)
        cells = place.int().add_(self._first_cell.index_select(0, features))
        fraction = place.frac_()

        def at(column: Tensor) -> Tensor:
            return column.index_select(0, cells)

        # g is both (E[y] - θ)/σ² and x - E[λ]. In float32 the first is the more exact if σ²λ > 1.
        mean = at(table.mean).addcmul_(fraction, at(table.mean_rise))
        slope = (mean - theta).div_(noise)
        if self._has_small_noise:
            rate = at(table.rate).addcmul_(fraction, at(table.rate_rise))
            slope = _where(rate * noise < 1, x - rate, slope)
        if not self._with_likelihood:
            return Terms(slope, at(table.weight), slope[:0])

        # Both are E[y] - log x. The first is the more exact when λ is near x, and x is large.
        shortfall = (slope / x).clamp_(max=_NEAR)
        near = shortfall.neg().log1p_().sub_(at(table.gap))
        value = _where(shortfall < _NEAR, near, mean - x.log()).mul_(x).add_(slope)
        value.addcmul_(slope, slope * noise, value=-0.5).add_(at(table.remainder))
        return Terms(slope, at(table.weight), value)


def _where(condition: Tensor, if_true: Tensor, if_false: Tensor) -> Tensor:
    """For finite values. torch's own branches on each entry, and is several times slower."""
    return if_false.lerp_(if_true, condition.view(torch.uint8).float())


def _asinh_of_half(u: Tensor) -> Tensor:
    """Written out, since torch's own asinh is several times slower on the CPU."""
    size = u.abs()
    return size.square().add_(4).sqrt_().add_(size).mul_(0.5).log_().copysign_(u)


def saturated_loss(block: Block) -> Tensor:
    """Σ log x! - x·log x + x: what `Terms` leaves out of -f, as no parameter changes it."""
    x = block.values.double()
    return (torch.lgamma(x + 1) - x * x.log() + x).sum()
