"""A sparse table cut into blocks of whole rows. Only one block per thread is ever dense."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from .compute import Compute, Result
from .device import multiplies_bfloat16

_CPU_ENTRIES = 2**20  # a few dense arrays of this size stay in cache
_MIN_CPU_ENTRIES = 2**16  # below this, Python's share of the time outweighs a second thread
_MAX_CPU_ENTRIES = 2**23  # for wide tables at high rank, where taller blocks pay
_MAX_GPU_ENTRIES = 2**27  # far below the range of the int32 indices
_WORKING_BYTES_PER_ENTRY = 96  # a step's dense arrays, and the look-ups if no entry is zero
_BYTES_PER_HESSIAN_ENTRY = 64  # CoDA-PCA forms, damps and inverts one for each row, in float64
_GPU_SHARE = 0.2  # of its memory, for working on a block
_LEAST_FOR_ROUGH = 2**20  # entries; each new shape of a rough product takes 1 ms to set up
_MOST_INDEXED = 2**21  # non-zero counts, up to which blocks keep their indices, at 12 bytes each
_STORED_BYTES_PER_COUNT = 8  # an int32 column and a float32 value


@dataclass(frozen=True)
class Block:
    rows: slice
    width: int
    starts: Tensor  # where each row's non-zero entries start, as in CSR
    columns: Tensor
    values: Tensor

    @property
    def height(self) -> int:
        return int(self.rows.stop - self.rows.start)

    @cached_property
    def owners(self) -> Tensor:
        """The row of each non-zero entry, within the block."""
        return torch.repeat_interleave(self.starts.diff(), output_size=len(self.values))

    @cached_property
    def flat_indices(self) -> Tensor:
        """Where the non-zero entries are in the flattened block."""
        return torch.add(self.columns, self.owners, alpha=self.width).long()

    def to(self, device: torch.device) -> "Block":
        """A new block, whose indices go when it does."""
        parts = (self.starts, self.columns, self.values)
        return Block(self.rows, self.width, *(part.to(device, non_blocking=True) for part in parts))

    def times(self, matrix: Tensor, values: Tensor) -> Tensor:
        """The block, with other non-zero `values`, times a matrix."""
        if matrix.is_cuda:  # a GPU's sparse products are slow on long rows, or not repeatable
            return self.dense(values.to(matrix.dtype)) @ matrix
        weights, offsets = values.to(matrix.dtype), self.starts[:-1]
        return embedding_bag(self.columns, matrix, offsets, mode="sum", per_sample_weights=weights)

    def dense(self, values: Tensor | None = None) -> Tensor:
        values = self.values if values is None else values
        flat = values.new_zeros(self.height * self.width)
        return flat.scatter_(0, self.flat_indices, values).view(self.height, self.width)


class Blocks:
    """The rows of a sparse matrix. On a GPU they stay there if they fit, and stream if not."""

    def __init__(
        self, matrix: sp.csr_matrix, compute: Compute, rank: int = 1, share: float = 1
    ) -> None:
        """`share` is how much of a table the matrix is, when the rest will be cut too."""
        self.compute = compute
        self.height, self.width = matrix.shape
        is_large = self.height * self.width >= _LEAST_FOR_ROUGH
        gains = all(compute.gather([is_large and multiplies_bfloat16(compute.device)]))
        self.rough = torch.bfloat16 if gains else torch.float32  # for products of few digits
        rows = _rows_in_block(self.height, self.width, rank, compute.device)
        resident = _fits_on(compute.device, matrix.nnz / share)
        rows = min(compute.gather([rows]))  # workers must cut their shared features alike
        count = math.ceil(self.height / rows)
        if count % 2 and 1 < count < self.height:
            count += 1  # or one thread would do the last block alone
        edges = np.linspace(0, self.height, count + 1).astype(int).tolist()
        spans = [slice(start, stop) for start, stop in zip(edges, edges[1:], strict=False)]
        self._blocks = list(compute.map(lambda rows: self._cut(matrix, rows, resident), spans))
        self._keeps_indices = resident and matrix.nnz / share <= _MOST_INDEXED

    def _cut(self, matrix: sp.csr_matrix, rows: slice, resident: bool) -> Block:
        bounds = matrix.indptr[rows.start : rows.stop + 1]
        stored = slice(bounds[0], bounds[-1])
        parts = [
            torch.from_numpy(np.require(array, dtype, ["C", "W"]))
            for array, dtype in [
                (bounds - bounds[0], np.int32),
                (matrix.indices[stored], np.int32),
                (matrix.data[stored], np.float32),
            ]
        ]
        moved = (part.to(self.compute.device) if resident else part.pin_memory() for part in parts)
        return Block(rows, self.width, *moved)

    def each(self, work: Callable[[Block], Result]) -> Iterator[Result]:
        def on_device(block: Block) -> Result:
            return work(block if self._keeps_indices else block.to(self.compute.device))

        return self.compute.map(on_device, self._blocks)

    def join(self, work: Callable[[Block], Any]) -> Any:
        """Stack what `work` returns for each block's rows: a tensor, or a tuple of them."""
        parts = list(self.each(work))
        if isinstance(parts[0], Tensor):
            return torch.cat(parts)
        return tuple(torch.cat(column) for column in zip(*parts, strict=True))

    def sums(self) -> Tensor:
        ones = torch.ones(self.width, 1, device=self.compute.device)
        return self.total(self.join(lambda block: block.times(ones, block.values))[:, 0])

    def total(self, local: Tensor) -> Tensor:
        """Complete a sum along the rows. Only a feature's row is split over workers."""
        return self.compute.total(local)


