"""Names and members for the balances of a model's tree."""

import numpy as np
import pandas as pd

from q2_mvae.core.data.tree import BalanceTree

MEMBERS_TEXT = "In the downloads, each clade is a run of rows of the list of members."


def runs(starts: np.ndarray, stops: np.ndarray) -> list[str]:
    return [f"{start + 1} to {stop}" for start, stop in zip(starts, stops, strict=True)]


def member_rows(tree: BalanceTree) -> dict[str, list[str]]:
    start, middle, stop = tree.splits.T
    return {"numerator_rows": runs(start, middle), "denominator_rows": runs(middle, stop)}


def members(tree: BalanceTree, features: pd.DataFrame) -> pd.DataFrame:
    listed = features.iloc[tree.order].reset_index()
    listed.insert(0, "row", np.arange(len(listed)) + 1)
    return listed


def balance_names(balances: pd.DataFrame) -> pd.Series:
    first, second = (
        balances.get(side, balances[f"{side}_features"].map("{:,.0f} features".format))
        for side in ("numerator", "denominator")
    )
    return first + "\nover " + second
