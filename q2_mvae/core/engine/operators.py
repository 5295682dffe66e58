"""Samples x features matrices that exist only block by block, and their leading directions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from .blocks import Block, BlockedTable

_OVERSAMPLING = 10  # spare directions, which speed up the last wanted one (Halko et al. 2011)


@dataclass(frozen=True)
class Operator:
    """Each function multiplies one block of the matrix's rows, or of its columns, by another."""

    table: BlockedTable
    by_sample: Callable[[Block, Tensor], Tensor]
    by_feature: Callable[[Block, Tensor], Tensor]

    def times(self, per_feature: Tensor) -> Tensor:
        matrix = per_feature.contiguous()
        result: Tensor = self.table.by_sample.join(lambda block: self.by_sample(block, matrix))
        return result

    def transposed_times(self, per_sample: Tensor) -> Tensor:
        blocks, matrix = self.table.by_feature, per_sample.contiguous()
        return blocks.total(blocks.join(lambda block: self.by_feature(block, matrix)))

    def feature_means(self) -> Tensor:
        ones = torch.ones(self.table.by_sample.height, 1, device=self.table.compute.device)
        return self.transposed_times(ones)[:, 0] / self.table.n_samples


def elementwise(table: BlockedTable, function: Callable[[Tensor], Tensor]) -> Operator:
    """The table with `function` applied to its non-zero entries."""

    def times(block: Block, matrix: Tensor) -> Tensor:
        return block.times(matrix, function(block.values.to(matrix.dtype)))

    return Operator(table, times, times)


def scaled_logs(table: BlockedTable, scale: Tensor) -> Operator:
    """log(1 + x·scale), with a scale for each sample."""

    def times(block: Block, matrix: Tensor, own: Tensor) -> Tensor:
        return block.times(matrix, own.mul_(block.values).log1p_())

    return Operator(
        table,
        lambda block, matrix: times(block, matrix, scale[block.rows].index_select(0, block.owners)),
        lambda block, matrix: times(block, matrix, scale.index_select(0, block.columns)),
    )


class Subspace:
    """Subspace iteration towards the leading singular vectors of a column-centred operator.

    `clr` centres the rows too. After `improve`, `factors` have unit variance over the samples, and
    factors @ loadings.T approximates the centred matrix.
    """

    factors: Tensor
    loadings: Tensor

    def __init__(
        self,
        operator: Operator,
        rank: int,
        generator: np.random.Generator,
        *,
        clr: bool,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self._operator, self._rank, self._clr = operator, rank, clr
        table = operator.table
        width = min(rank + _OVERSAMPLING, table.n_samples - 1, table.n_features - 1)
        self._directions = table.compute.normal(generator, table.n_features, width).to(dtype)

    def improve(self, iterations: int = 1) -> "Subspace":
        table = self._operator.table
        for _ in range(iterations):
            scores = self._operator.times(self._centred(orthonormal(self._directions)))
            scores -= table.mean(scores)
            scores = scores @ whitener(table.moment(scores, scores)).to(scores.dtype)
            self._directions = self._centred(self._operator.transposed_times(scores))
        directions = self._directions.double() / table.n_samples
        turn = principal(directions.T @ directions)[1][:, : self._rank]
        self.factors = scores @ turn.to(scores.dtype)
        self.loadings = (directions @ turn).to(scores.dtype)
        return self

    def _centred(self, directions: Tensor) -> Tensor:
        return directions - directions.mean(0) if self._clr else directions


def principal(moment: Tensor) -> tuple[Tensor, Tensor]:
    """Eigenvalues in falling order, and eigenvectors whose signs are the same on any device."""
    values, vectors = torch.linalg.eigh(moment)
    signs = vectors.gather(0, vectors.abs().argmax(0, keepdim=True)).sign()
    return values.flip(0).clamp_min(0), (vectors * signs).flip(1)


def whitener(moment: Tensor) -> Tensor:
    """The matrix that takes this second moment to the identity, dropping empty directions."""
    values, vectors = principal(moment)
    return vectors * torch.where(values > 1e-11 * values[0] + 1e-20, values.rsqrt(), 0)


def orthonormal(columns: Tensor) -> Tensor:
    wide = columns.double()
    return (wide @ whitener(wide.T @ wide)).to(columns.dtype)
