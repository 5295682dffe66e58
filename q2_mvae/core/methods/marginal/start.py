"""Where a `marginal` fit starts, and where new axes do."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from q2_mvae.core.engine.blocks import Block
from q2_mvae.core.engine.network import Network
from q2_mvae.core.engine.operators import Operator, Subspace, scaled_logs
from q2_mvae.core.methods.encoder import ridge_regression
from q2_mvae.core.methods.job import Draft, Job, Samples
from q2_mvae.core.methods.pretraining import widened
from q2_mvae.core.model import Layer, Parameters

from .entries import Entries
from .newton import Gaussian, newton_step
from .noise import Noise
from .pilot import Pilot
from .posterior import Posterior, posterior_of

_START_DEPTH = 100  # nearly every sample has more reads, so depth stays out of the start
_START_ITERATIONS = 6  # enough that the seed seldom decides which optimum is found
_STEPS_AFTER_PILOT = 1
START_VARIANCE = 0.1  # of θ along the axes. Small, so that the first steps cannot overshoot.


class Piloted(NamedTuple):
    posterior: Posterior
    prior_variance: Tensor


def fresh_start(job: Job, rank: int) -> Posterior:
    """The leading directions of log(1 + counts at a common, low depth). Zeros stay zero."""
    table = job.table
    to_common = table.mean(table.reads.log()).exp().clamp(max=_START_DEPTH) / table.reads
    logged = scaled_logs(table, to_common)
    subspace = Subspace(logged, rank, job.generator, clr=False).improve(_START_ITERATIONS)
    spread = (subspace.loadings**2).sum(1).mean().clamp(min=1e-8)
    loadings = subspace.loadings * (START_VARIANCE / spread).sqrt()
    intercept = logged.feature_means().expm1().clamp(min=1e-9).log()[:, None]
    samples = torch.cat([intercept.mean() - to_common.log()[:, None], subspace.factors], 1)
    features = torch.cat([intercept - intercept.mean(), loadings], 1)
    features = pad(features, (0, job.covariates.shape[1]))
    return Posterior(
        Gaussian(samples, 0 * samples),
        Gaussian(features, 0 * features),
        job.covariates,
        Noise(torch.zeros_like(features[:, 0]), anchor=torch.zeros_like(features[:, 0])),  # σ² = 1
    )


def start_from(job: Job, parameters: Parameters, known: np.ndarray, steps: int) -> Posterior:
    """Place the samples by a model, and give each feature that it lacks its mean abundance."""
    table = job.table
    encoder = Network.load(parameters.encoder, job.method.activation, job.compute)
    samples = Samples(table, job.covariates, encoder.of_table(job.log_table))
    posterior = posterior_of(parameters, samples)
    exposure = table.compute.total(posterior.samples.mean[:, 0].double().exp().sum())
    intercepts = posterior.features.mean[:, 0]
    abundance = (table.by_feature.sums() / exposure).log().float() - posterior.noise.values / 2
    intercepts.copy_(torch.where(table.compute.tensor(known, torch.bool), intercepts, abundance))
    entries = Entries(posterior.noise.values, table.compute)
    for _ in range(steps):
        step = newton_step(
            table.by_sample, entries, posterior.for_samples(), posterior.sample_prior()
        )
        posterior.samples = step.taken_from(posterior.samples)
    return posterior


def piloted_start(job: Job, pilot: Pilot, draft: Draft) -> Piloted:
    d, small = job.table.n_features, draft.parameters
    weight, bias = ridge_regression(pilot.job, job.compute.tensor(draft.factors))
    widen = partial(widened, pilot.features, d)
    parameters = Parameters(
        widen(small.intercept, small.intercept.min()),
        widen(small.axes),
        small.scales,
        widen(small.effects),
        widen(small.variances),
        widen(small.noise, float(np.median(small.noise))),
        [Layer(widen(weight), bias)],
    )
    posterior = start_from(
        job, parameters, np.isin(np.arange(d), pilot.features), _STEPS_AFTER_PILOT
    )
    posterior.noise.anchor = 0 * posterior.noise.anchor
    return Piloted(posterior, job.compute.tensor(draft.priors))


def unexplained_factors(job: Job, posterior: Posterior, count: int) -> Tensor:
    """The samples' places along the leading directions of the slopes g, which are residuals."""
    in_columns, in_rows = (
        Entries(posterior.noise.values, job.compute, way) for way in (False, True)
    )
    for_samples, for_features = posterior.for_samples(), posterior.for_features()

    def by_sample(block: Block, matrix: Tensor) -> Tensor:
        return in_columns(for_samples.theta(block, job.compute), block).slope @ matrix

    def by_feature(block: Block, matrix: Tensor) -> Tensor:
        return in_rows(for_features.theta(block, job.compute), block).slope @ matrix

    slopes = Operator(job.table, by_sample, by_feature)
    return Subspace(slopes, count, job.generator, clr=False).improve(2).factors
