"""Turn any method's fit to the axes that users see, without changing what it predicts."""

from dataclasses import replace

import numpy as np
import torch

from .engine.blocks import BlockedTable
from .engine.compute import to_array
from .engine.operators import principal
from .methods.job import Draft


def whitened(draft: Draft, table: BlockedTable) -> Draft:
    """With z of unit variance, if the method has not seen to that."""
    if draft.spread is None:
        return draft
    factors = table.compute.tensor(draft.factors)
    centred = factors - table.mean(factors)
    moment = table.moment(centred, centred) + table.compute.tensor(draft.spread).diag()
    variances, vectors = map(to_array, principal(moment))
    sds = np.sqrt(np.maximum(variances, 1e-10 * variances[0] + 1e-20))  # an axis may be empty
    parameters = draft.parameters.transformed(vectors / sds, (vectors * sds).T)
    return replace(draft, parameters=parameters, factors=draft.factors @ vectors / sds, spread=None)


def on_principal_axes(draft: Draft) -> Draft:
    """With loadings that are centred, orthogonal and in falling order of size.

    Each axis points towards its longer tail of loadings, which seldom changes with the samples.
    Factoring out a column of ones first keeps even an empty axis orthonormal and summing to zero.
    """
    parameters = draft.parameters
    loadings = torch.from_numpy(parameters.loadings)
    basis, triangle = torch.linalg.qr(torch.cat([torch.ones_like(loadings[:, :1]), loadings], 1))
    left, scales, right = torch.linalg.svd(triangle[1:, 1:])
    axes = basis[:, 1:] @ left
    signs = torch.where(axes.pow(3).sum(0) < 0, -1.0, 1.0)
    turn = to_array(right.T * signs)
    turned = replace(
        parameters.transformed(turn, turn.T),
        intercept=parameters.intercept - parameters.intercept.mean(),
        axes=to_array(axes * signs),
        scales=to_array(scales),
        effects=parameters.effects - parameters.effects.mean(0),
    )
    return replace(draft, parameters=turned, factors=draft.factors @ turn)
