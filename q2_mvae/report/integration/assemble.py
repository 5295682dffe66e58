"""The sections of the report on `integrate`, and the data of its plots."""

from pathlib import Path

import numpy as np
import pandas as pd

from q2_mvae.core.analysis.integration.links import LEVEL, SHUFFLES, Link
from q2_mvae.core.analysis.integration.pairs import Pairs, correlation_factors
from q2_mvae.core.wording import counted
from q2_mvae.report.maps import drivers_panel, points_data
from q2_mvae.report.page import (
    Finding,
    Section,
    figure,
    left_out_section,
    numbers,
    p_value,
    wrapped,
    write_page,
)

from .results import Results

_SHOWN_AXES = 12
_DRIVERS = 8  # at each end of an axis
_HEATMAP_FEATURES = 20
_COLOUR_SCALE = [[0, "#0f5f66"], [0.5, "#ffffff"], [1, "#8c1d5b"]]


def write_integration(folder: Path, results: Results, metadata: pd.DataFrame | None) -> None:
    found, shown = results.found, list(results.coordinates)[:_SHOWN_AXES]
    columns = (pd.DataFrame() if metadata is None else metadata).reindex(results.coordinates.index)
    colours = pd.concat([columns, results.lacking], axis=1)
    first_colour = str(results.lacking.name) if results.lacking.nunique() > 1 else None
    data = {
        "axes": shown,
        "shares": numbers(results.shares),
        "samples": points_data(results.coordinates[shown], colours, first_colour),
        "sides": [
            f"{name} is {results.kind(axis)}: {results.owners(axis) or 'no table'}."
            for name, axis in zip(shown, found.axes, strict=False)
        ],
        "drivers": [
            drivers_panel(
                f"table-{number + 1}",
                results.table_names[number],
                loadings.drop(columns=list(results.coordinates)[_SHOWN_AXES:]),
                names,
                names + "\n" + names.index.to_series(),
                _DRIVERS,
            )
            for number, (loadings, names) in enumerate(
                zip(results.loadings, results.names, strict=True)
            )
        ],
    }
    left_out = [
        (group.noun, name, f"{group.reason}, in {view.name}")
        for view in found.views
        for group in [*view.placed.left_out, *view.placed.model.record.left_out]
        for name in group.ids
    ]
    sections = [
        _axes(results),
        _map(results),
        _drivers(results),
        *_associations(results),
        left_out_section(left_out),
    ]
    title = f"{counted(len(found.views), 'table')} on one map"
    write_page(folder, title, _lead(results), _verdict(results), sections, ["map.js"], data)


def _lead(results: Results) -> str:
    found = results.found
    shared = [axis for axis in found.all_axes if axis.is_shared]
    if not shared:
        return "The tables share no axis: they agree no more than they would if shuffled."
    shares = zip(results.table_names, found.explained(shared).sum(0).clip(max=1), strict=True)
    parts = ", ".join(f"{share:.0%} in {name}" for name, share in shares)
    axes = counted(len(shared), "axis", "axes")
    return f"The tables share {axes}. Noise aside, those hold this much of the variation: {parts}."


def _verdict(results: Results) -> list[Finding]:
    names, views = results.table_names, results.found.views
    findings = [
        Finding(
            f"{names[link.first]} and {names[link.second]}",
            f"agree in {counted(len(link.strengths), 'direction')} over "
            f"{counted(link.n_samples, 'sample')} ({p_value(link.p)}).",
        )
        for link in results.found.links
    ]
    independence = (
        Finding(f"Samples with the same {results.subject} were not counted as independent.")
        if results.subject
        else Finding(
            "Samples were counted as independent.",
            "If some share a subject, name that column, or tables may seem to agree by chance.",
        )
    )
    findings.append(independence)
    for view in views:
        if not view.present.all():
            text = "They are placed from the others, at the middle of its own axes, and marked."
            lacks = f"{view.name} lacks {counted(int((~view.present).sum()), 'sample')}."
            findings.append(Finding(lacks, text, needs_attention=True))
        doubts = [view.placed.model.convergence_problem, not view.rank and "It has no structure."]
        for doubt in filter(None, [*doubts, *view.placed.doubts()]):
            findings.append(Finding(f"In {view.name}:", str(doubt), needs_attention=True))
    return findings


