"""The files inside our artifacts."""

from itertools import islice
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import qiime2
from qiime2.metadata import MetadataFileError
from qiime2.plugin import ValidationError, model

from q2_mvae.core import storage
from q2_mvae.core.model import axis_columns

from .account import Account, read_account
from .readers import read_plain_numbers


class _ModelPart(model.BinaryFileFormat):
    def _validate_(self, level: str) -> None:
        """The parts share a checksum, so the directory checks them together."""


class MVAEModelDescriptionFormat(_ModelPart):
    pass


class MVAEModelArraysFormat(_ModelPart):
    pass


class MVAEModelTreeFormat(_ModelPart):
    pass


class MVAEModelDirFmt(model.DirectoryFormat):
    description = model.File(storage.DESCRIPTION, format=MVAEModelDescriptionFormat)
    arrays = model.File(storage.ARRAYS, format=MVAEModelArraysFormat)
    tree = model.File(storage.TREE, format=MVAEModelTreeFormat)

    def _validate_(self, level: str) -> None:
        try:
            storage.load_model(Path(str(self)))
        except storage.ModelError as error:
            raise ValidationError(str(error)) from error


class MVAEReportFileFormat(model.BinaryFileFormat):
    def _validate_(self, level: str) -> None:
        """A page, a script or a download."""


class MVAEReportDirFmt(model.DirectoryFormat):
    """A finished page, on its way from a pipeline to a visualizer."""

    page = model.File("index.html", format=MVAEReportFileFormat)
    parts = model.FileCollection(r".+\.(js|css|tsv)", format=MVAEReportFileFormat)

    @parts.set_path_maker
    def _part_path(self, name: str) -> str:
        return name


class TableFormat(model.TextFileFormat):
    """A QIIME 2 metadata file with some required columns."""

    numbers: ClassVar[tuple[str, ...]] = ("PC1",)
    optional_numbers: ClassVar[tuple[str, ...]] = ()
    texts: ClassVar[tuple[str, ...]] = ()

    def load(self) -> qiime2.Metadata:
        try:
            metadata = qiime2.Metadata.load(
                str(self), column_types=dict.fromkeys(self.texts, "categorical")
            )
        except MetadataFileError as error:
            raise ValidationError(str(error)) from error
        self._require_numbers(metadata.to_dataframe())
        return metadata

    def frame(self) -> pd.DataFrame:
        if self.texts or (frame := read_plain_numbers(Path(str(self)))) is None:
            return self.load().to_dataframe()
        self._require_numbers(frame)
        return frame

    def _require_numbers(self, frame: pd.DataFrame) -> None:
        axes = axis_columns(frame)
        numbers = [*self.numbers, *(f"PC{axis + 1}" for axis in range(len(axes)))]
        optional = [*self.optional_numbers, *(f"{axis}_sd" for axis in axes)]
        for name in numbers + [name for name in optional if name in frame]:
            if name not in frame:
                raise ValidationError(f"The column {name!r} is missing. Restore it.")
            if frame[name].dtype != float or not np.isfinite(frame[name].to_numpy()).all():
                raise ValidationError(
                    f"The column {name!r} must hold a number in every row. Check for empty cells "
                    "and decimal commas."
                )

    def _validate_(self, level: str) -> None:
        if level == "max":  # an import. Our own outputs come from checked frames.
            self.load()


class MVAELoadingsFormat(TableFormat):
    optional_numbers = ("own_sd",)


class MVAECoordinatesFormat(TableFormat):
    optional_numbers = ("reads", "known_share", "misfit")

    def account(self) -> Account:
        try:
            return read_account(Path(str(self)))
        except (ValueError, IndexError) as error:
            raise ValidationError(
                f"One of the comment rows at the end is damaged ({error}). Delete it."
            ) from error

    def _validate_(self, level: str) -> None:
        super()._validate_(level)
        if level == "max":
            self.account()


class MVAEBalancesFormat(TableFormat):
    pass


class MVAEProportionalityFormat(TableFormat):
    numbers = ("variation",)
    texts = ("feature_a", "feature_b")


class MVAEAssociationsFormat(TableFormat):
    """Tables that share nothing have no pairs, though metadata must have a row."""

    numbers = ("correlation",)
    texts = ("table_a", "feature_a", "table_b", "feature_b")

    def load(self) -> qiime2.Metadata:
        if self._is_empty():
            raise ValueError("There are no associations to show, since the tables share no axis.")
        return super().load()

    def frame(self) -> pd.DataFrame:
        if self._is_empty():
            return pd.DataFrame(columns=[*self.texts, *self.numbers]).rename_axis("id")
        return super().frame()

    def _validate_(self, level: str) -> None:
        if not self._is_empty():
            super()._validate_(level)

    def _is_empty(self) -> bool:
        with Path(str(self)).open("rb") as file:
            lines = list(islice(file, 3))
        return len(lines) == 2 and lines[1].startswith(b"#q2:types")


MVAELoadingsDirFmt = model.SingleFileDirectoryFormat(
    "MVAELoadingsDirFmt", "loadings.tsv", MVAELoadingsFormat
)
MVAECoordinatesDirFmt = model.SingleFileDirectoryFormat(
    "MVAECoordinatesDirFmt", "coordinates.tsv", MVAECoordinatesFormat
)
MVAEBalancesDirFmt = model.SingleFileDirectoryFormat(
    "MVAEBalancesDirFmt", "balances.tsv", MVAEBalancesFormat
)
MVAEProportionalityDirFmt = model.SingleFileDirectoryFormat(
    "MVAEProportionalityDirFmt", "pairs.tsv", MVAEProportionalityFormat
)
MVAEAssociationsDirFmt = model.SingleFileDirectoryFormat(
    "MVAEAssociationsDirFmt", "associations.tsv", MVAEAssociationsFormat
)
