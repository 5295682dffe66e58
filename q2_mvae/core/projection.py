"""Place samples on a finished model's axes. Each sample's place depends on it alone."""

from dataclasses import dataclass

import numpy as np

from .data.covariates import Metadata, design_matrix
from .data.refusals import require_abundances
from .data.scaling import NOTICES, Depth, as_counts, depth_for_model
from .data.table import LeftOut, Table, align
from .engine.blocks import BlockedTable
from .engine.compute import Compute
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
    left_out: list[LeftOut]  # but for the features that a fit left out, which its model lists
    depth: Depth

    @property
    def coordinates(self) -> np.ndarray:
        return self.model.coordinates(self.placement.factors, self.table.reads)

    @property
    def coordinate_sds(self) -> np.ndarray | None:
        if self.placement.variances is None:
            return None
        sds = np.sqrt(self.placement.variances) / self.model.depth_effect.scale(self.table.reads)
        return np.asarray(sds * self.model.parameters.scales)

    @property
    def misfit(self) -> np.ndarray:
        return self.model.familiar.misfit(self.table, self.known_share)

    def decoder(self, compute: Compute) -> Decoder:
        factors, covariates = map(compute.tensor, (self.placement.factors, self.covariates))
        activation = self.model.method.activation
        return Decoder(self.model.parameters, activation, factors, covariates, compute)

    def notices(self) -> list[str]:
        """What a user must be told about these samples."""
        notices = [str(group) for group in self.left_out]
        if self.model.method.models_reads and self.depth in NOTICES:
            notices.append(NOTICES[self.depth])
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
    require_abundances(table)
    depth = depth_for_model(table, model.record.depth, len(model.feature_ids))
    table = as_counts(table, depth) if method.models_reads else table
    table, known_share, left_out = align(table, model.feature_ids)
    covariates = design_matrix(model.covariates, metadata or {}, table.sample_ids)
    blocked = BlockedTable(method.prepare(table.counts), compute, parameters.rank)
    samples = guess(method, parameters, blocked, covariates)
    placement = method.place(parameters, samples) if refine else samples.as_guessed()
    return Projection(model, table, covariates, placement, known_share, left_out, depth)


def guess(
    method: Method, parameters: Parameters, table: BlockedTable, covariates: np.ndarray
) -> Samples:
    """Samples, with the encoder's guess at their places."""
    encoder = Network.load(parameters.encoder, method.activation, table.compute)
    factors = encoder.of_table(elementwise(table, method.log))
    return Samples(table, table.compute.tensor(covariates), factors)
