"""The reads in a tree's clades. With the tips in tree order, a clade is a start and a stop."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp

from q2_mvae.core.data.tree import BalanceTree

from .effects import Estimates

_ENTRIES = 2**21  # samples x clades at a time


def clade_reads(counts: sp.csr_matrix, tree: BalanceTree, clades: np.ndarray) -> sp.csr_matrix:
    """Samples x clades."""
    starts, sizes = clades[:, 0], clades[:, 1] - clades[:, 0]
    ends = np.r_[0, np.cumsum(sizes)]
    tips = np.arange(ends[-1]) + np.repeat(starts - ends[:-1], sizes)
    shape = (len(tree.order), len(sizes))
    return counts @ sp.csc_matrix((np.ones(len(tips)), tree.order[tips], ends), shape)


def clade_prevalence(counts: sp.csr_matrix, tree: BalanceTree, clades: np.ndarray) -> np.ndarray:
    batches = _batches(clades, counts.shape[0])
    return np.concatenate([clade_reads(counts, tree, batch).getnnz(0) for batch in batches])


def in_batches(
    estimate: Callable[[np.ndarray], Estimates], splits: np.ndarray, n_samples: int
) -> Estimates:
    parts = map(estimate, _batches(splits, n_samples))
    return Estimates._make(map(np.concatenate, zip(*parts, strict=True)))


def _batches(rows: np.ndarray, n_samples: int) -> list[np.ndarray]:
    return np.array_split(rows, min(1 + len(rows) * n_samples // _ENTRIES, len(rows)))
