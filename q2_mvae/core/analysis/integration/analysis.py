"""From several tables to their joint map, and the features that go together across them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from q2_mvae.core.data.columns import coded
from q2_mvae.core.data.covariates import is_missing
from q2_mvae.core.data.table import Table
from q2_mvae.core.engine.compute import Compute
from q2_mvae.core.errors import InputError
from q2_mvae.core.fitting import fit
from q2_mvae.core.planning import Inputs
from q2_mvae.core.settings import AUTO, Settings
from q2_mvae.core.wording import counted, some

from .axes import Axis, joint_axes
from .links import Link, find_links
from .pairs import Pairs, correlation_factors, strongest_pairs
from .views import View, require_common_samples

MAX_TABLES = 20


@dataclass(frozen=True)
class Integration:
    views: list[View]
    links: list[Link]
    all_axes: list[Axis]
    n_components: int | str

    @cached_property
    def axes(self) -> list[Axis]:
        """Those of the map. The outputs need one, so it may be empty."""
        real = sum(axis.is_real for axis in self.all_axes)
        kept = self.all_axes[: real if self.n_components == AUTO else int(self.n_components)]
        return kept or [Axis(np.zeros(len(self.views[0].sample_ids)), (), False)]

    @property
    def places(self) -> np.ndarray:
        return np.column_stack([axis.places for axis in self.axes])

    @cached_property
    def pairs(self) -> list[tuple[Link, Pairs]]:
        return [
            (link, strongest_pairs(*correlation_factors(link, self.views)))
            for link in self.links
            if len(link.strengths)
        ]

    def slopes(self, view: View, axes: list[Axis]) -> np.ndarray:
        """Axes x the view's: how far its coordinates move for one SD along each axis."""
        places = np.column_stack([axis.places for axis in axes])[view.present]
        standard = (places - places.mean(0)) / places.std(0).clip(min=1e-12)
        return np.asarray(standard.T @ view.points[view.present] * view.size / len(places))

    def explained(self, axes: list[Axis]) -> np.ndarray:
        """Axes x tables: shares of the variance along each table's own real axes."""
        return np.column_stack(
            [((self.slopes(view, axes) / view.size) ** 2).sum(1) for view in self.views]
        )

    def notices(self) -> list[str]:
        """What a user must be told about the map."""
        notices = []
        for view in self.views:
            own = view.placed.model.notices() + view.placed.notices()
            notices += [f"In {view.name}: {text}" for text in own]
            if len(absent := view.sample_ids[~view.present]):
                notices.append(
                    f"{view.name} lacks {counted(len(absent), 'sample')}, placed from the other "
                    f"tables: {some(absent)}."
                )
        if self.n_components != AUTO and len(self.axes) < int(self.n_components):
            notices.append(f"The tables hold only {counted(len(self.axes), 'axis', 'axes')}.")
        return notices


def integrate_tables(
    tables: Mapping[str, Table],
    n_components: int | str,
    random_seed: int,
    compute: Compute,
    subjects: Mapping[str, object] | None = None,
) -> Integration:
    """`subjects` are by sample. A sample with none is one of its own."""
    if not 2 <= len(tables) <= MAX_TABLES:
        raise ValueError(f"Give 2 to {MAX_TABLES} tables. For one, use `fit-vae`.")
    require_common_samples(tables)
    fits = {}
    for name, table in tables.items():
        try:
            fits[name] = fit(
                Inputs(table, any_units=True), Settings(random_seed=random_seed), compute
            )
        except ValueError as error:
            raise InputError(f"In {name}: {error}", getattr(error, "remedy", None)) from None
    ids = np.array(sorted({key for one in fits.values() for key in one.table.sample_ids}), object)
    views = [View(name, placed, ids) for name, placed in fits.items()]
    owners = [(subjects or {}).get(sample) for sample in ids]
    codes = coded((row,) if is_missing(owner) else owner for row, owner in enumerate(owners))[1]
    links = find_links(views, codes, np.random.default_rng(random_seed))
    return Integration(views, links, joint_axes(views, links), n_components)
