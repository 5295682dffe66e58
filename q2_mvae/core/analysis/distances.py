"""Euclidean distances between all rows."""

import numpy as np


def distances_between(points: np.ndarray) -> np.ndarray:
    """By one matrix product, which is many times faster than pairs taken one at a time."""
    centred = points - points.mean(0)
    squares = centred @ centred.T  # exactly symmetric, as numpy computes only half of it
    sizes = squares.diagonal().copy()
    squares *= -2
    for row, size in zip(squares, sizes, strict=True):
        row += sizes + size
    return np.asarray(np.sqrt(squares.clip(min=0, out=squares), out=squares))
