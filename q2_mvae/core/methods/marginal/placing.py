"""Place samples at their posterior modes, with a finished model's features held fixed."""

from dataclasses import replace

import torch
from torch import Tensor

from q2_mvae.core.engine.blocks import Blocks
from q2_mvae.core.engine.compute import to_array
from q2_mvae.core.engine.settling import settle
from q2_mvae.core.methods.job import Placement, Samples
from q2_mvae.core.model import Parameters

from .entries import Entries
from .newton import newton_step
from .posterior import posterior_of

_LEAST_CG_STEPS = 3
_AXES_PER_CG_STEP = 20  # at high rank, a few more of them save whole Newton steps


def place_at_mode(parameters: Parameters, samples: Samples, cg_steps: int = 0) -> Placement:
    cg_steps = cg_steps or _LEAST_CG_STEPS + parameters.rank // _AXES_PER_CG_STEP
    table, posterior = samples.table, posterior_of(parameters, samples)
    entries, prior = Entries(posterior.noise.values, table.compute), posterior.sample_prior()
    regression = posterior.for_samples()
    scales = table.compute.tensor(parameters.scales)
    # A change in the offset matters only through the smaller change in z that follows it.
    scales = torch.cat([scales[:1] / 10, scales])

    def step(blocks: Blocks, values: Tensor, rows: Tensor) -> tuple[Tensor, ...]:
        own = replace(regression, coefficients=values, offsets=regression.offsets[rows])
        result = newton_step(blocks, entries, own, prior, cg_steps)
        return result.change, result.variance

    values, at_rest, (variances,) = settle(
        table, posterior.samples.mean, scales, step, samples.tolerance
    )
    return Placement(
        factors=to_array(values[:, 1:]),
        settled=at_rest.cpu().numpy(),
        variances=to_array(variances[:, 1:]),
        offsets=to_array(values[:, 0]),
    )
