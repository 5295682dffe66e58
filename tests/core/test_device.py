"""Catch a tensor on the wrong device, without a GPU.

Tensors that ask for the pretend device stay on the CPU under a subclass, which keeps CUDA's rules.
"""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode

from q2_mvae.core import check
from q2_mvae.core.engine.blocks import gpu_rows
from q2_mvae.core.engine.compute import Compute, open_compute
from q2_mvae.core.engine.device import LEAST_FOR_GPU, choose_device, exact_products
from q2_mvae.core.fitting import fit
from q2_mvae.core.settings import Scenario
from q2_mvae.core.simulation import simulate

ELSEWHERE = torch.device("meta")
CPU = Compute(torch.device("cpu"))
CASES = list(check.cases(simulate(Scenario(40, 50, 3)), CPU))


def tensors_in(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors_in(value)


class Remote(torch.Tensor):
    device = ELSEWHERE

    def cpu(self):
        return self.as_subclass(torch.Tensor)

    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        if function in (torch.Tensor.numpy, torch.Tensor.__array__):
            raise RuntimeError("a tensor left its device without .cpu()")
        given = tensors_in([*args, *(kwargs or {}).values()])
        strays = [tensor for tensor in given if not isinstance(tensor, cls) and tensor.dim()]
        if strays and function is not torch.Tensor.copy_:
            raise RuntimeError(f"{function.__name__} got tensors on two devices")
        return super().__torch_function__(function, types, args, kwargs)


class PretendDevice(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function is torch.Tensor.to and args[1] == ELSEWHERE:
            return args[0].as_subclass(Remote)
        if kwargs.get("device") == ELSEWHERE:
            return function(*args, **kwargs | {"device": "cpu"}).as_subclass(Remote)
        result = function(*args, **kwargs)
        if function is torch.autograd.grad:
            return [gradient.as_subclass(Remote) for gradient in result]
        return result


@pytest.mark.parametrize("stray", [lambda x: x + torch.ones(3), np.asarray])
def test_the_pretend_device_catches_a_stray_tensor(stray):
    with PretendDevice(), pytest.raises(RuntimeError, match="device"):
        stray(Compute(ELSEWHERE).tensor([1, 2, 3]))


@pytest.mark.parametrize(("name", "inputs", "settings"), CASES, ids=[case[0] for case in CASES])
def test_every_tensor_is_made_on_the_device(name, inputs, settings):
    settings = replace(settings, max_epochs=12)
    expected = check.uses(fit(inputs, settings, CPU), inputs, CPU)
    with PretendDevice():
        found = check.uses(fit(inputs, settings, Compute(ELSEWHERE)), inputs, Compute(ELSEWHERE))
    np.testing.assert_allclose(found[0], expected[0], atol=1e-3)


no_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")


@no_gpu
def test_a_gpu_that_torch_finds_but_cannot_use(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    device, (notice,) = choose_device("auto", LEAST_FOR_GPU)
    assert device.type == "cpu" and "The CPU was used" in notice and "cannot use the GPU" in notice
    assert choose_device("auto", LEAST_FOR_GPU - 1) == (device, [])
    with pytest.raises(ValueError, match="cannot use the GPU.*device=cpu"):
        choose_device("cuda", 1)


@pytest.mark.parametrize(
    "setting",
    [
        "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
        "torch.backends.mkldnn.matmul.fp32_precision = 'bf16'",
        "torch.set_float32_matmul_precision('medium')",
    ],
)
def test_a_users_precision_is_set_aside_and_put_back(setting):
    switches = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
    with exact_products():  # which undoes the setting for the other tests
        exec(setting)
        before = [switch.fp32_precision for switch in switches]
        with open_compute("cpu"):
            assert [switch.fp32_precision for switch in switches] == ["ieee", "ieee"]
        assert [switch.fp32_precision for switch in switches] == before


def test_a_gpu_block_leaves_room_for_each_rows_hessian():
    memory, width = 16 * 2**30, 300
    assert 835 * width * gpu_rows(width, 64, memory) < memory / 4
    assert gpu_rows(width, 3, memory) > 8 * gpu_rows(width, 64, memory)
