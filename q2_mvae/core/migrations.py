"""From each earlier version of the model format to the next."""

import numpy as np

from .data.table import Table
from .methods import METHODS
from .model import Parameters
from .schema import Stored, assemble_parameters
from .simulation import draw_counts
from .strangers import familiar_from

_DRAWN_SAMPLES, _DRAWN_READS = 200, 3000  # few reads, so that no feature seems commoner than it was


def _from_version_1(stored: Stored) -> Stored:
    """It had one σ², no tether, and no measure of depth's effect or of its samples."""
    description, arrays = stored
    description = description | {"tether": 0.0}
    (n_features, rank), noise = arrays["axes"].shape, description["noise"]
    arrays = arrays | {
        "noise": np.full(n_features, noise),
        "depth_knots": np.zeros(1),
        "depth_shifts": np.zeros((1, rank)),
        "depth_log_scales": np.zeros(1),
    }
    drawn = _drawn_from(assemble_parameters(Stored(description, arrays)))
    familiar = familiar_from(drawn)
    if METHODS[description["settings"]["kind"]].has_posterior:
        prevalence = drawn.prevalence * len(description["record"]["sample_hashes"]) / _DRAWN_SAMPLES
    else:
        prevalence = noise / arrays["variances"][:, 0] - 1  # undoes their stand-in
    arrays["prevalence"] = np.rint(prevalence)
    record = description["record"] | {"depth": "reads"}
    return Stored(
        description | {"record": record, "typical_strangeness": familiar.typical},
        arrays | {"mean_shares": familiar.mean_shares, "mean_roots": familiar.mean_roots},
    )


def _drawn_from(parameters: Parameters) -> Table:
    generator = np.random.default_rng(0)
    factors = generator.normal(size=(_DRAWN_SAMPLES, parameters.rank))
    inputs = np.pad(factors, [(0, 0), (0, parameters.effects.shape[1])])
    counts = draw_counts(parameters, inputs, np.full(_DRAWN_SAMPLES, _DRAWN_READS), generator)
    return Table(counts, *map(np.arange, counts.shape))


MIGRATIONS = {1: _from_version_1}
