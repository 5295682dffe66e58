"""Tell reads from scaled values, and turn the scaled ones back into counts.

A table to be fitted gets one verdict, which its model keeps. Each sample is then judged on its own
values and that verdict, so it is treated alike in any company.
"""

from enum import Enum

import numpy as np
import scipy.sparse as sp

from .table import MAX_VALUE, Table, Total
from .values import has_fractions, is_power_of_ten, most, read_sizes, rounding_errors, smallest

# Proportions sum to 1 and percentages to 100, or to less once features are filtered out.
MAX_PERCENT_TOTAL = 100.5
_EVEN = 0.02  # totals this close were made equal: sequencers are never so even
_LEAST_FOR_EVEN = 10  # samples. Fewer could be even by chance.
_NO_READ_IS_SO_RARE = 50  # reads with zeros among them have counts under this, even after Bracken
_LEAST_PART = 0.05  # of a read, where reads are shared out among genomes
_MOST_PARTS = 120  # the common denominator of such parts
_PLAIN_EVIDENCE = 10  # values that must be whole multiples, to overrule a table's verdict
_DEEP = 1e9  # reads, at which counting noise has no say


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


def depth_of(table: Table, total: Total = np.asarray, any_units: bool = False) -> Depth:
    """The verdict on a table that is to be fitted. In `any_units`, fractions are never reads."""
    table = table.with_reads()
    signs, totals = _Signs(table), table.reads
    log_sum, count = total(np.array([np.log(totals).sum(), len(totals)]))
    typical = np.exp(log_sum / max(count, 1)) if count >= _LEAST_FOR_EVEN else np.nan
    has_zeros = most(table.counts.getnnz(1) < np.count_nonzero(total(table.prevalence)), total)
    has_small_counts = total(np.array([(signs.least < _NO_READ_IS_SO_RARE).any()]))[0]

    off = abs(totals - typical)
    closed = (off < _EVEN * typical) | (totals <= MAX_PERCENT_TOTAL) | any_units
    # Rarefied samples have the very same total. Rounded ones differ by what rounding adds up to.
    by_rounding = (off > 1e-9 * typical) & (off < np.sqrt(table.counts.getnnz(1)) / 2)
    rounded = is_power_of_ten(totals, _EVEN) & by_rounding & has_zeros
    likely = signs.plainly_scaled | signs.has_own_unit | np.where(signs.fractional, closed, rounded)
    if most(likely, total):
        return Depth.INFERRED if has_zeros else Depth.UNKNOWN
    return Depth.INFERRED if has_zeros and not has_small_counts else Depth.READS


def as_counts(table: Table, verdict: Depth) -> tuple[Table, Depth]:
    """The table in reads, and where its depths came from.

    If a sample's values are whole multiples of one read, this gives back its very counts.
    """
    signs, counts, sizes = _Signs(table), table.counts, table.counts.getnnz(1)
    scaled = signs.plainly_scaled if verdict is Depth.READS else signs.possibly_scaled
    if not scaled.any():
        return table, Depth.READS
    guess = table.reads / _DEEP if verdict is Depth.UNKNOWN else signs.least
    is_whole = scaled & (signs.unit > 0)
    values = counts.data / np.repeat(np.select([is_whole, scaled], [signs.unit, guess], 1), sizes)
    values = np.where(np.repeat(is_whole, sizes), np.rint(values), values).clip(max=MAX_VALUE)
    matrix = sp.csr_matrix((values, counts.indices, counts.indptr), counts.shape)
    depth = Depth.INFERRED if verdict is Depth.READS else verdict
    return Table(matrix, table.sample_ids, table.feature_ids), depth


class _Signs:
    """What each sample shows on its own."""

    def __init__(self, table: Table) -> None:
        counts, totals = table.counts, table.reads
        self.least, self.fractional = smallest(counts), has_fractions(counts)
        self.unit, sure_unit = np.zeros((2, len(totals)))
        if len(doubtful := np.flatnonzero(self.fractional | (self.least > 2))):
            some = counts[doubtful]
            errors = rounding_errors(some)
            self.unit[doubtful] = read_sizes(some, errors)
            sure_unit[doubtful] = read_sizes(some, errors, _PLAIN_EVIDENCE)
        self.has_own_unit = _is_own(self.unit)

        too_small = (totals <= MAX_PERCENT_TOTAL) & (self.least < _LEAST_PART)
        plain_fractions = is_power_of_ten(totals, 1e-4) | _is_own(sure_unit) | too_small
        plain_whole = is_power_of_ten(totals) & self.has_own_unit
        self.plainly_scaled = np.where(self.fractional, plain_fractions, plain_whole)
        coarse = (self.least >= _NO_READ_IS_SO_RARE) | (
            is_power_of_ten(totals, _EVEN) & (totals > 0)
        )
        self.possibly_scaled = self.fractional | self.has_own_unit | coarse


def _is_own(unit: np.ndarray) -> np.ndarray:
    """Reads that are shared out come in halves and thirds, and not in a unit of a sample's own."""
    parts = 1 / np.where(unit > 0, unit, 1)
    return np.asarray((parts > _MOST_PARTS) | (abs(parts - np.rint(parts)) > 2e-3 * parts))
