"""A progress bar for a fit, whose length is not known until it has converged."""

from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from q2_mvae.core.engine.monitor import Progress


@contextmanager
def progress_bar(name: str, hidden: bool = False) -> Iterator[Progress]:
    with tqdm(desc=f"Fitting {name}", unit=" epochs", disable=hidden) as bar:

        def show(epoch: int, loss: float) -> None:
            bar.set_postfix_str(f"loss {loss:.6g}", refresh=False)
            bar.update(epoch - bar.n)

        yield show
