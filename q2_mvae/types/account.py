"""Where coordinates came from and what happened to their table, as comment rows beneath them.

QIIME 2 skips such rows, so the file stays ordinary metadata, and the model need name no sample.
"""

import csv
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from q2_mvae.core.data.scaling import Depth
from q2_mvae.core.data.table import LeftOut


class Account(NamedTuple):
    fingerprint: str | None  # of the model. The first release wrote none of these rows.
    projected: bool
    depth: Depth
    left_out: list[LeftOut]
    doubts: list[str]


def append_account(account: Account, path: Path) -> None:
    rows: list[Sequence[object]] = [
        ["# model", account.fingerprint],
        ["# placed by", "project" if account.projected else "the fit"],
        ["# depth", account.depth.value],
        *(["# doubt", doubt] for doubt in account.doubts),
    ]
    for group in account.left_out:
        rows += [
            ["# left out", group.noun, name, group.reason, group.share_of_reads]
            for name in group.ids
        ]
    with path.open("a", encoding="utf-8", newline="") as file:
        csv.writer(file, "excel-tab", lineterminator="\n").writerows(rows)


def read_account(path: Path) -> Account:
    rows, groups = defaultdict(list), defaultdict(list)
    with path.open(encoding="utf-8-sig", newline="") as file:
        for first, *cells in filter(None, csv.reader(file, "excel-tab")):
            if first.startswith("# "):
                rows[first].append(cells)
    for noun, name, reason, share, *_ in rows["# left out"]:
        groups[noun, reason, float(share)].append(name)

    def only(name: str, default: str = "") -> str:
        return str(rows[name][0][0]) if rows[name] else default

    return Account(
        fingerprint=only("# model") or None,
        projected=only("# placed by") == "project",
        depth=Depth(only("# depth", Depth.READS.value)),
        left_out=[
            LeftOut(noun, reason, ids, share) for (noun, reason, share), ids in groups.items()
        ],
        doubts=[cells[0] for cells in rows["# doubt"]],
    )
