"""Tables that look like abundances, but that no scaling can put right."""

import numpy as np
import scipy.sparse as sp

from q2_mvae.core.wording import some

from .scaling import MAX_PERCENT_TOTAL
from .table import Table, Total, index_of
from .values import has_fractions, is_power_of_ten, most, read_sizes, rounding_errors

_LARGEST_LOG = 40  # log₂ of the largest count that a table may hold
_RANKS = range(5, 9)  # MetaPhlAn stacks seven or eight, and users drop the first or the last


def require_abundances(table: Table, total: Total = np.asarray) -> None:
    table = table.with_reads()
    _refuse_stacked_ranks(table, total)
    if (
        _all_under(_LARGEST_LOG, table, total)
        and most(has_fractions(table.counts), total)
        and _holds_logs(table, total)
    ):
        raise ValueError(
            "The table seems to hold log-transformed values. Give the counts or proportions that "
            "they were made from."
        )


def _holds_logs(table: Table, total: Total) -> bool:
    counts, errors = table.counts, rounding_errors(table.counts)
    if most(read_sizes(counts, errors) > 0, total) or most(is_power_of_ten(table.reads), total):
        return False
    if most(table.reads > MAX_PERCENT_TOTAL, total):  # so many reads, and no large count
        return True
    for base in (2, np.e, 10):
        undone = sp.csr_matrix((base**counts.data - 1, counts.indices, counts.indptr), counts.shape)
        totals = np.asarray(undone.sum(1)).ravel()
        whole_again = (
            read_sizes(undone, errors * np.log(base) * (undone.data + 1)) > 0
        ) | is_power_of_ten(totals)
        if most(whole_again & (totals > 10), total):
            return True
    return False


def _refuse_stacked_ranks(table: Table, total: Total) -> None:
    """A clade beside its own members, as in MetaPhlAn's and HUMAnN's merged tables."""
    remedy = (
        "as in MetaPhlAn's merged table or HUMAnN's stratified one, so each read counts several "
        "times. Keep the features of one rank, such as the species."
    )
    parent = index_of([_parent(name) for name in table.feature_ids], table.feature_ids)
    if len(members := np.flatnonzero(parent >= 0)):
        sums = total(np.asarray(table.counts.sum(0)).ravel())
        within = np.bincount(parent[members], sums[members], len(sums))
        # A row for a clade's unassigned rest has the same kind of name, but is not their sum.
        is_sum = (within > 0) & np.isclose(within, sums, rtol=0.02)
        if is_sum.sum() > np.count_nonzero(within) / 4:
            raise ValueError(
                f"The table stacks several ranks: {some(table.feature_ids[is_sum])} sum up other "
                f"features, {remedy}"
            )
    stacks = np.isclose(table.reads[:, None], 100 * np.array(_RANKS), rtol=1e-3).any(1)
    if (
        most(stacks, total)
        and _all_under(MAX_PERCENT_TOTAL, table, total)
        and most(has_fractions(table.counts), total)
    ):
        raise ValueError(f"The table stacks the percentages of several ranks, {remedy}")


def _parent(name: str) -> str | None:
    end = max(name.rfind("|"), name.rfind(";"))
    return name[:end] if end > 0 else None


def _all_under(limit: float, table: Table, total: Total) -> bool:
    return not total(np.array([table.counts.data.max(initial=0) > limit]))[0]
