"""Where the work runs: the device, the threads and the other workers."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, distributed

from q2_mvae.core.settings import ALL_CORES, AUTO, require_valid

from .device import choose_device, exact_products

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Compute:
    device: torch.device
    n_threads: int = 1
    pool: ThreadPoolExecutor | None = None
    sharded: bool = False  # the samples are split over the workers of torch.distributed
    notices: tuple[str, ...] = ()  # on the choice of device
    _scratch: threading.local = field(default_factory=threading.local)

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Results in order, with only a few items in flight, so memory stays bounded."""
        items = list(items)
        if self.pool is None or len(items) == 1:
            yield from map(work, items)
            return
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(self.pool.submit(work, item))
            if len(running) > 2 * self.n_threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()

    def total(self, local: Tensor) -> Tensor:
        """Complete a sum over this worker's samples to a sum over all samples."""
        if self.sharded:
            local = local.clone(memory_format=torch.contiguous_format)
            distributed.all_reduce(local)
        return local

    def total_array(self, local: Any) -> np.ndarray:
        return to_array(self.total(self.tensor(local, torch.float64)))

    def gather(self, local: list[Item]) -> list[Item]:
        """Every worker's list, joined in the workers' order."""
        if not self.sharded:
            return local
        lists: list[Any] = [None] * distributed.get_world_size()
        distributed.all_gather_object(lists, local)
        return [item for part in lists for item in part]

    def alone(self) -> "Compute":
        """For work on this worker's samples that involves no other worker."""
        return replace(self, sharded=False)

    def tensor(self, values: Any, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.tensor(np.asarray(values), dtype=dtype, device=self.device)

    def scratch(self, name: str, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        """This thread's array of that name, in any type. Fresh memory is slow."""
        buffers, size = vars(self._scratch), math.prod(shape) * dtype.itemsize
        if name not in buffers or len(buffers[name]) < size:
            # With some room, since the next block may be a little larger.
            buffers[name] = torch.empty(size + size // 8, dtype=torch.uint8, device=self.device)
        buffer: Tensor = buffers[name]
        return buffer[:size].view(dtype).view(shape)

    def normal(self, generator: np.random.Generator, *shape: int) -> Tensor:
        """Drawn on the host, so that every device gets the same numbers."""
        return self.tensor(generator.standard_normal(shape, dtype=np.float32))


def to_array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().astype(np.float64)


@contextmanager
def open_compute(
    device: str = AUTO, n_threads: int = ALL_CORES, sharded: bool = False, entries: float = math.inf
) -> Iterator[Compute]:
    """Give each thread whole blocks, and leave torch's settings as they were.

    torch's own threads spin while they wait for each other, and run ten times slower or worse
    beside another busy process. Threads that own a block share nothing, and their number does not
    change the result. `entries` is the table's samples x features, by which `auto` chooses.
    """
    require_valid("n_threads", n_threads)
    chosen, notices = choose_device(device, entries)
    threads_before = torch.get_num_threads()
    n_threads = n_threads or threads_before
    threaded = chosen.type == "cpu" and n_threads > 1
    pool = ThreadPoolExecutor(n_threads, initializer=torch.set_num_threads, initargs=(1,))
    torch.set_num_threads(1)
    try:
        with exact_products():
            yield Compute(chosen, n_threads, pool if threaded else None, sharded, tuple(notices))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads_before)
