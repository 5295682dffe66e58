"""Text writers for our large outputs. The general writers would take longer than the fit."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from q2_mvae.core.wording import some

_DIGITS = 10
_DISTANCE_DIGITS = 8  # the command line spends its time compressing them
_BLOCK_ENTRIES = 2**14  # stays in cache
_COMMA_TO_TAB = bytes.maketrans(b",", b"\t")
_POWERS_OF_TEN = 10.0 ** np.arange(300)


def _number_rows(values: np.ndarray, digits: int = _DIGITS) -> Iterator[str]:
    """With tabs between the numbers. orjson formats them several times as fast as Python."""
    height = _BLOCK_ENTRIES // max(values.shape[1], 1) + 1
    for start in range(0, len(values), height):
        block = _rounded(np.ascontiguousarray(values[start : start + height], float), digits)
        for row in block:
            text = orjson.dumps(row, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1]
            yield text.translate(_COMMA_TO_TAB).decode()


def _rounded(values: np.ndarray, digits: int) -> np.ndarray:
    """To that many significant digits, but never beyond a whole number."""
    with np.errstate(divide="ignore", invalid="ignore"):
        decimals = (digits - np.log10(abs(values))).astype(int)
    scales = _POWERS_OF_TEN.take(decimals, mode="clip")
    return np.asarray(np.rint(values * scales) / scales)


def _labelled_rows(ids: Iterable[str], values: np.ndarray, digits: int = _DIGITS) -> Iterator[str]:
    rows = _number_rows(values, digits)
    return (f"{name}\t{row}\n" for name, row in zip(ids, rows, strict=True))


def _as_cells(row: str) -> str:
    """With nothing for a gap, and no decimals for a whole number."""
    return row.replace("null", "").replace(".0\t", "\t").removesuffix(".0")


def _cell(text: str) -> str:
    needs_quotes = '"' in text or "\t" in text or "\n" in text or "\r" in text
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """As QIIME 2 metadata, with the text columns first and gaps as empty cells."""
    numbers, texts = frame.select_dtypes("number"), frame.select_dtypes(exclude="number").fillna("")
    if len(infinite := numbers.columns[np.isinf(numbers).any()]):
        raise ValueError(f"The columns {some(infinite)} hold infinite values. Leave those empty.")
    types = ["categorical"] * texts.shape[1] + ["numeric"] * numbers.shape[1]
    labels = (map(_cell, column) for column in [frame.index, *(texts[name] for name in texts)])
    cells = map(_as_cells, _number_rows(numbers.to_numpy(float)))
    rows = zip(zip(*labels, strict=True), cells, strict=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        for header in ([frame.index.name or "id", *texts, *numbers], ["#q2:types", *types]):
            file.write("\t".join(map(_cell, header)) + "\n")
        file.writelines("\t".join([*label, row]) + "\n" for label, row in rows)


def write_distances(ids: Iterable[str], distances: np.ndarray, path: Path) -> None:
    """In scikit-bio's lsmat format."""
    names = list(ids)
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("\t".join(["", *names]) + "\n")
        file.writelines(_labelled_rows(names, distances, _DISTANCE_DIGITS))


def write_ordination(
    eigenvalues: np.ndarray,
    proportions: np.ndarray,
    features: pd.DataFrame,
    samples: pd.DataFrame,
    path: Path,
) -> None:
    """In scikit-bio's ordination format."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for name, vector in [("Eigvals", eigenvalues), ("Proportion explained", proportions)]:
            file.write(f"{name}\t{len(vector)}\n{next(_number_rows(vector[None]))}\n\n")
        for name, frame in [("Species", features), ("Site", samples)]:
            file.write(f"{name}\t{frame.shape[0]}\t{frame.shape[1]}\n")
            file.writelines(_labelled_rows(frame.index, frame.to_numpy()))
            file.write("\n")
        file.write("Biplot\t0\t0\n\nSite constraints\t0\t0\n")
