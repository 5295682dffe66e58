"""Each sample's fitted composition."""

import numpy as np
import torch
from torch import Tensor

from q2_mvae.core.engine.blocks import Block, Blocks
from q2_mvae.core.engine.compute import Compute
from q2_mvae.core.methods.marginal.entries import Entries
from q2_mvae.core.projection import Projection

_OFFSET_STEPS = 12
_LEAST_SHARE = 1e-30


def denoise(projection: Projection, compute: Compute, residuals: bool) -> np.ndarray:
    """Samples x features, with no zeros. `residuals` needs a model of counts."""
    decoder = projection.decoder(compute)
    entries = Entries(compute.tensor(projection.model.parameters.noise), compute)
    shares = np.empty(projection.table.counts.shape)

    def fill(block: Block) -> None:
        logits = decoder(block.rows)
        parts = _posterior_rates(entries, block, logits) if residuals else logits.softmax(1)
        parts = parts.double().clamp(min=_LEAST_SHARE)
        shares[block.rows] = (parts / parts.sum(1, keepdim=True)).cpu().numpy()

    list(Blocks(projection.table.counts, compute).each(fill))
    return shares


def _posterior_rates(entries: Entries, block: Block, logits: Tensor) -> Tensor:
    """Each entry's λ, at the depth offset that makes a sample's rates add up to its reads."""
    counts = block.dense()
    offset = counts.sum(1, keepdim=True).log() - logits.logsumexp(1, keepdim=True)
    for _ in range(_OFFSET_STEPS):
        slope, weight, _sums = entries(logits + offset, block)
        offset += (slope.sum(1, keepdim=True) / weight.sum(1, keepdim=True)).clamp(-3, 3)
    slope, weight, _sums = entries(logits + offset, block)
    return torch.maximum(counts - slope, weight)  # x - g cancels where λ is tiny, but then w ≈ λ
