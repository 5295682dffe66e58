"""A quick way into tables of numbers as we write them. QIIME 2's own reader checks each cell."""

from pathlib import Path

import numpy as np
import pandas as pd


def read_plain_numbers(path: Path) -> pd.DataFrame | None:
    """None if the file needs QIIME 2's reader: for text, gaps or quotes, or to name a fault."""
    try:
        header, types, *lines = (text := path.read_text(encoding="utf-8-sig")).split("\n")
        label, *columns = (name.strip() for name in header.split("\t"))
        rows = [line for line in lines if line.lstrip()[:1] not in ("", "#")]
        is_plain = types == "#q2:types" + "\tnumeric" * len(columns) and "#q2:missing" not in text
        if not is_plain or not rows or '"' in text:
            return None
        used = range(1, 1 + len(columns))
        values = np.loadtxt(rows, delimiter="\t", comments=None, usecols=used, ndmin=2)
    except ValueError:
        return None
    ids = pd.Index([row.partition("\t")[0].strip() for row in rows], name=label, dtype=object)
    frame = pd.DataFrame(values, ids, columns)
    return frame if ids.is_unique and frame.columns.is_unique else None
