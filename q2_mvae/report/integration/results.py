"""The results of `integrate` as labelled tables."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from q2_mvae.core.analysis.integration.analysis import Integration
from q2_mvae.core.analysis.integration.axes import Axis
from q2_mvae.core.data.taxonomy import feature_names
from q2_mvae.report.maps import axes_frame

_PAIR_COLUMNS = [f"{what}_{end}" for end in "ab" for what in ("table", "feature", "name")]


@dataclass(frozen=True)
class Results:
    found: Integration
    lineages: list[pd.Series]  # for each table, by feature
    subject: str | None

    @cached_property
    def table_names(self) -> list[str]:
        return [view.name for view in self.found.views]

    @cached_property
    def names(self) -> list[pd.Series]:
        """Of each table's features."""
        all_ids = (view.placed.model.feature_ids for view in self.found.views)
        return [
            pd.Series(feature_names(list(ids), list(lineages[ids])), ids)
            for ids, lineages in zip(all_ids, self.lineages, strict=True)
        ]

    @cached_property
    def coordinates(self) -> pd.DataFrame:
        index = pd.Index(self.found.views[0].sample_ids, name="sample-id")
        return axes_frame(self.found.places, index)

    @cached_property
    def lacking(self) -> pd.Series:
        """The tables that lack each sample."""
        absent = np.column_stack([~view.present for view in self.found.views])
        names = np.array(self.table_names, object)
        texts = [", ".join(names[row]) or "none" for row in absent]
        return pd.Series(texts, self.coordinates.index, name="missing from")

    @cached_property
    def shares(self) -> np.ndarray:
        """Of the variation of all the tables together, for each axis."""
        total = sum(axis.places.var() for axis in self.found.all_axes)
        return np.asarray(self.found.places.var(0) / (total or 1))

    def kind(self, axis: Axis) -> str:
        return "shared" if axis.is_shared else "own" if axis.is_real else "left over"

    def owners(self, axis: Axis) -> str:
        return " and ".join(self.table_names[table] for table in axis.tables)

    @cached_property
    def axes(self) -> pd.DataFrame:
        axes = self.found.axes
        about = {"kind": [*map(self.kind, axes)], "tables": [*map(self.owners, axes)]}
        shares = dict(zip(self.table_names, self.found.explained(axes).T, strict=True))
        about |= {f"share of {name}": values for name, values in shares.items()}
        return pd.DataFrame({"axis": list(self.coordinates), **about})

    @cached_property
    def loadings(self) -> list[pd.DataFrame]:
        """For each table: the change in its features' log-ratios for one SD along each axis."""
        frames = []
        for view in self.found.views:
            parameters, rank = view.placed.model.parameters, view.rank
            slopes = self.found.slopes(view, self.found.axes).T
            in_sds = slopes / parameters.scales[:rank, None]
            sds = np.sqrt(parameters.loading_variances[:, :rank] @ in_sds**2)
            index = pd.Index(view.placed.model.feature_ids, name="feature-id")
            values = axes_frame(parameters.axes[:, :rank] @ slopes, index)
            frames.append(values.join(axes_frame(sds, index).add_suffix("_sd")))
        return frames

    @cached_property
    def associations(self) -> pd.DataFrame:
        rows: list[tuple] = []
        for link, pairs in self.found.pairs:
            first = self._features(link.first, pairs.first)
            second = self._features(link.second, pairs.second)
            rows += [(*a, *b, r) for a, b, r in zip(first, second, pairs.correlations, strict=True)]
        rows.sort(key=lambda row: -abs(row[-1]))
        index = pd.Index([f"pair-{row + 1}" for row in range(len(rows))], object, name="id")
        frame = pd.DataFrame(rows, index, [*_PAIR_COLUMNS, "correlation"])
        return frame.astype({"correlation": float})

    def _features(self, table: int, positions: np.ndarray) -> list[tuple[str, ...]]:
        return [
            (self.table_names[table], *item) for item in self.names[table].iloc[positions].items()
        ]
