"""How much of a map a metadata column accounts for, beyond what chance would give it."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

_SHUFFLES = 199
_MOST_BINS = 8  # for a column of numbers. Bins follow a curve as well as a line.
_LEAST_IN_BIN = 6


class Association(NamedTuple):
    """Shares of variance, on a scale where shuffled values get 0 and a perfect match 1."""

    of_map: float
    by_axis: np.ndarray
    p: float


def binned(values: np.ndarray) -> np.ndarray:
    """Codes for bins of about equal size. Equal values share a bin."""
    distinct, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    count = int(np.clip(len(values) // _LEAST_IN_BIN, 2, _MOST_BINS))
    if len(distinct) <= count:
        return codes
    middles = (np.cumsum(sizes) - sizes / 2) / len(values)
    return np.unique((middles * count).astype(int), return_inverse=True)[1][codes]


def associate(points: np.ndarray, codes: np.ndarray, subjects: np.ndarray | None) -> Association:
    """`codes` number each sample's level from 0, and `subjects` its subject.

    A column of many levels explains much by chance, so the shuffles set the zero as well as p.
    """
    centred = points - points.mean(0)
    totals = np.maximum((centred**2).sum(0), 1e-300)
    observed = _between_levels(centred, codes[None])[0]
    by_chance = _between_levels(centred, _shuffled(codes, subjects))
    gain, room = observed - by_chance.mean(0), (totals - by_chance.mean(0)).clip(min=1e-9 * totals)
    as_large = by_chance.sum(1) >= observed.sum() * (1 - 1e-9)
    return Association(
        of_map=max(float(gain.sum() / room.sum()), 0),
        by_axis=(gain / room).clip(min=0),
        p=(1 + int(as_large.sum())) / (1 + _SHUFFLES),
    )


def chance_variance(one: np.ndarray, other: np.ndarray, subjects: np.ndarray) -> float:
    """Of a correlation. It grows as a subject's samples are alike in both values (Moulton 1986)."""
    sizes = np.bincount(subjects)
    n, pairs = len(subjects), max(int(sizes @ (sizes - 1)), 1)

    def likeness(values: np.ndarray) -> float:
        """The correlation of two samples of a subject."""
        centred = values - values.mean()
        sums, squares = np.bincount(subjects, centred), max(centred @ centred, 1e-300)
        return max(float(sums @ sums / squares - 1), 0) * n / pairs

    return (1 + pairs / n * likeness(one) * likeness(other)) / (n - 1)


def _between_levels(centred: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The sum of squares between the levels, for each row of codes and each axis."""
    (rounds, n), levels = codes.shape, int(codes.max()) + 1
    cells = (codes + levels * np.arange(rounds)[:, None]).T.ravel()
    members = sp.csc_matrix(
        (np.ones(len(cells)), cells, np.arange(n + 1) * rounds), (rounds * levels, n)
    )
    sizes = np.bincount(cells, minlength=rounds * levels).clip(min=1)
    squares = (members @ centred) ** 2 / sizes[:, None]
    return np.asarray(squares.reshape(rounds, levels, -1).sum(1))


def _shuffled(codes: np.ndarray, subjects: np.ndarray | None) -> np.ndarray:
    """Whole subjects swap values if each has only one. Otherwise a subject's own samples do."""
    generator = np.random.default_rng(0)
    subjects = np.arange(len(codes)) if subjects is None else subjects
    _, firsts, owner = np.unique(subjects, return_index=True, return_inverse=True)
    if (codes == codes[firsts][owner]).all():
        return generator.permuted(np.tile(codes[firsts], (_SHUFFLES, 1)), axis=1)[:, owner]
    shuffled = np.empty((_SHUFFLES, len(codes)), codes.dtype)
    shuffled[:, np.argsort(owner)] = codes[np.argsort(owner + generator.random(shuffled.shape))]
    return shuffled
