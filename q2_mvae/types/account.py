"""What happened to the samples, as comment rows under a table of coordinates.

QIIME 2 skips such rows, so the file stays ordinary metadata, and the model need name no sample.
"""

import csv
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from q2_mvae.core.data.scaling import Depth
from q2_mvae.core.data.table import LeftOut

_DEPTH, _LEFT_OUT = "# depth", "# sample left out"


class Account(NamedTuple):
    left_out: list[LeftOut]
    depth: Depth


def append_account(account: Account, path: Path) -> None:
    with path.open("a", encoding="utf-8", newline="") as file:
        rows = csv.writer(file, "excel-tab", lineterminator="\n")
        if account.depth is not Depth.READS:
            rows.writerow([_DEPTH, account.depth.value])
        for group in account.left_out:
            if group.noun == "sample":
                rows.writerows(
                    [_LEFT_OUT, name, group.reason, group.share_of_reads] for name in group.ids
                )


def read_account(path: Path) -> Account:
    depth, groups = Depth.READS, defaultdict(list)
    with path.open(encoding="utf-8-sig", newline="") as file:
        for first, *cells in filter(None, csv.reader(file, "excel-tab")):
            if first == _DEPTH:
                depth = Depth(cells[0])
            elif first == _LEFT_OUT:
                name, reason, share = cells[:3]
                groups[reason, float(share)].append(name)
    left_out = [LeftOut("sample", reason, ids, share) for (reason, share), ids in groups.items()]
    return Account(left_out, depth)
