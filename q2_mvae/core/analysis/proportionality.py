"""Which features move together.

Lovell's Var(log xᵢ/xⱼ) is ‖vᵢ - vⱼ‖² + 2σ² under the model. The prior pulls the loadings of all
rare features to zero, which would make them look proportional, so `variation` is the first term's
posterior expectation: it adds both features' posterior variances.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.distance import pdist, squareform
from torch import Tensor
from torch.nn.functional import pad

from q2_mvae.core.engine.compute import Compute
from q2_mvae.core.model import Model

_BLOCK_ENTRIES = 2**22  # 16 MB of scores for each thread
_CHUNK = 64  # a minimum over this many costs far less than ranking them
_SPARE_CANDIDATES = 4  # float32 finds candidates, and float64 ranks them


class Pairs(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    variation: np.ndarray
    distance: np.ndarray  # ‖vᵢ - vⱼ‖, as in the VAE paper
    rho: np.ndarray
    phi: np.ndarray


def uncertainty(model: Model) -> np.ndarray:
    return np.asarray(model.parameters.loading_variances.sum(1))


def best_determined(model: Model, count: int) -> np.ndarray:
    return np.sort(np.argsort(uncertainty(model), kind="stable")[:count])


def distance_matrix(model: Model, features: np.ndarray) -> np.ndarray:
    """The square root of `variation`, which is a metric."""
    doubt = uncertainty(model)[features]
    variation = squareform(pdist(model.parameters.loadings[features], "sqeuclidean"))
    variation += doubt[:, None] + doubt
    np.fill_diagonal(variation, 0)
    return np.sqrt(variation)


def nearest_pairs(model: Model, n_neighbors: int, compute: Compute) -> Pairs:
    """Each feature's nearest partners in turn, the nearest first."""
    loadings, doubt = model.parameters.loadings, uncertainty(model)
    d = len(doubt)
    n_neighbors = min(n_neighbors, d - 1)
    n_candidates = min(n_neighbors + _SPARE_CANDIDATES, d - 1)
    exact, exact_doubt = (compute.tensor(part, torch.float64) for part in (loadings, doubt))
    padding = -d % _CHUNK
    rough = pad(exact.float(), (0, 0, 0, padding))
    own_terms = pad((exact.square().sum(1) + exact_doubt).float(), (0, padding), value=torch.inf)
    height = max(_BLOCK_ENTRIES // max(d, n_candidates * loadings.shape[1]), 1)
    second, squared = np.empty((d, n_neighbors), np.int64), np.empty((d, n_neighbors))

    def find_partners(start: int) -> None:
        rows = slice(start, min(start + height, d))
        scores = compute.scratch("scores", rows.stop - start, d + padding)
        torch.addmm(own_terms, rough[rows], rough.T, alpha=-2, out=scores)
        scores.diagonal(start).fill_(torch.inf)
        candidates = _smallest(scores, n_candidates)
        distances = (exact[candidates] - exact[rows, None]).square().sum(2)
        best = (distances + exact_doubt[candidates]).sort(stable=True).indices[:, :n_neighbors]
        second[rows], squared[rows] = (
            part.gather(1, best).cpu().numpy() for part in (candidates, distances)
        )

    list(compute.map(find_partners, range(0, d, height)))
    return _describe(model, second.ravel(), squared.ravel())


def _smallest(scores: Tensor, count: int) -> Tensor:
    """Where each row's smallest are. They lie in the chunks with the smallest minima."""
    chunks = scores.view(len(scores), -1, _CHUNK)
    chosen = chunks.amin(2).topk(min(count, chunks.shape[1]), largest=False).indices
    columns = (chosen[:, :, None] * _CHUNK + torch.arange(_CHUNK, device=scores.device)).flatten(1)
    return (
        columns.gather(1, scores.gather(1, columns).topk(count, largest=False).indices)
        .sort()
        .values
    )


def _describe(model: Model, second: np.ndarray, squared: np.ndarray) -> Pairs:
    loadings, doubt = model.parameters.loadings, uncertainty(model)
    first = np.repeat(np.arange(len(doubt)), len(second) // len(doubt))
    variation = squared + doubt[first] + doubt[second]
    clr_variance = (loadings**2).sum(1) + doubt + 1e-300
    rho = 1 - variation / (clr_variance[first] + clr_variance[second])
    return Pairs(first, second, variation, np.sqrt(squared), rho, variation / clr_variance[first])
