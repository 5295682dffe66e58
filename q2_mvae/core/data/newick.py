"""Newick text to flat arrays.

scikit-bio takes minutes on an insertion tree and rewrites underscores, and iow misreads some
quoted names. Feature IDs have to survive exactly.
"""

import re
from dataclasses import dataclass
from pathlib import Path

_QUOTED = r"'[^']*(?:''[^']*)*'"
_COMMENT_OR_QUOTED = re.compile(rf"((?<=[(),])\s*{_QUOTED})|\[[^\]]*\]")
_NODE = re.compile(rf"([(),;])\s*(?:({_QUOTED})\s*(?=[(),;:])|([^(),;:]*))(?::([^(),;]*))?")


@dataclass(frozen=True)
class Phylogeny:
    """Nodes in preorder, the root first."""

    parents: list[int]
    lengths: list[float]  # 0 where the tree gives none
    tips: dict[int, str]  # node: name


def read_newick(path: Path) -> Phylogeny:
    return parse_newick(path.read_text(encoding="utf-8-sig"))


def parse_newick(text: str) -> Phylogeny:
    if "[" in text:
        text = _COMMENT_OR_QUOTED.sub(lambda match: match[1] or "", text)
    parents, lengths, node = [-1], [0.0], 0
    tips: dict[int, str] = {}
    for delimiter, quoted, plain, length in _NODE.findall(text):
        if delimiter == ";":
            break
        if delimiter != "(":
            if node == 0:
                raise _malformed("it closes a bracket that it never opened")
            node = parents[node]
        if delimiter == ")":
            tips.pop(node, None)
        else:
            parents.append(node)
            lengths.append(0.0)
            node = len(parents) - 1
            tips[node] = quoted[1:-1].replace("''", "'") if quoted else plain.rstrip()
        if length.strip():
            try:
                lengths[node] = float(length)
            except ValueError:
                raise _malformed(f"{length[:40]!r} is not a branch length") from None
    if node != 0 or not tips:
        raise _malformed("it ends before its last bracket is closed")
    return Phylogeny(parents, lengths, tips)


def quote(name: str) -> str:
    """A label that every reader takes literally, underscores included."""
    return name if re.fullmatch(r"[A-Za-z0-9.-]+", name) else "'" + name.replace("'", "''") + "'"


def _malformed(reason: str) -> ValueError:
    return ValueError(f"The tree is not valid Newick: {reason}. Export or build it again.")
