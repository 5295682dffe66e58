"""Choose between the CPU and a GPU, and keep torch's products exact on either."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch

from q2_mvae.core.settings import AUTO, require_valid

# Samples x features. Two cores fit so many in a few seconds, and CUDA takes about as long to start.
LEAST_FOR_GPU = 10**7


def choose_device(name: str, entries: float = math.inf) -> tuple[torch.device, list[str]]:
    """The device for a table of that size, and what a user must be told of the choice."""
    require_valid("device", name)
    cpu = torch.device("cpu")
    if name == "cpu" or (
        name == AUTO and (entries < LEAST_FOR_GPU or not torch.cuda.is_available())
    ):
        return cpu, []
    if not (problem := _gpu_problem()):
        return torch.device("cuda"), []
    if name == AUTO:
        return cpu, [f"The CPU was used, since {problem}"]
    raise ValueError(f"device={name} was asked for, but {problem} Or use device=cpu.")


def _gpu_problem() -> str | None:
    """torch may find a GPU for which it has no kernels, or which a forked process cannot use."""
    version = f"torch {torch.__version__}"
    if not torch.cuda.is_available():
        return f"{version} finds no CUDA GPU. Install a CUDA build of torch on a machine with one."
    try:
        square = torch.ones(2, 2, device="cuda")
        (square @ square).sum().item()
    except (RuntimeError, AssertionError) as error:
        remedy = "Install a build of torch that supports this GPU, and check that it is free."
        if "forked" in str(error):
            remedy = "Call the action directly, and not through .asynchronous."
        return f"{version} cannot use the GPU ({str(error).strip().splitlines()[0]}). {remedy}"
    return None


@contextmanager
def exact_products() -> Iterator[None]:
    """torch has an old switch and newer ones, and refuses to read the old once a newer is set."""
    backends = torch.backends.cuda, torch.backends.mkldnn
    newer = [getattr(backend, "matmul", None) for backend in backends]
    before = [(one, one.fp32_precision) for one in newer if one and hasattr(one, "fp32_precision")]
    old = "highest"
    with suppress(RuntimeError):
        old = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(old)
        for switch, precision in before:
            switch.fp32_precision = precision


def multiplies_bfloat16(device: torch.device) -> bool:
    """Some CPUs do so four times as fast as float32. Others would imitate it slowly.

    Older releases of torch cannot tell which is which.
    """
    capabilities: dict[str, bool] = getattr(torch.cpu, "get_capabilities", dict)()
    return device.type == "cpu" and capabilities.get("avx512_bf16", False)
