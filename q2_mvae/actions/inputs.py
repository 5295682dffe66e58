"""From QIIME 2's views to the core's."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import qiime2
from q2_types.feature_table import BIOMV210Format
from q2_types.tree import NewickFormat

from q2_mvae.biom_file import count_entries, read_biom
from q2_mvae.core.data.columns import require_columns
from q2_mvae.core.data.covariates import Metadata
from q2_mvae.core.data.newick import Phylogeny, read_newick
from q2_mvae.core.data.table import Table
from q2_mvae.core.data.taxonomy import lineages_in_ids
from q2_mvae.core.errors import mismatch
from q2_mvae.core.model import Model, axis_columns
from q2_mvae.core.wording import counted, some
from q2_mvae.types.formats import MVAECoordinatesFormat


def viewed(artifact: qiime2.Artifact | None, view: type) -> Any:
    """A pipeline gets its optional inputs as artifacts."""
    return None if artifact is None else artifact.view(view)


def read_table(file: BIOMV210Format, metadata: qiime2.Metadata | None = None) -> Table:
    table = read_biom(Path(str(file)))
    _require_usable_ids("sample", table.sample_ids)
    _require_usable_ids("feature", table.feature_ids)
    if metadata is not None and (described := set(metadata.ids)).isdisjoint(table.sample_ids):
        raise mismatch(
            f"The table and the metadata share no sample IDs. The table has "
            f"{some(table.sample_ids)}; the metadata has {some(metadata.ids)}.",
            "Give the metadata of this study.",
            seems_transposed=not described.isdisjoint(table.feature_ids),
        )
    return table


def entries_in(file: BIOMV210Format) -> int:
    return count_entries(Path(str(file)))


def _require_usable_ids(noun: str, ids: Iterable[str]) -> None:
    """Outputs are QIIME 2 metadata, which reserves some IDs and would trim others."""
    remedy = "Rename them with `qiime feature-table rename-ids`."
    if padded := [name for name in ids if name != name.strip() or not name.isprintable()]:
        raise ValueError(
            f"The {noun} IDs {some(padded)} have spaces at an end, tabs or line breaks. {remedy}"
        )
    if ids := list(ids):
        try:
            qiime2.Metadata(pd.DataFrame(index=pd.Index(ids, name="id", dtype=object)))
        except ValueError as error:
            raise ValueError(
                f"QIIME 2 cannot use one of the {noun} IDs. {remedy} {error}"
            ) from None


def read_coordinates(
    file: MVAECoordinatesFormat, model: Model, metadata: qiime2.Metadata | None
) -> pd.DataFrame:
    placed, fingerprint = file.frame(), file.account().fingerprint
    if axis_columns(placed) != model.axis_names or fingerprint not in (None, model.fingerprint):
        raise ValueError(
            "The coordinates are from another model. Give those that came from this model's fit, "
            "or place the samples on it with `qiime mvae project`."
        )
    require_described(placed.index, metadata)
    return placed


def require_described(sample_ids: Iterable[str], metadata: qiime2.Metadata | None) -> None:
    if metadata is not None and set(metadata.ids).isdisjoint(sample_ids):
        raise ValueError(
            f"The metadata has none of the samples {some(sample_ids)}. "
            "Give the metadata of this study."
        )


def read_tree(file: NewickFormat | None) -> Phylogeny | None:
    return None if file is None else read_newick(Path(str(file)))


def read_metadata(metadata: qiime2.Metadata | None) -> Metadata:
    return {} if metadata is None else metadata.to_dataframe().to_dict()


def require_column(name: str | None, metadata: qiime2.Metadata | None) -> None:
    require_columns(filter(None, [name]), () if metadata is None else metadata.columns)


def read_lineages(taxonomy: pd.DataFrame | None, feature_ids: np.ndarray) -> list[str] | None:
    """Each feature's lineage, or an empty string. Without a taxonomy, the IDs may be lineages."""
    if taxonomy is None:
        return lineages_in_ids(list(feature_ids))
    lineages = taxonomy["Taxon"].reindex(feature_ids)
    if lineages.isna().all():
        raise ValueError(
            f"The taxonomy has none of the features. It has {some(taxonomy.index)}; the "
            f"table has {some(feature_ids)}. Give the taxonomy of this table, or none."
        )
    return list(lineages.fillna(""))


def taxonomy_notices(taxonomy: pd.DataFrame | None, feature_ids: np.ndarray) -> list[str]:
    if taxonomy is None or not len(absent := pd.Index(feature_ids).difference(taxonomy.index)):
        return []
    return [
        f"The taxonomy covers {len(feature_ids) - len(absent):,} of "
        f"{counted(len(feature_ids), 'feature')}. The rest go by their IDs: {some(absent)}."
    ]
