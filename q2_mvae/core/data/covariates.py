"""Metadata columns as known terms of the linear predictor."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from q2_mvae.core.errors import InputError, Remedy
from q2_mvae.core.wording import counted, some

# column: sample ID: value. Categories are text, numbers are floats, and a gap is None or NaN.
Metadata = Mapping[str, Mapping[str, object]]

MAX_TERMS = 1000  # each costs as much time and memory as an axis


@dataclass(frozen=True)
class Covariate:
    """A category has a term for every level, since the prior shrinks them all towards zero alike.

    A number has one term, standardised.
    """

    name: str
    levels: list[str] | None = None
    mean: float = 0.0
    sd: float = 1.0

    @property
    def width(self) -> int:
        return 1 if self.levels is None else len(self.levels)


def learn_coding(
    names: tuple[str, ...], metadata: Metadata, sample_ids: np.ndarray
) -> list[Covariate]:
    coding = []
    for name in dict.fromkeys(names):
        values = _column(name, metadata, sample_ids)
        distinct = set(values)
        if len(distinct) == 1:
            raise ValueError(f"The covariate {name!r} is the same in every sample. Leave it out.")
        if not isinstance(values[0], str):
            coding.append(Covariate(name, None, float(np.mean(values)), float(np.std(values))))
        elif len(distinct) == len(values):
            raise ValueError(
                f"The covariate {name!r} has one level per sample, so it would explain everything. "
                "Leave it out, or use a coarser column."
            )
        else:
            coding.append(Covariate(name, sorted(distinct)))
    return _within_limit(coding)


def extend_coding(
    coding: list[Covariate], metadata: Metadata, sample_ids: np.ndarray
) -> list[Covariate]:
    """The same coding, with new levels after each category's old ones."""
    extended = []
    for old in coding:
        values = _coded_column(old, metadata, sample_ids)
        new = old.levels and old.levels + sorted(set(values) - set(old.levels))
        extended.append(Covariate(old.name, new, old.mean, old.sd))
    return _within_limit(extended)


def design_matrix(
    coding: list[Covariate], metadata: Metadata, sample_ids: np.ndarray
) -> np.ndarray:
    """The samples x terms design."""
    columns = [np.zeros((len(sample_ids), 0), np.float32)]
    for covariate in coding:
        values = _coded_column(covariate, metadata, sample_ids)
        if covariate.levels is None:
            columns.append((np.array(values)[:, None] - covariate.mean) / covariate.sd)
            continue
        if unseen := sorted(set(values) - set(covariate.levels)):
            raise InputError(
                f"The model has not seen the levels {some(unseen)} of {covariate.name!r}, so it "
                "cannot remove their effect. Use a model that was fitted to such samples too.",
                Remedy.LEARN_LEVELS,
            )
        columns.append(np.array(values, object)[:, None] == np.array(covariate.levels, object))
    return np.hstack(columns).astype(np.float32)


def removable_part(coding: list[Covariate], design: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """How far the named covariates' terms are from those of an average sample; zero for others."""
    known = [covariate.name for covariate in coding]
    if unknown := [name for name in names if name not in known]:
        has = f"It has only {some(known)}." if known else "It has none."
        raise ValueError(
            f"The model has no covariate {some(unknown)} to remove. {has} Fit a model with that "
            "column among its covariates."
        )
    widths = [covariate.width for covariate in coding]
    average = [0 if covariate.levels is None else 1 / covariate.width for covariate in coding]
    return (design - np.repeat(average, widths)) * np.repeat(
        [name in names for name in known], widths
    )


def _within_limit(coding: list[Covariate]) -> list[Covariate]:
    if (terms := sum(covariate.width for covariate in coding)) > MAX_TERMS:
        raise ValueError(
            f"The covariates have {terms:,} levels in all, and the limit is {MAX_TERMS:,}. "
            "Use fewer or coarser columns."
        )
    return coding


def _coded_column(covariate: Covariate, metadata: Metadata, sample_ids: np.ndarray) -> list:
    values = _column(covariate.name, metadata, sample_ids)
    if isinstance(values[0], str) != (covariate.levels is not None):
        kind = "numeric" if covariate.levels is None else "categorical"
        raise InputError(
            f"The model has {covariate.name!r} as a {kind} covariate, but the metadata does not. "
            f"Make the column {kind}.",
            Remedy.MARK_COLUMN_TYPE,
        )
    return values


def _column(name: str, metadata: Metadata, sample_ids: np.ndarray) -> list:
    if name not in metadata:
        found = f"The metadata has only {some(metadata)}." if metadata else "No metadata was given."
        raise ValueError(f"The covariate {name!r} needs a metadata column of that name. {found}")
    column = metadata[name]
    if absent := [sample for sample in sample_ids if sample not in column]:
        raise InputError(
            f"The metadata lacks {counted(len(absent), 'sample')}: {some(absent)}. Add them, or "
            "drop them from the table.",
            Remedy.FILTER_SAMPLES,
        )
    if blank := [sample for sample in sample_ids if is_missing(column[sample])]:
        raise ValueError(
            f"The covariate {name!r} has no value for {counted(len(blank), 'sample')}: "
            f"{some(blank)}. Fill them in, or filter those samples out of the table."
        )
    return [column[sample] for sample in sample_ids]


def is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and not math.isfinite(value))
