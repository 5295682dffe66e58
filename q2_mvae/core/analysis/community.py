"""Whether the community as a whole differs, by shuffling whole subjects."""

from typing import NamedTuple

import numpy as np

from .contrast import Contrast, basis_of

SHUFFLES = 999
_BATCH = 111


class Community(NamedTuple):
    r2: float  # the column's share of the variance between cells, beyond the covariates'
    p: float


def compare_communities(
    points: np.ndarray, contrast: Contrast, generator: np.random.Generator
) -> Community:
    """The statistic is studentised, so a group that merely varies more does not look moved."""
    by_cell = contrast.pooling @ points
    cleared, total = contrast.cleared(by_cell), ((by_cell - by_cell.mean(0)) ** 2).sum()
    if not total:
        return Community(0, 1)
    x, sizes = basis_of(contrast.x / np.linalg.norm(contrast.x, axis=0)), (cleared**2).sum(1)

    def statistics(columns: np.ndarray) -> np.ndarray:
        """From cells x shuffles x terms."""
        flat = contrast.cleared(columns.reshape(len(columns), -1))
        moved, spread = ((flat.T @ cleared) ** 2).sum(1), sizes @ flat**2
        moved, spread = (part.reshape(columns.shape[1:]).sum(1) for part in (moved, spread))
        return np.asarray(moved / spread.clip(min=1e-12 * total))

    observed, as_large = statistics(x[:, None])[0], 0
    for _ in range(SHUFFLES // _BATCH):
        as_large += (statistics(_shuffled(x, contrast, generator)) >= observed * (1 - 1e-9)).sum()
    return Community(float(((x.T @ cleared) ** 2).sum() / total), (1 + as_large) / (1 + SHUFFLES))


def _shuffled(x: np.ndarray, contrast: Contrast, generator: np.random.Generator) -> np.ndarray:
    """Subjects swap values. Within subjects, each one's change is reversed or not, as a whole."""
    if contrast.within:
        signs = generator.choice([-1, 1], (contrast.n_subjects, _BATCH, 1))
        return np.asarray(x[:, None] * signs[contrast.subjects])
    return x[generator.permuted(np.tile(np.arange(len(x)), (_BATCH, 1)), axis=1).T]
