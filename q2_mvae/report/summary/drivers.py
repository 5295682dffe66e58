"""The features and the clades that drive each axis."""

from typing import Any

import pandas as pd

from q2_mvae.report.clades import MEMBERS_TEXT, balance_names, member_rows, members
from q2_mvae.report.maps import drivers_panel, far_end
from q2_mvae.report.page import Section

from .study import Study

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
        text += " A balance with a positive loading has more of its first clade at the high end. "
        text += MEMBERS_TEXT
        tree = study.model.tree
        downloads["balances.tsv"] = study.balances.assign(**member_rows(tree)).reset_index()
        downloads["clade-members.tsv"] = members(tree, loadings.filter(["name", "taxon"]))
    return Section("What drives each axis", text, widget="drivers", downloads=downloads)


def plot_data(study: Study) -> dict[str, Any]:
    axes, ids, balances = study.model.axis_names, study.loadings.index, study.balances
    details = study.names + "\n" + ids.to_series()
    if study.lineages:
        details += "\n" + pd.Series(study.lineages, ids)
    panels = [
        drivers_panel("features", "Features", study.loadings, study.names, details, _TOP_FEATURES)
    ]
    if balances is not None:
        names = balance_names(balances)
        details = "Balance " + balances.index.to_series() + "\n" + names
        panels.append(
            drivers_panel("balances", "Balances", balances, names, details, _TOP_BALANCES)
        )
    return {"sides": [_in_words(study, axis) for axis in axes], "drivers": panels}


def _in_words(study: Study, axis: str) -> str:
    lines = []
    for side, sign in [("high", 1), ("low", -1)]:
        rows, sure = far_end(study.loadings, axis, sign, _IN_WORDS)
        names = ", ".join(study.names.iloc[rows[sure > 0]]) or "no feature in particular"
        lines.append(f"Samples at the {side} end of {axis} hold more of {names.rstrip('.')}.")
    return "\n".join(lines)
