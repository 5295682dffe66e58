"""What a user asks, checked against the metadata."""

from dataclasses import dataclass

import numpy as np

from q2_mvae.core.analysis.contrast import LEAST_SUBJECTS, Contrast
from q2_mvae.core.data.columns import as_text, coded, values_of, varies_within
from q2_mvae.core.data.covariates import Metadata, design_matrix, learn_coding
from q2_mvae.core.errors import InputError, Remedy
from q2_mvae.core.settings import MIN_PREVALENCE
from q2_mvae.core.wording import counted, some

MAX_LEVELS = 50
_NUMBERED_GROUPS = range(3, 7)  # two numbers give the same answer either way


@dataclass(frozen=True)
class Question:
    column: str
    reference: str | None = None
    covariates: tuple[str, ...] = ()
    subject: str | None = None
    min_prevalence: float = MIN_PREVALENCE
    independent: bool = False
    trend: bool = False

    def __post_init__(self) -> None:
        if self.column in (*self.covariates, self.subject):
            raise ValueError(
                f"{self.column!r} is the column to test, so it cannot also be the subject or a "
                "covariate. Name it once."
            )
        if self.subject and self.independent:
            raise ValueError("Samples that share a subject are not independent. Give only one.")

    @property
    def columns(self) -> list[str]:
        return [self.column, *self.covariates, *filter(None, [self.subject])]


class Design:
    """The question, over samples that have all its columns."""

    def __init__(self, question: Question, metadata: Metadata, sample_ids: np.ndarray) -> None:
        self.question = question
        self.values = values_of(metadata, question.column, sample_ids)
        owners = values_of(metadata, question.subject, sample_ids) if question.subject else None
        self.subjects = np.arange(len(sample_ids)) if owners is None else coded(owners)[1]
        coding = learn_coding(question.covariates, metadata, sample_ids)
        self._covariates = design_matrix(coding, metadata, sample_ids).astype(np.float64)
        if len(set(self.values)) < 2:
            raise ValueError(
                f"{question.column!r} is {as_text(self.values[0])!r} in every sample, so there is "
                "nothing to compare. Choose another column."
            )
        self.levels = self._levels() if self.values.dtype == object else self._no_levels()

        everyone = np.arange(len(sample_ids))
        if self.levels:
            reference, *others = self.levels
            terms = self.values[:, None] == np.array(others, object)
            self.comparisons = {
                level: self._contrast(
                    f"{level!r} against {reference!r}",
                    np.flatnonzero(term | (self.values == reference)),
                    term[:, None],
                )
                for level, term in zip(others, terms.T, strict=True)
            }
        else:
            terms = self.values[:, None]
            self.comparisons = {
                question.column: self._contrast(repr(question.column), everyone, terms)
            }
        self.whole = next(iter(self.comparisons.values()))
        if len(self.comparisons) > 1:
            self.whole = self._contrast(repr(question.column), everyone, terms)

    def _contrast(self, name: str, rows: np.ndarray, terms: np.ndarray) -> Contrast:
        return Contrast(name, rows, terms.astype(np.float64), self._covariates, self.subjects)

    def _levels(self) -> list[str]:
        """With the reference first."""
        question, (levels, codes) = self.question, coded(self.values)
        if len(levels) > MAX_LEVELS:
            raise ValueError(
                f"{question.column!r} has {len(levels):,} levels, such as {some(levels)}, and the "
                f"limit is {MAX_LEVELS}. Use a coarser column. If it should be numbers, empty the "
                "cells that are not."
            )
        reference = levels[0] if question.reference is None else question.reference
        if reference not in levels:
            raise ValueError(
                f"The reference {reference!r} is not a level of {question.column!r} in these "
                f"samples. Choose from {some(levels)}."
            )
        sizes = np.bincount(np.unique(np.c_[codes, self.subjects], axis=0)[:, 0])
        if sizes.min() < LEAST_SUBJECTS:
            few = [level for level, n in zip(levels, sizes, strict=True) if n < LEAST_SUBJECTS]
            noun = "subject" if question.subject else "sample"
            changes = bool(varies_within(self.subjects, codes).any())
            raise InputError(
                f"Each level of {question.column!r} needs {counted(LEAST_SUBJECTS, noun)}, and "
                f"these have fewer: {some(few)}. "
                + "For an answer about these subjects alone, make their column a covariate. "
                * changes
                + f"{'Otherwise merge' if changes else 'Merge'} levels, or drop their samples.",
                Remedy.FILTER_SAMPLES,
            )
        return [reference, *(level for level in levels if level != reference)]

    def _no_levels(self) -> list[str]:
        question, distinct = self.question, np.unique(self.values)
        counts_up = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all()
        numbered = counts_up and len(distinct) in _NUMBERED_GROUPS and not question.trend
        if numbered or question.reference is not None:
            raise InputError(
                f"{question.column!r} was read as numbers ({some(map(as_text, distinct))}), which "
                "have no reference and are tested for a steady rise or fall. If they are amounts, "
                "set trend and give no reference. If they name groups, the column must be "
                "categorical.",
                Remedy.MARK_COLUMN_TYPE,
            )
        return []
