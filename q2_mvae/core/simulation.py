"""Multinomial logistic-normal tables with a known truth."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from .data.newick import Phylogeny
from .data.scaling import Depth
from .data.table import Table
from .data.tree import build_tree
from .limits import require_memory
from .model import DepthEffect, Layer, Model, Parameters, Record
from .settings import Scenario, Settings
from .strangers import familiar_from

_BLOCK_ENTRIES = 2**20
_FAMILIAR_SAMPLES = 1000  # enough for a mean and a quartile


class Simulation(NamedTuple):
    table: Table
    model: Model
    factors: np.ndarray

    @property
    def coordinates(self) -> np.ndarray:
        return self.factors * self.model.parameters.scales


def simulate(scenario: Scenario, n_threads: int = 1) -> Simulation:
    """Even tables are the VAE paper's: equal abundances and depths, and weak axes.

    Skewed ones are like real studies: log-normal abundances and depths, and strong axes.
    """
    n, d, rank = scenario.n_samples, scenario.n_features, scenario.rank
    if rank >= d:
        raise ValueError(
            f"rank={rank} is not possible with {d} features. Choose from 1 to {d - 1}."
        )
    require_memory(
        24 * n * min(d * (0.1 if scenario.skew else 1), scenario.depth) + 40 * (n + d) * (rank + 8),
        f"Simulating {n:,} samples and {d:,} features",
        "Lower n_samples or n_features.",
    )
    generator = np.random.default_rng(scenario.random_seed)
    if scenario.skew:
        noise, intercept = 1.0, generator.normal(0, 2.5, d)
        depths = np.ceil(scenario.depth * generator.lognormal(0, 1, n)).astype(np.int64)
        depths = np.maximum(depths, min(100, scenario.depth))
        variances = np.geomspace(25, 1, rank)
        variances *= 6.5 * d / variances.sum()
    else:
        noise, intercept, depths = 0.1, np.zeros(d), generator.poisson(scenario.depth, n)
        variances = np.linspace(5, 0.11, rank) - noise
    directions = generator.normal(size=(d, rank))
    axes, scales = np.linalg.qr(directions - directions.mean(0))[0], np.sqrt(variances)
    intercept -= intercept.mean()
    encoder = [Layer(axes / scales, -intercept @ axes / scales)]
    certain = np.full((d, 1 + rank), 1e-6)
    parameters = Parameters(
        intercept, axes, scales, np.zeros((d, 0)), certain, np.full(d, noise), encoder
    )

    factors = generator.normal(size=(n, rank))
    counts = draw_counts(parameters, factors, depths, generator, n_threads)
    table = Table(counts, _ids("S", n), _ids("F", d))
    settings = Settings(n_components=rank, random_seed=scenario.random_seed)
    tree = build_tree(table, _random_phylogeny(table.feature_ids, generator))[0]
    record = Record(
        trace=[],
        converged=True,
        real_axes=rank,
        has_phylogeny=True,
        left_out=[],
        sample_hashes=[],
        prevalence=np.zeros(d),
        depth=Depth.READS,
        priors=[],
    )
    model = Model(
        settings=settings,
        feature_ids=table.feature_ids,
        tree=tree,
        covariates=[],
        parameters=parameters,
        depth_effect=DepthEffect.none(rank),
        centre=np.zeros(rank),
        familiar=familiar_from(table.take(np.arange(min(n, _FAMILIAR_SAMPLES)))),
        record=record,
    )
    return Simulation(table, model, factors)


def draw_counts(
    parameters: Parameters,
    factors: np.ndarray,
    depths: np.ndarray,
    generator: np.random.Generator,
    n_threads: int = 1,
) -> sp.csr_matrix:
    """`factors` holds z, then any covariates.

    Each block of samples has a generator of its own, so threads do not change the result.
    """
    loadings = parameters.coefficients[:, 1:].T.astype(np.float32)
    height = max(_BLOCK_ENTRIES // loadings.shape[1], 1)
    starts = range(0, len(factors), height)

    def draw(start: int, seed: int) -> sp.csr_matrix:
        own, rows = np.random.default_rng(seed), slice(start, start + height)
        logits = factors[rows].astype(np.float32) @ loadings + parameters.intercept
        logits += np.sqrt(parameters.noise).astype(np.float32) * own.standard_normal(
            logits.shape, np.float32
        )
        shares = np.exp(logits - logits.max(1, keepdims=True))
        counts = own.multinomial(depths[rows], shares / shares.sum(1, keepdims=True))
        return sp.csr_matrix(counts, dtype=np.float32 if depths.max() < 2**24 else np.float64)

    with ThreadPoolExecutor(n_threads) as pool:
        blocks = list(pool.map(draw, starts, generator.integers(2**63, size=len(starts))))
    return sp.vstack(blocks, format="csr")


def _ids(prefix: str, count: int) -> np.ndarray:
    return np.array([f"{prefix}{i:0{len(str(count))}}" for i in range(1, count + 1)], object)


def _random_phylogeny(feature_ids: np.ndarray, generator: np.random.Generator) -> Phylogeny:
    """Every clade splits at a random point."""
    parents, tips = [], {}
    stack = [(-1, generator.permutation(feature_ids))]
    while stack:
        parent, clade = stack.pop()
        parents.append(parent)
        if len(clade) == 1:
            tips[len(parents) - 1] = clade[0]
        else:
            cut = generator.integers(1, len(clade))
            stack += [(len(parents) - 1, part) for part in (clade[cut:], clade[:cut])]
    return Phylogeny(parents, generator.exponential(0.1, len(parents)).tolist(), tips)
