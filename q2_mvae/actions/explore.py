"""The pipeline from a table to everything that a first look needs."""

from typing import Any

import pandas as pd
import qiime2
from q2_types.feature_table import BIOMV210Format

from q2_mvae.core.limits import MAX_PAIRS
from q2_mvae.core.model import Model
from q2_mvae.core.settings import ALL_CORES, AUTO, N_NEIGHBORS, Settings
from q2_mvae.core.wording import counted, some

from .inputs import read_lineages, read_table
from .running import tell


def explore(
    ctx: Any,
    table: qiime2.Artifact,
    metadata: qiime2.Metadata,
    phylogeny: qiime2.Artifact | None = None,
    taxonomy: qiime2.Artifact | None = None,
    n_components: int | str = Settings.n_components,
    objective: str = Settings.kind,
    encoder_depth: int = Settings.encoder_depth,
    covariates: list[str] | None = None,
    min_sample_reads: int = Settings.min_sample_reads,
    min_feature_prevalence: int = Settings.min_feature_prevalence,
    max_epochs: int = Settings.max_epochs,
    random_seed: int = Settings.random_seed,
    device: str = AUTO,
    n_threads: int = ALL_CORES,
) -> tuple:
    for_fit = {name: value for name, value in locals().items() if name not in ("ctx", "taxonomy")}
    emperor_biplot = ctx.get_action("emperor", "biplot")
    if taxonomy is not None:  # fail before the fit, not after it
        read_lineages(
            taxonomy.view(pd.DataFrame), read_table(table.view(BIOMV210Format)).feature_ids
        )
    model, loadings, coordinates, ordination, biplot = ctx.get_action("mvae", "fit_vae")(**for_fit)
    n_neighbors = min(N_NEIGHBORS, MAX_PAIRS // len(model.view(Model).feature_ids))
    _, pairs = ctx.get_action("mvae", "proportionality")(
        model, table, max_features=2, n_neighbors=n_neighbors, device=device, n_threads=n_threads
    )
    (summary,) = ctx.get_action("mvae", "summarize")(model, coordinates, taxonomy, metadata)

    absent = coordinates.view(pd.DataFrame).index.difference(metadata.ids)
    if len(absent):
        lacking = counted(len(absent), "sample")
        tell([f"The metadata lacks {lacking}, plotted all the same: {some(absent)}."])
    (emperor,) = emperor_biplot(
        biplot, metadata, _arrow_labels(taxonomy, loadings), ignore_missing_samples=True
    )
    return model, loadings, coordinates, ordination, biplot, pairs, summary, emperor


def _arrow_labels(
    taxonomy: qiime2.Artifact | None, loadings: qiime2.Artifact
) -> qiime2.Metadata | None:
    """Emperor needs a row for each arrow, and a taxonomy may lack some."""
    if taxonomy is None:
        return None
    taxa = taxonomy.view(pd.DataFrame)["Taxon"].reindex(loadings.view(pd.DataFrame).index)
    return qiime2.Metadata(taxa.fillna("Unassigned").str.strip().to_frame())
