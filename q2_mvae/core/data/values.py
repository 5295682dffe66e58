"""What a sample's own values show of how they were made."""

import numpy as np
import scipy.sparse as sp

from .table import Total

_MOST_READS_IN_SMALLEST = 20  # a denoiser drops singletons, so a smallest value may be several
_SIGNIFICANT = 5e-5  # of a value: text files keep five or six digits
_MOST_DECIMALS = 6
_LARGEST_CHECKED = 200  # times a sample's smallest value
_MOST_DOUBT = 0.15  # in reads. A value that is known less well cannot show whether it is whole.


def read_sizes(counts: sp.csr_matrix, errors: np.ndarray, evidence: int = 4) -> np.ndarray:
    """For each sample, the largest size of which its values are whole multiples, or else 0.

    Each value may be off by its `errors`. At least `evidence` of them must bear the size out.
    """
    least, unit = smallest(counts), np.zeros(counts.shape[0])
    rows = np.repeat(np.arange(len(unit)), counts.getnnz(1))
    ratios, error_of_least = counts.data / least[rows], np.zeros(len(unit))
    error_of_least[rows[ratios == 1]] = errors[ratios == 1]
    doubts = (errors + ratios * error_of_least[rows]) / least[rows]
    in_play = (ratios > 1 + doubts) & (ratios <= _LARGEST_CHECKED)
    for reads in range(1, _MOST_READS_IN_SMALLEST + 1):
        in_play &= reads * doubts < _MOST_DOUBT
        rows, ratios, doubts = rows[in_play], ratios[in_play], doubts[in_play]
        found = np.bincount(rows, minlength=len(unit)) >= evidence
        found[rows[abs(reads * ratios - np.rint(reads * ratios)) > reads * doubts]] = False
        unit[found] = least[found] / reads
        in_play = ~found[rows]
    return unit


def rounding_errors(counts: sp.csr_matrix) -> np.ndarray:
    """How far each value may have been rounded, to judge by its sample's last decimal."""
    step = np.zeros(counts.shape[0])
    for decimals in range(_MOST_DECIMALS, -1, -1):
        shifted = counts.data.astype(np.float64) * 10**decimals
        step[~_any_in_sample(counts, abs(shifted - np.rint(shifted)) > 1e-4)] = 10.0**-decimals
    return np.repeat(step / 2, counts.getnnz(1)) + _SIGNIFICANT * counts.data


def smallest(counts: sp.csr_matrix) -> np.ndarray:
    """Each sample's smallest non-zero value, or 1 if it has none."""
    least, used = np.ones(counts.shape[0]), counts.getnnz(1) > 0
    least[used] = np.minimum.reduceat(counts.data, counts.indptr[:-1][used])
    return least


def has_fractions(counts: sp.csr_matrix) -> np.ndarray:
    return _any_in_sample(counts, counts.data != np.rint(counts.data))


def _any_in_sample(counts: sp.csr_matrix, marked: np.ndarray) -> np.ndarray:
    return np.diff(np.searchsorted(np.flatnonzero(marked), counts.indptr)) > 0


def is_power_of_ten(totals: np.ndarray, tolerance: float = 1e-3) -> np.ndarray:
    return np.isclose(
        totals, 10 ** np.rint(np.log10(totals.clip(min=1e-300))), rtol=tolerance, atol=0
    )


def most(of_samples: np.ndarray, total: Total) -> bool:
    """Whether it is true of over half the samples, on all workers."""
    true, count = total(np.array([of_samples.sum(), len(of_samples)]))
    return bool(true > count / 2)
