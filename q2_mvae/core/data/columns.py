"""Metadata columns that describe a study's design, over the samples that have them all."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from q2_mvae.core.wording import counted, some

from .covariates import Metadata, is_missing


class Unused(NamedTuple):
    """Samples that an analysis had to leave out."""

    reason: str
    ids: list[str]

    def __str__(self) -> str:
        return f"{counted(len(self.ids), 'sample')} left out for {self.reason}: {some(self.ids)}."


def require_columns(names: Iterable[str], columns: Collection[str]) -> None:
    for name in names:
        if name not in columns:
            found = f"It has {some(columns)}." if columns else "Give the metadata."
            raise ValueError(f"The metadata has no column {name!r}. {found}")


def described(
    sample_ids: np.ndarray, metadata: Metadata, names: Sequence[str]
) -> tuple[np.ndarray, list[Unused]]:
    """The positions of the samples that have a value in each named column, and the others."""
    require_columns(names, metadata)
    gaps = {"not being in the metadata": [name not in metadata[names[0]] for name in sample_ids]}
    for column in names:
        blank = [is_missing(metadata[column].get(name)) for name in sample_ids]
        gaps[f"having no {column}"] = blank
    kept, unused = np.ones(len(sample_ids), bool), []
    for reason, gap in gaps.items():
        if (lost := kept & gap).any():
            unused.append(Unused(reason, sorted(sample_ids[lost])))
            kept &= ~lost
    if not kept.any():
        raise ValueError(
            f"No sample has a value in each of the columns {some(names)}. The samples are "
            f"{some(sample_ids)}. Fill the columns in, or give the metadata of this study."
        )
    return np.flatnonzero(kept), unused


def values_of(metadata: Metadata, name: str, sample_ids: np.ndarray) -> np.ndarray:
    """Floats for a column of numbers, and objects for one of text."""
    values = [metadata[name][sample] for sample in sample_ids]
    return np.array(values, object if isinstance(values[0], str) else float)


def as_text(value: object) -> str:
    """A numbered subject is 7, and not 7.0."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def naturally(text: str) -> tuple[str, str]:
    """A key for sorting, so that day 9 comes before day 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text.casefold()), text


def coded(values: Iterable[object]) -> tuple[list[str], np.ndarray]:
    """The distinct values in natural order, and each value's position among them."""
    texts = [*map(as_text, values)]
    levels = sorted(set(texts), key=naturally)
    position = {level: code for code, level in enumerate(levels)}
    return levels, np.array([position[text] for text in texts], np.int64)


def summing(codes: np.ndarray) -> sp.csr_matrix:
    """The matrix that adds up the rows which share a code."""
    return sp.csr_matrix((np.ones(len(codes)), (codes, np.arange(len(codes)))))


def averaging(codes: np.ndarray) -> sp.csr_matrix:
    return sp.csr_matrix((1 / np.bincount(codes)[codes], (codes, np.arange(len(codes)))))


def varies_within(codes: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each code, whether its rows of `values` differ."""
    first = np.unique(codes, return_index=True)[1]
    differs = (values != values[first][codes]).reshape(len(codes), -1).any(1)
    return np.bincount(codes, differs) > 0
