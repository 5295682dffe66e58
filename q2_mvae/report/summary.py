"""The page of `summarize`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from q2_mvae.core.data.table import LeftOut
from q2_mvae.core.data.taxonomy import feature_names
from q2_mvae.core.model import Model
from q2_mvae.types.account import Account

from .page import Finding, Section, figure, label, numbers, write_page
from .verdict import POOR_FIT, depth_correlations, has_depths, verdict

_MAX_POINTS = 10_000
_TOP = 8  # at each end of an axis
_WORST = 10
_Z_90 = 1.645


def write_summary(
    folder: Path,
    model: Model,
    coordinates: pd.DataFrame,
    account: Account,
    loadings: pd.DataFrame,
    balances: pd.DataFrame,
    metadata: pd.DataFrame | None,
    notices: list[str],
) -> None:
    """`loadings` may have a `taxon` column, and `balances` the names of each side."""
    undescribed = (
        coordinates.index[:0] if metadata is None else coordinates.index.difference(metadata.index)
    )
    columns = (pd.DataFrame() if metadata is None else metadata).reindex(coordinates.index)
    left_out = account.left_out + model.record.left_out
    step = -(-len(coordinates) // _MAX_POINTS)
    intervals = " Bars are 90% intervals, given the axes." * model.method.has_posterior
    sections = [
        Section(
            "Samples",
            "Distances are Aitchison distances between the samples' fits."
            + intervals
            + f" One sample in {step} is drawn." * (step > 1),
            widget="ordination",
            downloads={
                "coordinates.tsv": coordinates.join(columns, rsuffix=" (metadata)").reset_index()
            },
        ),
        Section(
            "What drives each axis",
            "A loading is the change in a log-ratio for one standard deviation along the axis. "
            "Those shown are the furthest from zero on each side"
            + (", allowing for their uncertainty." if model.method.has_posterior else ".")
            + intervals,
            widget="drivers",
            downloads={
                "loadings.tsv": loadings.reset_index(),
                "balances.tsv": balances.reset_index(),
            },
        ),
        _variance(model),
        _trace(model),
        *_depth(model, coordinates),
        *_worst_fits(coordinates),
        _left_out(left_out, undescribed),
    ]
    data = {
        "axes": model.axis_names,
        "shares": numbers(model.proportion_explained),
        "samples": _samples(model, coordinates[::step], columns[::step]),
        "features": _drivers(model, loadings, _feature_names(loadings)),
        "clades": _drivers(model, balances, _clade_names(balances))
        if model.record.has_phylogeny
        else None,
    }
    title = f"{model.settings.kind} fit: {len(coordinates):,} samples, {len(loadings):,} features"
    findings = verdict(model, coordinates, account.depth, left_out, undescribed)
    findings += [Finding(notice, needs_attention=True) for notice in notices]
    write_page(folder, title, findings, sections, data)


def _half_widths(frame: pd.DataFrame, axis: str) -> pd.Series:
    return _Z_90 * frame.get(f"{axis}_sd", 0 * frame[axis])


def _samples(model: Model, coordinates: pd.DataFrame, metadata: pd.DataFrame) -> dict[str, Any]:
    own = coordinates.filter(["reads", "misfit"])
    colours = [
        {"name": name, "numeric": True, "values": numbers(column)}
        if pd.api.types.is_numeric_dtype(column)
        else {"name": name, "numeric": False, "values": [*map(label, column.fillna("(no value)"))]}
        for name, column in [*metadata.items(), *own.items()]
    ]
    return {
        "ids": [*map(label, coordinates.index)],
        "positions": [numbers(coordinates[axis]) for axis in model.axis_names],
        "errors": [numbers(_half_widths(coordinates, axis)) for axis in model.axis_names],
        "reads": numbers(own.get("reads", [])),
        "colours": colours,
    }


def _feature_names(loadings: pd.DataFrame) -> pd.Series:
    lineages = list(loadings["taxon"]) if "taxon" in loadings else None
    return pd.Series(feature_names(list(loadings.index), lineages), loadings.index)


def _clade_names(balances: pd.DataFrame) -> pd.Series:
    sides = [
        balances.get(side, balances[f"{side}_features"].map("{:,.0f} features".format))
        for side in ("numerator", "denominator")
    ]
    return balances.index.to_series() + ": " + sides[0] + "\nover " + sides[1]


def _drivers(model: Model, frame: pd.DataFrame, names: pd.Series) -> list[dict[str, Any]]:
    by_axis = []
    for axis in model.axis_names:
        errors = _half_widths(frame, axis)
        ends = [(sign * frame[axis] - errors).nlargest(_TOP).index for sign in (1, -1)]
        top = frame[axis][ends[0].union(ends[1])].sort_values().index
        details = top + "\n" + frame["taxon"][top] if "taxon" in frame else names[top]
        by_axis.append(
            {
                "names": [label(name).replace("\n", "<br>") for name in names[top]],
                "details": [label(text).replace("\n", "<br>") for text in details],
                "values": numbers(frame[axis][top]),
                "errors": numbers(errors[top]),
            }
        )
    return by_axis


def _variance(model: Model) -> Section:
    shares = model.proportion_explained
    frame = pd.DataFrame(
        {"axis": model.axis_names, "variance": model.parameters.scales**2, "share": shares}
    )
    bars = {"type": "bar", "x": model.axis_names, "y": numbers(shares)}
    return Section(
        "Variance by axis",
        "The shares count the residual variance too, so they sum to less than 100%.",
        figures=[figure([bars], "", "Share of variance", yaxis={"tickformat": ".0%"})],
        downloads={"variance.tsv": frame},
        half_width=True,
    )


def _trace(model: Model) -> Section:
    is_bound = model.method.loss_is_bound
    name = "Bound per sample" if is_bound else "Loss per sample"
    values = np.array(model.record.trace) * (-1 if is_bound else 1)
    frame = pd.DataFrame({"epoch": np.arange(len(values)) + 1, name.lower(): values})
    line = {"x": frame["epoch"].tolist(), "y": values.tolist(), "mode": "lines+markers"}
    return Section(
        "Progress of the fit",
        "A fit that has converged ends flat.",
        figures=[figure([line], "Epoch", name)],
        downloads={"trace.tsv": frame},
        half_width=True,
    )


def _depth(model: Model, coordinates: pd.DataFrame) -> list[Section]:
    if not has_depths(coordinates):
        return []
    rho = depth_correlations(model, coordinates)
    bars = {"type": "bar", "x": model.axis_names, "y": numbers(rho)}
    return [
        Section(
            "Each axis against depth",
            "An axis can follow depth for a real reason, such as a site that yields little DNA.",
            figures=[figure([bars], "", "Rank correlation with reads", yaxis={"range": [-1, 1]})],
            widget="depth",
            downloads={"depth.tsv": rho.rename_axis("axis").reset_index(name="spearman_rho")},
        )
    ]


def _worst_fits(coordinates: pd.DataFrame) -> list[Section]:
    if "misfit" not in coordinates:
        return []
    ranked = coordinates.filter(["misfit", "reads", "known_share"])
    ranked = ranked.sort_values("misfit", ascending=False).reset_index()
    return [
        Section(
            "Samples least like the rest",
            "Misfit says how unlike the training samples a sample is. Three in four of them are "
            f"under 1. Above {POOR_FIT:g}, look for contamination, a mix-up or another habitat.",
            ranked[:_WORST],
            downloads={"misfit.tsv": ranked},
        )
    ]


def _left_out(groups: list[LeftOut], undescribed: pd.Index) -> Section:
    rows = [(group.noun, name, group.reason) for group in groups for name in group.ids]
    rows += [("sample", name, "absent from the metadata") for name in undescribed]
    frame = pd.DataFrame(rows, columns=["kind", "id", "what happened"])
    if frame.empty:
        return Section("Left out", "Nothing.")
    totals = frame.groupby(["kind", "what happened"], sort=False).size().reset_index(name="count")
    return Section(
        "Left out", "The download lists every ID.", totals, downloads={"left-out.tsv": frame}
    )
