"""The sections of the report on `differential`, and the data of its plots."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from q2_mvae.core.analysis.community import SHUFFLES
from q2_mvae.core.analysis.differential.comparison import LEAST_SAMPLES
from q2_mvae.report.clades import MEMBERS_TEXT, balance_names, members
from q2_mvae.report.page import (
    Finding,
    Section,
    left_out_section,
    numbers,
    wrapped,
    write_page,
)

from .results import LEVEL, Results
from .words import lead_sentence, verdict

_TOP_FEATURES, _TOP_CLADES, _TOP_BALANCES = 25, 15, 10
_MOST_VALUES = 500_000  # non-zero ones on the page. Beyond that, some of the samples are drawn.
_LOG_STEPS = 100  # to a tenfold change. Whole numbers keep the page small.


def write_differential(folder: Path, results: Results, notices: list[str]) -> None:
    step = _drawn_one_in(results)
    sections = [
        _features(results),
        Section(
            "A feature in each sample",
            "Choose a feature here, or click one above. These are its shares of the reads, as "
            "observed." + f" One sample in {step} is drawn." * (step > 1),
            widget="observed",
        ),
        *_tree(results),
        _community(results),
        _not_tested(results),
    ]
    data = {
        "comparisons": [results.title(name) for name in results.features],
        "features": [_feature_forest(results, frame) for frame in results.features.values()],
        "balances": {
            results.title(name): _balance_forest(frame) for name, frame in results.balances.items()
        },
        "clades": {
            results.title(name): _clade_forest(frame) for name, frame in results.clades.items()
        },
        "observed": _observed(results, step),
    }
    findings = verdict(results) + [Finding(text, needs_attention=True) for text in notices]
    title = f"What differs with {results.column}"
    write_page(folder, title, lead_sentence(results), findings, sections, ["differential.js"], data)


def _stacked(results: Results, frames: dict[str, pd.DataFrame]) -> pd.DataFrame:
    parts = {
        results.title(name): frame.sort_values("p").assign(
            low_95=frame["lfc"] - frame["margin"], high_95=frame["lfc"] + frame["margin"]
        )
        for name, frame in frames.items()
    }
    return pd.concat(parts, names=["comparison"]).drop(columns="margin").reset_index()


def _features(results: Results) -> Section:
    sides = "in the reference and in the level"
    if results.reference is None:
        sides = f"below and above the mean of {results.column}"
    all_typical = all(one.to_typical for one in results.found.comparisons.values())
    exception = "" if all_typical else ", or to all the reads where a note above says so"
    text = (
        f"The {_TOP_FEATURES} with the strongest evidence, with 95% intervals; filled marks have "
        f"q < {LEVEL}. Sequencing cannot show absolute amounts, so each effect is a change in "
        f"log-ratio: relative to the typical feature{exception}. Beside it is the feature's mean "
        f"share of the reads {sides}. The two can disagree, since a bloom lowers all other shares."
    )
    downloads = {"features.tsv": _stacked(results, results.features)}
    return Section("Features", text, widget="features", downloads=downloads)


def _tree(results: Results) -> list[Section]:
    sections = []
    if results.clades:
        text = (
            f"The {_TOP_CLADES} with the strongest evidence. A clade's reads are added up and "
            "tested as one feature, so it can show members that are too rare to test alone. One "
            f"that changes also moves the clades that hold it. {MEMBERS_TEXT}"
        )
        downloads = {
            "clades.tsv": _stacked(results, results.clades),
            "clade-members.tsv": members(results.found.placed.model.tree, results.about_features),
        }
        sections.append(Section("Clades", text, widget="clades", downloads=downloads))
    if results.balances:
        text = (
            f"The {_TOP_BALANCES} with the strongest evidence. Each sets the reads of a clade "
            "against those of its sister, so it needs no typical feature, and shows where on the "
            "tree a difference begins."
        )
        downloads = {"balances.tsv": _stacked(results, results.balances)}
        sections.append(Section("Balances", text, widget="balances", downloads=downloads))
    return sections


def _community(results: Results) -> Section:
    found, rows = results.found, [(results.column, *results.found.community)]
    if len(found.comparisons) > 1:
        rows += [(results.title(name), *one.community) for name, one in found.comparisons.items()]
    frame = pd.DataFrame(rows, columns=["term", "r2", "p"])
    noun = "subjects" if found.design.question.subject else "samples"
    text = (
        "r2 is the term's share of the variation on the map, beyond the covariates. The map has "
        "only the axes that stand out from noise, so this is larger than PERMANOVA's R² on all "
        f"features. p is from {SHUFFLES} shuffles of whole {noun}, and {1 / (SHUFFLES + 1):g} at "
        "the least." + " It is not adjusted for the number of rows." * (len(rows) > 1)
    )
    return Section("The whole community", text, frame, downloads={"community.tsv": frame})


def _not_tested(results: Results) -> Section:
    found, placed = results.found, results.found.placed
    samples, features = placed.table.sample_ids, placed.table.feature_ids
    rows = [
        ("sample", name, f"left out for {reason}") for reason, ids in found.unused for name in ids
    ]
    for group in [*placed.left_out, *placed.model.record.left_out]:
        rows += [(group.noun, name, group.reason) for name in group.ids]
    rare = f"in under {100 * found.design.question.min_prevalence:g}% of the samples compared"
    rows += [("feature", name, rare) for name in np.delete(features, found.tested)]
    for name, one in found.comparisons.items():
        title = results.title(name)
        unpaired, unseen = samples[one.contrast.unpaired], features[found.tested[~one.seen]]
        rows += [("sample", key, f"with no partner in its subject for {title}") for key in unpaired]
        rows += [("feature", key, f"in under {LEAST_SAMPLES} samples of {title}") for key in unseen]
        if placed.model.record.has_phylogeny:
            for noun, tested, reason in [
                ("clade", one.clades, rare),
                ("balance", one.balances, f"with a clade {rare}"),
            ]:
                skipped = results.nodes.index.delete([0, *(tested.nodes if tested else [])])
                rows += [(noun, key, f"{reason}, for {title}") for key in skipped]
    return left_out_section(rows, "Not tested")


def _forest(frame: pd.DataFrame, names: pd.Series, details: pd.Series) -> dict[str, Any]:
    figures = [f"\nChange {row.lfc:.3g}, q = {row.q:.2g}" for row in frame.itertuples()]
    return {
        "names": [wrapped(name, 48) for name in names],
        "details": [wrapped(text, 36) for text in details + figures],
        "values": numbers(frame["lfc"]),
        "errors": numbers(frame["margin"]),
        "sure": (frame["q"] < LEVEL).tolist(),
    }


def _feature_forest(results: Results, frame: pd.DataFrame) -> dict[str, Any]:
    top = frame.nsmallest(_TOP_FEATURES, "p").sort_values("lfc")
    details = top["name"] + "\n" + top.index.to_series() + "\n" + top.get("taxon", "")
    shares = zip(100 * top["share_before"], 100 * top["share_after"], strict=True)
    return _forest(top, top["name"], details) | {
        "shares": [f"{_short(before)}% → {_short(after)}%" for before, after in shares],
        "features": frame.index.get_indexer(top.index).tolist(),
    }


def _short(value: float) -> str:
    return np.format_float_positional(value, precision=2, fractional=False, trim="-")


def _clade_forest(frame: pd.DataFrame) -> dict[str, Any]:
    top = frame.nsmallest(_TOP_CLADES, "p").sort_values("lfc")
    return _forest(top, top["name"], "Node " + top.index.to_series() + "\n" + top["name"])


def _balance_forest(frame: pd.DataFrame) -> dict[str, Any]:
    top = frame.nsmallest(_TOP_BALANCES, "p").sort_values("lfc")
    names = balance_names(top)
    return _forest(top, names, "Balance " + top.index.to_series() + "\n" + names)


def _drawn_one_in(results: Results) -> int:
    return (
        1 + int(results.found.placed.table.prevalence[results.found.tested].sum()) // _MOST_VALUES
    )


def _observed(results: Results, step: int) -> dict[str, Any]:
    found, table, levels = results.found, results.found.placed.table, results.found.design.levels
    rows = np.sort(np.random.default_rng(0).permutation(len(table.sample_ids))[::step])
    counts, values = table.counts[rows][:, found.tested].tocsc(), found.design.values[rows]
    logs = np.rint(_LOG_STEPS * np.log10(counts.data / table.reads[rows][counts.indices]))
    names = results.about_features["name"].iloc[found.tested]
    least_p = pd.concat([frame["p"] for frame in results.features.values()], axis=1).min(axis=1)
    return {
        "column": wrapped(results.column),
        "levels": [wrapped(level, 20) for level in levels],
        "positions": [levels.index(value) for value in values] if levels else numbers(values, 8),
        "samples": [*map(wrapped, table.sample_ids[rows])],
        "names": list(names),
        "labels": [wrapped(name, 80) for name in names],
        "order": np.argsort(least_p.to_numpy(), kind="stable").tolist(),
        "starts": counts.indptr.tolist(),
        "rows": counts.indices.tolist(),
        "logs": logs.astype(int).tolist(),
        "logSteps": _LOG_STEPS,
    }
