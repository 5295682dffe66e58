"""The results of `differential` as labelled tables."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from q2_mvae.core.analysis.clades import describe_clades
from q2_mvae.core.analysis.differential.analysis import Differences
from q2_mvae.core.analysis.differential.comparison import Comparison, NodeEffects
from q2_mvae.core.data.taxonomy import feature_names
from q2_mvae.report.clades import member_rows, runs

LEVEL = 0.05
_UNSEEN = {"lfc": 0, "se": 10, "p": 1, "q": 1, "margin": 20}  # Qurro allows no empty cells


@dataclass(frozen=True)
class Results:
    found: Differences
    lineages: list[str] | None
    nodes: pd.DataFrame  # the two sides of each of the tree's balances

    @property
    def column(self) -> str:
        return self.found.design.question.column

    @property
    def reference(self) -> str | None:
        return next(iter(self.found.design.levels), None)

    def title(self, name: str) -> str:
        if self.reference is None:
            return f"a rise of 1 in {name}"
        return f"{name} against {self.reference}"

    @cached_property
    def about_features(self) -> pd.DataFrame:
        ids = self.found.placed.table.feature_ids
        about = {"name": feature_names(list(ids), self.lineages), "taxon": self.lineages}
        frame = pd.DataFrame(about, pd.Index(ids, name="feature-id"))
        return frame.dropna(axis=1)

    @cached_property
    def features(self) -> dict[str, pd.DataFrame]:
        return {name: self._features(one) for name, one in self.found.comparisons.items()}

    @cached_property
    def clades(self) -> dict[str, pd.DataFrame]:
        tested = {name: one.clades for name, one in self.found.comparisons.items() if one.clades}
        if not tested:
            return {}
        tree = self.found.placed.model.tree
        start, _, stop = tree.splits.T
        names = [f"{size:,} features" for size in stop - start]
        names = describe_clades(tree, self.lineages) if self.lineages else names
        about = pd.DataFrame({"name": names, "rows": runs(start, stop)}, self.nodes.index)
        return {name: _with_effects(about, part) for name, part in tested.items()}

    @cached_property
    def balances(self) -> dict[str, pd.DataFrame]:
        tree = self.found.placed.model.tree
        return {
            name: _with_effects(self.nodes.assign(**member_rows(tree)), one.balances)
            for name, one in self.found.comparisons.items()
            if one.balances
        }

    @property
    def differentials(self) -> pd.DataFrame:
        parts = [
            frame[["lfc", "se", "p", "q"]].add_prefix(f"{name}_")
            for name, frame in self.features.items()
        ]
        return pd.concat(parts, axis=1)

    def _features(self, one: Comparison) -> pd.DataFrame:
        about, (before, after) = self.about_features.iloc[self.found.tested], one.shares
        effects = pd.DataFrame(one.features._asdict(), about.index[one.seen])
        return about.join(effects).fillna(_UNSEEN).assign(share_before=before, share_after=after)


def _with_effects(nodes: pd.DataFrame, tested: NodeEffects) -> pd.DataFrame:
    return nodes.iloc[tested.nodes].assign(**tested.effects._asdict()).rename_axis("node")
