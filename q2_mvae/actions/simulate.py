"""The action that makes a table with a known truth."""

import biom
from q2_types.tree import NewickFormat

from q2_mvae.core import simulation
from q2_mvae.core.model import Model
from q2_mvae.core.settings import Scenario, Settings

from .outputs import tree_file


def simulate(
    n_samples: int = Scenario.n_samples,
    n_features: int = Scenario.n_features,
    rank: int = Scenario.rank,
    depth: int = Scenario.depth,
    skew: bool = Scenario.skew,
    random_seed: int = Settings.random_seed,
) -> tuple[biom.Table, NewickFormat, Model]:
    scenario = Scenario(n_samples, n_features, rank, depth, skew, random_seed)
    table, model, _ = simulation.simulate(scenario)
    return biom.Table(table.counts.T, table.feature_ids, table.sample_ids), tree_file(model), model
