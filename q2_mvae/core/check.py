"""Check that a GPU gives the CPU's results for every model, and time both.

    python -m q2_mvae.core.check [--large compendium million]

It needs only torch, numpy and scipy.
"""

import argparse
import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from .analysis.denoising import denoise
from .analysis.proportionality import mutual_pairs, variation_in
from .analysis.recovery import disparity, loading_errors
from .data.table import index_of
from .engine.compute import Compute, open_compute
from .engine.device import choose_device
from .fitting import fit
from .methods import CODA_METHODS, OBJECTIVES
from .planning import Inputs
from .projection import Projection, project
from .settings import Scenario, Settings
from .simulation import Simulation, simulate

SMALL = Scenario(n_samples=600, n_features=800, rank=5)
LARGE = {
    "compendium": Scenario(n_samples=11_000, n_features=8_800, rank=128),
    "million": Scenario(n_samples=1_000_000, n_features=20_000, rank=64),
}
_MAX_CPU_ENTRIES = 10**9
_SAME_MAP = 1e-3
_CLOSEST_PAIRS = 10  # rounding may decide whether a far pair is mutual
# Adam amplifies rounding, so two runs of a network end at equally good but different points.
_SAME_LOSS = 0.05


class Timed(NamedTuple):
    fitted: Projection
    seconds: float


def cases(truth: Simulation, compute: Compute) -> Iterator[tuple[str, Inputs, Settings]]:
    """Every model, and every branch of the default one."""
    table, rank = truth.table, truth.model.parameters.rank
    for kind in OBJECTIVES + CODA_METHODS:
        yield kind, Inputs(table), Settings(kind, rank)
    yield "marginal, auto rank", Inputs(table), Settings()
    yield "marginal, depth 2", Inputs(table), Settings(n_components=rank, encoder_depth=2)
    runs = {"run": {name: "abc"[row % 3] for row, name in enumerate(table.sample_ids)}}
    yield "marginal, covariates", Inputs(table, metadata=runs), Settings(covariates=("run",))
    old, new = map(table.take, np.array_split(np.arange(len(table.sample_ids)), 2))
    for kind in (OBJECTIVES[0], CODA_METHODS[0]):
        pretrained = fit(Inputs(old), Settings(kind, rank - 1), compute).model
        yield f"{kind}, fine-tuned", Inputs(new, pretrained=pretrained), Settings(kind, rank)


def uses(fitted: Projection, inputs: Inputs, compute: Compute) -> list[np.ndarray]:
    """What the other actions compute from a model."""
    model = fitted.model
    placed = project(model, inputs.table, compute, inputs.metadata)
    shares = denoise(placed, compute, residuals=model.method.models_reads)
    pairs = mutual_pairs(variation_in(inputs.table, model, compute), 3, compute)
    return [placed.coordinates, np.log(shares), pairs.variation[:_CLOSEST_PAIRS]]


def _timed_fit(inputs: Inputs, settings: Settings, compute: Compute) -> Timed:
    start = time.perf_counter()
    return Timed(fit(inputs, settings, compute), time.perf_counter() - start)


def _agreement(cpu: Compute, gpu: Compute) -> bool:
    print(f"{'':22} {'CPU s':>6} {'GPU s':>6} {'map':>8} {'loss':>8} {'uses':>8} repeats")
    passed = True
    for name, inputs, settings in cases(simulate(SMALL), cpu):
        run = partial(_timed_fit, inputs, settings)
        here, first, there = run(cpu), run(gpu), run(gpu)
        apart = disparity(here.fitted.coordinates, there.fitted.coordinates)
        loss = abs(there.fitted.model.record.trace[-1] / here.fitted.model.record.trace[-1] - 1)
        results = zip(uses(here.fitted, inputs, cpu), uses(here.fitted, inputs, gpu), strict=True)
        used = max(np.linalg.norm(left - right) / np.linalg.norm(left) for left, right in results)
        repeats = np.array_equal(first.fitted.coordinates, there.fitted.coordinates)
        same = loss < _SAME_LOSS and (apart < _SAME_MAP or settings.method.trained_by_adam)
        agrees = bool(same and used < _SAME_MAP and repeats)
        passed &= agrees
        print(
            f"{name:22} {here.seconds:6.2f} {there.seconds:6.2f} {apart:8.0e} {loss:8.0e} "
            f"{used:8.0e} {repeats!s:7} {'ok' if agrees else 'DIFFERS'}",
            flush=True,
        )
    return passed


def _large(name: str, cpu: Compute, gpu: Compute) -> None:
    scenario = LARGE[name]
    truth = simulate(scenario, cpu.n_threads)
    print(f"{name}: {truth.table.counts.shape}, {truth.table.counts.nnz:,} non-zero", flush=True)
    on_both = scenario.n_samples * scenario.n_features <= _MAX_CPU_ENTRIES
    for compute in [gpu, cpu][: 1 + on_both]:
        fitted, seconds = _timed_fit(
            Inputs(truth.table), Settings(n_components=scenario.rank), compute
        )
        model = fitted.model
        true = truth.model.parameters.loadings[index_of(model.feature_ids, truth.table.feature_ids)]
        subspace = loading_errors(true, model.parameters.loadings)["subspace distance"]
        samples = disparity(truth.coordinates, fitted.coordinates)
        print(
            f"  {compute.device.type}: {seconds:.2f} s, {len(model.record.trace)} epochs, subspace "
            f"error {subspace:.4f}, sample error {samples:.4f}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--large", nargs="*", choices=LARGE, default=[], help="time these too")
    options = parser.parse_args()
    try:
        device = choose_device("cuda")[0]
    except ValueError as error:
        sys.exit(f"There is nothing to compare: {error}")
    with open_compute("cpu") as cpu:
        gpu = Compute(device)
        print(f"torch {torch.__version__}, {cpu.n_threads} threads, {torch.cuda.get_device_name()}")
        passed = _agreement(cpu, gpu)
        for name in options.large:
            _large(name, cpu, gpu)
    sys.exit(0 if passed else "The GPU and the CPU disagree.")


if __name__ == "__main__":
    main()
