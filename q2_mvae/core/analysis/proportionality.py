"""Which features move together: those with a small Var(log a/b), Lovell's variation.

Each feature is a point and a doubt, and the variation of a pair is their squared distance plus both
doubts. Without those, rare features would all sit at the prior's centre, and look proportional.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from q2_mvae.core.data.table import Table
from q2_mvae.core.engine.blocks import Block
from q2_mvae.core.engine.compute import Compute, to_array
from q2_mvae.core.model import Model
from q2_mvae.core.projection import project

from .rates import Rates

_BLOCK_ENTRIES = 2**22  # 16 MB of scores for each thread
_MAX_POINT_ENTRIES = 2**27  # 512 MB
_PROBES = 512
_CHUNK = 64  # a minimum over this many costs far less than ranking them
_SPARE_CANDIDATES = 4  # products find candidates, and differences, which round less, rank them


class Variation(NamedTuple):
    points: Tensor  # features x anything, centred over the features
    doubts: Tensor
    vagueness: np.ndarray  # the lower, the better a feature is determined
    loadings: np.ndarray

    def among(self, features: np.ndarray, compute: Compute) -> "Variation":
        chosen = compute.tensor(features, torch.int64)
        return Variation(
            self.points[chosen],
            self.doubts[chosen],
            self.vagueness[features],
            self.loadings[features],
        )


class Pairs(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    variation: np.ndarray
    distance: np.ndarray  # ‖vᵢ - vⱼ‖, as in the VAE paper
    rho: np.ndarray
    phi: np.ndarray


def expected_variation(model: Model, compute: Compute) -> Variation:
    """In samples like the model's: from the loadings, their variances, and each feature's σ²."""
    parameters = model.parameters
    vagueness = parameters.loading_variances.sum(1)
    doubts = compute.tensor(vagueness + parameters.noise)
    return Variation(compute.tensor(parameters.loadings), doubts, vagueness, parameters.loadings)


def variation_in(table: Table, model: Model, compute: Compute) -> Variation:
    """In these samples: a point holds a feature's posterior mean log rate in each.

    If that is too much to hold, several samples share a column, each with a random sign. Squared
    distances stay unbiased, and err by under √(2/columns) of themselves.
    """
    rates = Rates(project(_without_covariates(model), table, compute), compute)
    n, d = rates.blocks.height, rates.blocks.width
    width = min(n, _MAX_POINT_ENTRIES // d)
    from_loadings = compute.tensor(model.parameters.loading_variances.sum(1))
    signs = compute.tensor(np.random.default_rng(0).choice([-1, 1], n))

    def posterior(block: Block) -> tuple[slice, Tensor, Tensor]:
        found = rates.posterior(block)
        logs = found.log_mean
        return (
            block.rows,
            logs.sub_(logs.mean(1, keepdim=True)),
            found.log_variance(from_loadings).sum(0),
        )

    columns = torch.arange(n, device=compute.device) % width
    points, means, doubts = signs.new_zeros(width, d), signs.new_zeros(d), signs.new_zeros(d)
    for rows, logs, variances in rates.blocks.each(posterior):
        means += logs.sum(0) / n
        doubts += variances / n
        points.index_add_(0, columns[rows], logs.mul_(signs[rows, None]))
    points.addr_(signs.new_zeros(width).index_add_(0, columns, signs), means, alpha=-1)
    return Variation(
        points.div_(max(n - 1, 1) ** 0.5).T.contiguous(),
        doubts,
        to_array(doubts),
        model.parameters.loadings,
    )


def _without_covariates(model: Model) -> Model:
    """With no metadata at hand, what the covariates do counts as each feature's own variation."""
    parameters = model.parameters
    if not model.covariates:
        return model
    plain = replace(
        parameters,
        effects=parameters.effects[:, :0],
        variances=parameters.variances[:, : 1 + parameters.rank],
        noise=parameters.noise + len(model.covariates) * (parameters.effects**2).mean(1),
    )
    return replace(model, covariates=[], parameters=plain)


def best_determined(variation: Variation, count: int) -> np.ndarray:
    return np.sort(np.argsort(variation.vagueness, kind="stable")[:count])


def distance_matrix(variation: Variation) -> np.ndarray:
    """The square root of the variation, which is a metric."""
    points, doubts = variation.points.double(), variation.doubts.double()
    own_terms = points.square().sum(1) + doubts
    squares = torch.addmm(own_terms[:, None] + own_terms, points, points.T, alpha=-2)
    upper = squares.clamp_(min=0).sqrt_().triu_(1)
    return (upper + upper.T).cpu().numpy()


