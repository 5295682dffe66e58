"""One map from the tables' views: the axes that they share, and then each table's own."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from .links import Link
from .views import View

_AS_STRONG = 0.75  # of the weakest link. Weaker directions are what three tables' links leave over.
_TAKES_PART = 0.1  # a table's least share of a shared direction
_LEAST_EIGENVALUE = 0.005  # covariances from different samples need not agree
_NEGLIGIBLE = 1e-9


class Axis(NamedTuple):
    places: np.ndarray  # by sample
    tables: tuple[int, ...]  # those that it belongs to
    is_real: bool  # if not, it is only how far the tables disagree on a shared axis

    @property
    def is_shared(self) -> bool:
        return len(self.tables) > 1


def joint_axes(views: list[View], links: list[Link]) -> list[Axis]:
    """The real ones first, each kind in falling order of variance. All have a mean of zero."""
    ends = np.cumsum([view.rank for view in views])
    blocks = [slice(end - view.rank, end) for view, end in zip(views, ends, strict=True)]
    linked = np.zeros((ends[-1], ends[-1]))
    for link in links:
        linked[blocks[link.first], blocks[link.second]] = link.covariance
    linked += linked.T
    evened = _completed(views, linked)
    points = evened * np.concatenate([view.spreads for view in views])

    strengths, directions = np.linalg.eigh(linked)
    weakest = min((strength for link in links for strength in link.strengths), default=np.inf)
    directions = directions[:, strengths > _AS_STRONG * weakest]
    basis, triangle = np.linalg.qr(evened @ directions)
    turn, scales, _ = np.linalg.svd(basis.T @ points, full_matrices=False)
    weights = directions @ np.linalg.solve(triangle, turn) if len(scales) else directions

    axes = []
    for places, weight in zip((basis @ turn * scales).T, weights.T, strict=True):
        parts = np.array([(evened[:, block] @ weight[block]).var() for block in blocks])
        enough = min(_TAKES_PART * parts.sum(), np.sort(parts)[-2])
        axes.append(Axis(places, tuple(np.flatnonzero(parts >= enough).tolist()), True))
    for table, (view, block) in enumerate(zip(views, blocks, strict=True)):
        shares = np.linalg.eigvalsh(directions[block] @ directions[block].T)
        rest = points[:, block] - basis @ (basis.T @ points[:, block])
        left, scales, _ = np.linalg.svd(rest * view.present[:, None], full_matrices=False)
        for number, places in enumerate((left * scales).T):
            is_real = number < (shares < _TAKES_PART).sum()
            axes.append(Axis(places - places.mean(), (table,), bool(is_real)))
    axes = [axis for axis in axes if axis.places.var() > _NEGLIGIBLE]
    return sorted(map(_pointed, axes), key=lambda axis: (not axis.is_real, -axis.places.var()))


def _completed(views: list[View], linked: np.ndarray) -> np.ndarray:
    """All the evened views side by side. What a sample lacks is predicted from what it has."""
    evened = np.hstack([view.evened for view in views])
    own = [view.evened.T @ view.evened / view.present.sum() for view in views]
    covariance = block_diag(*own) + linked
    has = np.column_stack([view.present for view in views])
    for pattern in np.unique(has[~has.all(1)], axis=0):
        rows, known = (has == pattern).all(1), np.repeat(pattern, [view.rank for view in views])
        values, vectors = np.linalg.eigh(covariance[np.ix_(known, known)])
        precision = vectors / values.clip(min=_LEAST_EIGENVALUE) @ vectors.T
        slopes = precision @ covariance[np.ix_(known, ~known)]
        evened[np.ix_(rows, ~known)] = evened[np.ix_(rows, known)] @ slopes
    return np.asarray(evened - evened.mean(0))


def _pointed(axis: Axis) -> Axis:
    """Towards its longer tail, so that its sign seldom depends on the samples."""
    return axis if (axis.places**3).sum() >= 0 else axis._replace(places=-axis.places)
