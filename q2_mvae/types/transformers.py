"""Between our formats and the objects that actions and users work with."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
import qiime2

from q2_mvae.core.model import Model
from q2_mvae.core.storage import load_model, save_model

from .formats import MVAEModelDirFmt, TableFormat
from .writers import write_table


def _save_model(model: Model) -> MVAEModelDirFmt:
    folder = MVAEModelDirFmt()
    save_model(model, Path(str(folder)))
    return folder


def _load_model(folder: MVAEModelDirFmt) -> Model:
    return load_model(Path(str(folder)))


MODEL_TRANSFORMERS: list[Callable] = [_save_model, _load_model]


def table_transformers(table_format: type[TableFormat]) -> list[Callable]:
    def from_frame(frame: pd.DataFrame) -> TableFormat:
        file = table_format()
        write_table(frame, Path(str(file)))
        return file

    def to_frame(file: TableFormat) -> pd.DataFrame:
        return file.frame()

    def to_metadata(file: TableFormat) -> qiime2.Metadata:
        return file.load()

    # QIIME 2 reads a transformer's two ends from its annotations.
    from_frame.__annotations__["return"] = table_format
    to_frame.__annotations__["file"] = to_metadata.__annotations__["file"] = table_format
    return [from_frame, to_frame, to_metadata]
