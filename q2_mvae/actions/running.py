"""Run the core for an action, and pass on what it says in QIIME 2's terms."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from qiime2.core import exceptions

from q2_mvae.core.errors import InputError, Remedy

if TYPE_CHECKING:
    from q2_mvae.core.engine.compute import Compute

# The command line shows this class of warning, in the releases that have it.
_Notice = getattr(exceptions, "RachisWarning", UserWarning)

_HOW = {
    Remedy.TRANSPOSE: "`qiime feature-table transpose` does that.",
    Remedy.FILTER_SAMPLES: "`qiime feature-table filter-samples --m-metadata-file` drops them.",
    Remedy.LEARN_LEVELS: "`qiime mvae fine-tune` teaches this one the new levels.",
    Remedy.MARK_COLUMN_TYPE: "Say so in the metadata's #q2:types row.",
}


def tell(notices: Iterable[object]) -> None:
    for notice in notices:
        warnings.warn(str(notice), _Notice, stacklevel=2)


@contextmanager
def running(device: str, n_threads: int, entries: int) -> Iterator["Compute"]:
    from q2_mvae.core.engine.compute import open_compute

    try:
        with open_compute(device, n_threads, entries=entries) as compute:
            tell(compute.notices)
            yield compute
    except InputError as error:
        if error.remedy is None:
            raise
        raise ValueError(f"{error} {_HOW[error.remedy]}") from None
