"""From the tables of plain Python to the core's: arrays, sparse matrices, DataFrames and BIOM."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.utils import check_array

from .core.data.covariates import Metadata
from .core.data.table import Table, make_table
from .core.wording import some


class Given(NamedTuple):
    table: Table
    labels: pd.Index  # the user's own names for the rows, which may repeat
    has_labels: bool
    has_feature_names: bool


def positional_names(n_features: int) -> np.ndarray:
    """As scikit-learn names the columns of an array."""
    return np.array([f"x{column}" for column in range(n_features)], object)


def read_given(X: Any) -> Given:
    """A `biom.Table` holds samples in columns, and everything else holds them in rows."""
    labels = names = None
    if hasattr(X, "matrix_data"):  # biom need not be installed
        X, labels, names = X.matrix_data.T, pd.Index(X.ids()), X.ids("observation")
    elif isinstance(X, pd.DataFrame):
        labels = X.index
        if not X.columns.equals(pd.RangeIndex(X.shape[1])):  # those are an array's, with no names
            is_shuffled_array = set(X.columns) == set(range(X.shape[1]))
            names = [f"x{column}" for column in X] if is_shuffled_array else X.columns
        X = _sparse_or_dense(X)
    values = check_array(X, accept_sparse="csr", dtype=np.float64)
    n_samples, n_features = values.shape
    has_labels, labels = labels is not None, pd.RangeIndex(n_samples) if labels is None else labels
    feature_ids = positional_names(n_features) if names is None else [*map(str, names)]
    return Given(
        make_table(values, _sample_ids(labels), feature_ids), labels, has_labels, names is not None
    )


def read_metadata(metadata: pd.DataFrame | None, given: Given) -> Metadata:
    """Rows are matched to the samples by label, or by position if the table has no labels."""
    if metadata is None:
        return {}
    by_position = not given.has_labels and len(metadata) == len(given.labels)
    if not by_position and not metadata.index.equals(given.labels):
        if metadata.index.has_duplicates:
            repeated = metadata.index[metadata.index.duplicated()]
            raise ValueError(f"The metadata repeats the samples {some(repeated)}. List each once.")
        metadata = metadata.reindex(given.labels)
    ids = given.table.sample_ids
    return {name: dict(zip(ids, _values(column), strict=True)) for name, column in metadata.items()}


def _values(column: pd.Series) -> list[object]:
    kind = float if pd.api.types.is_numeric_dtype(column) else str
    return [None if pd.isna(value) else kind(value) for value in column]


def _sparse_or_dense(frame: pd.DataFrame) -> pd.DataFrame | sp.spmatrix:
    kinds = frame.infer_objects().dtypes
    if texts := [name for name, kind in kinds.items() if not pd.api.types.is_numeric_dtype(kind)]:
        raise ValueError(
            f"The columns {some(texts)} do not hold numbers. Drop them from the table."
        )
    zero_filled = [
        isinstance(kind, pd.SparseDtype) and kind.fill_value == 0 for kind in frame.dtypes
    ]
    return frame.sparse.to_coo() if zero_filled and all(zero_filled) else frame


def _sample_ids(labels: pd.Index) -> list[str]:
    """The labels, with repeats numbered. Positions are padded, so that they sort in order."""
    if isinstance(labels, pd.RangeIndex):
        return [f"row {label:0{len(str(len(labels)))}}" for label in labels]
    seen: Counter[str] = Counter()
    ids = []
    for name in map(str, labels):
        seen[name] += 1
        ids.append(name if seen[name] == 1 else f"{name} (copy {seen[name]})")
    return ids
