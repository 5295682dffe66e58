"""The paper's Algorithm 1, made well posed: η's step sees the Gaussian, and z is whitened."""

import numpy as np
import torch
from torch import Tensor

from q2_mvae.core.engine.blocks import Block, product
from q2_mvae.core.engine.compute import to_array
from q2_mvae.core.engine.minibatch import with_gradient
from q2_mvae.core.methods.job import Draft, Job
from q2_mvae.core.methods.point_estimates import point_parameters

from .training import BASES, LEAST_NOISE, Vae, expected_counts, train_vae

_ETA_STEP = 0.3  # of a Newton step. Whole steps let η join the fit, and σ² fall to zero.
_PACE = 0.1  # the start is already near this objective's optimum


def fit_analytic(job: Job) -> Draft:
    basis, reads, compute = BASES[job.settings.basis], job.table.reads[:, None], job.compute
    dimensions = job.table.n_features - basis.constraints

    @torch.no_grad()
    def stepped_eta(vae: Vae, block: Block, factors: Tensor, rows: Tensor) -> Tensor:
        eta, slope = (compute.scratch(name, block.height, block.width) for name in ("eta", "slope"))
        eta.zero_().view(-1).scatter_(0, block.flat_indices, block.values.log1p())
        eta.sub_(basis.origin(eta.T)[:, None])
        expected = expected_counts(eta, reads[rows], compute)
        torch.addmm(vae.intercept, factors, vae.loadings.T, out=slope).sub_(eta).div_(vae.noise)
        slope.sub_(expected).view(-1).index_add_(0, block.flat_indices, block.values)
        curvature = expected.add_(1 / vae.noise)
        curvature.view(-1).index_add_(0, block.flat_indices, block.values)
        eta.addcdiv_(slope, curvature, value=_ETA_STEP)
        return eta.sub_(basis.origin(eta.T)[:, None])

    def loss(vae: Vae, block: Block, factors: Tensor, rows: Tensor) -> Tensor:
        eta = stepped_eta(vae, block, factors, rows)
        return gaussian_loss(eta, vae, factors, dimensions) + factors.square().sum() / 2

    vae, encoder, factors, converged = train_vae(job, loss, _PACE)
    parameters = point_parameters(
        job, vae.intercept, vae.loadings, factors, encoder, noise=float(vae.noise)
    )
    return Draft(parameters, to_array(factors), converged, spread=np.zeros(parameters.rank))


def gaussian_loss(eta: Tensor, vae: Vae, factors: Tensor, dimensions: int) -> Tensor:
    """-log N(η | Wz + μ, WDWᵀ + σ²I), shifted so as to stay positive. It overwrites η.

    By the Woodbury identity, its quadratic form is the least |η - μ - W(z + √D·y)|²/σ² + |y|².
    The gradient may take that y as fixed, so only one block-sized array is differentiated.
    """
    sds, gram = vae.spread.sqrt(), vae.loadings.T @ vae.loadings
    identity = torch.eye(len(sds), device=sds.device, dtype=torch.float64)
    root = torch.linalg.cholesky_ex((sds[:, None] * gram * sds / vae.noise).double() + identity)[0]
    with torch.no_grad():
        along = product(eta, vae.loadings.T) - vae.intercept @ vae.loadings - factors @ gram
        y = torch.cholesky_solve((along * sds / vae.noise).T.double(), root).T.to(sds.dtype)
    fit = torch.addmm(vae.intercept, factors + sds * y, vae.loadings.T)
    excess = torch.sub(fit.detach(), eta, out=eta)
    misfit = with_gradient(excess.view(-1) @ excess.view(-1) / 2, fit, excess)
    log_volume = dimensions * (vae.noise / LEAST_NOISE).log() + 2 * root.diagonal().log().sum()
    loss: Tensor = misfit / vae.noise + (y.square().sum() + len(eta) * log_volume) / 2
    return loss
