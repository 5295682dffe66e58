"""A labelled sparse table: its checks, its filters and its alignment to a model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from q2_mvae.core.errors import mismatch
from q2_mvae.core.settings import Settings
from q2_mvae.core.wording import counted, percent, some

MAX_VALUE = 1e12
_NOT_LOGS = "Negative values in data come from logs or centring. Give raw counts or proportions."

# Adds up an array over the workers that share a table. One process needs no adding up.
Total = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Table:
    counts: sp.csr_matrix  # samples x features, with no stored zeros
    sample_ids: np.ndarray
    feature_ids: np.ndarray

    @cached_property
    def reads(self) -> np.ndarray:
        return reads_of(self.counts)

    @cached_property
    def prevalence(self) -> np.ndarray:
        return self.counts.getnnz(0)

    def with_reads(self) -> "Table":
        return self.take(np.flatnonzero(self.reads > 0))

    def take(
        self, samples: np.ndarray | None = None, features: np.ndarray | None = None
    ) -> "Table":
        """The samples and features at the given positions."""
        counts, sample_ids, feature_ids = self.counts, self.sample_ids, self.feature_ids
        if samples is not None and not np.array_equal(samples, np.arange(len(sample_ids))):
            counts, sample_ids = counts[samples], sample_ids[samples]
        if features is not None and not np.array_equal(features, np.arange(len(feature_ids))):
            counts, feature_ids = counts[:, features], feature_ids[features]
            counts.sort_indices()  # so that sums round alike whatever the order was
        return self if counts is self.counts else Table(counts, sample_ids, feature_ids)


def reads_of(counts: sp.csr_matrix) -> np.ndarray:
    return np.asarray(counts.sum(1, dtype=np.float64)).ravel()


@dataclass(frozen=True)
class LeftOut:
    """Samples or features that a step did not use as given, and why."""

    noun: str
    reason: str
    ids: list[str]
    share_of_reads: float

    @property
    def summary(self) -> str:
        share = percent(self.share_of_reads)
        return f"{counted(len(self.ids), self.noun)} {self.reason} ({share} of the reads)"

    def __str__(self) -> str:
        return f"{self.summary}: {some(self.ids)}."


def make_table(counts: object, sample_ids: object, feature_ids: object) -> Table:
    """Check a samples x features matrix. Everything after this trusts it."""
    matrix = sp.csr_matrix(counts)
    if not (matrix.has_canonical_format and matrix.data.all()):
        matrix = matrix.astype(np.float64)  # a copy, in which sums cannot overflow
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    table = Table(matrix, np.asarray(sample_ids, object), np.asarray(feature_ids, object))
    if matrix.shape != (len(table.sample_ids), len(table.feature_ids)):
        raise ValueError("The table's shape does not match its IDs. Make it again.")
    for noun, ids in [("sample", table.sample_ids), ("feature", table.feature_ids)]:
        if len(set(ids)) < len(ids):
            names, uses = np.unique(ids, return_counts=True)
            raise ValueError(
                f"The table repeats the {noun} IDs {some(names[uses > 1])}. Rename them."
            )
    _refuse(table, ~np.isfinite(matrix.data), "NaN or infinite values", "Replace them with counts.")
    _refuse(table, matrix.data < 0, "negative values", _NOT_LOGS)
    _refuse(table, matrix.data > MAX_VALUE, f"values above {MAX_VALUE:g}", "Scale the table down.")
    return table


def _refuse(table: Table, bad: np.ndarray, what: str, remedy: str) -> None:
    if bad.any():
        rows = np.searchsorted(table.counts.indptr, np.flatnonzero(bad), side="right") - 1
        raise ValueError(
            f"The table holds {what}, in samples {some(table.sample_ids[np.unique(rows)])} and "
            f"features {some(table.feature_ids[np.unique(table.counts.indices[bad])])}. {remedy}"
        )


def select(
    table: Table, settings: Settings, kept: object = (), total: Total = np.asarray
) -> tuple[Table, list[LeftOut]]:
    """Filter a table for fitting, and sort it by ID so that its order cannot matter.

    Features in `kept` stay whatever their prevalence.
    """
    reads = table.reads
    all_reads = float(total(reads.sum(keepdims=True))[0])
    if not all_reads:
        raise ValueError("The table is empty. Check the filtering steps that made it.")
    least_reads = settings.min_sample_reads
    deep = (reads > 0) & (reads >= least_reads)
    deep_table = table.take(_by_id(table.sample_ids, deep))

    common = total(deep_table.prevalence) >= settings.min_feature_prevalence
    common[index_of(kept, table.feature_ids, missing="skip")] = True
    narrow = deep_table.take(features=_by_id(table.feature_ids, common))
    narrow_reads = narrow.reads
    emptied = narrow_reads == 0

    rare_reads = total(np.array([reads[deep].sum() - narrow_reads.sum()]))[0]
    too_few = f"under {least_reads:,} reads" if least_reads > 1 else "no reads"
    groups = [
        ("sample", f"left out for having {too_few}", table.sample_ids[~deep], reads[~deep].sum()),
        (
            "feature",
            f"left out for being in under {counted(settings.min_feature_prevalence, 'sample')}",
            table.feature_ids[~common],
            rare_reads,
        ),
        (
            "sample",
            "left out for holding only such rare features",
            narrow.sample_ids[emptied],
            deep_table.reads[emptied].sum(),
        ),
    ]
    left_out = [
        LeftOut(noun, reason, sorted(ids), max(float(lost), 0) / all_reads)
        for noun, reason, ids, lost in groups
        if len(ids)
    ]
    return narrow.take(np.flatnonzero(~emptied)), left_out


def _by_id(ids: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    indices = np.flatnonzero(chosen)
    return indices[np.argsort(ids[indices], kind="stable")]


def index_of(ids: object, among: np.ndarray, missing: str = "mark") -> np.ndarray:
    """Where each ID is in `among`. One that is not there is marked -1, or skipped."""
    index = {name: position for position, name in enumerate(among)}
    found = np.array([index.get(name, -1) for name in np.asarray(ids, object)], dtype=np.int64)
    return found[found >= 0] if missing == "skip" else found


def with_features(table: Table, feature_ids: np.ndarray) -> Table:
    """The table over exactly these features. Those that it lacks count as zero."""
    columns = index_of(table.feature_ids, feature_ids)
    shared = np.flatnonzero(columns >= 0)
    counts = table.take(features=shared).counts
    indices = columns[shared].astype(counts.indices.dtype)[counts.indices]
    shape = (len(table.sample_ids), len(feature_ids))
    return Table(
        sp.csr_matrix((counts.data.copy(), indices, counts.indptr), shape),
        table.sample_ids,
        feature_ids,
    )


def require_shared_features(table: Table, feature_ids: np.ndarray) -> None:
    known = set(feature_ids)
    if not known.isdisjoint(table.feature_ids[table.prevalence > 0]):
        return
    raise mismatch(
        f"The table has no reads in any feature of the model. Its features are "
        f"{some(table.feature_ids)}; the model's are {some(feature_ids)}.",
        "Was it made with another primer or trim length, or with its IDs hashed differently? "
        "Process it as the model's table was processed.",
        seems_transposed=not known.isdisjoint(table.sample_ids),
    )


def align(table: Table, feature_ids: np.ndarray) -> tuple[Table, np.ndarray, list[LeftOut]]:
    """A new table over a model's features, and each sample's share of reads in them."""
    require_shared_features(table, feature_ids)
    table = table.take(np.argsort(table.sample_ids, kind="stable"))
    known = with_features(table, feature_ids)
    reads, known_reads = table.reads, known.reads
    placed = known_reads > 0
    unknown = (index_of(table.feature_ids, feature_ids) < 0) & (table.prevalence > 0)
    groups = [
        ("feature", "unknown to the model", table.feature_ids[unknown], reads - known_reads),
        (
            "sample",
            "left out for holding no feature of the model",
            table.sample_ids[~placed],
            reads[~placed],
        ),
    ]
    left_out = [
        LeftOut(noun, reason, sorted(ids), max(float(lost.sum() / reads.sum()), 0))
        for noun, reason, ids, lost in groups
        if len(ids)
    ]
    return known.take(np.flatnonzero(placed)), known_reads[placed] / reads[placed], left_out
