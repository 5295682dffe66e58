"""The balances of a tree: the reads in one branch of a node, over those in the other."""

import numpy as np
import scipy.sparse as sp

from q2_mvae.core.data.tree import BalanceTree

_ENTRIES = 2**21  # samples x nodes at a time


def node_batches(nodes: np.ndarray, n_samples: int) -> list[np.ndarray]:
    return np.array_split(nodes, 1 + len(nodes) * n_samples // _ENTRIES)


def branch_reads(counts: sp.csr_matrix, tree: BalanceTree, nodes: np.ndarray) -> sp.csr_matrix:
    """Samples x branches: the nodes' first branches, and then their second."""
    start, middle, stop = tree.splits[nodes].T
    starts, sizes = np.r_[start, middle], np.r_[middle - start, stop - middle]
    ends = np.r_[0, np.cumsum(sizes)]
    tips = np.arange(ends[-1]) + np.repeat(starts - ends[:-1], sizes)
    shape = (len(tree.order), len(sizes))
    return counts @ sp.csc_matrix((np.ones(len(tips)), tree.order[tips], ends), shape)


def rarer_branch_prevalence(counts: sp.csr_matrix, tree: BalanceTree) -> np.ndarray:
    """For each node, how many samples hold the branch that fewer hold."""
    batches = node_batches(np.arange(len(tree.splits)), counts.shape[0])
    return np.concatenate(
        [branch_reads(counts, tree, nodes).getnnz(0).reshape(2, -1).min(0) for nodes in batches]
    )
