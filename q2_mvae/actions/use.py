"""The actions that put a model to work."""

import numpy as np
import pandas as pd
import qiime2
from q2_types.distance_matrix import LSMatFormat
from q2_types.feature_table import BIOMV210Format
from q2_types.tree import NewickFormat

from q2_mvae.core import limits
from q2_mvae.core.analysis.distances import distances_between
from q2_mvae.core.analysis.observed import observed_variation
from q2_mvae.core.data.table import with_features
from q2_mvae.core.data.taxonomy import feature_names
from q2_mvae.core.model import Model, axis_columns
from q2_mvae.core.settings import ALL_CORES, AUTO, N_NEIGHBORS

from .inputs import entries_in, read_lineages, read_metadata, read_table, taxonomy_notices
from .outputs import Placed, balances_frame, dense_table_file, distance_file, placement, tree_file
from .running import running, tell


def project(
    model: Model,
    table: BIOMV210Format,
    metadata: qiime2.Metadata | None = None,
    refine: bool = True,
    device: str = AUTO,
    n_threads: int = ALL_CORES,
) -> Placed:
    from q2_mvae.core import projection

    with running(device, n_threads, entries_in(table)) as compute:
        counts, columns = read_table(table, metadata), read_metadata(metadata)
        placed = projection.project(model, counts, compute, columns, refine)
    tell(placed.notices())
    return placement(placed, projected=True)


def denoise(
    model: Model,
    table: BIOMV210Format,
    metadata: qiime2.Metadata | None = None,
    residuals: bool = True,
    device: str = AUTO,
    n_threads: int = ALL_CORES,
    remove: list[str] | None = None,
    as_counts: bool = False,
) -> BIOMV210Format:
    from q2_mvae.core import projection
    from q2_mvae.core.analysis import denoising

    if residuals and not model.method.models_reads:
        residuals = False
        tell(
            [f"{model.settings.kind} has no model of sampling noise, so this is its low-rank fit."]
        )
    with running(device, n_threads, entries_in(table)) as compute:
        counts = read_table(table, metadata)
        limits.require_dense_table(len(counts.sample_ids), len(model.feature_ids))
        placed = projection.project(model, counts, compute, read_metadata(metadata))
        shares = denoising.denoise(placed, compute, residuals, remove or ())
    tell(placed.notices())
    if as_counts:
        shares *= placed.as_reads.reads[:, None]
    return dense_table_file(shares, placed.table.sample_ids, model.feature_ids)


def sample_distances(coordinates: pd.DataFrame) -> LSMatFormat:
    remedy = "Project fewer samples, or work from the coordinates themselves."
    limits.require_distance_matrix(len(coordinates), "samples", remedy)
    distances = distances_between(coordinates[axis_columns(coordinates)].to_numpy())
    return distance_file(coordinates.index, distances)


def proportionality(
    model: Model,
    table: BIOMV210Format | None = None,
    max_features: int = 1000,
    n_neighbors: int = N_NEIGHBORS,
    device: str = AUTO,
    n_threads: int = ALL_CORES,
    taxonomy: pd.DataFrame | None = None,
) -> tuple[LSMatFormat, pd.DataFrame]:
    from q2_mvae.core.analysis import proportionality as core

    ids, remedy = model.feature_ids, "Lower max_features: `pairs` still covers every feature."
    limits.require_distance_matrix(min(max_features, len(ids)), "features", remedy)
    limits.require_pairs(len(ids), n_neighbors)
    lineages = read_lineages(taxonomy, ids)
    with running(device, n_threads, 0 if table is None else entries_in(table)) as compute:
        if table is None:
            variation = core.expected_variation(model, compute)
        else:
            variation = core.variation_in(counts := read_table(table), model, compute)
        pairs = core.mutual_pairs(variation, n_neighbors, compute)
        best = core.best_determined(variation, max_features)
        distances = core.distance_matrix(variation.among(best, compute))
    tell(taxonomy_notices(taxonomy, ids))

    columns = {"feature_a": ids[pairs.first], "feature_b": ids[pairs.second]}
    if lineages:
        names = np.array(feature_names(list(ids), lineages), object)
        columns |= {"taxon_a": names[pairs.first], "taxon_b": names[pairs.second]}
    columns |= {name: getattr(pairs, name) for name in ("variation", "distance", "rho", "phi")}
    if table is not None:
        observed = observed_variation(with_features(counts, ids).counts, pairs.first, pairs.second)
        columns["observed_variation"], columns["shared_samples"] = observed
    index = pd.Index([f"pair-{row + 1}" for row in range(len(pairs.first))], name="id")
    return distance_file(ids[best], distances), pd.DataFrame(columns, index)


def balances(
    model: Model, taxonomy: pd.DataFrame | None = None
) -> tuple[pd.DataFrame, NewickFormat]:
    if not model.record.has_phylogeny:
        tell(["The model was fitted without a tree, so its clades are arbitrary."])
    tell(taxonomy_notices(taxonomy, model.feature_ids))
    return balances_frame(model, read_lineages(taxonomy, model.feature_ids)), tree_file(model)