class BlockedTable:
    """A table in blocks of samples, and again in blocks of features."""

    def __init__(self, counts: sp.csr_matrix, compute: Compute, rank: int = 1) -> None:
        self.counts, self.compute, self.rank = counts, compute, rank
        self.n_samples = sum(compute.gather([counts.shape[0]]))
        self.n_features = counts.shape[1]
        self.by_sample = Blocks(counts, compute.alone(), rank)

    @cached_property
    def by_feature(self) -> Blocks:
        # Workers must reach their shared sums in the same order, which threads would not.
        compute = replace(self.compute, pool=None) if self.compute.sharded else self.compute
        return Blocks(self.counts.T.tocsr(), compute, self.rank)

    @cached_property
    def reads(self) -> Tensor:
        return self.by_sample.sums()

    def mean(self, per_sample: Tensor) -> Tensor:
        return self.compute.total(per_sample.sum(0)) / self.n_samples

    def moment(self, left: Tensor, right: Tensor) -> Tensor:
        """The mean over samples of left's row times right's, in float64."""
        return self.compute.total(left.double().T @ right.double()) / self.n_samples


def product(dense: Tensor, transposed: Tensor) -> Tensor:
    """dense @ transposed.T. In this order, BLAS runs a product with few columns twice as fast."""
    return (transposed @ dense.T).T


def _rows_in_block(height: int, width: int, rank: int, device: torch.device) -> int:
    if device.type == "cuda":
        return gpu_rows(width, rank, torch.cuda.get_device_properties(device).total_memory)
    entries = min(max(math.ceil(height / 2) * width, _MIN_CPU_ENTRIES), _CPU_ENTRIES)
    # A product is efficient only if the block's height is a few times the rank.
    return max(entries // width, min(3 * rank + 12, _MAX_CPU_ENTRIES // width), 1)


def gpu_rows(width: int, rank: int, memory: int) -> int:
    """By all of a GPU's memory and not by what is free, or other users would change the result."""
    row_bytes = _WORKING_BYTES_PER_ENTRY * width + _BYTES_PER_HESSIAN_ENTRY * rank**2
    return max(min(int(_GPU_SHARE * memory) // row_bytes, _MAX_GPU_ENTRIES // width), 1)


def _fits_on(device: torch.device, non_zeros: float) -> bool:
    if device.type != "cuda":
        return True
    cached = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    return bool(non_zeros * _STORED_BYTES_PER_COUNT < (torch.cuda.mem_get_info()[0] + cached) / 3)
