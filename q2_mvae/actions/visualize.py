"""The visualizers."""

from pathlib import Path

import pandas as pd
import qiime2
from q2_types.feature_table import BIOMV210Format

from q2_mvae.core.model import Model
from q2_mvae.core.settings import ALL_CORES, AUTO, Settings
from q2_mvae.types.formats import MVAECoordinatesFormat

from .inputs import (
    entries_in,
    read_coordinates,
    read_lineages,
    read_metadata,
    read_table,
    require_column,
    taxonomy_notices,
)
from .outputs import balances_frame, loadings_frame
from .running import running, tell


def summarize(
    output_dir: str,
    model: Model,
    coordinates: MVAECoordinatesFormat,
    taxonomy: pd.DataFrame | None = None,
    metadata: qiime2.Metadata | None = None,
    pairs: pd.DataFrame | None = None,
    subject: str | None = None,
) -> None:
    from q2_mvae.report.summary.assemble import write_summary
    from q2_mvae.report.summary.study import Study

    placed = read_coordinates(coordinates, model, metadata)
    if pairs is not None and not pairs[["feature_a", "feature_b"]].isin(model.feature_ids).all(
        axis=None
    ):
        raise ValueError("The pairs are of other features. Give this model's pairs, or none.")
    require_column(subject, metadata)
    lineages = read_lineages(taxonomy, model.feature_ids)
    tell(notices := taxonomy_notices(taxonomy, model.feature_ids))
    study = Study(
        model=model,
        coordinates=placed,
        account=coordinates.account(),
        loadings=loadings_frame(model),
        balances=balances_frame(model, lineages) if model.record.has_phylogeny else None,
        lineages=lineages,
        metadata=None if metadata is None else metadata.to_dataframe(),
        subject=subject,
        pairs=pairs,
    )
    write_summary(Path(output_dir), study, notices)


def evaluate(
    output_dir: str,
    models: list[Model],
    table: BIOMV210Format,
    true_model: Model | None = None,
    metadata: qiime2.Metadata | None = None,
    label: str | None = None,
    host: str | None = None,
    random_seed: int = Settings.random_seed,
    device: str = AUTO,
    n_threads: int = ALL_CORES,
) -> None:
    from q2_mvae.report.comparison.assemble import write_comparison
    from q2_mvae.report.comparison.contest import Contest

    if host and not label:
        raise ValueError("host only groups the folds for predicting a label. Name a label too.")
    with running(device, n_threads, entries_in(table)) as compute:
        counts, columns = read_table(table, metadata), read_metadata(metadata)
        contest = Contest(models, true_model, counts, columns, compute, random_seed)
        tell(write_comparison(Path(output_dir), contest, label, host))
