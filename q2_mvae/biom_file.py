"""Read a BIOM 2.1 file with h5py: all of it, or only one worker's samples.

Some releases of biom cannot read IDs outside ASCII, and none can read a range of samples.
"""

from pathlib import Path

import h5py
import numpy as np
import scipy.sparse as sp

from q2_mvae.core.data.table import Table, make_table


def read_biom(path: Path, part: int = 0, parts: int = 1) -> Table:
    with h5py.File(path, "r") as file:
        samples, matrix = file["sample/ids"], file["sample/matrix"]
        start, stop = (len(samples) * edge // parts for edge in (part, part + 1))
        bounds = matrix["indptr"][start : stop + 1].astype(np.int64)
        stored = slice(bounds[0], bounds[-1])
        feature_ids = [name.decode() for name in file["observation/ids"][:]]
        counts = sp.csr_matrix(
            (matrix["data"][stored], matrix["indices"][stored], bounds - bounds[0]),
            shape=(stop - start, len(feature_ids)),
        )
        return make_table(counts, [name.decode() for name in samples[start:stop]], feature_ids)


def count_entries(path: Path) -> int:
    """Samples x features, without reading the table."""
    with h5py.File(path, "r") as file:
        return len(file["sample/ids"]) * len(file["observation/ids"])
