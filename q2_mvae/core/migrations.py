"""From each earlier version of the model format to the next."""

import numpy as np

from .methods import METHODS
from .schema import Stored


def _from_version_1(stored: Stored) -> Stored:
    description, arrays = stored
    # Version 1 kept no prevalences, but a stand-in variance is σ² over one more than that.
    prevalence = np.zeros_like(arrays["intercept"])
    if not METHODS[description["settings"]["kind"]].has_posterior:
        prevalence = np.rint(description["noise"] / arrays["variances"][:, 0] - 1)
    return Stored(description, arrays | {"prevalence": prevalence})


MIGRATIONS = {1: _from_version_1}
