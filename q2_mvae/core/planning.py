"""Check and filter what a user gave, and set out the job for a method."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from .data.covariates import Covariate, Metadata, design_matrix, extend_coding, learn_coding
from .data.newick import Phylogeny
from .data.refusals import require_abundances
from .data.scaling import Depth, as_counts, depth_of
from .data.table import LeftOut, Table, index_of, select
from .data.tree import BalanceTree, build_tree
from .engine.blocks import BlockedTable
from .engine.compute import Compute
from .engine.monitor import Monitor, Progress
from .limits import require_memory
from .methods.job import Job
from .methods.marginal import MAX_AUTO_RANK
from .methods.pretraining import carry_over, joined_features
from .model import Model, hash_id
from .settings import AUTO, Settings
from .wording import counted

_BYTES_PER_COUNT = 40  # the table as read, as filtered, and in blocks both ways


@dataclass(frozen=True)
class Inputs:
    table: Table
    phylogeny: Phylogeny | None = None
    metadata: Metadata | None = None
    pretrained: Model | None = None
    any_units: bool = False  # the table may hold intensities, which look like fractions of reads


@dataclass(frozen=True)
class Plan:
    """A job, and the labels that its result will need."""

    job: Job
    table: Table  # as filtered
    known_share: np.ndarray  # of each sample's reads, in the features that were kept
    verdict: Depth  # on the table as a whole
    depth: Depth  # which differs if a few samples were scaled
    coding: list[Covariate]
    tree: BalanceTree
    has_phylogeny: bool
    left_out: list[LeftOut]
    sample_hashes: list[str]


def plan_fit(
    inputs: Inputs,
    settings: Settings,
    compute: Compute,
    progress: Progress | None = None,
    checkpoint: Path | None = None,
) -> Plan:
    given, old, metadata = inputs.table, inputs.pretrained, inputs.metadata or {}
    require_abundances(given, compute.total_array)
    verdict = depth_of(given, compute.total_array, inputs.any_units)
    counts, depth = as_counts(given, verdict)
    given = counts if settings.method.models_reads else given
    filters = settings if verdict is Depth.READS else replace(settings, min_sample_reads=0)
    table, left_out = select(given, filters, old.feature_ids if old else (), compute.total_array)
    all_ids = np.array(compute.gather([*table.sample_ids]), object)
    _require_size(len(all_ids), len(table.feature_ids), given)
    if not len(table.sample_ids):
        raise ValueError("A worker is left with no samples. Use fewer workers.")
    if old:
        table = joined_features(table, old)
        coding = extend_coding(old.covariates, metadata, all_ids)
    else:
        coding = learn_coding(settings.covariates, metadata, all_ids)
    covariates = design_matrix(coding, metadata, table.sample_ids)
    free_samples = len(all_ids) - _independent_terms(covariates, compute)
    rank, max_rank = _allowed_rank(settings, free_samples, table, old)
    _require_memory(table, rank or min(MAX_AUTO_RANK, max_rank), covariates.shape[1], settings)
    phylogeny = inputs.phylogeny or (old.tree.phylogeny(old.feature_ids) if old else None)
    tree, absent = build_tree(table, phylogeny, compute.total_array)
    has_phylogeny = bool(inputs.phylogeny or (old and old.record.has_phylogeny))

    pretrained = carry_over(old, table.feature_ids, coding) if old else None
    prevalence = compute.total_array(table.prevalence)
    job = Job(
        settings=settings,
        table=BlockedTable(
            settings.method.prepare(table.counts), compute, rank or MAX_AUTO_RANK // 2
        ),
        sample_ids=table.sample_ids,
        prevalence=prevalence + pretrained.prevalence if pretrained else prevalence,
        covariates=compute.tensor(covariates),
        term_widths=[covariate.width for covariate in coding],
        rank=rank,
        max_rank=max_rank,
        monitor=Monitor(settings.max_epochs, progress),
        generator=np.random.default_rng(settings.random_seed),
        pretrained=pretrained,
        checkpoint=checkpoint,
    )
    given_reads = given.reads[index_of(table.sample_ids, given.sample_ids)]
    return Plan(
        job=job,
        table=table,
        known_share=np.minimum(table.reads / given_reads, 1),
        verdict=verdict,
        depth=depth,
        coding=coding,
        tree=tree,
        has_phylogeny=has_phylogeny,
        left_out=_merged(left_out, compute) + (absent if has_phylogeny else []),
        sample_hashes=sorted([*map(hash_id, all_ids), *(old.record.sample_hashes if old else ())]),
    )


def _merged(left_out: list[LeftOut], compute: Compute) -> list[LeftOut]:
    """Every worker leaves out the same features, but samples of its own."""
    merged: dict[str, LeftOut] = {}
    for group in compute.gather(left_out):
        first = merged.setdefault(group.reason, group)
        if first is not group and group.noun == "sample":
            share = first.share_of_reads + group.share_of_reads
            merged[group.reason] = replace(first, ids=first.ids + group.ids, share_of_reads=share)
    return list(merged.values())


def _independent_terms(covariates: np.ndarray, compute: Compute) -> int:
    """The degrees of freedom that the intercept and the covariates take from the samples."""
    design = torch.nn.functional.pad(torch.from_numpy(covariates).double(), (1, 0), value=1)
    gram = compute.total_array(design.T @ design)
    return int(torch.linalg.matrix_rank(torch.from_numpy(gram), rtol=1e-9))


def _require_size(n_samples: int, n_features: int, given: Table) -> None:
    if n_samples < 2 or n_features < 2:
        raise ValueError(
            "A fit needs 2 samples and 2 features. The table has "
            f"n_samples={len(given.sample_ids)} and n_features={len(given.feature_ids)}, and the "
            f"filters leave {n_samples} and {n_features}. Give a larger table, or lower "
            "min_sample_reads or min_feature_prevalence."
        )


def _allowed_rank(
    settings: Settings, free_samples: int, table: Table, old: Model | None
) -> tuple[int | None, int]:
    """The rank to fit, or None to choose it, and the most that the data allow."""
    fixed = old.parameters.rank if old else 0
    least, most = max(fixed, 1), min(fixed + free_samples, len(table.feature_ids) - 1)
    if most < least:
        raise ValueError("The covariates tell every sample apart. Use fewer or coarser columns.")
    if old and not settings.method.can_gain_axes:
        most = fixed  # a network's width is its rank
    if settings.n_components == AUTO:
        default = settings.method.default_rank
        return default and (fixed or min(default, most)), most
    rank = int(settings.n_components)
    if not least <= rank <= most:
        raise ValueError(
            f"n_components={rank} is not possible with {counted(len(table.sample_ids), 'sample')} "
            f"and {counted(len(table.feature_ids), 'feature')} left after filtering"
            + f", from a {settings.kind} model of rank {fixed}" * bool(old)
            + f". Choose from {least} to {most}."
        )
    return rank, most


def _require_memory(table: Table, rank: int, terms: int, settings: Settings) -> None:
    (n, d), width = table.counts.shape, 1 + rank + terms
    require_memory(
        _BYTES_PER_COUNT * table.counts.nnz + settings.method.memory(n, d, width),
        f"Fitting {rank:,} axes to {n:,} samples and {d:,} features",
        "Lower n_components, or raise min_feature_prevalence.",
    )
