"""The sections about samples: the map, those unlike the rest, and those left out."""

import re
from typing import Any

import pandas as pd

from q2_mvae.report.page import Section, numbers, wrapped

from .study import Study, half_widths

HIGH_MISFIT = 2.0
_MAX_POINTS = 10_000  # more make the page slow
_LEGEND_WIDTH = 24  # characters
_LISTED = 10


def _step(study: Study) -> int:
    return -(-len(study.coordinates) // _MAX_POINTS)


def map_section(study: Study) -> Section:
    text = "Samples that are close have similar communities: the scale is Aitchison distance."
    text += " Intervals hold a sample's place 90% of the time." * ("PC1_sd" in study.coordinates)
    text += f" One sample in {_step(study)} is drawn, and can be found." * (_step(study) > 1)
    table = study.coordinates.join(study.columns, rsuffix=" (metadata)").reset_index()
    return Section("Samples", text, widget="ordination", downloads={"coordinates.tsv": table})


def plot_data(study: Study, first_colour: str | None) -> dict[str, Any]:
    placed, metadata = (frame[:: _step(study)] for frame in (study.coordinates, study.columns))
    own, axes = placed.filter(["reads", "misfit"]), study.model.axis_names
    errors = [half_widths(placed, axis) for axis in axes]
    colours = [_colour(name, column) for name, column in [*metadata.items(), *own.items()]]
    # One value is nothing to colour by, and a colour bar needs a range.
    colours = [colour for colour in colours if len(set(colour["values"]) - {None}) > 1]
    names = [colour["name"] for colour in colours]
    return {
        "ids": list(placed.index),
        "labels": [*map(wrapped, placed.index)],
        "positions": [numbers(placed[axis]) for axis in axes],
        "errors": None if any(part is None for part in errors) else [*map(numbers, errors)],
        "reads": numbers(own.get("reads", [])),
        "colours": colours,
        "firstColour": names.index(first_colour) if first_colour in names else 0,
    }


def _colour(name: str, column: pd.Series) -> dict[str, Any]:
    """A category's values are the numbers of its levels. Labels are escaped, for plots."""
    colour = {"name": name, "title": wrapped(name, _LEGEND_WIDTH)}
    if pd.api.types.is_numeric_dtype(column):
        return colour | {"values": numbers(column, digits=8)}  # enough for a date such as 20240131
    levels = sorted(column.dropna().unique(), key=_naturally)
    codes = pd.Categorical(column, levels).codes.tolist()
    return colour | {
        "levels": levels,
        "labels": [wrapped(level, _LEGEND_WIDTH) for level in levels],
        "values": [None if code < 0 else code for code in codes],
    }


def _naturally(text: str) -> str:
    """So that day 9 comes before day 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text.casefold())


def strangers(study: Study) -> list[Section]:
    if "misfit" not in study.coordinates:
        return []
    ranked = study.coordinates.filter(["misfit", "reads", "known_share"])
    ranked = ranked.sort_values("misfit", ascending=False).reset_index()
    text = f"Over a misfit of {HIGH_MISFIT:g}, suspect contamination, a mix-up or another habitat."
    return [
        Section(
            "Samples least like the rest",
            text,
            ranked[:_LISTED].round(2),
            downloads={"misfit.tsv": ranked},
        )
    ]


def left_out(study: Study) -> Section:
    rows = [(group.noun, name, group.reason) for group in study.left_out for name in group.ids]
    rows += [("sample", name, "absent from the metadata") for name in study.undescribed]
    frame = pd.DataFrame(rows, columns=["kind", "id", "what happened"])
    if frame.empty:
        return Section("Left out", "Nothing is recorded.")
    totals = frame.groupby(["kind", "what happened"], sort=False).size().reset_index(name="count")
    return Section(
        "Left out", "The download lists every ID.", totals, downloads={"left-out.tsv": frame}
    )
