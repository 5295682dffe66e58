"""The linear methods of the CoDA-PCA paper: y = b + V·z, with b and V summing to zero."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from q2_mvae.core.engine.blocks import Block, Blocks, product
from q2_mvae.core.engine.compute import to_array
from q2_mvae.core.engine.network import Dense, Network
from q2_mvae.core.engine.operators import Subspace
from q2_mvae.core.engine.settling import settle
from q2_mvae.core.methods.job import Draft, Job, Placement, Samples
from q2_mvae.core.methods.point_estimates import clr, point_parameters
from q2_mvae.core.model import Parameters

from .losses import Loss, Target

_EXACT = 1e-11  # the loss errs by the square of the axes' error
# Once an epoch gains under this share, the two sides creep along a valley, and momentum helps.
_GLIDING, _MOMENTUM = 0.02, 0.65
_DAMPING = 1e-6  # the share of a Hessian's diagonal that float32 sums cannot resolve


def fit_by_svd(job: Job) -> Draft:
    """clr-PCA by subspace iteration in float64, until it agrees with an exact SVD."""
    assert job.rank
    logs, monitor, table = job.log_table, job.monitor, job.table
    subspace = Subspace(logs, job.rank, job.generator, clr=True, dtype=torch.float64)
    intercept = _centred(logs.feature_means().double())
    squares = table.by_sample.join(lambda block: (clr(block).double() - intercept).square().sum(1))
    while not monitor.exhausted and not monitor.is_settled(_EXACT):
        monitor.record(float(table.mean(squares) - subspace.improve().loadings.square().sum()))
    factors = subspace.factors.float()
    weight = torch.linalg.pinv(subspace.loadings, rtol=1e-6).T
    encoder = Network([Dense(weight, -intercept @ weight)], job.method.activation)
    parameters = point_parameters(job, intercept, subspace.loadings, factors, encoder)
    return Draft(parameters, to_array(factors), converged=monitor.is_settled(_EXACT))


def place_linear(parameters: Parameters, samples: Samples, loss_name: str) -> Placement:
    """Solve for each sample's z, which is a convex problem."""
    tensor = samples.table.compute.tensor
    solver = SampleSolver(Loss(loss_name, parameters.tether), tensor(parameters.coefficients))

    def step(blocks: Blocks, factors: Tensor, _: Tensor) -> tuple[Tensor, ...]:
        return (blocks.join(lambda block: solver.step(block, factors[block.rows])[0]),)

    settled = settle(
        samples.table, samples.guessed_factors, tensor(parameters.scales), step, samples.tolerance
    )
    return Placement(to_array(settled.values), settled.at_rest.cpu().numpy())


class SampleSolver:
    """Newton steps on z, for features whose coefficients (b, V) are fixed."""

    def __init__(self, loss: Loss, coefficients: Tensor) -> None:
        self.loss = loss
        self._coefficients = coefficients.T.contiguous()
        self._loadings = self._coefficients[1:]
        self._pairs = _pair_products(self._loadings)

    def step(self, block: Block, factors: Tensor) -> tuple[Tensor, Tensor, Target]:
        """The change in z, with the new y - c and the block's c."""
        target = Target(clr(block))
        r = (pad(factors, (1, 0), value=1) @ self._coefficients).sub_(target.c)
        _, slope, weight = self.loss(r, target)
        inverse = _inverse(_unpack(product(weight, self._pairs), len(self._loadings)))
        change = _apply(inverse, product(slope, self._loadings)).float()
        moved = torch.mm(change, self._loadings, out=weight)
        length = self.safe_length(torch.abs(moved, out=slope).amax(1, keepdim=True))
        return change * length, r.addcmul_(moved, length), target

    def safe_length(self, reach: Tensor) -> Tensor:
        """The share of a Newton step, moving y by up to `reach`, that must lower a sum of exps."""
        reach = reach.clamp(min=1e-6)
        return torch.ones_like(reach) if self.loss.is_quadratic else reach.log1p() / reach


def fit_linear(job: Job, loss_name: str, tether: float) -> Draft:
    """Newton steps on the samples and the features in turn."""
    table, monitor, objective = job.table, job.monitor, Loss(loss_name, tether)
    coefficients, factors = _start(job)
    anchor, anchor_weight = coefficients.double(), _anchor_weight(job, objective, coefficients)
    step = torch.zeros_like(coefficients)
    while not monitor.exhausted and not monitor.is_settled():
        solver = SampleSolver(objective, coefficients)
        factors, loss, gradient, hessian = _step_samples(job, solver, factors)
        pull = anchor_weight * (anchor - coefficients)
        monitor.record(float(loss + (pull * (anchor - coefficients)).sum() / 2) / table.n_samples)
        inverse = _inverse(hessian + anchor_weight.diag_embed())
        change = _step_features(job, solver, factors, gradient + pull, inverse)
        gliding = 0 < monitor.gain() < _GLIDING
        step = monitor.damping() * (change + _MOMENTUM * gliding * step)
        coefficients = _centred(coefficients + step)
    parameters = point_parameters(job, coefficients[:, 0], coefficients[:, 1:], factors)
    parameters = replace(parameters, tether=tether)
    return Draft(parameters, to_array(factors), monitor.is_settled(), np.zeros(parameters.rank))


