"""The clades on each side of a balance, in words."""

from bisect import bisect_left
from collections import defaultdict

from q2_mvae.core.wording import counted

from .tree import BalanceTree

_MAJORITY = 2 / 3


def named_ranks(lineage: str) -> list[str]:
    """The ranks of a taxon, down to the first that is blank or a bare prefix such as `g__`."""
    ranks = []
    for rank in map(str.strip, lineage.split(";")):
        if not rank or rank.endswith("__"):
            break
        ranks.append(rank)
    return ranks


def short_name(ranks: list[str]) -> str:
    """The last rank, with its genus if it is a species."""
    return " ".join(ranks[-2:] if ranks[-1].startswith("s__") else ranks[-1:]) if ranks else ""


def describe_sides(tree: BalanceTree, lineages: list[str]) -> tuple[list[str], list[str]]:
    """Each side's deepest taxon that holds at least two thirds of its features."""
    tips = [tuple(named_ranks(lineages[feature])) for feature in tree.order]
    census = _Census(tips)
    majority = {(tip, tip + 1): taxon for tip, taxon in enumerate(tips)}
    for start, middle, stop in reversed(tree.splits.tolist()):  # children before their parents
        # What holds two thirds of a clade holds two thirds of one of its halves.
        halves = majority[start, middle], majority[middle, stop]
        majority[start, stop] = max((census.common_part(t, start, stop) for t in halves), key=len)

    def describe(start: int, stop: int) -> str:
        taxon, size = majority[start, stop], stop - start
        count = census.count(taxon, start, stop)
        name = short_name(list(taxon)) or "mixed or unassigned"
        return f"{name} ({f'{count:,} of ' * (count < size)}{counted(size, 'feature')})"

    splits = tree.splits.tolist()
    return [describe(a, b) for a, b, _ in splits], [describe(b, c) for _, b, c in splits]


class _Census:
    """How many tips of a range belong to a taxon."""

    def __init__(self, tips: list[tuple[str, ...]]) -> None:
        self._members: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for tip, taxon in enumerate(tips):
            for depth in range(len(taxon) + 1):
                self._members[taxon[:depth]].append(tip)

    def count(self, taxon: tuple[str, ...], start: int, stop: int) -> int:
        return bisect_left(self._members[taxon], stop) - bisect_left(self._members[taxon], start)

    def common_part(self, taxon: tuple[str, ...], start: int, stop: int) -> tuple[str, ...]:
        """The taxon, cut back to the deepest rank that holds a majority of the range."""
        while self.count(taxon, start, stop) < _MAJORITY * (stop - start):
            taxon = taxon[:-1]
        return taxon
