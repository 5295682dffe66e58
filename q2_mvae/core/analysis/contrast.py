"""One comparison: which samples it uses, how they are pooled, and what is held constant."""

import numpy as np

from q2_mvae.core.data.columns import averaging, summing, varies_within
from q2_mvae.core.wording import counted

LEAST_SUBJECTS = 3
_EXPLAINED = 1e-3  # of the column's variance. With less left, the covariates stand for it.
_LEAST_FREEDOM = 2


class Contrast:
    """Samples are pooled into cells: a subject's, or a subject's at one value of the column.

    `rows` are the samples' positions in the study. `x` is the column by cell, cleared of the
    covariates, and of the subjects too if the comparison is `within` them.
    """

    def __init__(
        self,
        name: str,
        rows: np.ndarray,
        terms: np.ndarray,
        covariates: np.ndarray,
        subjects: np.ndarray,
    ) -> None:
        owners = _renumbered(subjects[rows])
        changes, repeated = varies_within(owners, terms[rows]), np.bincount(owners) > 1
        self.n_changing = int(changes.sum())
        self.within = self.n_changing >= max(repeated.sum() / 2, len(repeated) / 4, LEAST_SUBJECTS)
        self.unpaired = rows[~changes[owners] & self.within]
        self.rows = rows = np.setdiff1d(rows, self.unpaired)
        # A column of numbers gets the spread of two groups, so that its units cannot matter.
        self.is_graded = len(np.unique(terms[rows])) > 2
        self.unit = float(2 * terms[rows].std() if self.is_graded else np.ptp(terms[rows])) or 1
        self.terms, owners = terms[rows] / self.unit, _renumbered(subjects[rows])
        self.cells = _renumbered(np.c_[owners, self.terms]) if self.within else owners
        self.pooling = averaging(self.cells)
        self.subjects = owners[np.unique(self.cells, return_index=True)[1]]  # of each cell
        self.by_subject = summing(self.subjects)
        self._blocks = self.subjects if self.within else 0 * self.subjects
        self._block_means = averaging(self._blocks)

        self.nuisance = basis_of(self._centred(self.pooling @ covariates[rows]))
        self.x = self.cleared(self.pooling @ self.terms)
        self.freedom = len(self.x) - self._blocks.max() - 1 - self.nuisance.shape[1]
        self.freedom -= self.x.shape[1]
        self._require_testable(name)

    @property
    def n_subjects(self) -> int:
        return int(self.by_subject.shape[0])

    @property
    def can_be_significant(self) -> bool:
        """Whether the community test has enough different shuffles to reach p < 0.05."""
        return self.n_subjects >= (6 if self.within else 7)

    def cleared(self, by_cell: np.ndarray) -> np.ndarray:
        centred = self._centred(by_cell)
        return np.asarray(centred - self.nuisance @ (self.nuisance.T @ centred))

    def slopes(self, cleared: np.ndarray) -> np.ndarray:
        return np.asarray(np.linalg.pinv(self.x) @ cleared)

    def _centred(self, by_cell: np.ndarray) -> np.ndarray:
        means = self._block_means @ by_cell
        return np.asarray(by_cell - (means[self._blocks] if self.within else means))

    def _require_testable(self, name: str) -> None:
        free = (self._centred(self.pooling @ self.terms) ** 2).sum(0)
        if (free <= _EXPLAINED * self.terms.var(0)).any() and not self.within:
            raise ValueError(
                f"Too few subjects tell of {name}: it changes within only {self.n_changing}, and "
                "is alike on average in all. Add subjects, or make their column a covariate for "
                "an answer about these subjects alone."
            )
        if ((self.x**2).sum(0) < _EXPLAINED * free).any():
            raise ValueError(
                f"The covariates explain {name}, so its effect cannot be told from theirs. Leave "
                "out the covariate that follows it. If that one marks repeated samples, as a "
                "subject or a cage does, give it as subject."
            )
        if self.freedom < _LEAST_FREEDOM:
            raise ValueError(
                f"Too few subjects or independent samples are left to test {name}: there are "
                f"{self.n_subjects}, for {counted(self.nuisance.shape[1], 'term')} of covariates. "
                "Use more of them, or fewer or coarser covariates."
            )


def basis_of(columns: np.ndarray) -> np.ndarray:
    """Orthonormal columns with the same span. The columns' own scale must be near 1."""
    left, scales, _ = np.linalg.svd(columns, full_matrices=False)
    return np.asarray(left[:, scales > 1e-5])


def _renumbered(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.unique(values, axis=0, return_inverse=True)[1].ravel())
