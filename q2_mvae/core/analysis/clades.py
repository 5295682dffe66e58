"""Name the two sides of each balance by what tells them apart."""

from bisect import bisect_left
from collections import defaultdict

from q2_mvae.core.data.taxonomy import Taxon, name_of, parse_lineage
from q2_mvae.core.data.tree import BalanceTree
from q2_mvae.core.wording import counted

_LEAST_CONTRAST = 0.15  # by which a taxon's share of one side must pass its share of the other
_MAJORITY = 2 / 3
_PROBES = 16  # tips of a side whose taxa are tried. A taxon of some size is sure to have one.


def describe_sides(tree: BalanceTree, lineages: list[str]) -> tuple[list[str], list[str]]:
    """The numerators' descriptions, and the denominators'."""
    census = _Census([parse_lineage(lineages[feature]) for feature in tree.order])
    sides = [
        (range(start, middle), range(middle, stop)) for start, middle, stop in tree.splits.tolist()
    ]
    return (
        [_describe(census, first, second, "") for first, second in sides],
        [_describe(census, second, first, "other ") for first, second in sides],
    )


def describe_clades(tree: BalanceTree, lineages: list[str]) -> list[str]:
    """Each node's clade, by the deepest taxon that holds most of it."""
    census = _Census([parse_lineage(lineages[feature]) for feature in tree.order])
    clades = [range(start, stop) for start, _, stop in tree.splits.tolist()]
    return [_describe(census, clade, clade, "") for clade in clades]


class _Census:
    """Which tips belong to each taxon. With the tips in tree order, a clade is a range."""

    def __init__(self, tips: list[Taxon]) -> None:
        self._ancestry = [[taxon[:depth] for depth in range(len(taxon) + 1)] for taxon in tips]
        self._members: dict[Taxon, list[int]] = defaultdict(list)
        for tip, taxa in enumerate(self._ancestry):
            for taxon in taxa:
                self._members[taxon].append(tip)

    def count(self, taxon: Taxon, clade: range) -> int:
        members = self._members[taxon]
        return bisect_left(members, clade.stop) - bisect_left(members, clade.start)

    def shares(self, clade: range) -> dict[Taxon, float]:
        """Of the clade's main taxa."""
        probes = clade[:: -(-len(clade) // _PROBES)]
        taxa = dict.fromkeys(taxon for tip in probes for taxon in self._ancestry[tip])
        return {taxon: self.count(taxon, clade) / len(clade) for taxon in taxa}


def _describe(census: _Census, side: range, sister: range, if_alike: str) -> str:
    """By the taxon that most sets the side apart, or else by the one that holds most of it."""
    shares = census.shares(side)
    contrasts = {
        taxon: share - census.count(taxon, sister) / len(sister) for taxon, share in shares.items()
    }
    taxon = max(contrasts, key=lambda taxon: (contrasts[taxon], len(taxon)))
    name = name_of(taxon)
    if contrasts[taxon] < _LEAST_CONTRAST:
        taxon = max((taxon for taxon, share in shares.items() if share >= _MAJORITY), key=len)
        name = if_alike + name_of(taxon) if taxon else "mixed or unassigned"
    count, size = census.count(taxon, side), len(side)
    return f"{name} ({f'{count:,} of ' * (count < size)}{counted(size, 'feature')})"
