"""What an effect is relative to: the typical feature, if the two sides have one in common."""

from typing import NamedTuple

import numpy as np

from q2_mvae.core.analysis.contrast import Contrast
from q2_mvae.core.projection import Projection

FURTHEST_FOLD = 10  # by which the typical feature's share may change


class Reference(NamedTuple):
    is_typical: bool  # if not, it is all of a sample's reads
    loadings: np.ndarray  # the typical feature's

    def log_depths(self, placed: Projection) -> np.ndarray:
        """The log of its reads in each sample, up to a constant."""
        if not self.is_typical:
            return np.asarray(np.log(placed.table.reads))
        return np.asarray(placed.placement.offsets + placed.placement.factors @ self.loadings)


def mean_shares(placed: Projection, contrast: Contrast, features: np.ndarray) -> np.ndarray:
    """2 x features: on the reference's side and the level's, or below a number's mean and above.

    Each cell counts once, however many samples it has.
    """
    table, values = placed.table.take(contrast.rows), contrast.terms[:, 0]
    weights = np.asarray(contrast.pooling.sum(0)).ravel()
    sides = np.array([values <= values.mean(), values > values.mean()]) * weights
    return np.asarray(sides / sides.sum(1, keepdims=True) / table.reads @ table.counts[:, features])


def choose_reference(shares: np.ndarray, loadings: np.ndarray) -> Reference:
    """Between gut and tongue, the typical feature would be whichever site's are more numerous."""
    held = shares.any(0)
    far_apart = shares.max(0) > FURTHEST_FOLD * shares.min(0)
    return Reference(bool(far_apart[held].mean() <= 0.5), np.median(loadings[held], axis=0))