def _step_samples(job: Job, solver: SampleSolver, factors: Tensor) -> tuple[Tensor, ...]:
    """Move each sample, then sum the loss and the features' gradients and Hessians."""

    def work(block: Block) -> tuple[Tensor, ...]:
        change, r, target = solver.step(block, factors[block.rows])
        loss, slope, weight = solver.loss(r, target)
        design = pad(factors[block.rows] + change, (1, 0), value=1).T
        return (
            design[1:].T,
            loss.double().sum(),
            torch.cat([design @ slope, _pair_products(design) @ weight]),
        )

    parts = job.table.by_sample.each(work)
    first, loss, sums = next(parts)
    moved = [first]
    for block_factors, block_loss, block_sums in parts:
        moved.append(block_factors)
        loss, sums = loss + block_loss, sums.add_(block_sums)
    size = 1 + factors.shape[1]
    return torch.cat(moved), loss, sums[:size].T, _unpack(sums[size:].T, size)


def _step_features(
    job: Job, solver: SampleSolver, factors: Tensor, gradient: Tensor, inverse: Tensor
) -> Tensor:
    """Newton steps that sum to zero over the features, each shortened to a safe length."""

    def balanced(inverse: Tensor) -> Tensor:
        multiplier = torch.linalg.solve(inverse.sum(0), _apply(inverse, gradient).sum(0))
        return _apply(inverse, gradient - multiplier).float()

    full, design = balanced(inverse).T, pad(factors, (1, 0), value=1)
    reach = torch.zeros_like(full[0])
    for part in job.table.by_sample.each(lambda block: (design[block.rows] @ full).abs_().amax(0)):
        reach = torch.maximum(reach, part)
    return balanced(inverse * solver.safe_length(reach)[:, None, None])


def _start(job: Job) -> tuple[Tensor, Tensor]:
    """clr-PCA, or a pretrained model with any new axes taken from clr-PCA."""
    assert job.rank
    logs = job.log_table
    rank = min(job.rank, job.table.n_samples - 1)
    subspace = Subspace(logs, rank, job.generator, clr=True).improve(3)
    if not job.pretrained:
        intercept = _centred(logs.feature_means())[:, None]
        return torch.cat([intercept, subspace.loadings], 1), subspace.factors
    old = _centred(job.compute.tensor(job.pretrained.parameters.coefficients))
    inverse = torch.linalg.pinv(old[:, 1:], rtol=1e-4).T
    unexplained = subspace.loadings - old[:, 1:] @ (inverse.T @ subspace.loadings)
    left, scales, _ = torch.linalg.svd(unexplained, full_matrices=False)
    coefficients = torch.cat([old, (left * scales)[:, : job.rank + 1 - old.shape[1]]], 1)
    inverse = torch.linalg.pinv(coefficients[:, 1:], rtol=1e-4).T
    return coefficients, logs.times(inverse) - old[:, 0] @ inverse


def _anchor_weight(job: Job, loss: Loss, coefficients: Tensor) -> Tensor:
    """The curvature that the pretraining samples would add, were they still here."""
    weight = torch.zeros_like(coefficients, dtype=torch.float64)
    if job.pretrained:
        known = job.compute.tensor(job.pretrained.known)
        centre = coefficients[:, :1].T
        per_sample = loss(0 * centre, Target(centre)).weight.T
        weight[:, : known.shape[1]] = job.pretrained.n_samples * per_sample * known
    return weight


def _centred(columns: Tensor) -> Tensor:
    return columns - columns.mean(0)


def _pair_products(rows: Tensor) -> Tensor:
    first, second = torch.triu_indices(len(rows), len(rows), device=rows.device)
    return rows[first] * rows[second]


def _unpack(triangles: Tensor, size: int) -> Tensor:
    first, second = torch.triu_indices(size, size, device=triangles.device)
    matrices = triangles.new_empty(len(triangles), size, size, dtype=torch.float64)
    matrices[:, first, second] = matrices[:, second, first] = triangles.double()
    return matrices


def _inverse(hessians: Tensor) -> Tensor:
    diagonal = hessians.diagonal(dim1=1, dim2=2)
    damping = _DAMPING * (diagonal + 1e-3 * diagonal.amax(1, keepdim=True)) + 1e-12
    inverse: Tensor = torch.linalg.inv_ex(hessians + damping.diag_embed())[0]
    return inverse


def _apply(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices * vectors[:, None]).sum(2)
