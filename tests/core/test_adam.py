import numpy as np
import pytest
import torch
from studies import CPU, study

from q2_mvae.core.engine import minibatch
from q2_mvae.core.engine.blocks import BlockedTable
from q2_mvae.core.engine.minibatch import Problem, Schedule, train
from q2_mvae.core.engine.monitor import Monitor


def test_steps_are_those_of_torchs_adam():
    start = {"a": torch.tensor([[1.0, -2.0]]), "b": torch.tensor([3.0])}
    rates = {"a": 0.1, "b": 0.01}
    ours = minibatch._Adam(start, rates)
    theirs = {name: tensor.clone().requires_grad_() for name, tensor in start.items()}
    groups = [{"params": [theirs[name]], "lr": rate} for name, rate in rates.items()]
    optimiser = torch.optim.Adam(groups, betas=(0.97, 0.99))
    warm_up = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / 20, 1))
    for _ in range(30):
        ours.step(
            torch.cat([tensor.detach().flatten() ** 3 for tensor in ours.tensors.values()]), 1
        )
        for tensor in theirs.values():
            tensor.grad = tensor.detach() ** 3
        optimiser.step()
        warm_up.step()
    torch.testing.assert_close(ours.tensors, theirs)


@pytest.mark.parametrize(("drift", "converged"), [(0, True), (0.01, False)])
def test_a_rising_loss_is_not_convergence_but_a_noisy_one_is(drift, converged):
    monitor, generator = Monitor(10_000), np.random.default_rng(0)

    def loss(weights, block, rows):
        level = 1 + drift * len(monitor.trace) + generator.normal(0, 0.05)
        return block.height * (weights["x"].square().sum() + level)

    problem = Problem({"x": torch.ones(2)}, {"x": 0.1}, dict, loss)
    trained = train(
        problem, Schedule(1e-3), BlockedTable(study().table.counts, CPU), monitor, generator
    )
    assert trained.converged == converged and not monitor.exhausted
