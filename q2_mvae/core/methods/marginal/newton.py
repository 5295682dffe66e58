"""One Newton step for every row of a table, with the other side held fixed.

Samples and features take the same step. Row r has coefficients c, an intercept first, and

    θ[r, j] = c · design[j] + offsets[r] · offset_design[j].

The step raises Σⱼ f(θ) - ½ w Σₖ cₖ² design_variance[j, k], plus a Gaussian prior on c. Here f is an
entry's log likelihood, with slope g and curvature -w.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from q2_mvae.core.engine.blocks import Block, Blocks, product
from q2_mvae.core.engine.compute import Compute

from .entries import Entries, Terms

_VARIANCE_GROUPS = 17  # the intercept and 16 axes each have their own
_SOLVED = 1e-5  # of the first squared residual. Long runs of conjugate gradients end there.
_MOST_CANCELLING = 8  # a rough sum may be this many times what is left of it after centring
_TRUST = 2.0  # a step moves θ by at most this, as a root mean square over the row


class Gaussian(NamedTuple):
    mean: Tensor
    variance: Tensor


@dataclass(frozen=True)
class Regression:
    """Shapes are (rows, p), (width, p), (width, p), (rows, q) and (width, q)."""

    coefficients: Tensor
    design: Tensor
    design_variance: Tensor
    offsets: Tensor
    offset_design: Tensor

    def theta(self, block: Block, compute: Compute) -> Tensor:
        left = torch.cat([self.coefficients[block.rows], self.offsets[block.rows]], 1)
        return torch.mm(left, self.right, out=compute.scratch("theta", block.height, block.width))

    @cached_property
    def right(self) -> Tensor:
        return torch.cat([self.design.T, self.offset_design.T])


class Step(NamedTuple):
    change: Tensor
    variance: Tensor  # of each coefficient, given all the others but the intercept
    dof: Tensor  # Σⱼ w·Var θ, for the part of Var θ that the row's own coefficients cause
    design_dof: Tensor  # the same, for the part that the design's variance causes
    total_weight: Tensor  # Σⱼ w
    sums: Tensor  # whatever was asked for by `row_sums`, before the step

    def taken_from(self, before: Gaussian, length: float = 1) -> Gaussian:
        return Gaussian(before.mean + length * self.change, self.variance)


def newton_step(
    blocks: Blocks,
    entries: Entries,
    regression: Regression,
    prior: Gaussian,
    cg_steps: int = 2,
    row_sums: Callable[[Terms, Tensor], Tensor] = lambda terms, scratch: terms.slope[:, :0],
    exact: bool = True,
) -> Step:
    """`row_sums` is given each block's terms, and an array of their shape to work in.

    The curvature's products are rough, which leaves the variances right to a few percent. Unless
    `exact`, so are the gradient's, which moves a coefficient by a small part of its SD.
    """
    compute = blocks.compute
    design = _Design(regression, blocks, for_gradient=torch.float32 if exact else blocks.rough)
    prior_mean, prior_precision = (
        part.expand_as(regression.coefficients) for part in (prior.mean, 1 / prior.variance)
    )

    def step(block: Block) -> Step:
        terms = entries(regression.theta(block, compute), block)
        sums = blocks.total(row_sums(terms, compute.scratch("spare", block.height, block.width)))
        own, precision = regression.coefficients[block.rows], prior_precision[block.rows]
        rough = _roughened(terms, blocks)
        gradient, from_uncertainty = design.for_gradient(terms if exact else rough)
        ridge = from_uncertainty + precision
        moments = design.moments(rough.weight, terms.weight, ridge)
        hessian = _Hessian(design, rough, moments, ridge)
        gradient -= from_uncertainty * own + precision * (own - prior_mean[block.rows])
        return Step(
            change=_conjugate_gradients(hessian, gradient, cg_steps),
            variance=hessian.variance,
            dof=(1 - ridge * hessian.variance).sum(1),
            design_dof=(from_uncertainty * own**2).sum(1),
            total_weight=hessian.total_weight,
            sums=sums,
        )

    whole = Step(*blocks.join(step))
    return whole._replace(change=design.within_trust(whole.change))


def _roughened(terms: Terms, blocks: Blocks) -> Terms:
    if blocks.rough == terms.slope.dtype:
        return terms
    slope, weight = blocks.compute.scratch("spare", 2, *terms.slope.shape, dtype=blocks.rough)
    return terms._replace(slope=slope.copy_(terms.slope), weight=weight.copy_(terms.weight))


class _Design:
    """The design's columns, and the weighted sums over them that each row needs."""

    def __init__(self, regression: Regression, blocks: Blocks, for_gradient: torch.dtype) -> None:
        self.total, self._size = blocks.total, regression.design.shape[1]
        self._columns = regression.right[: self._size]
        pooled, self._unpool = self._pool(regression.design_variance)
        self._for_slope, self._pooled = self._columns.to(for_gradient), pooled.to(for_gradient)
        self._with_squares = torch.cat([self._columns, self._columns**2])
        self._rough_with_squares = self._with_squares.to(blocks.rough)
        self.rough = self._rough_with_squares[: self._size]

    def sums(self, entries: Tensor, columns: Tensor) -> Tensor:
        return self.total(product(entries, columns).contiguous().float())

    def for_gradient(self, terms: Terms) -> tuple[Tensor, Tensor]:
        """Σⱼ g times the design, and Σⱼ w times its variance."""
        pooled = self.sums(terms.weight, self._pooled)
        return self.sums(terms.slope, self._for_slope), pooled @ self._unpool

    def moments(self, rough_weight: Tensor, weight: Tensor, ridge: Tensor) -> tuple[Tensor, ...]:
        """Σⱼ w times the design, and times its square.

        They cancel for a feature that lives in one group of samples, so such rows are done exactly.
        """
        sums = self.sums(rough_weight, self._rough_with_squares)
        first, second = sums.chunk(2, 1)
        if rough_weight is not weight:
            left = second + ridge - first**2 / (first[:, :1] + ridge[:, :1])
            rows = (second > _MOST_CANCELLING * left)[:, 1:].any(1).nonzero()[:, 0]
            sums[rows] = self.sums(weight.index_select(0, rows), self._with_squares)
        return first, second

    def within_trust(self, change: Tensor) -> Tensor:
        gram = self.total(self._columns @ self._columns.T)
        size_in_theta = (_dot(change @ gram, change) / gram[0, 0]).clamp(min=0).sqrt()
        return change / (size_in_theta / _TRUST).clamp(min=1)

    def _pool(self, variances: Tensor) -> tuple[Tensor, Tensor]:
        """`variances` as a product of two thin matrices, which is exact up to rank 16.

        Beyond that, neighbouring axes are alike enough to share a column, which saves a product.
        """
        columns = torch.arange(self._size, device=variances.device)
        count = min(self._size, _VARIANCE_GROUPS)
        members = (columns * count // self._size == columns[:count, None]).float()
        shares = members * self.total(variances.sum(0))
        return members @ variances.T, shares / shares.sum(1, keepdim=True).clamp(min=1e-30)


class _Hessian:
    """designᵀ·diag(w)·design + diag(ridge) for each row of a block. It is never formed."""

    def __init__(
        self, design: _Design, terms: Terms, moments: tuple[Tensor, ...], ridge: Tensor
    ) -> None:
        """It works in the array of the slopes, which must have been used by now."""
        self._design, self._weight, self._scratch = design, terms.weight, terms.slope
        first, second = moments
        self.ridge, self.total_weight = ridge, first[:, 0]
        # Under a rare feature's weights the design is far from centred, and steps that ignore
        # this diverge. Centring it on its weighted mean leaves a nearly diagonal Hessian.
        self._centre = first / (first[:, :1] + self.ridge[:, :1])
        self._centre[:, 0] = 0
        self.variance = 1 / ((second - first * self._centre).clamp_(min=0) + self.ridge)

    def times(self, direction: Tensor) -> Tensor:
        weighted = self._change_in_theta(direction).mul_(self._weight)
        return self._design.sums(weighted, self._design.rough) + self.ridge * direction

    def curvature(self, direction: Tensor) -> Tensor:
        """direction · times(direction), at one product fewer."""
        squares = self._change_in_theta(direction).square_().mul_(self._weight)
        from_entries = self._design.total(squares.sum(1, keepdim=True).float())
        return from_entries + _dot(direction, self.ridge * direction)

    def roughly_solve(self, gradient: Tensor) -> Tensor:
        """As if the Hessian were diagonal in the centred design."""
        solution = (gradient - self._centre * gradient[:, :1]) * self.variance
        solution[:, 0] -= (solution * self._centre).sum(1)
        return solution

    def _change_in_theta(self, direction: Tensor) -> Tensor:
        return torch.mm(direction.to(self._weight.dtype), self._design.rough, out=self._scratch)


def _conjugate_gradients(hessian: _Hessian, gradient: Tensor, steps: int) -> Tensor:
    """Preconditioned, and for every row at once."""
    change, residual = torch.zeros_like(gradient), gradient
    direction = hessian.roughly_solve(residual)
    size = first_size = _dot(residual, direction)
    for done in range(steps - 1):
        # The test waits for the device, so it is made only where it can save several products.
        if 0 < done < steps - 2 and (size <= _SOLVED * first_size).all():
            return change
        pushed = hessian.times(direction)
        length = size / _dot(direction, pushed).clamp(min=1e-30)
        change += length * direction
        residual = residual - length * pushed
        scaled, size_before = hessian.roughly_solve(residual), size
        size = _dot(residual, scaled)
        direction = scaled + size / size_before.clamp(min=1e-30) * direction
    return change + size / hessian.curvature(direction).clamp(min=1e-30) * direction


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(1, keepdim=True)
