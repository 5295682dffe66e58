"""The actions that make a model."""

import pandas as pd
import qiime2
from q2_types.feature_table import BIOMV210Format
from q2_types.ordination import OrdinationFormat
from q2_types.tree import NewickFormat

from q2_mvae.core.methods import CODA_METHODS
from q2_mvae.core.methods.coda import CODA_RANK
from q2_mvae.core.model import Model
from q2_mvae.core.settings import ALL_CORES, AUTO, Settings
from q2_mvae.core.wording import some
from q2_mvae.types.formats import MVAECoordinatesFormat

from .inputs import entries_in, read_metadata, read_table, read_tree
from .outputs import loadings_frame, placement
from .running import running, tell

FitOutputs = tuple[Model, pd.DataFrame, MVAECoordinatesFormat, OrdinationFormat, OrdinationFormat]


def fit_vae(
    table: BIOMV210Format,
    phylogeny: NewickFormat | None = None,
    n_components: int | str = Settings.n_components,
    objective: str = Settings.kind,
    encoder_depth: int = Settings.encoder_depth,
    metadata: qiime2.Metadata | None = None,
    covariates: list[str] | None = None,
    min_sample_reads: int = Settings.min_sample_reads,
    min_feature_prevalence: int = Settings.min_feature_prevalence,
    max_epochs: int = Settings.max_epochs,
    random_seed: int = Settings.random_seed,
    device: str = AUTO,
    n_threads: int = ALL_CORES,
) -> FitOutputs:
    settings = Settings.among(locals(), kind=objective)
    return _fit(settings, table, phylogeny, device, n_threads, metadata)


def fit_coda_pca(
    table: BIOMV210Format,
    phylogeny: NewickFormat | None = None,
    method: str = CODA_METHODS[0],
    n_components: int = CODA_RANK,
    min_sample_reads: int = Settings.min_sample_reads,
    min_feature_prevalence: int = Settings.min_feature_prevalence,
    max_epochs: int = Settings.max_epochs,
    random_seed: int = Settings.random_seed,
    device: str = AUTO,
    n_threads: int = ALL_CORES,
) -> FitOutputs:
    settings = Settings.among(locals(), kind=method)
    return _fit(settings, table, phylogeny, device, n_threads)


def fine_tune(
    pretrained_model: Model,
    table: BIOMV210Format,
    phylogeny: NewickFormat | None = None,
    n_components: int | None = None,
    metadata: qiime2.Metadata | None = None,
    min_sample_reads: int = Settings.min_sample_reads,
    min_feature_prevalence: int = Settings.min_feature_prevalence,
    max_epochs: int = Settings.max_epochs,
    random_seed: int = Settings.random_seed,
    device: str = AUTO,
    n_threads: int = ALL_CORES,
) -> FitOutputs:
    settings = Settings.among(vars(pretrained_model.settings) | locals())
    return _fit(settings, table, phylogeny, device, n_threads, metadata, pretrained_model)


def _fit(
    settings: Settings,
    table: BIOMV210Format,
    phylogeny: NewickFormat | None,
    device: str,
    n_threads: int,
    metadata: qiime2.Metadata | None = None,
    pretrained: Model | None = None,
) -> FitOutputs:
    from q2_mvae.core.fitting import fit
    from q2_mvae.core.planning import Inputs
    from q2_mvae.progress import progress_bar

    with running(device, n_threads, entries_in(table)) as compute:
        inputs = Inputs(
            read_table(table, metadata), read_tree(phylogeny), read_metadata(metadata), pretrained
        )
        with progress_bar(settings.kind) as progress:
            fitted = fit(inputs, settings, compute, progress)
    tell(fitted.model.notices() + fitted.notices())
    if pretrained and (again := pretrained.trained_on(fitted.table.sample_ids)):
        warning = "If they are the same samples, they now count twice: give only the new ones."
        tell([f"The model was already fitted to samples with the IDs {some(again)}. {warning}"])
    return fitted.model, loadings_frame(fitted.model), *placement(fitted)
