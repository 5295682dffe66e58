"""Each table's fit, over the samples of all the tables and at equal weight."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components

from q2_mvae.core.data.table import Table, index_of
from q2_mvae.core.errors import mismatch
from q2_mvae.core.projection import Projection
from q2_mvae.core.wording import counted, some

LEAST_IN_COMMON = 10
# Times the mean variance of a table's axes. With less, its many weak axes count so fully that the
# links of a small study come and go with a few samples.
_RIDGE = 3


@dataclass(frozen=True)
class View:
    name: str
    placed: Projection
    sample_ids: np.ndarray  # of all the tables

    @cached_property
    def present(self) -> np.ndarray:
        return index_of(self.sample_ids, self.placed.table.sample_ids) >= 0

    @cached_property
    def size(self) -> float:
        """The root of the total variance of its coordinates."""
        return float(np.sqrt(self.placed.coordinates.var(0).sum())) or 1

    @property
    def rank(self) -> int:
        parameters = self.placed.model.parameters
        return 0 if parameters.is_empty else parameters.rank

    @cached_property
    def points(self) -> np.ndarray:
        """Centred, with a total variance of 1. Samples that the table lacks are at zero."""
        own, points = self.placed.coordinates, np.zeros((len(self.sample_ids), self.rank))
        rows = index_of(self.placed.table.sample_ids, self.sample_ids)
        points[rows] = (own - own.mean(0))[:, : self.rank] / self.size
        return points

    @cached_property
    def spreads(self) -> np.ndarray:
        return np.asarray(np.sqrt(self.points[self.present].var(0) + _RIDGE / max(self.rank, 1)))

    @cached_property
    def evened(self) -> np.ndarray:
        """With axes of less unequal variance, so that a small axis can be shared too."""
        return np.asarray(self.points / self.spreads)


def require_common_samples(tables: Mapping[str, Table]) -> None:
    """Every table must be tied to the others, directly or through a third."""
    ids = [set(table.with_reads().sample_ids) for table in tables.values()]
    common = np.array([[len(one & other) for other in ids] for one in ids])
    parts = connected_components(common >= LEAST_IN_COMMON)[1]
    if parts.any():
        apart = int(np.flatnonzero(parts)[0])
        (first, one), (second, other) = (list(tables.items())[index] for index in (0, apart))
        raise mismatch(
            f"The tables {first!r} and {second!r} have {counted(common[0, apart], 'sample')} in "
            f"common, and need {LEAST_IN_COMMON}. The first has {some(one.sample_ids)}; the second "
            f"has {some(other.sample_ids)}.",
            "Give a sample the same ID in every table.",
            seems_transposed=bool(
                ids[0] & set(other.feature_ids) or ids[apart] & set(one.feature_ids)
            ),
        )
