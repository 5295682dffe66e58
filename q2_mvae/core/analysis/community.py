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

    observed, p_values = statistics(x[:, None])[0], []
    # Swapping errs if the groups differ in spread, and reversing if the points are skewed.
    for shuffle in [_reversed] if contrast.within else [_swapped, _reversed]:
        by_chance = [statistics(shuffle(x, contrast, generator)) for _ in range(SHUFFLES // _BATCH)]
        as_large = (np.concatenate(by_chance) >= observed * (1 - 1e-9)).sum()
        p_values.append((1 + as_large) / (1 + SHUFFLES))
    return Community(float(((x.T @ cleared) ** 2).sum() / total), max(p_values))


def _swapped(x: np.ndarray, _: Contrast, generator: np.random.Generator) -> np.ndarray:
    return x[generator.permuted(np.tile(np.arange(len(x)), (_BATCH, 1)), axis=1).T]


def _reversed(x: np.ndarray, contrast: Contrast, generator: np.random.Generator) -> np.ndarray:
    """Each subject's departure from the mean changes sign or not, as a whole."""
    signs = generator.choice([-1, 1], (contrast.n_subjects, _BATCH, 1))
    return np.asarray(x[:, None] * signs[contrast.subjects])
