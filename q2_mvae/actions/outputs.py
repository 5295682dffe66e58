"""From the core's arrays to labelled results."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import biom
import numpy as np
import pandas as pd
import scipy.sparse as sp
from q2_types.distance_matrix import LSMatFormat
from q2_types.feature_table import BIOMV210Format
from q2_types.ordination import OrdinationFormat
from q2_types.tree import NewickFormat

from q2_mvae.core.analysis.clades import describe_sides
from q2_mvae.core.model import Model
from q2_mvae.types.account import Account, append_account
from q2_mvae.types.formats import MVAECoordinatesFormat
from q2_mvae.types.writers import write_distances, write_ordination, write_table

if TYPE_CHECKING:
    from q2_mvae.core.projection import Projection

_LEAST_EMPEROR_AXES = 2
PLOTTED_AXES = 3
_LATER_ARROWS = 0.1

Placed = tuple[MVAECoordinatesFormat, OrdinationFormat, OrdinationFormat]


def _by_axis(
    model: Model, values: np.ndarray, sds: np.ndarray | None, index: pd.Index
) -> pd.DataFrame:
    if sds is None or not model.method.has_posterior:
        return pd.DataFrame(values, index, model.axis_names)
    columns = model.axis_names + [f"{name}_sd" for name in model.axis_names]
    return pd.DataFrame(np.hstack([values, sds]), index, columns)


def loadings_frame(model: Model) -> pd.DataFrame:
    parameters, index = model.parameters, pd.Index(model.feature_ids, name="feature-id")
    frame = _by_axis(model, parameters.loadings, np.sqrt(parameters.loading_variances), index)
    return frame.assign(own_sd=np.sqrt(parameters.noise)) if model.method.has_posterior else frame


def nodes_frame(model: Model, lineages: list[str] | None) -> pd.DataFrame:
    """The two sides of each of the tree's nodes."""
    tree = model.tree
    index = pd.Index(tree.node_names(model.feature_ids), name="feature-id")
    sizes = np.diff(tree.splits).astype(float)
    frame = pd.DataFrame(sizes, index, ["numerator_features", "denominator_features"])
    if lineages:
        frame["numerator"], frame["denominator"] = describe_sides(tree, lineages)
    return frame


def balances_frame(model: Model, lineages: list[str] | None) -> pd.DataFrame:
    tree, parameters, nodes = model.tree, model.parameters, nodes_frame(model, lineages)
    sds = np.sqrt(tree.balance_variances(parameters.loading_variances))
    return _by_axis(model, tree.to_balances(parameters.loadings), sds, nodes.index).join(nodes)


def placement(projection: "Projection", projected: bool = False) -> Placed:
    """The coordinates, the ordination and the biplot."""
    model, index = projection.model, pd.Index(projection.table.sample_ids, name="sample-id")
    coordinates = _by_axis(model, projection.coordinates, projection.coordinate_sds, index).assign(
        reads=projection.table.reads / projection.known_share,
        known_share=projection.known_share,
        misfit=projection.misfit,
    )
    table = MVAECoordinatesFormat()
    write_table(coordinates, Path(str(table)))
    account = Account(
        model.fingerprint, projected, projection.depth, projection.left_out, projection.doubts()
    )
    append_account(account, Path(str(table)))

    # Emperor draws the features that are longest over all axes, though it shows only the first.
    arrows = model.parameters.loadings.copy()
    arrows[:, PLOTTED_AXES:] *= _LATER_ARROWS
    plot = projection.coordinates, index, model.parameters.scales**2, model.proportion_explained
    features = pd.DataFrame(_padded(_not_all_zero(arrows)), model.feature_ids)
    return table, ordination_file(*plot), ordination_file(*plot, features)


def ordination_file(
    points: np.ndarray,
    ids: pd.Index,
    variances: np.ndarray,
    shares: np.ndarray,
    features: pd.DataFrame | None = None,
) -> OrdinationFormat:
    file, samples = OrdinationFormat(), pd.DataFrame(_padded(_not_all_zero(points)), ids)
    features = pd.DataFrame() if features is None else features
    write_ordination(_padded(variances), _padded(shares), features, samples, Path(str(file)))
    return file


def _padded(values: np.ndarray) -> np.ndarray:
    missing = max(_LEAST_EMPEROR_AXES - values.shape[-1], 0)
    return np.concatenate([values, np.zeros((*values.shape[:-1], missing))], -1)


def _not_all_zero(values: np.ndarray) -> np.ndarray:
    """Emperor divides by the largest value, which is 0 on an empty axis."""
    return values if values.any() else values + 1e-12


def dense_table_file(
    values: np.ndarray, sample_ids: np.ndarray, feature_ids: np.ndarray
) -> BIOMV210Format:
    """Compressing floats gains little and takes most of the time, so it is left to the archive."""
    n, d = values.shape
    indices = np.tile(np.arange(d, dtype=np.int32), n)
    matrix = sp.csc_matrix((values.ravel(), indices, np.arange(n + 1) * d), (d, n))
    file = BIOMV210Format()
    with file.open() as hdf5:
        biom.Table(matrix, feature_ids, sample_ids).to_hdf5(hdf5, "q2-mvae", compress=False)
    return file


def distance_file(ids: Iterable[str], distances: np.ndarray) -> LSMatFormat:
    file = LSMatFormat()
    write_distances(ids, distances, Path(str(file)))
    return file


def tree_file(model: Model) -> NewickFormat:
    file = NewickFormat()
    Path(str(file)).write_text(model.tree.newick(model.feature_ids), encoding="utf-8")
    return file
