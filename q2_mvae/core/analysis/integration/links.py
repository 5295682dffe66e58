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


def find_links(
    views: list[View], subjects: np.ndarray, generator: np.random.Generator
) -> list[Link]:
    links = []
    for first, second in combinations(range(len(views)), 2):
        one, other = views[first], views[second]
        both = one.present & other.present
        if both.sum() >= LEAST_IN_COMMON and one.rank and other.rank:
            found = _real_directions(
                one.evened[both], other.evened[both], subjects[both], generator
            )
            links.append(Link(first, second, int(both.sum()), *found))
    return links


def _real_directions(
    one: np.ndarray, other: np.ndarray, subjects: np.ndarray, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    one, other = one - one.mean(0), other - other.mean(0)
    left, strengths, right = np.linalg.svd(one.T @ other / len(one))
    some = generator.permutation(len(one))[:_MOST_SAMPLES]
    one, other, subjects = one[some] @ left, other[some] @ right.T, subjects[some]
    if len(set(subjects)) == len(subjects):
        shuffles = (generator.permutation(other) for _ in range(SHUFFLES))
    else:  # subjects of unequal size cannot swap, so each is reversed or not, as a whole
        signs = generator.choice([-1, 1], (SHUFFLES, subjects.max() + 1, 1))
        shuffles = (other * one_draw[subjects] for one_draw in signs)
    by_chance = np.array([one.T @ shuffled / len(one) for shuffled in shuffles])

    # Each direction is set against the best that chance finds among it and the weaker ones.
    p_values, best = [], (by_chance**2).sum((1, 2))
    for done, strength in enumerate(strengths):
        least = strength**2 * (1 - 1e-9)
        rest = by_chance[best >= least, done:, done:]  # with fewer directions, the best only falls
        best[best >= least] = np.linalg.eigvalsh(rest @ rest.transpose(0, 2, 1))[:, -1]
        p_values.append((1 + (best >= least).sum()) / (1 + SHUFFLES))
        if p_values[-1] > LEVEL:
            break
    real = sum(p <= LEVEL for p in p_values)
    return left[:, :real], strengths[:real], right[:real].T, p_values[0]
