"""The reparameterised ELBO, with a multinomial. As in the authors' code, η has no noise."""

from dataclasses import replace

import torch
from torch import Tensor

from q2_mvae.core.engine.blocks import Block
from q2_mvae.core.engine.compute import Compute, to_array
from q2_mvae.core.engine.minibatch import with_gradient
from q2_mvae.core.methods.job import Draft, Job, Placement, Samples
from q2_mvae.core.methods.marginal.placing import place_at_mode
from q2_mvae.core.methods.point_estimates import point_parameters
from q2_mvae.core.model import Parameters

from .training import Vae, expected_counts, train_vae

_CG_STEPS = 12  # without σ², a few abundant features dominate a sample's curvature


def fit_stochastic(job: Job) -> Draft:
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

    vae, encoder, factors, converged = train_vae(job, loss, pace=1, each_epoch=redraw)
    parameters = point_parameters(job, vae.intercept, vae.loadings, factors, encoder)
    return Draft(parameters, to_array(factors), converged, spread=to_array(vae.spread))


def multinomial_loss(logits: Tensor, block: Block, reads: Tensor, compute: Compute) -> Tensor:
    """The negative log likelihood, above that of a perfect fit."""
    expected = expected_counts(logits.detach(), reads, compute).view(-1)
    at_counts = expected.index_select(0, block.flat_indices).clamp_(min=1e-20)
    loss = (block.values * (block.values / at_counts).log()).sum()
    gradient = expected.scatter_(0, block.flat_indices, at_counts - block.values)
    return with_gradient(loss, logits, gradient)


def place_by_multinomial(parameters: Parameters, samples: Samples) -> Placement:
    """The encoder learns a small table by heart, so each sample steps to its posterior mode.

    The plain multinomial is the default model in the limit σ² → 0.
    """
    noiseless = replace(parameters, noise=0 * parameters.noise, variances=0 * parameters.variances)
    placed = place_at_mode(noiseless, samples, cg_steps=_CG_STEPS)
    return Placement(placed.factors, placed.settled)
