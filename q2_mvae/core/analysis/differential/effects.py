"""Effects of the column on scores, with the community's chance variation taken out.

Two groups differ along the community's main directions by chance alone, and that moves many
features at once. The features together show how far, so it can be subtracted from each.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from q2_mvae.core.analysis.contrast import Contrast, basis_of

MOST_FACTORS = 30
_CELLS_PER_FACTOR = 3
_POWER_STEPS = 4
_MOST_OF_IT = 0.5
# The variances of a feature's own effect: none, or from a 10% change to a 50-fold one.
_OWN_VARIANCES = np.r_[0, np.geomspace(0.1, 4, 8) ** 2]
_UNCHANGED_PRIOR = 9  # features, counted as unchanged before any are seen
_ROUNDS = 30


class Effects(NamedTuple):
    lfc: np.ndarray
    se: np.ndarray
    p: np.ndarray
    q: np.ndarray
    margin: np.ndarray  # half the width of the 95% interval


class Estimates(NamedTuple):
    """By least squares on the column and the factors."""

    slopes: np.ndarray
    variances: np.ndarray
    freedom: np.ndarray
    scatter: np.ndarray  # the variance of the residuals
    loadings: np.ndarray  # features x factors: the effect of one SD of chance difference


class Regression:
    def __init__(self, contrast: Contrast, factors: np.ndarray) -> None:
        """`factors` are cleared, by cell. Their part along the column is left to the column."""
        self.contrast, self._size = contrast, float(np.linalg.norm(contrast.x))
        self._x = x = contrast.x / self._size
        self._factors = factors = basis_of(factors - x @ (x.T @ factors))
        self._freedom = contrast.freedom - factors.shape[1]

        # A subject's residuals are small where the fit leans on it, so their weight is raised.
        constant = np.full_like(x, 0 if contrast.within else len(x) ** -0.5)
        leaning = contrast.by_subject @ (x * np.hstack([constant, contrast.nuisance, x, factors]))
        own = contrast.by_subject @ x[:, 0] ** 2
        self._raised = own / (own - (leaning**2).sum(1)).clip(min=0.05 * own + 1e-30)
        # Bell and McCaffrey's degrees of freedom for a variance from so few subjects.
        own, leaning = own * self._raised, leaning * np.sqrt(self._raised)[:, None]
        shared = (leaning**2).sum(1)
        squares = (own**2 - 2 * own * shared).sum() + ((leaning.T @ leaning) ** 2).sum()
        self._subjects_freedom = max((own - shared).sum() ** 2 / squares, 1)

        by_subject = ((contrast.by_subject @ (x * factors)) ** 2).sum(0)
        self.chance_sds = np.sqrt(np.maximum(1 / contrast.freedom, by_subject)) / self._size

    def __call__(self, cleared: np.ndarray) -> Estimates:
        """Of two variances, the one that gives the wider interval counts.

        The pooled one fails if the smaller group varies more, or a subject's cells are alike. The
        one from each subject's residuals fails if the smaller group happens to be all zeros.
        """
        x, loadings = self._x, self._factors.T @ cleared
        slopes = x.T @ cleared
        residuals = cleared - x @ slopes - self._factors @ loadings
        pooled = np.einsum("ij,ij->j", residuals, residuals) / self._freedom
        by_subject = self._raised @ (self.contrast.by_subject @ (x * residuals)) ** 2
        widening = stdtrit(self._subjects_freedom, 0.999) / stdtrit(self._freedom, 0.999)
        is_wider = by_subject * widening**2 > pooled
        return Estimates(
            slopes=slopes[0] / self._size,
            variances=np.where(is_wider, by_subject, pooled) / self._size**2 + 1e-12,
            freedom=np.where(is_wider, self._subjects_freedom, self._freedom),
            scatter=pooled,
            loadings=loadings.T * self.chance_sds,
        )


def main_directions(
    cleared: np.ndarray, freedom: int, generator: np.random.Generator
) -> np.ndarray:
    """The principal components of the standardised scores that noise alone would not give.

    A strong one hides the others, so the search is repeated while it takes most of what is left.
    """
    most, found = min(MOST_FACTORS, freedom // _CELLS_PER_FACTOR), cleared[:, :0]
    while room := most - found.shape[1]:
        rest = cleared - found @ (found.T @ cleared)
        rest /= np.linalg.norm(rest, axis=0).clip(min=1e-9)
        directions, scales = _leading_directions(rest, room, generator)
        noise_edge = 1 + np.sqrt(rest.shape[1] / (freedom - found.shape[1]))
        found = np.hstack([found, directions[:, scales > noise_edge]])
        if (scales[scales > noise_edge] ** 2).sum() < _MOST_OF_IT * rest.shape[1]:
            break
    return found


def _leading_directions(
    matrix: np.ndarray, count: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    span = matrix @ generator.standard_normal((matrix.shape[1], 2 * count + 10))
    for _ in range(_POWER_STEPS):
        span = matrix @ (matrix.T @ np.linalg.qr(span)[0])
    span = np.linalg.qr(span)[0]
    left, scales, _ = np.linalg.svd(span.T @ matrix, full_matrices=False)
    return span @ left[:, :count], scales[:count]


class Chance:
    """slopes = a shift common to all + loadings·(a real and a chance difference) + a sparse rest.

    The chance difference is N(0, I), and the real one N(0, `real`·I). This is fitted by EM.
    """

    def __init__(self, features: Estimates, regression: Regression, relative: bool) -> None:
        self._sds, self._typical = regression.chance_sds, np.median(features.loadings, axis=0)
        self._unit = regression.contrast.unit
        design, rank = self._design(features, relative), len(self._sds)
        totals = features.variances[:, None] + _OWN_VARIANCES
        weights = np.where(_OWN_VARIANCES == 0, 0.8, 0.025)
        shift, real = np.r_[np.median(features.slopes), np.zeros(rank)], 0.0
        for _ in range(_ROUNDS):
            rest = (features.slopes - design @ shift)[:, None]
            log_density = -(rest**2 / totals + np.log(totals)) / 2
            belongs = (weights + 1e-12) * np.exp(log_density - log_density.max(1, keepdims=True))
            belongs /= belongs.sum(1, keepdims=True)
            weights = belongs.sum(0) + _UNCHANGED_PRIOR * (_OWN_VARIANCES == 0)
            weights /= weights.sum()
            weighted = design.T * (belongs / totals).sum(1)
            prior = np.diag(np.r_[1e-9, np.full(rank, 1 / (1 + real))])
            covariance = np.linalg.inv(weighted @ design + prior)
            shift = covariance @ weighted @ features.slopes
            real = max((shift**2 + covariance.diagonal())[1:].sum() / max(rank, 1) - 1, 0)
        by_chance = np.r_[1, np.full(rank, 1 / (1 + real))]
        self._mean = by_chance * shift
        self._covariance = np.outer(by_chance, by_chance) * covariance + np.diag(1 - by_chance)

    def removed_from(self, estimates: Estimates, relative: bool) -> Effects:
        """Effects may be `relative` to the typical feature's. A ratio of clades never is."""
        design = self._design(estimates, relative)
        doubt = (design @ self._covariance * design).sum(1)
        # The loadings are estimates too. Their error inflates that doubt, and adds one of its own.
        doubt -= estimates.scatter * (self._sds**2 @ self._covariance.diagonal()[1:])
        of_loadings = estimates.scatter * (self._sds**2 @ self._mean[1:] ** 2)
        se = np.sqrt(estimates.variances + doubt.clip(min=0) + of_loadings)
        lfc = estimates.slopes - design @ self._mean
        p = 2 * stdtr(estimates.freedom, -abs(lfc) / se)
        lfc, se = lfc / self._unit, se / self._unit
        return Effects(lfc, se, p, benjamini_hochberg(p), se * stdtrit(estimates.freedom, 0.975))

    def _design(self, estimates: Estimates, relative: bool) -> np.ndarray:
        loadings = estimates.loadings - relative * self._typical
        return np.column_stack([np.full(len(loadings), float(relative)), loadings])


def benjamini_hochberg(p: np.ndarray) -> np.ndarray:
    falling, q = np.argsort(-p), np.empty_like(p)
    q[falling] = np.minimum.accumulate(p[falling] * len(p) / np.arange(len(p), 0, -1))
    return q
