"""The mean course of many subjects, as straight lines between knots."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from q2_mvae.core.data.columns import averaging, summing
from q2_mvae.core.model import knot_weights

_SAMPLES_PER_KNOT = 15
_KNOT_COUNTS = (3, 6, 12, 24, 48, 96)
_SMOOTHING = 1e-3  # only to bridge knots that no sample is near


class Curve(NamedTuple):
    """At some stages, for each column."""

    values: np.ndarray
    variances: np.ndarray
    margins: np.ndarray  # half the width of the 95% band


class MeanCourse:
    """Least squares in which a subject's samples share a weight, since they are alike."""

    def __init__(
        self, stages: np.ndarray, subjects: np.ndarray, most_knots: int, within: bool = False
    ) -> None:
        """`within` gives each subject its own level, so only its changes shape the course."""
        distinct, self._subjects = np.unique(stages), np.unique(subjects, return_inverse=True)[1]
        count = min(len(distinct), most_knots)
        self._knots, self._within = np.quantile(distinct, np.linspace(0, 1, count)), within
        self._hats = self._centred(knot_weights(stages, self._knots))
        weights = 1 if within else 2 / (1 + np.bincount(self._subjects))[self._subjects]
        weighted, steps = self._hats.T * weights, np.diff(np.eye(count), axis=0)
        self._solver = (
            np.linalg.pinv(weighted @ self._hats + _SMOOTHING * steps.T @ steps, 1e-10) @ weighted
        )

    def residuals(self, points: np.ndarray) -> np.ndarray:
        centred = self._centred(points)
        return np.asarray(centred - self._hats @ (self._solver @ centred))

    def curve(self, points: np.ndarray, stages: np.ndarray) -> Curve:
        """The band comes from how whole subjects scatter about the course."""
        pulls, residuals = knot_weights(stages, self._knots) @ self._solver, self.residuals(points)
        by_subject = summing(self._subjects)
        squares = np.array(
            [((by_subject.multiply(pull) @ residuals) ** 2).sum(0) for pull in pulls]
        )
        shares = (by_subject @ abs(pulls.T)) ** 2
        subjects = (shares.sum(0) ** 2 / (shares**2).sum(0)).clip(min=2)[:, None]  # in effect
        variances = squares * subjects / (subjects - 1)
        return Curve(pulls @ points, variances, np.sqrt(variances) * stdtrit(subjects - 1, 0.975))

    def _centred(self, values: np.ndarray) -> np.ndarray:
        if not self._within:
            return values
        return np.asarray(values - (averaging(self._subjects) @ values)[self._subjects])


def smooth_course(stages: np.ndarray, subjects: np.ndarray, most_knots: int) -> MeanCourse:
    return MeanCourse(stages, subjects, min(most_knots, max(len(stages) // _SAMPLES_PER_KNOT, 3)))


def knots_needed(points: np.ndarray, stages: np.ndarray, subjects: np.ndarray) -> int:
    """Twice as many as the changes within subjects call for, by generalised cross-validation.

    With too few, a sharp turn would pass for a difference between groups sampled around it. With a
    knot at every time, groups sampled on different days could never be compared.
    """
    freedom, costs = len(stages) - len(set(subjects)), {}
    for count in _KNOT_COUNTS:
        if (left := freedom - min(count, len(set(stages))) + 1) > 0:
            residuals = MeanCourse(stages, subjects, count, within=True).residuals(points)
            costs[count] = (residuals**2).sum() / left**2
    return 2 * min(costs, key=costs.__getitem__, default=_KNOT_COUNTS[0])
