"""One Newton step for every row of a table, with the other side held fixed.

Samples and features take the same step. Row r has coefficients c, an intercept first, and

    θ[r, j] = c · design[j] + offsets[r] · offset_design[j].

The step raises Σⱼ f(θ) - ½ w Σₖ cₖ² design_variance[j, k], plus a Gaussian prior on c.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from .blocks import Block, Blocks, product
from .compute import Compute
from .entries import EntryBound

_BLUR_GROUPS = 17
_SOLVED = 1e-5  # of the first squared residual. Long runs of conjugate gradients end there.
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
    load: Tensor  # Σⱼ w
    misfit: Tensor  # Σⱼ g², over this worker's part of the row
    dof: Tensor  # Σⱼ w·Var θ, for the part of Var θ that the row's own coefficients cause
    sums: Tensor  # as in `Terms`, before the step


def newton_step(
    blocks: Blocks,
    entries: EntryBound,
    regression: Regression,
    prior: Gaussian,
    cg_steps: int = 2,
    with_sums: bool = False,
) -> Step:
    design, size = regression.design, regression.design.shape[1]
    transposed = regression.right[:size]
    pooled, unpool = _pool(regression.design_variance, blocks)
    moments = torch.cat([transposed, transposed**2, pooled.T])
    prior_mean, precision = (
        part.expand_as(regression.coefficients) for part in (prior.mean, 1 / prior.variance)
    )

    def step(block: Block) -> Step:
        slope, weight, sums = entries(regression.theta(block, blocks.compute), block, with_sums)
        own, misfit = (
            regression.coefficients[block.rows],
            torch.linalg.vector_norm(slope, dim=1) ** 2,
        )
        gradient = blocks.total(product(slope, transposed))
        weighted = blocks.total(product(weight, moments))
        first, second, blur = weighted.split([size, size, len(unpool)], 1)
        blur = blur @ unpool
        gradient = gradient - blur * own - precision[block.rows] * (own - prior_mean[block.rows])
        ridge = blur + precision[block.rows]

        # Under a rare feature's weights the design is far from centred, and steps that ignore
        # this diverge. Centring it on its weighted mean leaves a nearly diagonal Hessian.
        centre = first / (first[:, :1] + ridge[:, :1])
        centre[:, 0] = 0
        variance = 1 / ((second - first * centre).clamp_(min=0) + ridge)

        def precondition(residual: Tensor) -> Tensor:
            scaled = (residual - centre * residual[:, :1]) * variance
            scaled[:, 0] -= (scaled * centre).sum(1)
            return scaled

        change, residual = torch.zeros_like(gradient), gradient
        direction = precondition(residual)
        progress = at_start = _dot(residual, direction)
        for remaining in reversed(range(cg_steps)):
            moved = torch.mm(direction, transposed, out=slope)
            if 1 < remaining < cg_steps - 1 and (progress <= _SOLVED * at_start).all():
                break
            if remaining:
                pushed = blocks.total(product(moved.mul_(weight), transposed)) + ridge * direction
                curvature = _dot(direction, pushed)
            else:  # the last step needs only its length, which saves a product
                curvature = blocks.total(moved.mul_(moved).mul_(weight).sum(1, keepdim=True))
                curvature = curvature + _dot(direction, ridge * direction)
            length = progress / curvature.clamp(min=1e-30)
            change += length * direction
            if remaining:
                residual = residual - length * pushed
                scaled, before = precondition(residual), progress
                progress = _dot(residual, scaled)
                direction = scaled + progress / before.clamp(min=1e-30) * direction
        sums = own[:, :0] if sums is None else blocks.total(sums)
        return Step(change, variance, first[:, 0], misfit, (1 - ridge * variance).sum(1), sums)

    whole = Step(*blocks.join(step))
    gram = blocks.total(design.T @ design)
    size_in_theta = (_dot(whole.change @ gram, whole.change) / gram[0, 0]).clamp(min=0).sqrt()
    return whole._replace(change=whole.change / (size_in_theta / _TRUST).clamp(min=1))


def _pool(variances: Tensor, blocks: Blocks) -> tuple[Tensor, Tensor]:
    """`variances` as a product of two thin matrices, which is exact up to rank 16.

    Beyond that, neighbouring axes are alike enough to share a column, which saves a product.
    """
    columns = torch.arange(variances.shape[1], device=variances.device)
    count = min(len(columns), _BLUR_GROUPS)
    members = (columns * count // len(columns) == columns[:count, None]).float()
    shares = members * blocks.total(variances.sum(0))
    return variances @ members.T, shares / shares.sum(1, keepdim=True).clamp(min=1e-30)


def _dot(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(1, keepdim=True)
