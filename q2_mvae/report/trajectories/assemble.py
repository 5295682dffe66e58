"""The sections of the report on `trajectories`, and the data of its plots."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from q2_mvae.core.analysis.trajectories.analysis import Trajectories
from q2_mvae.core.analysis.trajectories.curves import Curve
from q2_mvae.core.analysis.trajectories.gaps import Gap, GroupCourses, features_behind, gaps_between
from q2_mvae.core.data.taxonomy import feature_names
from q2_mvae.core.model import Model
from q2_mvae.report.maps import axes_frame, points_data
from q2_mvae.report.page import (
    Finding,
    Section,
    figure,
    left_out_section,
    numbers,
    wrapped,
    write_page,
)

from .subjects import as_metadata_file
from .words import any_difference, cautions, lead_sentence, time_text, verdict

_SHOWN_AXES = 10
_MOST_LINES = 300
_FEATURES = 12


@dataclass(frozen=True)
class Study:
    model: Model
    found: Trajectories
    subjects: pd.DataFrame  # their metadata
    lineages: list[str] | None
    time: str
    group: str | None

    @cached_property
    def courses(self) -> GroupCourses:
        return GroupCourses(self.found.schedule)

    @cached_property
    def curves(self) -> list[Curve]:
        return self.courses.curves(self.found.points)

    @property
    def group_names(self) -> list[str]:
        return self.found.schedule.group_names or ["all subjects"]

    @cached_property
    def times(self) -> np.ndarray:
        return self.found.schedule.times_at(self.courses.stages)

    def plotted(self, times: np.ndarray) -> list:
        schedule = self.found.schedule
        return [time_text(t, schedule) for t in times] if schedule.is_dated else numbers(times, 10)

    def name_of(self, gap: Gap) -> str:
        first, second = self.group_names[gap.first], self.group_names[gap.second]
        return f"{second} against {first if self.group else 'their start'}"


def write_trajectories(folder: Path, study: Study, notices: list[str]) -> None:
    found, gaps = study.found, gaps_between(study.curves)
    places = axes_frame(found.places, study.subjects.index)
    sections = [_courses(study), _subjects(study, places)]
    data: dict[str, Any] = {
        "axes": list(places)[:_SHOWN_AXES],
        "shares": numbers(found.shares),
        "samples": points_data(
            places.iloc[:, :_SHOWN_AXES], study.subjects, study.group, "subject"
        ),
        "time": wrapped(study.time),
        "times": study.plotted(study.times),
        "groups": [wrapped(name, 24) for name in study.group_names],
        "byAxis": _panels(study, study.model.axis_names, found.points, "Place on the axis"),
    }
    if gaps:
        widest = max(gaps, key=lambda gap: gap.distances[gap.widest])
        behind, data["byFeature"] = _behind(study, widest)
        sections += [_apart(study, gaps, widest), *behind]
    unused = [
        ("sample", name, f"left out for {reason}")
        for reason, ids in found.schedule.unused
        for name in ids
    ]
    doubts = [
        Finding(text, needs_attention=True) for text in cautions(found, study.group) + notices
    ]
    write_page(
        folder,
        f"Change over {study.time}",
        lead_sentence(found, study.group),
        verdict(found) + doubts,
        [*sections, left_out_section(unused)],
        ["map.js", "trajectories.js"],
        data,
    )


def _courses(study: Study) -> Section:
    step = _one_subject_in(study)
    text = (
        "The thick lines are means on the axes of the samples' fit, with 95% bands. Each thin line "
        "is a subject." + f" One in {step} is drawn." * (step > 1)
    )
    curves = {
        name: pd.DataFrame(
            np.hstack([curve.values, curve.margins]),
            pd.Index([time_text(time, study.found.schedule) for time in study.times], name="time"),
            [f"{axis}{end}" for end in ("", "_margin") for axis in study.model.axis_names],
        ).dropna()
        for name, curve in zip(study.group_names, study.curves, strict=True)
    }
    table = pd.concat(curves, names=["group"]).reset_index()
    if not study.found.schedule.is_dated:
        table["time"] = table["time"].astype(float)
    tests = pd.DataFrame(study.found.tests.items(), columns=["test", "p"])
    return Section(
        "Courses", text, widget="byAxis", downloads={"curves.tsv": table, "tests.tsv": tests}
    )


def _subjects(study: Study, places: pd.DataFrame) -> Section:
    text = (
        "Each point is a subject's whole course, on axes of their own. Subjects with few samples "
        "stay nearer the middle. The metadata download suits Emperor and PERMANOVA as it is."
    )
    downloads = {
        "subject-metadata.tsv": as_metadata_file(study.subjects),
        "subject-coordinates.tsv": places.reset_index(),
    }
    return Section("Subjects", text, widget="ordination", downloads=downloads)


def _apart(study: Study, gaps: list[Gap], widest: Gap) -> Section:
    when = f"{study.time} {time_text(study.times[widest.widest], study.found.schedule)}"
    text = f"The distance is greatest at {when}, for {study.name_of(widest)}."
    if not widest.distances[widest.widest]:
        text = "The distance is never more than chance would give."
    text += " It is the Aitchison distance between the means, less what their errors add."
    if study.group and not any_difference(study.found):
        text += " Neither test found a difference, so this and the taxa below may be chance."
    times = study.plotted(study.times)
    traces = [
        {"x": times, "y": numbers(gap.distances), "name": wrapped(study.name_of(gap), 24)}
        for gap in gaps
    ]
    plot = figure(
        "distance",
        traces,
        wrapped(study.time),
        "Distance",
        showlegend=True,
        yaxis={"rangemode": "tozero"},
    )
    title = "When the groups are furthest apart" if study.group else "When the change is greatest"
    return Section(title, text, figures=[plot])


def _behind(study: Study, gap: Gap) -> tuple[list[Section], dict[str, Any] | None]:
    model = study.model
    top, changes = features_behind(gap.differences[gap.widest], model.parameters, _FEATURES)
    if not len(top) or not gap.distances[gap.widest]:
        return [], None
    names = np.array(feature_names(list(model.feature_ids), study.lineages), object)[top]
    table = pd.DataFrame({"feature": names, "change in log-ratio": changes})
    text = (
        f"These change most at that time, for {study.name_of(gap)}. Their curves are the model's, "
        "from the axes alone. To test single features, run qiime mvae differential."
    )
    downloads = {"features.tsv": table.assign(id=model.feature_ids[top])}
    section = Section("The taxa behind that", text, table.round(2), [], "byFeature", downloads)
    log_ratios = study.found.points @ model.parameters.axes[top].T
    return [section], _panels(study, list(names), log_ratios, "Log-ratio, less its mean")


def _one_subject_in(study: Study) -> int:
    return -(-len(study.subjects) // _MOST_LINES)


def _panels(study: Study, names: list[str], values: np.ndarray, unit: str) -> dict[str, Any]:
    """For each column of `values`, the groups' curves and the subjects' lines."""
    schedule, curves = study.found.schedule, study.courses.curves(values)
    order = np.lexsort([schedule.times, schedule.subjects])
    order = order[schedule.subjects[order] % _one_subject_in(study) == 0]
    subjects = schedule.subjects[order]
    return {
        "names": names,
        "labels": [wrapped(name, 80) for name in names],
        "unit": unit,
        "times": study.plotted(schedule.times[order]),
        "subjects": [wrapped(name) for name in study.subjects.index[subjects]],
        "groups": (schedule.groups[subjects] if study.group else 0 * subjects).tolist(),
        "values": [numbers(column, 4) for column in values[order].T],
        "means": [[*map(numbers, curve.values.T)] for curve in curves],
        "margins": [[*map(numbers, curve.margins.T)] for curve in curves],
    }