def mutual_pairs(variation: Variation, n_neighbors: int, compute: Compute) -> Pairs:
    """Each pair of features that are among each other's nearest, once, and the closest first."""
    partners, variations = _nearest(variation, min(n_neighbors, len(variation.doubts) - 1), compute)
    d, second = len(partners), partners.ravel()
    first = np.repeat(np.arange(d), partners.shape[1])
    mutual = np.flatnonzero((first < second) & np.isin(second * d + first, first * d + second))
    mutual = mutual[np.argsort(variations.ravel()[mutual], kind="stable")]
    first, second, found = first[mutual], second[mutual], variations.ravel()[mutual]
    clr_variance = to_array(variation.points.square().sum(1) + variation.doubts) + 1e-300
    loadings = variation.loadings
    return Pairs(
        first=first,
        second=second,
        variation=found,
        distance=np.linalg.norm(loadings[first] - loadings[second], axis=1),
        rho=1 - found / (clr_variance[first] + clr_variance[second]),
        phi=found / clr_variance[first],
    )


def _nearest(variation: Variation, count: int, compute: Compute) -> tuple[np.ndarray, np.ndarray]:
    """Each feature's nearest partners, and its variation with each.

    A partner adds its doubt to a pair, so one whose doubt is large cannot be near. The least
    doubtful features show how large that is, and most of a wide table then need not be searched.
    """
    search, d = _Search(variation, count), len(variation.doubts)
    everyone, probes = torch.arange(d, device=compute.device), min(max(_PROBES, 2 * count + 10), d)
    probed = compute.map(
        lambda rows: search.among(rows, probes, compute),
        everyone.split(_BLOCK_ENTRIES // probes + 1),
    )
    partners, found = map(torch.cat, zip(*probed, strict=True))
    reach = torch.searchsorted(search.doubts.double(), found[:, -1] - variation.doubts, right=True)

    reach, order = reach.sort(descending=True, stable=True)
    widths, batches, start = reach.tolist(), [], 0
    while start < d and widths[start] > probes:
        stop = start + _BLOCK_ENTRIES // widths[start] + 1
        batches.append((order[start:stop], widths[start]))
        start = stop
    searched = compute.map(lambda batch: search.among(batch[0], batch[1], compute), batches)
    for (rows, _), (nearer, variations) in zip(batches, searched, strict=True):
        partners[rows], found[rows] = nearer, variations
    return partners.cpu().numpy(), to_array(found)


class _Search:
    """With the features in rising order of doubt."""

    def __init__(self, variation: Variation, count: int) -> None:
        self._variation, self._count = variation, count
        self.doubts, self._order = variation.doubts.sort(stable=True)
        self._position, self._points = self._order.argsort(), variation.points[self._order]
        self._own_terms = self._points.square().sum(1) + self.doubts

    def among(self, rows: Tensor, width: int, compute: Compute) -> tuple[Tensor, Tensor]:
        """The rows' nearest among the first `width` features."""
        points, doubts = self._variation.points, self._variation.doubts
        own, padded = points[rows], width + -width % _CHUNK
        scores = compute.scratch("scores", len(rows), padded)
        torch.addmm(
            self._own_terms[:width], own, self._points[:width].T, alpha=-2, out=scores[:, :width]
        )
        scores[:, width:] = torch.inf
        itself = self._position[rows, None]
        scores.scatter_add_(
            1, itself.clamp(max=width - 1), torch.where(itself < width, torch.inf, 0)
        )
        chosen = _smallest(scores, min(self._count + _SPARE_CANDIDATES, width - 1))
        candidates = self._order[chosen].sort().values
        squares = [(points[others] - own).square_().sum(1) for others in candidates.T]
        found = torch.stack(squares, 1).double() + doubts[candidates] + doubts[rows, None]
        found, order = (part[:, : self._count] for part in found.sort(stable=True))
        return candidates.gather(1, order), found


def _smallest(scores: Tensor, count: int) -> Tensor:
    """Where each row's smallest are. They lie in the chunks with the smallest minima."""
    chunks = scores.view(len(scores), -1, _CHUNK)
    chosen = chunks.amin(2).topk(min(count, chunks.shape[1]), largest=False).indices
    columns = (chosen[:, :, None] * _CHUNK + torch.arange(_CHUNK, device=scores.device)).flatten(1)
    return columns.gather(1, scores.gather(1, columns).topk(count, largest=False).indices)
