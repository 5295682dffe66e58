"""Fits with bfloat16 products against those without. Any CPU can imitate them."""

import numpy as np
import pytest
import torch
from studies import CPU, awkward_counts, columns_of, fit_table, redraw, study, table_of

from q2_mvae.core.analysis.recovery import disparity
from q2_mvae.core.engine import blocks
from q2_mvae.core.engine.device import multiplies_bfloat16
from q2_mvae.core.projection import project


def roughen(monkeypatch):
    monkeypatch.setattr(blocks, "_LEAST_FOR_ROUGH", 0)
    monkeypatch.setattr(blocks, "multiplies_bfloat16", lambda device: True)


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


def test_variances_survive_features_that_live_in_one_group(monkeypatch):
    truth, group = study(200, 300, depth=100_000), np.arange(200) % 2
    table = redraw(truth, np.outer(group - 0.5, np.random.default_rng(0).normal(0, 6, 300)))
    options = {"inputs": {"metadata": columns_of(table, g=group.astype(str))}, "covariates": ("g",)}
    exact = fit_table(table, max_epochs=6, **options).model.parameters
    roughen(monkeypatch)
    rough = fit_table(table, max_epochs=6, **options).model.parameters
    assert np.quantile(abs(np.log(rough.variances / exact.variances)), 0.99) < 0.05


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
        ("cpu", {"avx512_bf16": True}, True),
        ("cpu", {"avx512_bf16": False}, False),
        ("cpu", {"neon": True}, False),
        ("cuda", {"avx512_bf16": True}, False),
    ],
)
def test_only_a_cpu_that_gains_uses_bfloat16(device, capabilities, expected, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities, raising=False)
    assert multiplies_bfloat16(torch.device(device)) == expected
    monkeypatch.delattr(torch.cpu, "get_capabilities")  # as in older releases of torch
    assert not multiplies_bfloat16(torch.device(device))
