"""Cross-validated nearest-neighbour classification, as in the VAE paper's tables."""

import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold

NEIGHBOURS = 5
FOLDS = 10
ROUNDS = 5
MOST_SCORED = 2000  # samples. Each is still set against all, so time grows only linearly.
_FIRST_SEARCH = 8  # times the neighbours wanted. Few samples have so many in their own fold.
_BLOCK_ENTRIES = 2**23
_DENSE_SHARE = 0.1  # of non-zero entries. Above it, dense products are much the faster.


def classify(
    points: Any,
    labels: np.ndarray,
    hosts: np.ndarray | None = None,
    neighbours: int = NEIGHBOURS,
    rounds: int = ROUNDS,
) -> dict[str, float]:
    """Accuracy, and macro-averaged F1 and one-against-the-rest AUC, over the held-out votes."""
    return classify_each(points, labels, hosts, neighbours, rounds)[0]


def classify_each(
    points: Any,
    labels: np.ndarray,
    hosts: np.ndarray | None = None,
    neighbours: int = NEIGHBOURS,
    rounds: int = ROUNDS,
) -> tuple[dict[str, float], np.ndarray]:
    """The same, and how often each of the `scored_rows` was classed rightly."""
    classes, codes = np.unique(labels, return_inverse=True)
    one_hot = np.eye(len(classes))[codes]
    scored = scored_rows(labels)
    votes = _votes(points, one_hot, _folds(codes, hosts, rounds), scored, neighbours)
    codes, one_hot = codes[scored], one_hot[scored]
    scores = [
        (
            np.mean(tally.argmax(1) == codes),
            f1_score(codes, tally.argmax(1), average="macro", zero_division=0),
            roc_auc_score(one_hot, np.floor(tally), average="macro"),
        )
        for tally in votes
    ]
    means = dict(zip(("accuracy", "F1", "AUC"), np.mean(scores, 0).tolist(), strict=True))
    return means, (votes.argmax(2) == codes).mean(0)


def scored_rows(labels: np.ndarray) -> np.ndarray:
    """All of them, or some of every class."""
    some = np.random.default_rng(0).permutation(len(labels))[:MOST_SCORED]
    return np.union1d(some, np.unique(labels, return_index=True)[1])


def classify_by_chance(
    points: Any, labels: np.ndarray, hosts: np.ndarray | None
) -> dict[str, float]:
    """The mean scores of shuffled labels. If each host has one label, whole hosts swap them."""
    owners = np.arange(len(labels))
    if hosts is not None and len(set(zip(hosts, labels, strict=True))) == len(set(hosts)):
        owners = hosts
    _, firsts, owner = np.unique(owners, return_index=True, return_inverse=True)
    generator = np.random.default_rng(0)
    scores = [
        classify(points, generator.permutation(labels[firsts])[owner], hosts, rounds=1)
        for _ in range(ROUNDS)
    ]
    return {name: float(np.mean([score[name] for score in scores])) for name in scores[0]}


def _folds(codes: np.ndarray, hosts: np.ndarray | None, rounds: int) -> np.ndarray:
    """Each sample's fold, in each round."""
    count = min(FOLDS, np.bincount(codes).max(), FOLDS if hosts is None else len(set(hosts)))
    fold_of = np.zeros((rounds, len(codes)), int)
    splitter = StratifiedKFold if hosts is None else StratifiedGroupKFold
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        for seed in range(rounds):
            splits = splitter(count, shuffle=True, random_state=seed).split(codes, codes, hosts)
            for fold, (_, held_out) in enumerate(splits):
                fold_of[seed, held_out] = fold
    return fold_of


def _votes(
    points: Any, one_hot: np.ndarray, fold_of: np.ndarray, scored: np.ndarray, neighbours: int
) -> np.ndarray:
    """For each round, scored sample and class, how many of the nearest in other folds have it.

    A fraction is added that gives a tie to the class of the nearest, so class names cannot matter.
    One search serves all rounds, since it finds enough neighbours to outlast the largest fold.
    For 5 rounds that was 1.4 to 4.5 times as fast as scikit-learn's search in each fold, on 450 to
    5,000 samples of 10 to 1,000 columns.
    """
    if sp.issparse(points) and points.nnz > _DENSE_SHARE * np.prod(points.shape):
        points = points.toarray()
    n = len(one_hot)
    enough = min(max(np.bincount(fold).max() for fold in fold_of) + neighbours, n)
    votes = np.zeros((len(fold_of), len(scored), one_hot.shape[1]))
    for block in np.array_split(np.arange(len(scored)), 1 + len(scored) * n // _BLOCK_ENTRIES):
        rows = scored[block]
        distances = euclidean_distances(points[rows], points, squared=True)
        for width in (min(_FIRST_SEARCH * neighbours, enough), enough):
            near = distances.argpartition(width - 1, 1)[:, :width]
            near = np.take_along_axis(near, np.take_along_axis(distances, near, 1).argsort(1), 1)
            allowed = fold_of[:, near] != fold_of[:, rows, None]
            if allowed.sum(2).min() >= neighbours:
                break
        nearness = allowed.cumsum(2)
        round_, row, place = np.nonzero(allowed & (nearness <= neighbours))
        weights = 1 + 0.5 ** nearness[round_, row, place, None]
        cells = round_ * len(scored) + block[row]
        np.add.at(votes.reshape(-1, one_hot.shape[1]), cells, weights * one_hot[near[row, place]])
    return votes
