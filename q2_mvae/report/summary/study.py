"""What the parts of the summary share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from q2_mvae.core.data.table import LeftOut
from q2_mvae.core.data.taxonomy import feature_names
from q2_mvae.core.model import Model
from q2_mvae.types.account import Account


@dataclass(frozen=True)
class Study:
    model: Model
    coordinates: pd.DataFrame
    account: Account
    loadings: pd.DataFrame
    balances: pd.DataFrame | None  # None without a tree, whose clades would be arbitrary
    lineages: list[str] | None
    metadata: pd.DataFrame | None
    subject: str | None
    pairs: pd.DataFrame | None

    @cached_property
    def points(self) -> np.ndarray:
        return np.asarray(self.coordinates[self.model.axis_names])

    @cached_property
    def columns(self) -> pd.DataFrame:
        """The metadata of the samples that are placed, with gaps for those that it lacks."""
        given = pd.DataFrame() if self.metadata is None else self.metadata
        return given.reindex(self.coordinates.index)

    @cached_property
    def subjects(self) -> np.ndarray:
        """A code for each sample's subject. A sample with none is one of its own."""
        own = -1 - np.arange(len(self.coordinates))
        codes = own if self.subject is None else pd.factorize(self.columns[self.subject])[0]
        return np.unique(np.where(codes < 0, own, codes), return_inverse=True)[1]

    @cached_property
    def undescribed(self) -> pd.Index:
        ids = self.coordinates.index
        return ids[:0] if self.metadata is None else ids.difference(self.metadata.index)

    @cached_property
    def names(self) -> pd.Series:
        ids = self.model.feature_ids
        return pd.Series(feature_names(list(ids), self.lineages), ids)

    @cached_property
    def is_projection(self) -> bool:
        """Coordinates from the first release do not say, but new samples show it."""
        ids = self.coordinates.index
        return self.account.projected or len(self.model.trained_on(ids)) < len(ids)

    @property
    def left_out(self) -> list[LeftOut]:
        """What happened to these samples' table, which in a projection is not the model's."""
        return self.account.left_out + ([] if self.is_projection else self.model.record.left_out)
