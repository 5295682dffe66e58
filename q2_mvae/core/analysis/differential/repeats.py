"""Refuse to count repeated samples of a subject as independent ones."""

from typing import NamedTuple

import numpy as np

from q2_mvae.core.analysis.association import associate
from q2_mvae.core.data.columns import averaging, coded
from q2_mvae.core.data.covariates import Metadata, is_missing
from q2_mvae.core.projection import Projection
from q2_mvae.core.wording import some

from .question import Design

_LEAST_REPEATED = 4  # levels with several samples
_LEAST_SHARE_REPEATED = 0.2  # of the samples
_NESTED = 0.5  # of the column's variance lies between those levels. A subject may change group.
_ALIKE = 0.05  # of the map, beyond chance
_LEVEL = 0.01


class _Repeats(NamedTuple):
    """The samples that share a column's value with another."""

    rows: np.ndarray
    codes: np.ndarray

    def are_alike(self, points: np.ndarray) -> bool:
        found = associate(points[self.rows], self.codes, None)
        return found.p <= _LEVEL and found.of_map >= _ALIKE

    def are_nested_in(self, terms: np.ndarray) -> bool:
        terms = terms[self.rows]
        within = ((terms - (averaging(self.codes) @ terms)[self.codes]) ** 2).sum()
        freedom = len(terms) - self.codes.max() - 1
        return bool(within / freedom <= (1 - _NESTED) * terms.var(0, ddof=1).sum())


def require_independence(placed: Projection, design: Design, metadata: Metadata) -> None:
    whole, ids = design.whole, placed.table.sample_ids
    points = whole.cleared(whole.pooling @ placed.coordinates)
    points = (points - whole.x @ whole.slopes(points))[whole.cells]
    candidates = {}
    for name in sorted(set(metadata) - set(design.question.columns)):
        found = _repeats([metadata[name][sample] for sample in ids])
        enough = len(set(found.codes)) >= max(_LEAST_REPEATED, len(design.levels) + 1)
        if enough and len(found.rows) >= _LEAST_SHARE_REPEATED * len(ids):
            candidates[name] = found
    nested = [name for name, found in candidates.items() if found.are_nested_in(whole.terms)]
    suspects = [name for name in nested if candidates[name].are_alike(points)]
    if not suspects:
        return
    best = max(suspects, key=lambda name: candidates[name].codes.max())
    others = [
        name for name, found in candidates.items() if name != best and found.are_alike(points)
    ]
    raise ValueError(
        f"Samples with the same {best!r} are alike, and tend to have the same "
        f"{design.question.column!r}. If they come from one person, animal or cage, counting them "
        f"as independent gives false discoveries: set subject to {best!r}. If {best!r} is only a "
        "time or a subtype, give the real subject, or set independent if there is none."
        + f" Samples are also alike by {some(others)}."
        * bool(others)
    )


def _repeats(values: list) -> _Repeats:
    rows = np.flatnonzero([not is_missing(value) for value in values])
    codes = coded(values[row] for row in rows)[1]
    repeated = np.bincount(codes)[codes] > 1
    return _Repeats(rows[repeated], np.unique(codes[repeated], return_inverse=True)[1])
