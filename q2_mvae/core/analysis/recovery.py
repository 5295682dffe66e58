"""How close a fit is to a known truth. Every figure is an error, so 0 is best."""

import numpy as np
from scipy.spatial import procrustes
from scipy.spatial.distance import pdist

_MAX_DISTANCE_ROWS = 2000


def loading_errors(truth: np.ndarray, loadings: np.ndarray) -> dict[str, float]:
    """The VAE paper's four measures, and the relative error of the covariance, in clr space."""
    truth, loadings = truth - truth.mean(0), loadings - loadings.mean(0)
    true_axes, axes = (np.linalg.svd(part, full_matrices=False)[0] for part in (truth, loadings))
    columns = loadings / np.maximum(np.linalg.norm(loadings, axis=0), 1e-300)
    true, cross, own = (
        np.sum((left.T @ right) ** 2)
        for left, right in [(truth, truth), (truth, loadings), (loadings, loadings)]
    )
    rows = slice(None, None, -(-len(truth) // _MAX_DISTANCE_ROWS))
    errors = {
        "axis alignment": 1 - ((true_axes.T @ columns) ** 2).max(1).mean(),
        "subspace distance": 1 - np.sum((true_axes.T @ axes) ** 2) / truth.shape[1],
        "Procrustes": _scaled_procrustes(truth, loadings),
        "1 - correlation": 1 - correlation(pdist(truth[rows]), pdist(loadings[rows])),
        "covariance": np.sqrt(max(true - 2 * cross + own, 0) / true),
    }
    return {name: max(float(error), 0.0) for name, error in errors.items()}


def disparity(reference: np.ndarray, points: np.ndarray) -> float:
    """What is left after the best shift, rotation and overall scale."""
    return float(procrustes(*_same_width(reference, points))[2])


def correlation(left: np.ndarray, right: np.ndarray) -> float:
    """Pearson's r, or 0 if either side is constant."""
    if len(left) < 2 or not left.std() or not right.std():
        return 0.0
    return float(np.corrcoef(left, right)[0, 1])


def _scaled_procrustes(truth: np.ndarray, loadings: np.ndarray) -> float:
    """What is left of the truth, at unit norm, after the best rotation and per-axis scale."""
    truth, loadings = _same_width(truth / np.linalg.norm(truth), loadings)
    left, _, right = np.linalg.svd(loadings.T @ truth)
    turned = loadings @ left @ right
    explained = np.sum(turned * truth, 0) ** 2 / np.maximum(np.sum(turned**2, 0), 1e-300)
    return float(1 - explained.sum())


def _same_width(*arrays: np.ndarray) -> list[np.ndarray]:
    width = max(array.shape[1] for array in arrays)
    return [np.pad(array, [(0, 0), (0, width - array.shape[1])]) for array in arrays]
