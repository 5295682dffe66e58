"""Who was sampled when, and in which group."""

import re
from dataclasses import dataclass
from datetime import datetime, timezone

import numpy as np

from q2_mvae.core.analysis.contrast import LEAST_SUBJECTS
from q2_mvae.core.data.columns import (
    Unused,
    as_text,
    coded,
    described,
    require_columns,
    values_of,
    varies_within,
)
from q2_mvae.core.data.covariates import Metadata, is_missing
from q2_mvae.core.wording import counted, some

MAX_GROUPS = 20
NO_GROUP = -1


@dataclass(frozen=True)
class Schedule:
    rows: np.ndarray  # of the samples that have a subject and a time
    unused: list[Unused]
    subject_names: list[str]
    subjects: np.ndarray  # by sample
    times: np.ndarray  # by sample. Dates are in seconds since 1970.
    is_dated: bool
    group_names: list[str]
    groups: np.ndarray  # by subject

    @property
    def stages(self) -> np.ndarray:
        """Each time's rank, from 0 to 1, so that time is fine where samples are many."""
        _, codes, sizes = np.unique(self.times, return_inverse=True, return_counts=True)
        middles = np.cumsum(sizes) - sizes / 2
        return np.asarray((middles - middles[0]) / (middles[-1] - middles[0]))[codes]

    def times_at(self, stages: np.ndarray) -> np.ndarray:
        return np.asarray(np.interp(stages, np.unique(self.stages), np.unique(self.times)))


def read_schedule(
    sample_ids: np.ndarray, metadata: Metadata, subject: str, time: str, group: str | None
) -> Schedule:
    names = [subject, time, *filter(None, [group])]
    require_columns(names, metadata)
    if len(set(names)) < len(names):
        raise ValueError("subject, time and group must be different columns. Name each once.")
    rows, unused = described(sample_ids, metadata, [subject, time])
    ids = sample_ids[rows]
    subject_names, subjects = coded(values_of(metadata, subject, ids))
    times, is_dated = _read_times(values_of(metadata, time, ids), time)
    if len(subject_names) < 2:
        raise ValueError(f"All samples have the same {subject!r}. Give at least two subjects.")
    if not varies_within(subjects, times).any():
        raise ValueError(
            f"No {subject!r} has samples at two values of {time!r}, so there is no course to "
            "follow. Check those columns, or compare the samples with `differential`."
        )
    group_names: list[str] = []
    groups = np.full(len(subject_names), NO_GROUP)
    if group:
        values = [metadata[group][sample] for sample in ids]
        group_names, groups = _read_groups(values, group, subjects, subject_names)
    return Schedule(rows, unused, subject_names, subjects, times, is_dated, group_names, groups)


def _read_times(values: np.ndarray, column: str) -> tuple[np.ndarray, bool]:
    distinct, codes = np.unique(values, return_inverse=True)
    numbers, dates = (np.array([*map(read, distinct)]) for read in (_number, _date))
    is_dated = bool(np.isnan(dates).sum() < np.isnan(numbers).sum())
    times = dates if is_dated else numbers
    if np.isnan(times).any():
        raise ValueError(
            f"The times in {column!r} must be all numbers, or all ISO dates such as 2024-01-31. "
            f"These are not: {some(distinct[np.isnan(times)])}. Rewrite them, or empty their cells "
            "to leave those samples out."
        )
    return times[codes], is_dated


def _number(value: str | float) -> float:
    try:
        return float(value) if np.isfinite(float(value)) else np.nan
    except ValueError:
        return np.nan


def _date(value: str | float) -> float:
    text = re.sub(r"^(\d{4}-\d\d)$", r"\1-01", str(value)).replace("Z", "+00:00")
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return np.nan
    return moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp()


def _read_groups(
    values: list, column: str, subjects: np.ndarray, subject_names: list[str]
) -> tuple[list[str], np.ndarray]:
    """A subject's group need be given in only one of its samples."""
    known = np.flatnonzero([not is_missing(value) for value in values])
    names, codes = coded(as_text(values[row]) for row in known)
    groups = np.full(len(subject_names), NO_GROUP)
    groups[subjects[known]] = codes
    if len(mixed := np.unique(subjects[known][groups[subjects[known]] != codes])):
        raise ValueError(
            f"{column!r} changes within {counted(len(mixed), 'subject')}: "
            f"{some(subject_names[code] for code in mixed)}. A group must be the same in all of a "
            "subject's samples. Correct it, or test that column with `differential`."
        )
    if not 2 <= len(names) <= MAX_GROUPS:
        raise ValueError(
            f"{column!r} has {counted(len(names), 'level')} in these samples, and a group needs 2 "
            f"to {MAX_GROUPS}. Choose another column."
        )
    sizes = np.bincount(groups[groups != NO_GROUP])
    if few := [name for name, size in zip(names, sizes, strict=True) if size < LEAST_SUBJECTS]:
        raise ValueError(
            f"Each level of {column!r} needs {LEAST_SUBJECTS} subjects, and these have fewer: "
            f"{some(few)}. Merge levels, or empty those cells to leave them out of the tests."
        )
    return names, groups
