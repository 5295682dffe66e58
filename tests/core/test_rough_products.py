"""Fits with bfloat16 products against those without. Any CPU can imitate them."""

import numpy as np
import pytest
import torch
from studies import CPU, awkward_counts, fit_table, study, table_of

from q2_mvae.core.analysis.recovery import disparity
from q2_mvae.core.engine import blocks
from q2_mvae.core.engine.device import rough_dtype
from q2_mvae.core.projection import project


def roughen(monkeypatch):
    monkeypatch.setattr(blocks, "_LEAST_FOR_ROUGH", 0)
    monkeypatch.setattr(blocks, "rough_dtype", lambda device: torch.bfloat16)


def counts_of(name):
    if name == "very deep":
        return study(100, 150, depth=10**8).table.counts.toarray()
    return awkward_counts(name)


TABLES = ["very deep", "patchy", "ecam", "hcc"]


@pytest.mark.parametrize("name", TABLES)
def test_a_rough_fit_draws_the_same_map(name, monkeypatch):
    table = table_of(counts_of(name))
    exact = fit_table(table, rank=5)
    roughen(monkeypatch)
    rough = fit_table(table, rank=5)
    assert 0 < disparity(exact.coordinates, rough.coordinates) < 1e-4
    assert rough.model.record.trace[-1] == pytest.approx(exact.model.record.trace[-1], rel=2e-4)


@pytest.mark.parametrize("kind", ["marginal", "stochastic"])
@pytest.mark.parametrize("name", TABLES)
def test_a_model_places_samples_alike_on_any_cpu(name, kind, monkeypatch):
    table = table_of(counts_of(name))
    model = fit_table(table, kind, rank=5, max_epochs=20).model
    exact = project(model, table, CPU)
    roughen(monkeypatch)
    rough = project(model, table, CPU)
    assert rough.placement.settled.all()
    errors = abs(rough.coordinates - exact.coordinates) / model.parameters.scales[0]
    assert 0 < errors.mean() < 5e-4 and errors.max() < 5e-3  # a sample may stop a step sooner
    if kind == "marginal":
        np.testing.assert_allclose(rough.coordinate_sds, exact.coordinate_sds, rtol=0.02)


@pytest.mark.parametrize(
    ("device", "capabilities", "expected"),
    [
        ("cpu", {"avx512_bf16": True}, torch.bfloat16),
        ("cpu", {"avx512_bf16": False}, torch.float32),
        ("cpu", {"neon": True}, torch.float32),
        ("cuda", {"avx512_bf16": True}, torch.float32),
    ],
)
def test_only_a_cpu_that_gains_uses_bfloat16(device, capabilities, expected, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities, raising=False)
    assert rough_dtype(torch.device(device)) == expected
    monkeypatch.delattr(torch.cpu, "get_capabilities")  # as in older releases of torch
    assert rough_dtype(torch.device(device)) == torch.float32
