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
        return strangeness(root_shares(table, known_share), self.mean_roots) / self.typical


def root_shares(table: Table, known_share: np.ndarray) -> sp.csr_matrix:
    """Of all of a sample's reads, so that those in unknown features count against it."""
    counts = table.counts
    shares = counts.data * np.repeat(known_share / table.reads, counts.getnnz(1))
    return sp.csr_matrix((np.sqrt(shares), counts.indices, counts.indptr), counts.shape)


def column_sums(roots: sp.csr_matrix) -> np.ndarray:
    """Of the shares, and of their roots."""
    return np.array(
        [np.bincount(roots.indices, roots.data**power, roots.shape[1]) for power in (2, 1)]
    )


def strangeness(roots: sp.csr_matrix, mean_roots: np.ndarray) -> np.ndarray:
    """Minus the log of the cosine."""
    cosine = roots @ mean_roots / np.linalg.norm(mean_roots)
    return np.asarray(np.log(1 / cosine.clip(_LEAST_OVERLAP, 1)))


def typical_of(strangenesses: object) -> float:
    return max(float(np.quantile(np.asarray(strangenesses), 0.75)), _LEAST_TYPICAL)


def familiar_from(drawn: Table) -> Familiar:
    """For a model with no training samples at hand, from samples drawn from it."""
    drawn = drawn.with_reads()
    roots = root_shares(drawn, np.ones(len(drawn.sample_ids)))
    mean_shares, mean_roots = column_sums(roots) / roots.shape[0]
    return Familiar(mean_shares, mean_roots, typical_of(strangeness(roots, mean_roots)))
