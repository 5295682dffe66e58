"""Each feature's abundance in each cell, as a number that least squares can be trusted with.

There are two kinds. The model's suits features that vary smoothly. The observed shares suit
patchy ones, which are absent from many samples for reasons of their own.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from q2_mvae.core.analysis.contrast import Contrast
from q2_mvae.core.engine.blocks import Block, Blocks
from q2_mvae.core.engine.compute import Compute, to_array
from q2_mvae.core.methods.marginal.entries import Entries
from q2_mvae.core.projection import Projection

from .reference import Reference

_CAP = 0.97  # the quantile above which shares are cut off, so that no outlier decides
_STEP = 0.1  # of a large count. The step of one read would be lost in rounding.
_LEAST_GAIN = 1e-3
_RIDGE = 0.4  # keeps the blend from leaning on a small difference between the two scores


class Scores(NamedTuple):
    """`gains` say how far the mean of each column of `values` rises with its log abundance.

    If counts are Poisson, whatever their rates, that is the mean of x·(f(x) - f(x - 1)).
    """

    values: np.ndarray  # cells x features
    gains: np.ndarray

    @property
    def log_ratios(self) -> np.ndarray:
        return np.asarray(self.values / self.gains.clip(min=_LEAST_GAIN))


def mean_of(copies: list[Scores]) -> Scores:
    values, gains = zip(*copies, strict=True)
    return Scores(np.mean(values, axis=0), np.mean(gains, axis=0))


def model_scores(
    placed: Projection,
    features: np.ndarray,
    contrast: Contrast,
    reference: Reference,
    compute: Compute,
) -> Scores:
    """The fitted log-ratio plus the slope of the likelihood, as in a step of Fisher scoring."""
    parameters, placement = placed.model.parameters, placed.placement
    loadings = parameters.loadings[features]
    entries = Entries(compute.tensor(parameters.noise[features]), compute, by_feature=True)
    intercepts, axes = compute.tensor(parameters.intercept[features]), compute.tensor(loadings)
    factors, offsets = compute.tensor(placement.factors.T), compute.tensor(placement.offsets)
    weights = compute.tensor(contrast.pooling.mean(0)).ravel()

    def of_block(block: Block) -> tuple[Tensor, Tensor]:
        theta = intercepts[block.rows, None] + axes[block.rows] @ factors + offsets
        steps = (_STEP * block.values).clamp(min=1).minimum(block.values)
        fewer = entries(theta.clone(), replace(block, values=block.values - steps)).slope.clone()
        slope, weight, _ = entries(theta, block)
        information = (weight @ weights).clamp(min=1e-6)
        gains = ((slope - fewer) * block.dense(block.values / steps)) @ weights
        return slope / information[:, None], gains / information

    by_feature = placed.table.counts[:, features].T.tocsr()
    residuals, gains = map(to_array, Blocks(by_feature, compute).join(of_block))
    fitted = placement.factors @ loadings.T
    fitted += (placement.offsets - reference.log_depths(placed))[:, None]
    return Scores(contrast.pooling @ (fitted + residuals.T), gains)


def observed_scores(counts: sp.csr_matrix, sizes: np.ndarray, contrast: Contrast) -> Scores:
    """log(1 + share / its typical non-zero value), from samples x features."""
    entries = counts.tocoo()
    rows, columns, x = entries.row, entries.col, entries.data.astype(np.float64)
    shares = (contrast.pooling @ sp.diags(1 / sizes) @ counts).toarray()
    typical = (np.sqrt(shares).sum(0) / np.count_nonzero(shares, axis=0).clip(min=1)) ** 2
    typical[typical == 0] = 1
    caps = np.maximum(np.quantile(shares, _CAP, axis=0), typical)
    values = np.log1p(np.minimum(shares, caps) / typical)

    cells, steps = contrast.cells[rows], np.minimum((_STEP * x).clip(min=1), x)
    fewer = shares[cells, columns] - steps / sizes[rows] / np.bincount(contrast.cells)[cells]
    lost = values[cells, columns] - np.log1p(np.minimum(fewer, caps[columns]) / typical[columns])
    return Scores(values, np.bincount(columns, lost * x / steps, len(caps)) / len(shares))


def blended(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each column, the weighted mean of two centred scores that varies least."""
    own_first, own_second = ((1 + _RIDGE) * (part**2).sum(0) for part in (first, second))
    shared = (first * second).sum(0)
    weight = (own_second - shared) / (own_first + own_second - 2 * shared).clip(min=1e-30)
    return np.asarray(second + weight.clip(0, 1) * (first - second))
