"""The sections about samples: the map, those unlike the rest, and those left out."""

from typing import Any

import pandas as pd

from q2_mvae.report.maps import drawn_one_in, points_data
from q2_mvae.report.page import Section, left_out_section, numbers

from .study import Study

HIGH_MISFIT = 2.0
_LISTED = 10


def _step(study: Study) -> int:
    return drawn_one_in(len(study.coordinates))


def map_section(study: Study) -> Section:
    text = "Samples that are close have similar communities: the scale is Aitchison distance."
    text += " Intervals hold a sample's place 90% of the time." * ("PC1_sd" in study.coordinates)
    text += f" One sample in {_step(study)} is drawn, and can be found." * (_step(study) > 1)
    table = study.coordinates.join(study.columns, rsuffix=" (metadata)").reset_index()
    return Section("Samples", text, widget="ordination", downloads={"coordinates.tsv": table})


def plot_data(study: Study, first_colour: str | None) -> dict[str, Any]:
    own = study.coordinates.filter(["reads", "misfit"])
    data = points_data(study.coordinates, pd.concat([study.columns, own], axis=1), first_colour)
    return data | {"reads": numbers(own[:: _step(study)].get("reads", []))}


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
    return left_out_section(rows)
