"""Tell reads from scaled tables, and turn the scaled ones back into counts."""

from enum import Enum

import numpy as np
import scipy.sparse as sp

from .table import MAX_VALUE, Table, Total

# Proportions sum to 1 and percentages to 100, or to less once features are filtered out.
MAX_PERCENT_TOTAL = 100.5
_EVEN = 0.02  # totals this close were made equal: sequencers are never so even
_LEAST_FOR_EVEN = 10  # samples. Fewer could be even by chance.
_NO_READ_IS_SO_RARE = 50  # a table of reads with zeros has counts under this, even after Bracken
_LEAST_ROUNDED_TOTAL = 90_000  # a smaller round total is a depth that someone rarefied to
_MOST_PARTS = 840  # the common denominator of a read that up to eight genomes share
_DEEP = 1e9  # reads, at which counting noise has no say
_MOST_READS_IN_SMALLEST = 20  # a denoiser drops singletons, so a smallest value may be several
_ROUNDING = 1e-4  # of a value, as text files keep it
_LARGEST_CHECKED = 200  # times a sample's smallest value. Rounding hides whether more is whole.
_LEAST_CHECKED = 5  # values. Fewer could be whole multiples by chance.


class Depth(str, Enum):
    """Where a table's depths come from."""

    READS = "reads"
    INFERRED = "inferred"  # it was scaled, and each sample's detection limit stands for one read
    UNKNOWN = "unknown"  # it was scaled, and has too few zeros to show a detection limit


NOTICES = {
    Depth.INFERRED: (
        "The table holds proportions or other scaled values, so each sample's depth was inferred "
        "from its smallest values."
    ),
    Depth.UNKNOWN: (
        "The table holds proportions or other scaled values with hardly any zeros, so its depths "
        "could not be inferred, and its samples were taken to be deep."
    ),
}


def depth_of(table: Table, total: Total = np.asarray) -> Depth:
    table = table.with_reads()
    has_zeros = table.counts.getnnz(1) < np.count_nonzero(total(table.prevalence))
    scaled = _is_scaled(table, has_zeros, total)
    if not most(has_zeros, total):
        return Depth.UNKNOWN if scaled else Depth.READS
    return Depth.INFERRED if scaled or not _has_small_counts(table, total) else Depth.READS


def depth_for_model(table: Table, trained_on: Depth, n_features: int) -> Depth:
    """A few samples say little, so a table is like the model's own unless it plainly is not."""
    table = table.with_reads()
    scaled = _is_scaled(table, table.counts.getnnz(1) < n_features, np.asarray)
    if trained_on is Depth.READS:
        return Depth.INFERRED if scaled else Depth.READS
    whole = not has_fractions(table.counts).any()
    is_reads = whole and not scaled and _has_small_counts(table, np.asarray)
    return Depth.READS if is_reads else trained_on


def as_counts(table: Table, depth: Depth) -> Table:
    """If a sample's values are whole multiples of one read, this gives back its very counts."""
    if depth is Depth.READS:
        return table
    counts, sizes = table.counts, table.counts.getnnz(1)
    unit = read_sizes(counts)
    unit[np.isclose(unit, 1)] = 0  # these were rounded to whole numbers, which are not their reads
    guess = table.reads / _DEEP if depth is Depth.UNKNOWN else smallest(counts)
    values = counts.data / np.repeat(np.where(unit > 0, unit, guess), sizes)
    values = np.where(np.repeat(unit > 0, sizes), np.rint(values), values).clip(max=MAX_VALUE)
    matrix = sp.csr_matrix((values, counts.indices, counts.indptr), counts.shape)
    return Table(matrix, table.sample_ids, table.feature_ids)


def read_sizes(counts: sp.csr_matrix) -> np.ndarray:
    """For each sample, the largest value of which all its own are whole multiples, or else 0."""
    least, unit = smallest(counts), np.zeros(counts.shape[0])
    rows = np.repeat(np.arange(counts.shape[0]), counts.getnnz(1))
    ratios = counts.data / least[rows]
    checked = ratios <= _LARGEST_CHECKED
    for reads in range(1, _MOST_READS_IN_SMALLEST + 1):
        rows, ratios = rows[checked], ratios[checked]
        multiples = reads * ratios
        fractional = abs(multiples - np.rint(multiples)) > np.minimum(_ROUNDING * multiples, 0.05)
        found = np.bincount(rows, minlength=len(unit)) >= _LEAST_CHECKED
        found[rows[fractional]] = False
        unit[found] = least[found] / reads
        checked = ~found[rows]
    return unit


def smallest(counts: sp.csr_matrix) -> np.ndarray:
    """Each sample's smallest non-zero value, or 1 if it has none."""
    least, used = np.ones(counts.shape[0]), counts.getnnz(1) > 0
    least[used] = np.minimum.reduceat(counts.data, counts.indptr[:-1][used])
    return least


def has_fractions(counts: sp.csr_matrix) -> np.ndarray:
    before = np.concatenate([[0], np.cumsum(counts.data != np.rint(counts.data))])
    return np.diff(before[counts.indptr]) > 0


def is_power_of_ten(totals: np.ndarray) -> np.ndarray:
    return np.isclose(totals, 10 ** np.rint(np.log10(totals)), rtol=1e-3)


def most(of_samples: np.ndarray, total: Total) -> bool:
    """Whether it is true of over half the samples, on all workers."""
    true, count = total(np.array([of_samples.sum(), len(of_samples)]))
    return bool(true > count / 2)


def _is_scaled(table: Table, has_zeros: np.ndarray, total: Total) -> bool:
    least, totals = smallest(table.counts), table.reads
    if most(least == 1, total):  # then dividing by it would change nothing
        return False
    log_sum, count = total(np.array([np.log(totals).sum(), len(totals)]))
    unevenness = abs(np.log(totals) - log_sum / max(count, 1)) + (count < _LEAST_FOR_EVEN)
    closed = is_power_of_ten(totals) | (unevenness < _EVEN)
    if most(has_fractions(table.counts), total):
        # Reads that are shared out come in halves and thirds, and not in a unit of a sample's own.
        unit = read_sizes(table.counts)
        parts = 1 / np.where(unit > 0, unit, 1)
        own_unit = (parts > _MOST_PARTS) | ~np.isclose(parts, np.rint(parts), rtol=_ROUNDING)
        return most(closed | own_unit | (totals <= MAX_PERCENT_TOTAL), total)
    # Rarefied samples have the very same total and some small counts. Rounded ones have neither.
    suspect = closed & has_zeros & (least > 2) & (totals >= _LEAST_ROUNDED_TOTAL)
    if not most(suspect, total):
        return False
    exact = (unevenness < 1e-12) | (totals % 10_000 == 0)
    return most(suspect & (~exact | (read_sizes(table.counts) > 2)), total)


def _has_small_counts(table: Table, total: Total) -> bool:
    return bool(total(np.array([(table.counts.data < _NO_READ_IS_SO_RARE).any()]))[0])
