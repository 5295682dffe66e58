"""The subjects as the rows of QIIME 2 metadata."""

import re

import pandas as pd

from q2_mvae.core.analysis.trajectories.schedule import Schedule

# QIIME 2 reserves the first two kinds of ID, and a spreadsheet would run the last as a formula.
_UNUSABLE = re.compile(r"(?i)(id|(sample|feature)[ -]?id|sample_name)$|#|[-=+@]")


def subject_ids(schedule: Schedule) -> pd.Index:
    names = [" ".join(name.split()) for name in schedule.subject_names]
    ids = pd.Index(["'" * bool(_UNUSABLE.match(name)) + name for name in names], name="id")
    if ids.has_duplicates:
        raise ValueError(
            f"The subject {ids[ids.duplicated()][0]!r} is spelt in two ways. Spell it in one."
        )
    return ids


def subject_columns(of_samples: pd.DataFrame, schedule: Schedule) -> pd.DataFrame:
    """The columns that are constant within each subject, gaps aside."""
    grouped = of_samples.groupby(schedule.subjects)
    constant = grouped.nunique().max() == 1
    return grouped.first().loc[:, constant].set_axis(subject_ids(schedule))


def as_metadata_file(columns: pd.DataFrame) -> pd.DataFrame:
    is_number = columns.dtypes.map(pd.api.types.is_numeric_dtype)
    types = is_number.map({True: "numeric", False: "categorical"}).to_frame("#q2:types").T
    return pd.concat([types, columns.astype(object)]).rename_axis("id").reset_index()
