"""Real tables with known differences put in. Reads are only ever removed, so they stay real."""

import numpy as np
import pandas as pd

from q2_mvae.core.analysis.differential.analysis import find_differences
from q2_mvae.core.analysis.differential.question import Question
from q2_mvae.core.data.table import make_table, select
from q2_mvae.core.planning import Inputs
from q2_mvae.core.settings import Settings

from .common import study


def deep_samples(data, name):
    table, metadata = study(data, name)
    table = select(table, Settings(min_sample_reads=500))[0]
    return table, metadata.loc[table.sample_ids]


def random_effects(counts, generator):
    """An eighth of the features that a fifth of the samples hold change 2 to 8 times."""
    common = generator.permutation(np.flatnonzero((counts > 0).mean(0) >= 0.2))
    chosen, effects = common[: len(common) // 8], np.zeros(counts.shape[1])
    sizes = np.log(generator.uniform(2, 8, len(chosen)))
    effects[chosen] = generator.choice([-1, 1], len(chosen)) * sizes
    return effects


def plant(counts, x, effects, generator, kept=1.0):
    """A rise of 1 in x multiplies each feature by exp(effect)."""
    logs = np.outer(x, effects)
    shares = np.exp(logs - logs.max(0)) * np.reshape(kept, (-1, 1))
    return generator.binomial(np.rint(counts).astype(np.int64), shares)


def compare(table, counts, columns, compute, phylogeny=None, **question):
    """The one comparison of the column x, and its features' effects by position in `counts`."""
    ids = [f"s{row:05}" for row in range(len(counts))]
    metadata = {name: dict(zip(ids, list(values), strict=True)) for name, values in columns.items()}
    inputs = Inputs(make_table(counts.astype(float), ids, table.feature_ids), phylogeny, metadata)
    found = find_differences(inputs, Question("x", **question), 0, compute)
    (one,) = found.comparisons.values()
    tested = found.placed.table.feature_ids[found.tested[one.seen]]
    index = pd.Index(table.feature_ids).get_indexer(tested)
    return found, one, pd.DataFrame(one.features._asdict(), index)


def errors(effects, truth):
    """A discovery in the wrong direction is false too."""
    lfc, margin, hits = (
        np.asarray(part) for part in (effects.lfc, effects.margin, effects.q < 0.05)
    )
    right, changed = hits & (np.sign(lfc) * truth > 0), truth != 0
    return {
        "fdr": (hits & ~right).sum() / max(hits.sum(), 1),
        "power": right.sum() / changed.sum() if changed.any() else np.nan,
        "covered": (abs(lfc - truth) <= margin)[changed].mean() if changed.any() else np.nan,
    }
