"""The pipeline that follows subjects over time."""

from typing import Any

import pandas as pd
import qiime2
from q2_types.distance_matrix import DistanceMatrix
from q2_types.ordination import PCoAResults

from q2_mvae.core import limits
from q2_mvae.core.analysis.distances import distances_between
from q2_mvae.core.model import Model
from q2_mvae.core.settings import Settings
from q2_mvae.types.formats import MVAECoordinatesFormat

from .inputs import read_coordinates, read_lineages, read_metadata, taxonomy_notices, viewed
from .outputs import distance_file, ordination_file
from .reporting import make_report
from .running import tell


def trajectories(
    ctx: Any,
    model: qiime2.Artifact,
    coordinates: qiime2.Artifact,
    metadata: qiime2.Metadata,
    subject: str,
    time: str,
    taxonomy: qiime2.Artifact | None = None,
    group: str | None = None,
    random_seed: int = Settings.random_seed,
) -> tuple:
    from q2_mvae.core.analysis.trajectories.analysis import follow_subjects
    from q2_mvae.core.analysis.trajectories.schedule import read_schedule
    from q2_mvae.report.trajectories.assemble import Study, write_trajectories
    from q2_mvae.report.trajectories.subjects import subject_columns
    from q2_mvae.report.trajectories.words import cautions

    fitted, taxa = model.view(Model), viewed(taxonomy, pd.DataFrame)
    placed = read_coordinates(coordinates.view(MVAECoordinatesFormat), fitted, metadata)
    lineages = read_lineages(taxa, fitted.feature_ids)
    schedule = read_schedule(placed.index.to_numpy(), read_metadata(metadata), subject, time, group)
    subjects = subject_columns(metadata.to_dataframe().loc[placed.index[schedule.rows]], schedule)
    limits.require_distance_matrix(len(subjects), "subjects", "Project fewer subjects at a time.")

    sds = placed.reindex(columns=[f"{axis}_sd" for axis in fitted.axis_names], fill_value=0.0)
    points = placed[fitted.axis_names].to_numpy()
    found = follow_subjects(points, sds.to_numpy(), schedule, random_seed)
    notices = taxonomy_notices(taxa, fitted.feature_ids) + [
        f"The model has {name!r} as a covariate, so its effect is not in these coordinates. Fit "
        "without it."
        for name in (subject, time, group)
        if name in fitted.settings.covariates
    ]
    tell(cautions(found, group) + notices)

    study = Study(fitted, found, subjects, lineages, time, group)
    return (
        ctx.make_artifact(
            PCoAResults,
            ordination_file(found.places, subjects.index, found.variances, found.shares),
        ),
        ctx.make_artifact(
            DistanceMatrix, distance_file(subjects.index, distances_between(found.places))
        ),
        make_report(ctx, lambda folder: write_trajectories(folder, study, notices)),
    )
