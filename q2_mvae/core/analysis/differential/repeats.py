"""Refuse to count repeated samples of a subject as independent ones."""

import numpy as np

from q2_mvae.core.analysis.association import associate
from q2_mvae.core.data.columns import coded, varies_within
from q2_mvae.core.data.covariates import Metadata, is_missing
from q2_mvae.core.projection import Projection
from q2_mvae.core.wording import some

from .question import Design

_LEAST_REPEATED = 4  # levels with several samples
_LEAST_SHARE_REPEATED = 0.2  # of the samples
_NESTED = 0.9  # of those levels keep to one group. A few may hold a mislabelled sample.
_ALIKE = 0.05  # of the map, beyond chance
_LEVEL = 0.01


def require_independence(placed: Projection, design: Design, metadata: Metadata) -> None:
    whole, ids = design.whole, placed.table.sample_ids
    points = whole.cleared(placed.coordinates)
    points -= whole.x @ whole.slopes(points)
    groups, shares = coded(design.values)[1], {}
    for name in set(metadata) - set(design.question.columns):
        values = [metadata[name][sample] for sample in ids]
        rows = np.flatnonzero([not is_missing(value) for value in values])
        codes = coded(values[row] for row in rows)[1]
        repeated = np.bincount(codes)[codes] > 1
        rows, codes = rows[repeated], np.unique(codes[repeated], return_inverse=True)[1]
        if (
            len(rows) >= _LEAST_SHARE_REPEATED * len(ids)
            and codes.max() + 1
            >= max(_LEAST_REPEATED, len(set(groups[rows])) + 1 if design.levels else 0)
            and 1 - varies_within(codes, groups[rows]).mean() >= _NESTED
        ):
            alike = associate(points[rows], codes, None)
            if alike.p <= _LEVEL and alike.of_map >= _ALIKE:
                shares[name] = alike.of_map * len(rows)
    if shares:
        best, *others = sorted(shares, key=lambda name: (-shares[name], name))
        raise ValueError(
            f"Samples with the same {best!r} are alike, and have the same "
            f"{design.question.column!r}, as repeated samples of one person, animal or cage would. "
            f"Counted as independent, they give false discoveries. Set subject to {best!r}"
            + f" (or to {some(others)})" * bool(others)
            + ", or set independent if they really are."
        )
