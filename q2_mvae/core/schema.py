"""Every key of the model format, written out, so that the classes may change and the files not.

A change here needs a new version, a migration, and a saved model in tests/data/.
"""

from typing import Any, NamedTuple

import numpy as np

from .data.covariates import Covariate
from .data.scaling import Depth
from .data.table import LeftOut
from .data.tree import BalanceTree
from .model import DepthEffect, Layer, Model, Parameters, Record
from .settings import Settings
from .strangers import Familiar

FORMAT_VERSION = 2


class Stored(NamedTuple):
    description: dict[str, Any]  # model.json
    arrays: dict[str, Any]  # arrays.npz


def describe(model: Model) -> Stored:
    settings, record, parameters, tree = model.settings, model.record, model.parameters, model.tree
    description = {
        "format_version": FORMAT_VERSION,
        "settings": {
            "kind": settings.kind,
            "n_components": settings.n_components,
            "encoder_depth": settings.encoder_depth,
            "covariates": list(settings.covariates),
            "min_sample_reads": settings.min_sample_reads,
            "min_feature_prevalence": settings.min_feature_prevalence,
            "max_epochs": settings.max_epochs,
            "random_seed": settings.random_seed,
            "basis": settings.basis,
        },
        "covariates": [
            {"name": item.name, "levels": item.levels, "mean": item.mean, "sd": item.sd}
            for item in model.covariates
        ],
        "record": {
            "trace": record.trace,
            "converged": record.converged,
            "real_axes": record.real_axes,
            "has_phylogeny": record.has_phylogeny,
            "left_out": [*map(_describe_left_out, record.left_out)],
            "sample_hashes": record.sample_hashes,
            "depth": record.depth.value,
            "priors": record.priors,
        },
        "tether": parameters.tether,
        "typical_strangeness": model.familiar.typical,
        "feature_ids": list(model.feature_ids),
    }
    arrays = {
        "intercept": parameters.intercept,
        "axes": parameters.axes,
        "scales": parameters.scales,
        "effects": parameters.effects,
        "variances": parameters.variances,
        "noise": parameters.noise,
        "depth_knots": model.depth_effect.knots,
        "depth_shifts": model.depth_effect.shifts,
        "depth_log_scales": model.depth_effect.log_scales,
        "centre": model.centre,
        "mean_shares": model.familiar.mean_shares,
        "mean_roots": model.familiar.mean_roots,
        "prevalence": record.prevalence,
        "tree_order": tree.order,
        "tree_splits": tree.splits,
        "tree_tip_lengths": tree.tip_lengths,
        "tree_node_lengths": tree.node_lengths,
    }
    for network, layers in [("encoder", parameters.encoder), ("decoder", parameters.decoder)]:
        for index, layer in enumerate(layers):
            arrays[f"{network}_{index}_weight"] = layer.weight
            arrays[f"{network}_{index}_bias"] = layer.bias
    return Stored(description, arrays)


def assemble(stored: Stored) -> Model:
    description, arrays = stored
    settings, record = description["settings"], description["record"]
    return Model(
        settings=Settings(
            kind=settings["kind"],
            n_components=settings["n_components"],
            encoder_depth=settings["encoder_depth"],
            covariates=settings["covariates"],
            min_sample_reads=settings["min_sample_reads"],
            min_feature_prevalence=settings["min_feature_prevalence"],
            max_epochs=settings["max_epochs"],
            random_seed=settings["random_seed"],
            basis=settings["basis"],
        ),
        feature_ids=np.array(description["feature_ids"], object),
        tree=BalanceTree(
            order=arrays["tree_order"],
            splits=arrays["tree_splits"],
            tip_lengths=arrays["tree_tip_lengths"],
            node_lengths=arrays["tree_node_lengths"],
        ),
        covariates=[
            Covariate(name=item["name"], levels=item["levels"], mean=item["mean"], sd=item["sd"])
            for item in description["covariates"]
        ],
        parameters=assemble_parameters(stored),
        depth_effect=DepthEffect(
            knots=arrays["depth_knots"],
            shifts=arrays["depth_shifts"],
            log_scales=arrays["depth_log_scales"],
        ),
        centre=arrays["centre"],
        familiar=Familiar(
            mean_shares=arrays["mean_shares"],
            mean_roots=arrays["mean_roots"],
            typical=description["typical_strangeness"],
        ),
        record=Record(
            trace=record["trace"],
            converged=record["converged"],
            real_axes=record["real_axes"],
            has_phylogeny=record["has_phylogeny"],
            left_out=[*map(_assemble_left_out, record["left_out"])],
            sample_hashes=record["sample_hashes"],
            prevalence=arrays["prevalence"],
            depth=Depth(record["depth"]),
            priors=record["priors"],
        ),
    )


def assemble_parameters(stored: Stored) -> Parameters:
    arrays = stored.arrays

    def layers(network: str) -> list[Layer]:
        depth = sum(name.startswith(network) for name in arrays) // 2
        return [
            Layer(weight=arrays[f"{network}_{i}_weight"], bias=arrays[f"{network}_{i}_bias"])
            for i in range(depth)
        ]

    return Parameters(
        intercept=arrays["intercept"],
        axes=arrays["axes"],
        scales=arrays["scales"],
        effects=arrays["effects"],
        variances=arrays["variances"],
        noise=arrays["noise"],
        encoder=layers("encoder"),
        decoder=layers("decoder"),
        tether=stored.description["tether"],
    )


def _describe_left_out(group: LeftOut) -> dict[str, Any]:
    return {
        "noun": group.noun,
        "reason": group.reason,
        "ids": group.ids,
        "share_of_reads": group.share_of_reads,
    }


def _assemble_left_out(item: dict[str, Any]) -> LeftOut:
    return LeftOut(
        noun=item["noun"],
        reason=item["reason"],
        ids=item["ids"],
        share_of_reads=item["share_of_reads"],
    )
