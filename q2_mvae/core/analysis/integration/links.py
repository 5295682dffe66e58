"""What two tables have in common beyond chance: canonical correlation, judged by shuffling."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from .views import LEAST_IN_COMMON, View

SHUFFLES = 499
LEVEL = 0.01
_MOST_SAMPLES = 2000  # for the test. More would only find links too weak to matter.


class Link(NamedTuple):
    """first.evenedᵀ·second.evened / samples ≈ left·diag(strengths)·rightᵀ, over real links only."""

    first: int
    second: int
    n_samples: int
    left: np.ndarray
    strengths: np.ndarray
    right: np.ndarray
    p: float  # of the strongest direction

    @property
    def covariance(self) -> np.ndarray:
        return np.asarray(self.left * self.strengths @ self.right.T)


def find_links(views: list[View], generator: np.random.Generator) -> list[Link]:
    links = []
    for first, second in combinations(range(len(views)), 2):
        one, other = views[first], views[second]
        both = one.present & other.present
        if both.sum() >= LEAST_IN_COMMON and one.rank and other.rank:
            links.append(_link(first, second, one.evened[both], other.evened[both], generator))
    return links


def _link(
    first: int, second: int, one: np.ndarray, other: np.ndarray, generator: np.random.Generator
) -> Link:
    one, other, n_samples = one - one.mean(0), other - other.mean(0), len(one)
    left, strengths, right = np.linalg.svd(one.T @ other / len(one))
    some = generator.permutation(len(one))[:_MOST_SAMPLES]
    one, other = one[some] @ left, other[some] @ right.T
    shuffled = np.array([one.T @ generator.permutation(other) / len(one) for _ in range(SHUFFLES)])
    # Each direction is set against the best that chance finds among it and the weaker ones.
    p_values = []
    for done, strength in enumerate(strengths):
        rest = shuffled[:, done:, done:]
        best = np.linalg.eigvalsh(rest @ rest.transpose(0, 2, 1))[:, -1]
        p_values.append((1 + (best >= strength**2).sum()) / (1 + SHUFFLES))
        if p_values[-1] > LEVEL:
            break
    real = sum(p <= LEVEL for p in p_values)
    return Link(
        first, second, n_samples, left[:, :real], strengths[:real], right[:real].T, p_values[0]
    )
