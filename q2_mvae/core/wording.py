"""Phrases that errors and notices share."""

from collections.abc import Iterable
from itertools import islice

_SHOWN = 5
_LONGEST = 40


def some(ids: Iterable[str]) -> str:
    """The first few IDs, quoted, with whole sequences cut short."""
    first = [str(name) for name in islice(ids, _SHOWN + 1)]
    shown = [repr(name[:_LONGEST] + "…" * (len(name) > _LONGEST)) for name in first[:_SHOWN]]
    return ", ".join(shown) + " and more" * (len(first) > _SHOWN)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.001 else f"{share:.1%}"
