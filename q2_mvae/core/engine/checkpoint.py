"""Save a fit's state after each epoch, and pick it up again with any number of workers."""

import hashlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import distributed

from q2_mvae.core.data.table import index_of

from .blocks import BlockedTable


class State(NamedTuple):
    by_sample: np.ndarray  # a row for each of this worker's samples
    shared: dict[str, Any]  # arrays that every worker holds alike
    notes: dict[str, Any]  # anything else, as JSON can hold it


class Checkpoint:
    def __init__(
        self, path: Path, table: BlockedTable, sample_ids: np.ndarray, settings: object
    ) -> None:
        """The table and `settings` must be the same when the fit is resumed."""
        self._path, self._compute, self._own_ids = path, table.compute, sample_ids
        self._all_ids = self._compute.gather([*sample_ids])
        # A random mix of a sample's counts stands for them, however the workers share the table.
        mixes = table.counts @ np.random.default_rng(0).random(table.n_features)
        samples = sorted(self._compute.gather([*zip(sample_ids, mixes.tolist(), strict=True)]))
        rounded = [(name, f"{mix:.9g}") for name, mix in samples]
        self._problem = hashlib.sha256(json.dumps([settings, rounded]).encode()).hexdigest()

    def save(self, state: State) -> None:
        by_sample = np.concatenate(self._compute.gather([state.by_sample]))
        if self._compute.sharded and distributed.get_rank():
            return
        header = {"problem": self._problem, "sample_ids": self._all_ids, "notes": state.notes}
        partial = self._path.with_name(self._path.name + ".partial")
        with partial.open("wb") as file:
            text = np.frombuffer(json.dumps(header).encode(), np.uint8)
            np.savez(file, state=text, by_sample=by_sample, **state.shared)
        partial.replace(self._path)

    def load(self) -> State | None:
        """None if nothing has been saved yet."""
        seen = self._compute.gather([self._path.exists()])
        if not any(seen):
            return None
        if not all(seen):
            raise ValueError(f"Only some workers can see {self._path}. Put it on a shared disk.")
        with np.load(self._path) as saved:
            arrays = dict(saved)
        header = json.loads(arrays.pop("state").tobytes())
        if header["problem"] != self._problem:
            raise ValueError(
                f"The checkpoint {self._path} is from another table, other settings or another "
                "version of q2-mvae. Delete it, or name another file."
            )
        own_rows = index_of(self._own_ids, header["sample_ids"])
        return State(arrays.pop("by_sample")[own_rows], arrays, header["notes"])
