"""Each sample's fitted composition."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from q2_mvae.core.data.covariates import removable_part
from q2_mvae.core.engine.blocks import Block
from q2_mvae.core.engine.compute import Compute
from q2_mvae.core.projection import Projection

from .rates import Rates

_LEAST_SHARE = 1e-30


def denoise(
    placed: Projection, compute: Compute, residuals: bool, remove: Sequence[str] = ()
) -> np.ndarray:
    """Samples x features, with no zeros. `remove` names covariates whose effects are taken out."""
    rates, shares = Rates(placed, compute), np.empty(placed.table.counts.shape)
    unwanted = compute.tensor(removable_part(placed.model.covariates, placed.covariates, remove))
    effects = compute.tensor(placed.model.parameters.effects.T)

    def fill(block: Block) -> None:
        logs = log_rates(rates, block, residuals) - unwanted[block.rows] @ effects
        parts = logs.softmax(1).double().clamp_(min=_LEAST_SHARE)
        shares[block.rows] = (parts / parts.sum(1, keepdim=True)).cpu().numpy()

    list(rates.blocks.each(fill))
    return shares


def log_rates(rates: Rates, block: Block, residuals: bool) -> Tensor:
    """The logs of the fitted parts, up to a constant for each sample."""
    return (
        rates.posterior(block).mean(block.dense()).log_()
        if residuals
        else rates.decoder(block.rows)
    )
