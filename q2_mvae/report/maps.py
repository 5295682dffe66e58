"""The data behind map.js: points on axes, and the features at the ends of each axis."""

from typing import Any

import numpy as np
import pandas as pd

from q2_mvae.core.data.columns import naturally
from q2_mvae.core.model import axis_columns

from .page import numbers, wrapped

_Z_90 = 1.645
_MAX_POINTS = 10_000  # more make the page slow
_LEGEND_WIDTH = 24  # characters


def half_widths(frame: pd.DataFrame, axis: str) -> np.ndarray | None:
    """Of the 90% intervals, if the frame has any."""
    return _Z_90 * frame[f"{axis}_sd"].to_numpy() if f"{axis}_sd" in frame else None


def axes_frame(values: np.ndarray, index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame(values, index, [f"PC{axis + 1}" for axis in range(values.shape[1])])


def drawn_one_in(n_points: int) -> int:
    return -(-n_points // _MAX_POINTS)


def points_data(
    placed: pd.DataFrame, columns: pd.DataFrame, first_colour: str | None, noun: str = "sample"
) -> dict[str, Any]:
    """Each of `columns` is something to colour by."""
    placed, columns = (frame[:: drawn_one_in(len(placed))] for frame in (placed, columns))
    axes = axis_columns(placed)
    errors = [half_widths(placed, axis) for axis in axes]
    colours = [_colour(name, column) for name, column in columns.items()]
    # One value is nothing to colour by, and a colour bar needs a range.
    colours = [colour for colour in colours if len(set(colour["values"]) - {None}) > 1]
    names = [colour["name"] for colour in colours]
    return {
        "noun": noun,
        "ids": list(placed.index),
        "labels": [*map(wrapped, placed.index)],
        "positions": [numbers(placed[axis]) for axis in axes],
        "errors": None if any(part is None for part in errors) else [*map(numbers, errors)],
        "colours": colours,
        "firstColour": names.index(first_colour) if first_colour in names else 0,
    }


def _colour(name: str, column: pd.Series) -> dict[str, Any]:
    """A category's values are the numbers of its levels. Labels are escaped, for plots."""
    colour = {"name": name, "title": wrapped(name, _LEGEND_WIDTH)}
    if pd.api.types.is_numeric_dtype(column):
        return colour | {"values": numbers(column, digits=8)}  # enough for a date such as 20240131
    levels = sorted(column.dropna().unique(), key=naturally)
    codes = pd.Categorical(column, levels).codes.tolist()
    return colour | {
        "levels": levels,
        "labels": [wrapped(level, _LEGEND_WIDTH) for level in levels],
        "values": [None if code < 0 else code for code in codes],
    }


def far_end(frame: pd.DataFrame, axis: str, sign: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that are most surely far from zero on one side, and how far."""
    errors = half_widths(frame, axis)
    sure = sign * frame[axis].to_numpy() - (0 if errors is None else errors)
    rows = np.argsort(-sure, kind="stable")[:count]
    return rows, sure[rows]


def drivers_panel(
    file: str, title: str, frame: pd.DataFrame, names: pd.Series, details: pd.Series, count: int
) -> dict[str, Any]:
    """The `count` rows at each end of each axis."""

    def of_axis(axis: str) -> dict[str, Any]:
        top = np.union1d(*(far_end(frame, axis, sign, count)[0] for sign in (1, -1)))
        values, errors = frame[axis].to_numpy(), half_widths(frame, axis)
        top = top[np.argsort(values[top], kind="stable")]
        return {
            "names": [wrapped(names.iat[row], 48) for row in top],
            "details": [
                wrapped(f"{details.iat[row]}\nLoading {values[row]:.2f}", 36) for row in top
            ],
            "values": numbers(values[top]),
            "errors": None if errors is None else numbers(errors[top]),
        }

    return {"file": file, "name": wrapped(title), "byAxis": [*map(of_axis, axis_columns(frame))]}
