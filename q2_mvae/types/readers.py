"""A quick way into tables of numbers as we write them. QIIME 2's own reader checks each cell."""

from pathlib import Path

import numpy as np
import pandas as pd


def read_plain_numbers(path: Path) -> pd.DataFrame | None:
    """For a valid metadata file. None if it needs QIIME 2's reader: for text, gaps or quotes."""
    text = path.read_text(encoding="utf-8-sig")
    header, types, *lines = [*text.split("\n"), ""]
    label, *columns = (name.strip() for name in header.split("\t"))
    if '"' in text or "#q2:missing" in text or types != "#q2:types" + "\tnumeric" * len(columns):
        return None
    rows = [line for line in lines if line.lstrip()[:1] not in ("", "#")]
    try:
        values = np.loadtxt(
            rows, delimiter="\t", comments=None, usecols=range(1, 1 + len(columns)), ndmin=2
        )
    except ValueError:
        return None
    ids = [row.partition("\t")[0].strip() for row in rows]
    return pd.DataFrame(values, pd.Index(ids, name=label, dtype=object), columns)
