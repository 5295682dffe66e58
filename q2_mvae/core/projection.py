"""Place samples on a finished model's axes. Each sample's place depends on it alone."""

from dataclasses import dataclass

import numpy as np

from .analysis.metrics import jensen_shannon
from .data.covariates import Metadata, design_matrix
from .data.table import LeftOut, Table, align, require_counts
from .engine.blocks import BlockedTable
from .engine.compute import Compute, to_array
from .engine.network import Decoder, Network
from .engine.operators import elementwise
from .methods.job import Placement, Samples
from .methods.method import Method
from .model import Model, Parameters
from .wording import counted, some


@dataclass(frozen=True)
class Projection:
    model: Model
    table: Table  # over the model's features
    covariates: np.ndarray
    placement: Placement
    known_share: np.ndarray
    left_out: list[LeftOut]

    @property
    def coordinates(self) -> np.ndarray:
        return self.model.coordinates(self.placement.factors)

    @property
    def coordinate_sds(self) -> np.ndarray | None:
        variances = self.placement.variances
        return None if variances is None else np.sqrt(variances) * self.model.parameters.scales

    @property
    def misfit(self) -> np.ndarray:
        """1 for a sample that fits as well as the typical training sample."""
        return self.placement.residuals / self.model.record.typical_residual

    def decoder(self, compute: Compute) -> Decoder:
        factors, covariates = map(compute.tensor, (self.placement.factors, self.covariates))
        activation = self.model.method.activation
        return Decoder(self.model.parameters, activation, factors, covariates, compute)

    def notices(self) -> list[str]:
        """What a user must be told about these samples."""
        notices = [str(group) for group in self.left_out]
        if len(restless := self.table.sample_ids[~self.placement.settled]):
            notices.append(
                f"{counted(len(restless), 'sample')} had not come to rest on the axes, so the "
                f"coordinates are approximate for {some(restless)}."
            )
        return notices


def project(
    model: Model,
    table: Table,
    compute: Compute,
    metadata: Metadata | None = None,
    refine: bool = True,
) -> Projection:
    method, parameters = model.method, model.parameters
    if method.models_reads:
        require_counts(table)
    table, known_share, left_out = align(table, model.feature_ids)
    covariates = design_matrix(model.covariates, metadata or {}, table.sample_ids)
    blocked = BlockedTable(method.prepare(table.counts), compute, parameters.rank)
    samples = guess(method, parameters, blocked, covariates)
    placement = place(method, parameters, samples, refine)
    return Projection(model, table, covariates, placement, known_share, left_out)


def guess(
    method: Method, parameters: Parameters, table: BlockedTable, covariates: np.ndarray
) -> Samples:
    """Samples, with the encoder's guess at their places."""
    encoder = Network.load(parameters.encoder, method.activation, table.compute)
    factors = encoder.of_table(elementwise(table, method.log))
    return Samples(table, table.compute.tensor(covariates), factors)


def place(method: Method, parameters: Parameters, samples: Samples, refine: bool) -> Placement:
    placement, compute = method.place(parameters, samples, refine), samples.table.compute
    if placement.residuals is not None:
        return placement
    factors = compute.tensor(placement.factors)
    decoder = Decoder(parameters, method.activation, factors, samples.covariates, compute)
    residuals = samples.table.by_sample.join(
        lambda block: jensen_shannon(block.dense(), decoder(block.rows).softmax(1))
    )
    return placement._replace(residuals=to_array(residuals))
