"""One page layout for every report: a verdict, then sections of plots and tables."""

import csv
import html
import shutil
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from plotly.offline import get_plotlyjs

from .glossary import terms_in

_ASSETS = Path(__file__).with_name("assets")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclass(frozen=True)
class Finding:
    headline: str
    detail: str = ""
    needs_attention: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    shown: pd.DataFrame | None = None
    figures: list[dict[str, Any]] = field(default_factory=list)  # for plotly.js
    widget: str = (
        ""  # the name of a function in the page's script, which draws from the page's data
    )
    downloads: dict[str, pd.DataFrame] = field(default_factory=dict)
    half_width: bool = False

    @property
    def columns(self) -> list[str]:
        return [] if self.shown is None else list(self.shown)


def write_page(
    folder: Path,
    title: str,
    lead: str,
    verdict: list[Finding],
    sections: list[Section],
    scripts: Sequence[str] = (),
    data: Any = None,
) -> None:
    """`lead` is the answer in a sentence. The assets in `scripts` draw the widgets from `data`."""
    for section in sections:
        for name, frame in section.downloads.items():
            _write_download(frame, folder / name)
    for name in ("page.js", "page.css", *scripts):
        shutil.copyfile(_ASSETS / name, folder / name)
    (folder / "plotly.min.js").write_text(get_plotlyjs(), encoding="utf-8")
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(_ASSETS), autoescape=True)
    page = environment.get_template("page.html").render(
        title=title,
        lead=lead,
        verdict=sorted(verdict, key=lambda finding: not finding.needs_attention),
        sections=sections,
        terms=terms_in(lead, *verdict, *((s.title, s.text, s.columns) for s in sections)),
        scripts=scripts,
        data=data,
    )
    (folder / "index.html").write_text(page, encoding="utf-8")


def left_out_section(rows: list[tuple[str, str, str]], title: str = "Left out") -> Section:
    """From the kind of each thing that was left out, its ID and the reason."""
    frame = pd.DataFrame(rows, columns=["kind", "id", "what happened"])
    if frame.empty:
        return Section(title, "Nothing is recorded.")
    totals = frame.groupby(["kind", "what happened"], sort=False).size().reset_index(name="count")
    return Section(title, "The download lists every ID.", totals, downloads={"left-out.tsv": frame})


def label(text: object) -> str:
    """For text in a plot, where plotly.js would read some tags as markup."""
    return html.escape(str(text), quote=False)


def wrapped(text: object, width: int = 44) -> str:
    """A label on as many lines as it needs, so that no tooltip runs off its plot."""
    parts = str(text).splitlines()
    lines = ([part] if len(part) <= width else textwrap.wrap(part, width) for part in parts)
    return "<br>".join(label(line) for some in lines for line in some if line)


def numbers(values: Any, digits: int = 5) -> list[float | None]:
    """Rounded for a plot, with gaps as null."""
    return [
        float(f"{value:.{digits}g}") if np.isfinite(value) else None
        for value in np.asarray(values, float)
    ]


def p_value(p: float) -> str:
    return f"p = {p:.2g}"


def figure(
    file: str, traces: list[dict[str, Any]], x: str, y: str, **layout: Any
) -> dict[str, Any]:
    """`file` is the name under which a user saves it."""
    for axis, name in [("xaxis", x), ("yaxis", y)]:
        layout[axis] = {"title": {"text": name}, **layout.get(axis, {})}
    return {"file": file, "data": traces, "layout": layout}


def _write_download(frame: pd.DataFrame, path: Path) -> None:
    """A column at a time, which is several times faster than pandas with a format for floats."""
    columns = [[*map(_cell, column.tolist())] for _, column in frame.items()]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, "excel-tab", lineterminator="\n")
        writer.writerow(map(_cell, frame.columns))
        writer.writerows(zip(*columns, strict=True))


def _cell(value: object) -> object:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, float):
        return "" if value != value else f"{value:.10g}"  # enough for a date, or a number as an ID
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
