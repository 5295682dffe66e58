"""Place samples on a finished model's axes. Each sample's place depends on it alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .data.covariates import Metadata, design_matrix
from .data.refusals import require_abundances
from .data.scaling import NOTICES, Depth, as_counts
from .data.table import LeftOut, Table, align
from .engine.blocks import BlockedTable
from .engine.compute import Compute
from .engine.network import Decoder, Network
from .engine.operators import elementwise
from .methods.job import Placement, Samples
from .methods.method import Method
from .model import Model, Parameters
from .wording import counted, some

_NEARLY_EVERY = 0.9
_NEGLIGIBLE = 0.01  # of the reads


@dataclass(frozen=True)
class Projection:
    model: Model
    table: Table  # over the model's features
    covariates: np.ndarray
    placement: Placement
    known_share: np.ndarray
    left_out: list[LeftOut]  # but for the features that a fit left out, which its model lists
    depth: Depth
    lacking: Sequence[str] = ()  # features of nearly every training sample, but of none here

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

    @property
    def as_reads(self) -> Table:
        """The table in reads, though the method may have had no need of them."""
        return (
            self.table if self.model.method.models_reads else as_counts(self.table, self.depth)[0]
        )

    def decoder(self, compute: Compute) -> Decoder:
        factors, covariates = map(compute.tensor, (self.placement.factors, self.covariates))
        activation = self.model.method.activation
        return Decoder(self.model.parameters, activation, factors, covariates, compute)

    def notices(self) -> list[str]:
        """What a user must be told about these samples."""
        notices = [str(group) for group in self.left_out]
        if self.model.method.models_reads and self.depth in NOTICES:
            notices.append(NOTICES[self.depth])
        return notices + self.doubts()

    def doubts(self) -> list[str]:
        """Reasons that their places may be off."""
        notices = []
        if self.lacking:
            notices.append(
                f"The table has no reads of {counted(len(self.lacking), 'feature')} that nearly "
                f"every training sample had: {some(self.lacking)}. If they were filtered out, give "
                "the table as it was before, since their zeros move the samples."
            )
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
    counts, depth = as_counts(table, model.record.depth)
    table = counts if method.models_reads else table
    table, known_share, left_out = align(table, model.feature_ids)
    covariates = design_matrix(model.covariates, metadata or {}, table.sample_ids)
    blocked = BlockedTable(method.prepare(table.counts), compute, parameters.rank)
    samples = guess(method, parameters, blocked, covariates)
    placement = method.place(parameters, samples) if refine else samples.as_guessed()
    left_out = [group for group in left_out if not _already_told(group, model)]
    lacking = _lacking(table, model)
    return Projection(model, table, covariates, placement, known_share, left_out, depth, lacking)


def _already_told(group: LeftOut, model: Model) -> bool:
    """Features that the fit itself left out are no news, unless they have become common."""
    if group.noun != "feature" or not set(group.ids) <= set(model.known_feature_ids):
        return False
    kept = set(model.feature_ids)
    dropped = [
        old for old in model.record.left_out if old.noun == "feature" and old.ids[0] not in kept
    ]
    return group.share_of_reads <= max(2 * sum(old.share_of_reads for old in dropped), _NEGLIGIBLE)


def _lacking(table: Table, model: Model) -> list[str]:
    """None if so few samples might lack as many by chance."""
    n_trained, prevalence = len(model.record.sample_hashes), model.record.prevalence
    usual = prevalence >= max(_NEARLY_EVERY * n_trained, 1)
    lacking = usual & (table.prevalence == 0)
    by_chance = np.sum((1 - prevalence[usual] / (n_trained + 1)) ** len(table.sample_ids))
    if lacking.sum() <= by_chance + 3 * np.sqrt(by_chance):
        return []
    return list(model.feature_ids[lacking][np.argsort(-model.familiar.mean_shares[lacking])])


def guess(
    method: Method, parameters: Parameters, table: BlockedTable, covariates: np.ndarray
) -> Samples:
    """Samples, with the encoder's guess at their places."""
    encoder = Network.load(parameters.encoder, method.activation, table.compute)
    factors = encoder.of_table(elementwise(table, method.log))
    return Samples(table, table.compute.tensor(covariates), factors)
