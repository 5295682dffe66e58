"""The binary tree over a model's features, and the ILR basis that it defines."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from q2_mvae.core.errors import mismatch
from q2_mvae.core.wording import some

from .newick import Phylogeny, parse_newick, quote
from .table import LeftOut, Table, Total


@dataclass(frozen=True)
class BalanceTree:
    """With the tips laid out in `order`, every clade is a range.

    Node i, in preorder, sets the tips from start to middle against those from middle to stop.
    With r and s tips on those sides, column i of the basis Ψ holds √(s/(r(r+s))) on the first and
    -√(r/(s(r+s))) on the second.
    """

    order: np.ndarray  # (d,) the feature at each tip
    splits: np.ndarray  # (d - 1, 3) start, middle, stop
    tip_lengths: np.ndarray
    node_lengths: np.ndarray

    def to_balances(self, values: np.ndarray) -> np.ndarray:
        """Ψᵀ values, from (d, m) to (d - 1, m)."""
        first, second = self._weights()
        return self._side_sums(values, first, -second)

    def balance_variances(self, variances: np.ndarray) -> np.ndarray:
        """Of `to_balances`, for independent values."""
        first, second = self._weights()
        return np.maximum(self._side_sums(variances, first**2, second**2), 0)

    def _side_sums(self, values: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        start, middle, stop = self.splits.T
        sums = np.zeros((len(values) + 1, values.shape[1]))
        np.cumsum(values[self.order], axis=0, dtype=np.float64, out=sums[1:])
        return first * (sums[middle] - sums[start]) + second * (sums[stop] - sums[middle])

    def _weights(self) -> tuple[np.ndarray, np.ndarray]:
        r, s = np.hsplit(np.diff(self.splits).astype(np.float64), 2)
        return np.sqrt(s / (r * (r + s))), np.sqrt(r / (s * (r + s)))

    def node_names(self, feature_ids: np.ndarray) -> list[str]:
        """n0, n1, … in preorder, with a longer prefix if a feature has such a name."""
        prefix, taken = "n", set(feature_ids)
        while not taken.isdisjoint(names := [f"{prefix}{i}" for i in range(len(self.splits))]):
            prefix += "n"
        return names

    def phylogeny(self, feature_ids: np.ndarray) -> Phylogeny:
        return parse_newick(self.newick(feature_ids))

    def newick(self, feature_ids: np.ndarray) -> str:
        names = self.node_names(feature_ids)
        opened = np.bincount(self.splits[:, 0], minlength=len(self.order))
        tips = [
            f"{'(' * brackets}{quote(name)}:{length:.8g}"
            for brackets, name, length in zip(
                opened.tolist(), feature_ids[self.order], self.tip_lengths.tolist(), strict=True
            )
        ]
        closed: list[list[str]] = [[] for _ in tips]
        nodes = zip(self.splits[:, 2].tolist(), names, self.node_lengths.tolist(), strict=True)
        for stop, name, length in reversed(list(nodes)):
            closed[stop - 1].append(f"){name}:{length:.8g}")
        return ",".join(tip + "".join(ends) for tip, ends in zip(tips, closed, strict=True)) + ";\n"


def build_tree(
    table: Table, phylogeny: Phylogeny | None, total: Total = np.asarray
) -> tuple[BalanceTree, list[LeftOut]]:
    """The tree over a table's features, and a note of those that the phylogeny lacks."""
    if phylogeny is None:
        return balanced_tree(len(table.feature_ids)), []
    tips = _match_tips(table, phylogeny)
    absent = np.array([tip is None for tip in tips])
    if not absent.any():
        return _resolve(phylogeny, tips), []
    reads = total(np.asarray(table.counts.sum(0, dtype=np.float64)).ravel())
    share = float(reads[absent].sum() / reads.sum())
    reason = "absent from the tree, so kept and attached at its root"
    return _resolve(phylogeny, tips), [
        LeftOut("feature", reason, list(table.feature_ids[absent]), share)
    ]


def balanced_tree(n_features: int) -> BalanceTree:
    return _resolve(Phylogeny([-1], [0.0], {}), [None] * n_features)


def _match_tips(table: Table, phylogeny: Phylogeny) -> list[int | None]:
    """Each feature's node: by exact name, or loosely if that is unambiguous."""
    features = set(table.feature_ids)
    exact, loose = defaultdict(list), defaultdict(list)
    for node, name in phylogeny.tips.items():
        if name in features:
            exact[name].append(node)
        else:
            loose[_loosely(name)].append(node)
    unmatched = {name: _loosely(name) for name in features if name not in exact}
    claims = Counter(unmatched.values())
    for name, key in unmatched.items():
        if claims[key] == 1 and len({phylogeny.tips[node] for node in loose[key]}) == 1:
            exact[name] = loose[key]

    if repeated := sorted(name for name, nodes in exact.items() if len(nodes) > 1):
        raise ValueError(
            f"The tree has more than one tip for the features {some(repeated)}. "
            "Remove the repeated tips, or leave the tree out."
        )
    if not exact:
        raise mismatch(
            f"The table and the tree share no IDs. The features are {some(table.feature_ids)}; "
            f"the tips are {some(phylogeny.tips.values())}.",
            "Give the tree built for this table, or no tree.",
            seems_transposed=not set(table.sample_ids).isdisjoint(phylogeny.tips.values()),
        )
    return [exact[name][0] if name in exact else None for name in table.feature_ids]


def _loosely(name: str) -> str:
    """In a name with no quotes, writers turn spaces to underscores, and scikit-bio doubles '."""
    return re.sub("'+", "'", name.replace(" ", "_"))


def _resolve(phylogeny: Phylogeny, tips: list[int | None]) -> BalanceTree:
    """Prune to `tips`, add a clade of the features that have none, and halve every polytomy."""
    # Two nodes go in front: a new root, and the clade of absent features.
    parents = [-1, 0, 0] + [parent + 2 for parent in phylogeny.parents[1:]]
    known = [length if math.isfinite(length) else 0.0 for length in phylogeny.lengths[1:]]
    positive = [length for length in known if length > 0]
    typical = float(np.median(positive)) if positive else 1.0
    lengths = [0.0, typical, 0.0] + (known if positive else [typical] * len(known))
    features = {}
    for feature, tip in enumerate(tips):
        features[len(parents) if tip is None else tip + 2] = feature
        if tip is None:
            parents.append(1)
            lengths.append(typical)

    # Climbing from the features in turn orders children by their first feature, not as written.
    children: dict[int, list[int]] = {0: []}
    for node in features:
        while parents[node] not in children:
            children[parents[node]] = [node]
            node = parents[node]
        children[parents[node]].append(node)
    sizes = dict.fromkeys(features, 1)
    for node in sorted(children, reverse=True):
        sizes[node] = sum(sizes[child] for child in children[node])

    order: list[int] = []
    splits, tip_lengths, node_lengths = [], [], []
    stack = [([0], 0.0)]
    while stack:
        group, length = stack.pop()
        if len(group) > 1:
            half, ends = len(group) // 2, list(accumulate(sizes[node] for node in group))
            splits.append((len(order), len(order) + ends[half - 1], len(order) + ends[-1]))
            node_lengths.append(length)
            stack += [(group[half:], 0.0), (group[:half], 0.0)]
        elif (node := group[0]) in features:
            order.append(features[node])
            tip_lengths.append(length + lengths[node])
        else:
            stack.append((children[node], length + lengths[node]))
    node_lengths[0] = 0.0
    return BalanceTree(
        np.array(order), np.array(splits), np.array(tip_lengths), np.array(node_lengths)
    )
