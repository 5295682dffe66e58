"""Place samples at their posterior modes, with a finished model's features held fixed."""

from dataclasses import replace

import torch
from torch import Tensor

from q2_mvae.core.engine.blocks import Blocks
from q2_mvae.core.engine.compute import to_array
from q2_mvae.core.engine.settling import settle
from q2_mvae.core.methods.job import Placement, Samples
from q2_mvae.core.model import Parameters

from .entries import EntryBound
from .newton import newton_step
from .posterior import posterior_of

_CG_STEPS = 3


def place_at_mode(
    parameters: Parameters, samples: Samples, refine: bool = True, cg_steps: int = _CG_STEPS
) -> Placement:
    table = samples.table
    posterior = posterior_of(parameters, samples)
    entries, prior = EntryBound(parameters.noise, table.compute), posterior.sample_prior()
    regression = posterior.for_samples()
    scales = table.compute.tensor(parameters.scales)
    # A change in the offset matters through the change in z that follows it.
    scales = torch.cat([scales[:1] / 10, scales])
    if not refine:  # only the offsets move, so that the residuals mean the same
        prior = prior._replace(mean=regression.coefficients)
        prior.variance[1:] = 1e-12

    def step(blocks: Blocks, values: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
        own = replace(regression, coefficients=values, offsets=regression.offsets[rows])
        own_prior = prior if refine else prior._replace(mean=prior.mean[rows])
        result = newton_step(blocks, entries, own, own_prior, cg_steps)
        return result.change, result.variance, result.squared_slopes / result.total_weight

    values, at_rest, (variances, residuals) = settle(table, posterior.samples.mean, scales, step)
    return Placement(
        to_array(values[:, 1:]),
        at_rest.cpu().numpy(),
        to_array(variances[:, 1:]) if refine else None,
        to_array(residuals),
    )
