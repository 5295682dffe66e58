"""The VAE paper's two objectives. Priors on the parameters are flat."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .blocks import Block, product
from .compute import Compute
from .job import Draft, Job
from .minibatch import Schedule, Trainable, train, with_gradient
from .model import Layer
from .network import deepen, encode, fold_centring, forward, rate_share, to_layers, to_tensors
from .operators import Subspace
from .pointwise import point_draft

_DECODER_RATE = 0.1
_ENCODER_RATE = 0.2  # relative to the size of its first weights
_HIDDEN_RATE = 0.005
_FINE_TUNING_SHARE = 0.1
_SCHEDULE = Schedule(0.03, 40, (1.0, 0.2, 0.02))
_DAMPED_DIRECTIONS = 20  # beyond the rank
_ETA_STEP = 0.3  # of a Newton step. Whole steps let η join the fit, and σ² fall to zero.
_LEAST_NOISE = 1e-4


class _Basis(NamedTuple):
    """Both act on the first axis, which runs over the features."""

    origin: Callable[[Tensor], Tensor]  # what the log-ratios are taken against
    for_encoder: Callable[[Tensor], Tensor]  # makes the first weights see only those log-ratios


# Isotropic noise makes every orthonormal basis the same, so ILR needs only centring, and no tree.
_BASES = {
    "ilr": _Basis(lambda w: w.mean(0), lambda w: w - w.mean(0)),
    "alr": _Basis(lambda w: w[-1].clone(), lambda w: torch.cat([w[:-1], -w[:-1].sum(0)[None]])),
    "log": _Basis(lambda w: 0 * w[0], lambda w: w),
}


class Vae(NamedTuple):
    intercept: Tensor
    loadings: Tensor
    spread: Tensor  # D
    noise: Tensor
    encoder: Sequence[Tensor]

    @classmethod
    def of(cls, weights: Sequence[Tensor]) -> "Vae":
        intercept, loadings, spread, noise, *encoder = weights
        return cls(intercept, loadings, spread, noise, encoder)


# The loss summed over a block, from the model, the block, its z and its rows in the table.
_Loss = Callable[[Vae, Block, Tensor, Tensor], Tensor]


def fit_stochastic(job: Job) -> Draft:
    """The reparameterised ELBO. As in the authors' code, η has no noise."""
    assert job.rank
    draws = job.compute.normal(job.generator, job.table.n_samples, job.rank)
    reads = job.table.reads[:, None]

    def redraw() -> None:
        draws.copy_(job.compute.normal(job.generator, *draws.shape))

    def loss(vae: Vae, block: Block, factors: Tensor, rows: Tensor) -> Tensor:
        drawn = factors + draws[rows] * vae.spread.sqrt()
        logits = torch.addmm(vae.intercept, drawn, vae.loadings.T)
        prior = (factors**2 + vae.spread - vae.spread.log() - 1).sum() / 2
        return prior + multinomial_loss(logits, block, reads[rows], job.compute)

    vae, encoder, factors = _train(job, loss, 1, redraw)
    return point_draft(job, vae.intercept, vae.loadings, factors, encoder, spread=vae.spread)


def multinomial_loss(logits: Tensor, block: Block, reads: Tensor, compute: Compute) -> Tensor:
    """The negative log likelihood, above that of a perfect fit."""
    expected = _expected(logits.detach(), reads, compute).view(-1)
    held = expected.index_select(0, block.positions).clamp_(min=1e-20)
    loss = (block.values * (block.values / held).log()).sum()
    return with_gradient(loss, logits, expected.scatter_(0, block.positions, held - block.values))


def _expected(logits: Tensor, reads: Tensor, compute: Compute) -> Tensor:
    return torch.softmax(logits, 1, out=compute.scratch("expected", *logits.shape)).mul_(reads)


