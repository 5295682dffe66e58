"""Which metadata columns the axes follow."""

import numpy as np
import pandas as pd

from q2_mvae.core.analysis.association import Association, associate, binned
from q2_mvae.core.wording import counted
from q2_mvae.report.page import Section

from .study import Study

_MOST_SAMPLES = 3000  # more would only slow the shuffles
_LEAST_SAMPLES = 6
_SHOWN_AXES, _SHOWN_COLUMNS = 6, 12
_LEVEL = 0.01  # strict, since many columns are tried
_ABOUT_AS_GOOD = 0.8
_FOLLOWS = 0.25  # of an axis


class Meaning:
    def __init__(self, study: Study) -> None:
        self._study, self._kinds, self._levels = study, {}, {}
        rows = np.sort(np.random.default_rng(0).permutation(len(study.points))[:_MOST_SAMPLES])
        found: dict[str, Association] = {}
        for name, column in study.columns.items():
            known = rows[column.iloc[rows].notna().to_numpy()]
            is_number = pd.api.types.is_numeric_dtype(column)
            values = column.iloc[known].to_numpy()
            codes = binned(values) if is_number and len(known) else pd.factorize(values)[0]
            levels = len(set(codes))
            if len(known) >= _LEAST_SAMPLES and 1 < levels < len(known) and study.points.any():
                found[name] = associate(study.points[known], codes, self._subjects(name, known))
                self._levels[name] = levels
                self._kinds[name] = "numbers" if is_number else counted(column.nunique(), "level")
        self._found = dict(sorted(found.items(), key=lambda item: -item[1].of_map))

    def _subjects(self, column: str, rows: np.ndarray) -> np.ndarray | None:
        return None if self._study.subject in (None, column) else self._study.subjects[rows]

    def _best(self, weights: np.ndarray) -> str | None:
        """Of the columns that explain the first axes about best, the one with the fewest levels.

        Cages explain whatever their diets do, and a little more, but the diet is the answer.
        """
        shares = {
            name: found.by_axis[: len(weights)] @ weights
            for name, found in self._found.items()
            if found.p <= _LEVEL
        }
        close = [name for name in shares if shares[name] >= _ABOUT_AS_GOOD * max(shares.values())]
        return min(close, key=lambda name: (self._levels[name], -shares[name]), default=None)

    @property
    def best_for_map(self) -> str | None:
        return self._best(self._study.points.var(0)[:2])

    def followed_by(self, axis: int) -> str | None:
        name = self._best(np.arange(axis + 1) == axis)
        return name if name and self._found[name].by_axis[axis] >= _FOLLOWS else None

    def sections(self) -> list[Section]:
        if not self._found:
            return []
        study, axes = self._study, self._study.model.axis_names
        frame = pd.DataFrame(
            [
                [name, self._kinds[name], found.p, found.of_map, *found.by_axis]
                for name, found in self._found.items()
            ],
            columns=["column", "kind", "p", "all axes", *axes],
        )
        shown = frame.iloc[:_SHOWN_COLUMNS, : 4 + _SHOWN_AXES].copy()
        for name in shown.columns[3:]:
            shown[name] = shown[name].map("{:.0%}".format)
        follows = [
            f"{name} follows {column} ({self._found[column].by_axis[axis]:.0%})."
            for axis, name in enumerate(axes[:_SHOWN_AXES])
            if (column := self.followed_by(axis))
        ]
        independence = (
            f"Samples with the same {study.subject} are not counted as independent."
            if study.subject
            else "Samples count as independent: if some share a subject, name that column."
        )
        text = (
            f"{' '.join(follows) or 'No column follows the first axes closely.'} The table "
            "has each column's share of the variance, beyond what shuffling it would give; p is "
            f"from those shuffles, and 0.005 at the least. {independence}"
        )
        return [
            Section("What the axes mean", text, shown, downloads={"axes-and-metadata.tsv": frame})
        ]
