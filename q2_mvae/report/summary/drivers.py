"""The features and the clades that drive each axis."""

from typing import Any

import numpy as np
import pandas as pd

from q2_mvae.report.page import Section, numbers, wrapped

from .study import Study, half_widths

_TOP_FEATURES, _TOP_BALANCES = 8, 5  # at each end of an axis. A balance takes two lines.
_IN_WORDS = 4


def section(study: Study) -> Section:
    text = "These have the loadings furthest from zero on each side"
    text += (
        ", allowing for their uncertainty; bars are 90% intervals."
        if "PC1_sd" in study.loadings
        else "."
    )
    loadings = study.loadings.assign(name=study.names)
    if study.lineages:
        loadings["taxon"] = study.lineages
    downloads = {"loadings.tsv": loadings.reset_index()}
    if study.balances is not None:
        text += (
            " A balance with a positive loading has more of its first clade at the high end. In "
            "the downloads, each clade is a run of rows of the list of members."
        )
        start, middle, stop = study.model.tree.splits.T
        runs = {
            "numerator_rows": [f"{a + 1} to {b}" for a, b in zip(start, middle, strict=True)],
            "denominator_rows": [f"{a + 1} to {b}" for a, b in zip(middle, stop, strict=True)],
        }
        members = loadings.filter(["name", "taxon"]).iloc[study.model.tree.order].reset_index()
        members.insert(0, "row", np.arange(len(members)) + 1)
        downloads["balances.tsv"] = study.balances.assign(**runs).reset_index()
        downloads["clade-members.tsv"] = members
    return Section("What drives each axis", text, widget="drivers", downloads=downloads)


def plot_data(study: Study) -> dict[str, Any]:
    axes, ids, balances = study.model.axis_names, study.loadings.index, study.balances
    details = study.names + "\n" + ids.to_series()
    if study.lineages:
        details += "\n" + pd.Series(study.lineages, ids)
    data = {
        "sides": [_in_words(study, axis) for axis in axes],
        "features": [
            _plotted(study.loadings, axis, study.names, details, _TOP_FEATURES) for axis in axes
        ],
        "clades": None,
    }
    if balances is not None:
        first, second = (
            balances.get(side, balances[f"{side}_features"].map("{:,.0f} features".format))
            for side in ("numerator", "denominator")
        )
        names = first + "\nover " + second
        details = "Balance " + balances.index.to_series() + "\n" + names
        data["clades"] = [_plotted(balances, axis, names, details, _TOP_BALANCES) for axis in axes]
    return data


def _end(frame: pd.DataFrame, axis: str, sign: int, count: int) -> pd.Series:
    """The rows that are most surely far from zero on one side, by how far."""
    errors = half_widths(frame, axis)
    return (sign * frame[axis] - (0 if errors is None else errors)).nlargest(count)


def _in_words(study: Study, axis: str) -> str:
    lines = []
    for side, sign in [("high", 1), ("low", -1)]:
        sure = _end(study.loadings, axis, sign, _IN_WORDS)
        names = ", ".join(study.names[sure.index[sure > 0]]) or "no feature in particular"
        lines.append(f"Samples at the {side} end of {axis} hold more of {names.rstrip('.')}.")
    return "\n".join(lines)


def _plotted(
    frame: pd.DataFrame, axis: str, names: pd.Series, details: pd.Series, count: int
) -> dict[str, Any]:
    top = _end(frame, axis, 1, count).index.union(_end(frame, axis, -1, count).index)
    values, errors = frame[axis][top].sort_values(), half_widths(frame, axis)
    return {
        "names": [wrapped(name, 48) for name in names[values.index]],
        "details": [
            wrapped(f"{details[key]}\nLoading {value:.2f}", 36) for key, value in values.items()
        ],
        "values": numbers(values),
        "errors": None if errors is None else numbers(errors[values.index]),
    }
