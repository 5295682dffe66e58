"""Text writers for our large outputs. They format a row at a time, several times faster than the
general writers, which would take longer than the fit."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

_NUMBER = "%.10g"
_DISTANCE_DIGITS = 8  # the command line spends its time compressing them
_BLOCK_ENTRIES = 2**16


def _number_rows(values: np.ndarray) -> Iterator[str]:
    template = "\t".join([_NUMBER] * values.shape[1])
    return (template % tuple(row.tolist()) for row in values)


def _labelled_rows(ids: Iterable[str], values: np.ndarray) -> Iterator[str]:
    return (f"{name}\t{row}\n" for name, row in zip(ids, _number_rows(values), strict=True))


def _cell(text: str) -> str:
    needs_quotes = '"' in text or "\t" in text or "\n" in text or "\r" in text
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def write_table(frame: pd.DataFrame, path: Path) -> None:
    """As QIIME 2 metadata, with the text columns first and gaps as empty cells."""
    numbers, texts = frame.select_dtypes("number"), frame.select_dtypes(exclude="number").fillna("")
    types = ["categorical"] * texts.shape[1] + ["numeric"] * numbers.shape[1]
    labels = (map(_cell, column) for column in [frame.index, *(texts[name] for name in texts)])
    rows = zip(zip(*labels, strict=True), _number_rows(numbers.to_numpy(float)), strict=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        for header in ([frame.index.name or "id", *texts, *numbers], ["#q2:types", *types]):
            file.write("\t".join(map(_cell, header)) + "\n")
        file.writelines("\t".join([*label, row.replace("nan", "")]) + "\n" for label, row in rows)


def write_distances(ids: Iterable[str], distances: np.ndarray, path: Path) -> None:
    """In scikit-bio's lsmat format, to eight digits of the largest."""
    whole_digits = len(f"{distances.max(initial=0) + 1:.0f}")
    decimals, height = max(_DISTANCE_DIGITS - whole_digits, 1), _BLOCK_ENTRIES // len(distances) + 1
    names = [name.encode() for name in ids]
    with path.open("wb") as file:
        file.write(b"\t".join([b"", *names]) + b"\n")
        for start in range(0, len(names), height):
            rows = _fixed_point(distances[start : start + height], whole_digits, decimals)
            file.writelines(
                name + row.tobytes().replace(b"\0", b"") + b"\n"
                for name, row in zip(names[start:], rows, strict=False)
            )


def _fixed_point(values: np.ndarray, whole_digits: int, decimals: int) -> np.ndarray:
    """A tab and the characters of each value, with a zero byte for each leading zero."""
    rest = np.rint(values * 10**decimals).astype(np.uint64 if whole_digits > 8 else np.uint32)
    characters = np.empty((2 + whole_digits + decimals, *values.shape), np.uint8)
    point = 1 + whole_digits
    characters[0], characters[point] = ord("\t"), ord(".")
    for place in [*range(len(characters) - 1, point, -1), *range(point - 1, 0, -1)]:
        higher = rest // 10
        characters[place] = rest - 10 * higher + ord("0")
        if place < point - 1:
            characters[place] *= rest > 0
        rest = higher
    return np.moveaxis(characters, 0, -1)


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
