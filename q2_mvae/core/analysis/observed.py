"""How much the log-ratios of pairs of features vary in a table itself."""

import numpy as np
import scipy.sparse as sp

_GROUP = 32  # features made dense at a time. More would waste products on pairs not asked for.


def observed_variation(
    counts: sp.csr_matrix, first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Var(log xᵢ/xⱼ) over the samples that hold both, and their number. Under 2 leave a gap."""
    by_feature = counts.T.tocsr().astype(np.float64)
    shared, sums, squares = np.zeros((3, len(first)))
    order = np.argsort(first, kind="stable")
    for pairs in np.split(order, np.flatnonzero(np.diff(first[order] // _GROUP)) + 1):
        firsts, i = np.unique(first[pairs], return_inverse=True)
        seconds, j = np.unique(second[pairs], return_inverse=True)
        # Each sum over the shared samples is a product of powers of the two features' logs.
        a0, a1, a2 = (power.T.toarray("C") for power in _log_powers(by_feature[firsts]))
        b0, b1, b2 = _log_powers(by_feature[seconds])
        shared[pairs] = (b0 @ a0)[j, i]
        sums[pairs] = (b0 @ a1 - b1 @ a0)[j, i]
        squares[pairs] = (b0 @ a2 - 2 * (b1 @ a1) + b2 @ a0)[j, i]
    spread = np.maximum(squares - sums**2 / np.maximum(shared, 1), 0)
    return np.where(shared > 1, spread / np.maximum(shared - 1, 1), np.nan), shared.astype(np.int64)


def _log_powers(rows: sp.csr_matrix) -> list[sp.csr_matrix]:
    """1, log x and log² x for the non-zero entries."""
    logs = np.log(rows.data)
    return [
        sp.csr_matrix((logs**power, rows.indices, rows.indptr), rows.shape) for power in range(3)
    ]