def fit_analytic(job: Job) -> Draft:
    """The paper's Algorithm 1, made well posed: η's step sees the Gaussian, and z is whitened."""
    origin = _BASES[job.settings.basis].origin
    dimensions = job.table.n_features - (job.settings.basis != "log")
    reads, compute = job.table.reads[:, None], job.compute

    @torch.no_grad()
    def stepped_eta(vae: Vae, block: Block, factors: Tensor, rows: Tensor) -> Tensor:
        eta, slope = (compute.scratch(name, block.height, block.width) for name in ("eta", "slope"))
        eta.zero_().view(-1).scatter_(0, block.positions, block.values.log1p())
        eta.sub_(origin(eta.T)[:, None])
        expected = _expected(eta, reads[rows], compute)
        torch.addmm(vae.intercept, factors, vae.loadings.T, out=slope).sub_(eta).div_(vae.noise)
        slope.sub_(expected).view(-1).index_add_(0, block.positions, block.values)
        curvature = expected.add_(1 / vae.noise)
        curvature.view(-1).index_add_(0, block.positions, block.values)
        eta.addcdiv_(slope, curvature, value=_ETA_STEP)
        return eta.sub_(origin(eta.T)[:, None])

    def loss(vae: Vae, block: Block, factors: Tensor, rows: Tensor) -> Tensor:
        eta = stepped_eta(vae, block, factors, rows)
        return gaussian_loss(eta, vae, factors, dimensions) + factors.square().sum() / 2

    vae, encoder, factors = _train(job, loss, 0.1, lambda: None)
    noise = float(vae.noise)
    return point_draft(job, vae.intercept, vae.loadings, factors, encoder, spread=0, noise=noise)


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
    log_volume = dimensions * (vae.noise / _LEAST_NOISE).log() + 2 * root.diagonal().log().sum()
    loss: Tensor = misfit / vae.noise + (y.square().sum() + len(eta) * log_volume) / 2
    return loss


def _train(
    job: Job, loss: _Loss, pace: float, each_epoch: Callable[[], None]
) -> tuple[Vae, list[Layer], Tensor]:
    assert job.rank
    logs, settings = job.log_table, job.settings
    origin, for_encoder = _BASES[settings.basis]
    centre = logs.feature_means()
    rank, clr = job.rank + _DAMPED_DIRECTIONS, settings.basis != "log"
    leading = Subspace(logs, rank, job.generator, clr=clr).improve(4).loadings
    start = _start(job, centre, leading[:, : job.rank])

    # The input's leading directions would set a learning rate too low for the rest. Damp them.
    sizes = leading.norm(dim=0) + 1e-6
    directions = leading / sizes
    damped = directions * (1 - sizes[-1] / sizes)

    def assemble(tensors: Sequence[Tensor]) -> list[Tensor]:
        intercept, loadings, log_spread, log_noise, first, *rest = tensors
        first = first - damped @ (directions.T @ (first - start[4]))
        variances = log_spread.exp(), log_noise.exp() + _LEAST_NOISE
        loadings, first = map(_by_column, (loadings - origin(loadings), for_encoder(first)))
        return [intercept - origin(intercept), loadings, *variances, first, *rest]

    def block_loss(weights: Sequence[Tensor], block: Block, rows: Tensor) -> Tensor:
        vae, logged = Vae.of(weights), block.dense(block.values.log1p())
        return loss(vae, block, forward(logged.sub_(centre), vae.encoder, settings), rows)

    pace *= _FINE_TUNING_SHARE if job.pretrained else 1
    hidden_rate = pace * rate_share(job.rank) * _HIDDEN_RATE
    pace *= math.sqrt(rate_share(job.rank))
    rates = [pace * _DECODER_RATE] * 2 + [_DECODER_RATE] * 2
    rates += [pace * _ENCODER_RATE * float(start[4].std())] + [hidden_rate] * (len(start) - 5)
    feature_axes = [0, 0, None, None, 0] + [None] * (len(start) - 5)
    trainables = [*map(Trainable, start, rates, feature_axes)]
    vae = Vae.of(train(trainables, assemble, block_loss, job, _SCHEDULE, each_epoch))
    encoder = fold_centring(vae.encoder, centre)
    return vae, encoder, encode(logs, encoder, settings)


def _by_column(weights: Tensor) -> Tensor:
    """Laid out so that autograd takes their gradient in the order that suits `blocks.product`."""
    return weights.T.contiguous().T


def _start(job: Job, centre: Tensor, loadings: Tensor) -> list[Tensor]:
    """The leading directions of the logged table, or a pretrained model."""
    compute, log_noise = job.compute, torch.zeros_like(centre[0])
    if job.pretrained:
        old = job.pretrained.parameters
        intercept, loadings = map(compute.tensor, (old.intercept, old.loadings))
        encoder, log_noise = to_tensors(old.encoder, compute), log_noise + math.log(old.noise)
        encoder[1] += centre @ encoder[0]
    else:
        weight = loadings / ((loadings**2).sum(0) + 1e-3)
        linear = to_layers([weight, torch.zeros_like(weight[0])])[0]
        intercept, encoder = centre, to_tensors(deepen(linear, job.settings.encoder_depth), compute)
    return [intercept, loadings, torch.full_like(loadings[0], -3), log_noise, *encoder]
