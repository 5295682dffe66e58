"""The features of one table that go with those of another, along the tables' real links."""

from typing import NamedTuple

import numpy as np

from .links import Link
from .views import View

MOST_PAIRS = 2000  # for each two tables
_BLOCK_ENTRIES = 2**20


class Pairs(NamedTuple):
    first: np.ndarray  # features of the link's first table
    second: np.ndarray
    correlations: np.ndarray


def correlation_factors(link: Link, views: list[View]) -> tuple[np.ndarray, np.ndarray]:
    """Two features' correlation is the product of their rows."""
    root = np.sqrt(link.strengths)
    return (
        _standardised(views[link.first], link.left * root),
        _standardised(views[link.second], link.right * root),
    )


def _standardised(view: View, directions: np.ndarray) -> np.ndarray:
    """Over each feature's whole SD. That includes counting noise, which swamps a rare feature."""
    parameters, coordinates = view.placed.model.parameters, view.placed.coordinates
    # A loading's variance is the noise in one sample over their number, unless its prior caps it.
    noise = len(coordinates) * parameters.variances[:, : 1 + parameters.rank].max(1)
    variances = ((parameters.axes @ np.atleast_2d(np.cov(coordinates.T))) * parameters.axes).sum(1)
    sds = np.sqrt(variances + np.maximum(noise, parameters.noise))
    return np.asarray(parameters.axes * view.spreads * view.size @ directions / sds[:, None])


def strongest_pairs(first: np.ndarray, second: np.ndarray, count: int = MOST_PAIRS) -> Pairs:
    """The largest products of a row of each. Rows too short to compete are never multiplied."""
    lengths, other_lengths = np.linalg.norm(first, axis=1), np.linalg.norm(second, axis=1)
    order, height = np.argsort(-lengths, kind="stable"), max(_BLOCK_ENTRIES // len(second), 1)
    best, least = Pairs(order[:0], order[:0], lengths[:0]), 0.0
    for start in range(0, len(order), height):
        rows = order[start : start + height]
        columns = np.flatnonzero(other_lengths * lengths[rows[0]] > least)
        if not len(columns):
            break
        products = first[rows] @ second[columns].T
        sizes = abs(products)
        if sizes.size > count:
            least = max(least, np.partition(sizes.ravel(), -count - 1)[-count - 1])
        i, j = np.nonzero(sizes >= least)
        found = Pairs(rows[i], columns[j], products[i, j])
        joined = Pairs._make(map(np.concatenate, zip(best, found, strict=True)))
        top = np.argsort(-abs(joined.correlations), kind="stable")[:count]
        best = Pairs._make(part[top] for part in joined)
    return best