def _axes(results: Results) -> Section:
    shown = results.axes[:_SHOWN_AXES].copy()
    for name in shown.columns[3:]:
        shown[name] = shown[name].map("{:.0%}".format)
    text = (
        "A share is of a table's structure: the variation that stands out from noise in its own "
        "fit. Every table has the same weight. A shared axis needs p ≤ "
        f"{LEVEL} against {SHUFFLES} shuffles. It shows that the tables follow "
        "something in common, which may be a batch."
    )
    text += " An axis that is left over is only how far the tables disagree on a shared one." * (
        not results.found.axes[-1].is_real
    )
    text += f" The first {_SHOWN_AXES} of {len(results.axes)} are shown." * (
        len(results.axes) > _SHOWN_AXES
    )
    return Section("The axes", text, shown, downloads={"axes.tsv": results.axes})


def _map(results: Results) -> Section:
    table = results.coordinates.join(results.lacking).reset_index()
    text = "Samples that are close are alike in all the tables."
    return Section("Samples", text, widget="ordination", downloads={"coordinates.tsv": table})


def _drivers(results: Results) -> Section:
    named = [
        loadings.assign(name=names)
        for loadings, names in zip(results.loadings, results.names, strict=True)
    ]
    table = pd.concat(named, keys=results.table_names, names=["table"]).reset_index()
    text = "Each table's loadings that are furthest from zero, with 90% intervals."
    return Section(
        "What drives each axis", text, widget="drivers", downloads={"loadings.tsv": table}
    )


def _associations(results: Results) -> list[Section]:
    text = (
        "The features of the strongest pairs. A colour is the correlation of two log-ratios that "
        "the shared axes account for. Noise counts against it, so rare features are weak. It is "
        "the model's estimate, and that of the raw values is often weaker. It does not show that "
        "one acts on the other."
    )
    downloads = {"associations.tsv": results.associations.reset_index()}
    return [
        Section(
            f"Features of {results.table_names[link.first]} and {results.table_names[link.second]} "
            "that go together",
            text,
            figures=[_heatmap(results, link, pairs)],
            downloads={} if number else downloads,
        )
        for number, (link, pairs) in enumerate(results.found.pairs)
    ]


def _heatmap(results: Results, link: Link, pairs: Pairs) -> dict:
    rows, columns = (pd.unique(part)[:_HEATMAP_FEATURES] for part in (pairs.first, pairs.second))
    first, second = correlation_factors(link, results.found.views)
    left, _, right = np.linalg.svd(first[rows] @ second[columns].T)
    rows, columns = rows[np.argsort(left[:, 0])], columns[np.argsort(right[0])]  # like with like
    correlations = first[rows] @ second[columns].T
    row_names, column_names = (
        results.names[link.first].iloc[rows],
        results.names[link.second].iloc[columns],
    )

    def ticks(names: pd.Series) -> dict:
        labels = [wrapped(name[:39] + "…" * (len(name) > 39), 41) for name in names]
        return {"tickvals": [*range(len(names))], "ticktext": labels, "zeroline": False}

    trace = {
        "type": "heatmap",
        "z": [*map(numbers, correlations)],
        "text": [[wrapped(f"{row}\n{column}") for column in column_names] for row in row_names],
        "hovertemplate": "%{text}<br>Correlation %{z:.2f}<extra></extra>",
        "colorscale": _COLOUR_SCALE,
        "zmin": -1,
        "zmax": 1,
    }
    return figure(
        f"associations-{link.first + 1}-{link.second + 1}",
        [trace],
        wrapped(results.table_names[link.second]),
        wrapped(results.table_names[link.first]),
        height=680,
        xaxis=ticks(column_names) | {"tickangle": -45},
        yaxis=ticks(row_names),
    )
