"""The pipeline from a table to everything that a first look needs."""

from typing import Any

import pandas as pd
import qiime2
import skbio
from q2_types.feature_table import BIOMV210Format

from q2_mvae.core.data.taxonomy import feature_names
from q2_mvae.core.limits import MAX_PAIRS
from q2_mvae.core.model import Model
from q2_mvae.core.settings import ALL_CORES, AUTO, N_NEIGHBORS, Settings
from q2_mvae.core.wording import counted, some

from .inputs import read_lineages, read_table, require_column, viewed
from .outputs import PLOTTED_AXES
from .running import tell

_NOT_FOR_THE_FIT = ("ctx", "taxonomy", "subject")
_ARROWS = 5  # as many as Emperor draws by default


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
    subject: str | None = None,
) -> tuple:
    for_fit = {name: value for name, value in locals().items() if name not in _NOT_FOR_THE_FIT}
    require_column(subject, metadata)
    emperor_biplot = ctx.get_action("emperor", "biplot")
    taxa = viewed(taxonomy, pd.DataFrame)
    if taxa is not None:  # fail before the fit, not after it
        read_lineages(taxa, read_table(table.view(BIOMV210Format)).feature_ids)
    model, loadings, coordinates, ordination, biplot = ctx.get_action("mvae", "fit_vae")(**for_fit)
    n_neighbors = min(N_NEIGHBORS, MAX_PAIRS // len(model.view(Model).feature_ids))
    _, pairs = ctx.get_action("mvae", "proportionality")(
        model,
        table,
        taxonomy=taxonomy,
        max_features=2,
        n_neighbors=n_neighbors,
        device=device,
        n_threads=n_threads,
    )
    (summary,) = ctx.get_action("mvae", "summarize")(
        model, coordinates, taxonomy, pairs=pairs, metadata=metadata, subject=subject
    )

    absent = coordinates.view(pd.DataFrame).index.difference(metadata.ids)
    if len(absent):
        lacking = counted(len(absent), "sample")
        tell([f"The metadata lacks {lacking}, plotted all the same: {some(absent)}."])
    named, about_arrows = _with_named_arrows(biplot.view(skbio.OrdinationResults), taxa)
    named_biplot = ctx.make_artifact(biplot.type, named)
    (emperor,) = emperor_biplot(named_biplot, metadata, about_arrows, ignore_missing_samples=True)
    return model, loadings, coordinates, ordination, biplot, pairs, summary, emperor


def _with_named_arrows(
    biplot: skbio.OrdinationResults, taxonomy: pd.DataFrame | None
) -> tuple[skbio.OrdinationResults, qiime2.Metadata]:
    """Emperor labels an arrow by its ID, so the drivers get their names for IDs."""
    features = biplot.features
    ids = features.index.to_numpy()
    lineages = read_lineages(taxonomy, ids)
    about = pd.DataFrame({"feature": ids, "Taxon": lineages or ""}, ids).replace("", "Unassigned")
    about["id"] = feature_names(list(ids), lineages)
    drivers = (features.iloc[:, :PLOTTED_AXES] ** 2).sum(axis=1).nlargest(_ARROWS).index
    about = about.loc[drivers].apply(lambda column: column.str.strip()).set_index("id")
    named = skbio.OrdinationResults(
        biplot.short_method_name,
        biplot.long_method_name,
        eigvals=biplot.eigvals,
        samples=biplot.samples,
        features=features.loc[drivers].set_axis(list(about.index)),
        proportion_explained=biplot.proportion_explained,
    )
    return named, qiime2.Metadata(about)
