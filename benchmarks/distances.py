"""The default fit beside the distances that most people use, for docs/validation.md.

python -m benchmarks.distances DATA
"""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import qiime2
import skbio
from q2_types.tree import NewickFormat
from scipy.spatial.distance import pdist, squareform
from skbio.diversity import beta_diversity
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier

from q2_mvae.core.data.newick import read_newick
from q2_mvae.core.data.tree import build_tree

from .common import LABELS, VALIDATION, fit_model, labelled, main, publish, publish_grid

OURS = "`fit-vae`"
TREES = {
    "hcc": "hcc/tree.nwk",
    "ihh": "ihh/tree.qza",
    "ecam": "ecam/insertion-tree.qza",
    "moving-pictures": "moving-pictures/rooted-tree.qza",
    "88-soils": "greengenes-13_8-97.nwk",
    "keyboard": "greengenes-13_8-97.nwk",
}


def _unifracs(counts, table, path):
    """Features that the tree lacks are left out, as users must leave them."""
    file = qiime2.Artifact.load(path).view(NewickFormat) if path.suffix == ".qza" else path
    phylogeny = read_newick(Path(str(file)))
    on_tree = np.flatnonzero(pd.Index(table.feature_ids).isin(phylogeny.tips.values()))
    names = np.array([f"tip{column}" for column in on_tree], object)
    newick = build_tree(table.take(features=on_tree), phylogeny)[0].newick(names)
    tree = skbio.TreeNode.read(io.StringIO(newick))
    return {
        f"{kind} UniFrac": beta_diversity(
            f"{kind}_unifrac", counts[:, on_tree], otu_ids=names, tree=tree
        ).data
        for kind in ("unweighted", "weighted")
    }


def _accuracy(distances, labels, hosts):
    folds = StratifiedKFold if hosts is None else StratifiedGroupKFold
    model = KNeighborsClassifier(5, metric="precomputed")
    splits = (folds(5, shuffle=True, random_state=seed) for seed in range(5))
    return np.mean(
        [cross_val_score(model, distances, labels, groups=hosts, cv=cv) for cv in splits]
    )


def distances(data, compute):
    rows = {}
    for name, (label, host) in list(LABELS.items())[:-1]:
        table, metadata = labelled(data, name)
        depth, generator = int(np.quantile(table.reads, 0.1)), np.random.default_rng(0)
        table = table.take(np.flatnonzero(table.reads >= depth))
        table = table.take(features=np.flatnonzero(table.prevalence >= 2))
        counts, metadata = table.counts.toarray().astype(np.int64), metadata.loc[table.sample_ids]
        even = np.array(
            [generator.multivariate_hypergeometric(row, min(depth, row.sum())) for row in counts]
        )
        logs = np.log1p(counts)
        found = {
            OURS: pdist(fit_model(table, compute, rank="auto").coordinates),
            "Aitchison": pdist(logs - logs.mean(1, keepdims=True)),
            "Jaccard": pdist(even > 0, "jaccard"),
            "Bray–Curtis": pdist(even, "braycurtis"),
        }
        found = {key: squareform(values) for key, values in found.items()}
        found |= _unifracs(even, table, data / TREES[name]) if name in TREES else {}
        hosts = metadata[host].to_numpy() if host else None
        rows[name] = {key: _accuracy(one, metadata[label], hosts) for key, one in found.items()}
    scores = pd.DataFrame(rows).T
    publish_grid("distances", scores.rename_axis("study").reset_index())
    summary = [
        {
            "distance": key,
            "studies": str(len(theirs)),
            "its accuracy": theirs.mean(),
            "ours on the same": scores[OURS][theirs.index].mean(),
            "studies where it beats ours": str((theirs > scores[OURS][theirs.index]).sum()),
        }
        for key, theirs in ((key, scores[key].dropna()) for key in scores.columns[1:])
    ]
    publish(VALIDATION, "distances", summary)


if __name__ == "__main__":
    main(__doc__, [distances])
