"""Each subject's own course: a Gaussian process on what the common course leaves.

On each axis, a sample = its subject's level + its subject's smooth course + noise. The three
variances are fitted by EM. A subject with few samples is thus drawn towards the common course.
"""

import numpy as np

from q2_mvae.core.data.columns import summing
from q2_mvae.core.model import knot_weights

_GRID = np.linspace(0, 1, 33)
_SMOOTHNESS = 0.3  # of the study's length: the width of the squared exponential kernel
_SHAPES = 5  # its leading eigenfunctions, which hold over 99.9% of it
_ROUNDS = 20
_MOST_SUBJECTS = 300  # for fitting three variances


def _shapes_on_grid() -> np.ndarray:
    kernel = np.exp(-(((_GRID[:, None] - _GRID) / _SMOOTHNESS) ** 2) / 2)
    values, vectors = np.linalg.eigh(kernel)
    return np.column_stack([np.ones(len(_GRID)), (vectors * np.sqrt(abs(values)))[:, -_SHAPES:]])


def shapes_at(stages: np.ndarray) -> np.ndarray:
    """A level, and then smooth functions whose sum, with N(0, 1) weights, is such a course."""
    return np.asarray(knot_weights(stages, _GRID) @ _shapes_on_grid())


def whole_courses(
    residuals: np.ndarray, doubts: np.ndarray, stages: np.ndarray, subjects: np.ndarray
) -> np.ndarray:
    """A row for each subject. `doubts` are the variances of the samples' own places.

    Between two rows, the distance is the root mean square over time of that between the courses.
    """
    shapes = shapes_at(stages)
    some = subjects % -(-(subjects.max() + 1) // _MOST_SUBJECTS) == 0
    few = _Subjects(shapes[some], np.unique(subjects[some], return_inverse=True)[1])
    everyone, root = _Subjects(shapes, subjects), np.linalg.qr(_shapes_on_grid())[1]
    courses = []
    for values, own in zip(residuals.T, doubts.T, strict=True):
        prior, noise = few.variances(values[some], own[some])
        courses.append(everyone.posterior(values, prior, noise + own)[0] @ root.T)
    return np.asarray(np.hstack(courses) / np.sqrt(len(_GRID)))


class _Subjects:
    def __init__(self, shapes: np.ndarray, subjects: np.ndarray) -> None:
        self._shapes, self._subjects, self._sums = shapes, subjects, summing(subjects)
        self._outer = (shapes[:, :, None] * shapes[:, None]).reshape(len(shapes), -1)

    def posterior(
        self, values: np.ndarray, prior: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of each subject's weights on the shapes."""
        precision = (self._sums @ (self._outer / noise[:, None])).reshape(-1, *2 * prior.shape)
        covariance = np.linalg.inv(precision + np.diag(1 / prior))
        pull = self._sums @ (self._shapes * (values / noise)[:, None])
        return np.einsum("sab,sb->sa", covariance, pull), covariance

    def variances(self, values: np.ndarray, doubts: np.ndarray) -> tuple[np.ndarray, float]:
        """Of the weights, and of the noise. These are MacKay's updates, which need few rounds."""
        least = 1e-2 * np.mean(values**2) + 1e-20
        level = course = noise = np.mean(values**2) / 3 + least
        for _ in range(_ROUNDS):
            prior = np.r_[level, np.full(_SHAPES, course)]
            mean, covariance = self.posterior(values, prior, noise + doubts)
            learned = (1 - np.einsum("saa->sa", covariance) / prior).sum(0)
            squares = (mean**2).sum(0)
            level = max(squares[0] / learned[0], least)
            course = max(squares[1:].sum() / learned[1:].sum(), least)
            misses = values - (self._shapes * mean[self._subjects]).sum(1)
            too_large = (misses**2 / (noise + doubts)).sum() / (len(values) - learned.sum())
            noise = max(noise * too_large, least)
        return np.r_[level, np.full(_SHAPES, course)], float(noise)
