"""Names for taxa and features. Every output and page takes its names from here."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

Taxon = tuple[str, ...]  # the names of its ranks, from the highest

UNASSIGNED = "unassigned"
_PREFIX = re.compile(r"^(?:D_\d+|[a-zA-Z]{1,2})__|^__")
_CONFIDENCE = re.compile(r"\(\d+(?:\.\d+)?\)$")
_PLACEHOLDER = re.compile(
    r"""
    \b(uncultured|unidentified|unclassified|unknown|unassigned|unculturable|noname)\b
    | \b(incertae\ sedis|metagenome|ambiguous\ taxa)\b  # SILVA, RDP and UNITE
    | (^|\ )(bacterium|archaeon|organism)(\ |$) | \bgut$ | ^(human|mouse)$  # SILVA's sources
    | \ sp(\.|\d*$|\ )  # UNITE's and NCBI's "Genus sp.", and GTDB's "Genus sp002160025"
    | ^([COF]?FGB|GGB|SGB|EUK)\d+ | \ SGB\d+  # MetaPhlAn's genome bins
    | ^SH\d+\.\d+FU  # UNITE's species hypotheses
    | ^(|root|other|na|nan|none|sp\.?)$
    """,
    re.VERBOSE | re.IGNORECASE,
)
_GREENGENES_2_NUMBER = re.compile(r"(?<=[a-z] [A-Z]) \d{3,}\b|(?<=[a-z]) \d{5,6}\b")
_CODE = re.compile(r"^(?!.*[a-z]{3})(?=.*\d)")  # such as UCG-005 or S24-7: digits, and no word
_SEQUENCE = re.compile(r"[ACGTUN]{30,}", re.IGNORECASE)
_HASH = re.compile(r"[0-9a-f]{32,}")
_TAG_LENGTH = 8


@lru_cache(2**16)
def parse_lineage(lineage: str) -> Taxon:
    """The ranks that are really names. A placeholder is skipped, even with a name below it."""
    names: list[str] = []
    for rank in map(str.strip, re.split(r"[;|]", lineage)):
        name = _PREFIX.sub("", _CONFIDENCE.sub("", rank)).strip('" ').replace("_", " ")
        name = _GREENGENES_2_NUMBER.sub("", name)
        if _PLACEHOLDER.search(name) or rank.startswith("t__"):
            continue
        # An epithet or a code means nothing alone, so it follows the last name that does.
        needs_context = name[0].islower() or _CODE.match(name)
        if names and needs_context and name not in names[-1].split():
            name = f"{_without_code(names[-1]) if _CODE.match(name) else names[-1]} {name}"
        elif names and needs_context:
            continue
        names.append(name)
    return tuple(names)


def _without_code(name: str) -> str:
    first, _, last = name.rpartition(" ")
    return first if first and _CODE.match(last) else name


def name_of(taxon: Taxon) -> str:
    return taxon[-1] if taxon else UNASSIGNED


def lineages_in_ids(feature_ids: Sequence[str]) -> list[str] | None:
    """A collapsed table, or MetaPhlAn's, has its lineages for IDs."""
    lineages = [name if _is_lineage(name) else "" for name in feature_ids]
    return lineages if sum(map(bool, lineages)) > len(lineages) / 2 else None


def _is_lineage(name: str) -> bool:
    starts_as_one = re.match(r"(Bacteria|Archaea|Eukaryota|Fungi|Unassigned|Root)\b[^;]*;", name)
    return bool(_PREFIX.match(name) or starts_as_one)


def feature_names(feature_ids: Sequence[str], lineages: Sequence[str] | None) -> list[str]:
    """A different name for each feature: its taxon, with a short form of its ID if that repeats."""
    taxa = [parse_lineage(lineage) for lineage in lineages or [""] * len(feature_ids)]
    uses = Counter(map(name_of, taxa))

    def name(feature_id: str, taxon: Taxon) -> str:
        if not taxon:
            return _short_id(feature_id)
        if uses[name_of(taxon)] == 1:
            return name_of(taxon)
        if _is_lineage(feature_id):  # then its last rank, placeholder or not, tells it apart
            last = _PREFIX.sub("", re.split(r"[;|]", feature_id)[-1].strip()).replace("_", " ")
            if last.startswith(name_of(taxon)) or not last:
                return last or name_of(taxon)
            return f"{name_of(taxon)} ({last})"
        return f"{name_of(taxon)} ({_short_id(feature_id)})"

    return _numbered(map(name, feature_ids, taxa))


def _short_id(feature_id: str) -> str:
    """Amplicons all begin alike, so a sequence goes by the hash that QIIME 2 would give it."""
    if _SEQUENCE.fullmatch(feature_id):
        feature_id = hashlib.md5(feature_id.encode(), usedforsecurity=False).hexdigest()
    return feature_id[:_TAG_LENGTH] if _HASH.fullmatch(feature_id) else feature_id


def _numbered(names: Iterable[str]) -> list[str]:
    uses: Counter[str] = Counter()
    numbered = []
    for name in names:
        uses[name] += 1
        numbered.append(name if uses[name] == 1 else f"{name} ({uses[name]})")
    return numbered
