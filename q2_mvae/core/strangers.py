"""How unlike the training samples a sample is.

Residuals cannot tell: in training a stranger gets an axis of its own, and a new subject fits worse
than any old one. So this compares a sample's root proportions with their mean in training.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from .data.table import Table

_LEAST_OVERLAP = 1e-12
_LEAST_TYPICAL = 1e-6  # identical samples have no spread to measure by


@dataclass(frozen=True)
class Familiar:
    mean_shares: np.ndarray  # (d,) the training samples' mean proportions
    mean_roots: np.ndarray  # (d,) and the mean of their square roots
    typical: float  # the upper quartile of their strangeness

    def misfit(self, table: Table, known_share: np.ndarray) -> np.ndarray:
        """Three in four training samples are under 1."""
        return RootShares(table, known_share).strangeness(self.mean_roots) / self.typical


class RootShares:
    """The roots of a table's shares, as roots of its counts and a scale for each sample.

    Shares are of all of a sample's reads, so that those in unknown features count against it.
    """

    def __init__(self, table: Table, known_share: np.ndarray) -> None:
        self._counts, self._scales = table.counts, np.sqrt(known_share / table.reads)
        roots = np.sqrt(table.counts.data, dtype=np.float64)
        self._roots = sp.csr_matrix(
            (roots, self._counts.indices, self._counts.indptr), self._counts.shape
        )

    def column_sums(self) -> np.ndarray:
        """Of the shares, and of their roots."""
        return np.array([self._counts.T @ self._scales**2, self._roots.T @ self._scales])

    def strangeness(self, mean_roots: np.ndarray) -> np.ndarray:
        """Minus the log of the cosine."""
        cosine = self._scales * (self._roots @ mean_roots) / np.linalg.norm(mean_roots)
        return np.asarray(np.log(1 / cosine.clip(_LEAST_OVERLAP, 1)))


def typical_of(strangenesses: object) -> float:
    return max(float(np.quantile(np.asarray(strangenesses), 0.75)), _LEAST_TYPICAL)


def familiar_from(drawn: Table) -> Familiar:
    """For a model with no training samples at hand, from samples drawn from it."""
    drawn = drawn.with_reads()
    roots = RootShares(drawn, np.ones(len(drawn.sample_ids)))
    mean_shares, mean_roots = roots.column_sums() / len(drawn.sample_ids)
    return Familiar(mean_shares, mean_roots, typical_of(roots.strangeness(mean_roots)))
