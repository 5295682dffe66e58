"""What `integrate` claims, on real studies, for docs/validation.md.

python -m benchmarks.integration DATA

`halves` needs gemelli with pandas 2, and `speed` needs mofapy2.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from q2_mvae.biom_file import read_biom
from q2_mvae.core.analysis.integration.analysis import integrate_tables
from q2_mvae.core.analysis.recovery import disparity
from q2_mvae.core.data.table import index_of

from . import peers
from .common import VALIDATION, as_artifacts, main, publish, study, timed

STUDIES = {
    "urbanization": "house",
    "gastrectomy": None,
    "jacobs-ibd": "family",
    "infant-diet": "subject",
}
TOP = 100


def _tables(data, name):
    """Over the samples that have 500 reads in each, with the table's name in each feature's ID."""
    paths = sorted((data / name).glob("*.biom"), key=lambda path: (path.stem != "table", path.stem))
    tables = {path.stem: read_biom(path) for path in paths}
    ids = sorted(
        set.intersection(*(set(one.sample_ids[one.reads >= 500]) for one in tables.values()))
    )
    return {
        key: replace(_cut(table, ids), feature_ids=f"{key} " + _cut(table, ids).feature_ids)
        for key, table in tables.items()
    }


def _cut(table, sample_ids):
    table = table.take(index_of(sample_ids, table.sample_ids))
    return table.take(features=np.flatnonzero(table.prevalence >= 2))


def _shared(found):
    return np.column_stack([axis.places for axis in found.axes if axis.is_shared])


def claims(data, compute):
    rows = []
    for name in STUDIES:
        tables, generator = _tables(data, name), np.random.default_rng(7)
        whole, (last, table) = integrate_tables(tables, "auto", 0, compute), [*tables.items()][-1]
        false, moved = 0, []
        for _ in range(20):
            shuffled = replace(table, sample_ids=generator.permutation(table.sample_ids))
            axes = integrate_tables(tables | {last: shuffled}, "auto", 0, compute).axes
            false += any(axis.is_shared and len(tables) - 1 in axis.tables for axis in axes)
        for _ in range(10):
            kept = generator.permutation(table.sample_ids)[len(table.sample_ids) // 3 :]
            part = integrate_tables(tables | {last: _cut(table, kept)}, "auto", 0, compute)
            rank = min(_shared(whole).shape[1], _shared(part).shape[1])
            moved.append((rank, disparity(_shared(whole)[:, :rank], _shared(part)[:, :rank])))
        rows.append(
            {
                "study": f"`{name}`",
                "shared axes": str(_shared(whole).shape[1]),
                "shuffled, and still sharing": f"{false} of 20",
                "a third missing: axes still shared": f"{np.mean(moved, axis=0)[0]:.1f}",
                "their disparity, median": np.median(moved, axis=0)[1],
                "at worst": np.max(moved, axis=0)[1],
            }
        )
    publish(VALIDATION, "integration", rows)


def _our_pairs(tables, compute):
    found, pairs = integrate_tables(tables, "auto", 0, compute), []
    for link, (first, second, correlations) in found.pairs:
        one, other = (
            found.views[end].placed.model.feature_ids for end in (link.first, link.second)
        )
        pairs += zip(one[first], other[second], correlations, strict=True)
    return sorted(pairs, key=lambda pair: -abs(pair[2]))[:TOP]


def _their_pairs(tables):
    matrix = peers.joint_rpca_correlations(tables.values())
    owner = np.array([name.split()[0] for name in matrix.index])
    sizes = np.where(owner[:, None] < owner, abs(matrix.to_numpy()), 0)
    top = np.unravel_index(np.argsort(-sizes, axis=None)[:TOP], sizes.shape)
    return [(matrix.index[i], matrix.index[j], matrix.iat[i, j]) for i, j in zip(*top, strict=True)]


def _kept_sign(pairs, tables):
    """Judged by neither method: by the correlation of centred log-ratios in the other half."""
    parts = []
    for table in tables:
        logs = np.log(table.counts.toarray() + table.counts.data.min() / 2)
        parts.append(pd.DataFrame(logs - logs.mean(1, keepdims=True), columns=table.feature_ids))
    clr = pd.concat(parts, axis=1)
    return sum(clr[a].corr(clr[b]) * r > 0 for a, b, r in pairs) / TOP


def halves(data, compute):
    rows = []
    for name, column in STUDIES.items():
        tables, generator, scores = _tables(data, name), np.random.default_rng(7), []
        ids = tables["table"].sample_ids
        subjects = pd.factorize(study(data, name)[1].loc[ids, column] if column else ids)[0]
        for _ in range(5):
            first = (generator.permutation(subjects.max() + 1) % 2 == 0)[subjects]
            half = {key: _cut(table, ids[first]) for key, table in tables.items()}
            other = [table.take(np.flatnonzero(~first)) for table in tables.values()]
            scores.append(
                [
                    _kept_sign(pairs, other)
                    for pairs in (_our_pairs(half, compute), _their_pairs(half))
                ]
            )
        ours, theirs = np.mean(scores, axis=0)
        rows.append({"study": f"`{name}`", "`integrate`": ours, "Joint-RPCA": theirs})
    publish(VALIDATION, "halves", rows)


def speed(data, compute):
    from qiime2.plugins import mvae

    rows = []
    for name in STUDIES:
        tables = _tables(data, name).values()
        artifacts = [as_artifacts(table)[0] for table in tables]
        action = partial(mvae.actions.integrate, artifacts, n_threads=compute.n_threads)
        ours = np.median([timed(action)[1] for _ in range(3)])
        theirs = np.median([timed(peers.mofa, tables, 10)[1] for _ in range(3)])
        rows.append((f"`{name}`", f"{ours:.2f} s", f"{theirs:.1f} s", f"{theirs / ours:.1f}"))
    columns = ["study", "`integrate`", "MOFA+", "ratio"]
    publish("performance.md", "integration", pd.DataFrame(rows, columns=columns))


if __name__ == "__main__":
    main(__doc__, [claims, halves, speed])
