"""One page layout for every report: a verdict, then sections of plots and tables."""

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
            _spreadsheet_safe(frame).to_csv(
                folder / name, sep="\t", index=False, float_format="%.7g"
            )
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
    lines = (line for part in str(text).splitlines() for line in textwrap.wrap(part, width))
    return "<br>".join(map(label, lines))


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


def _spreadsheet_safe(frame: pd.DataFrame) -> pd.DataFrame:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""

    def guard(value: object) -> object:
        return (
            f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
        )

    texts = frame.select_dtypes(exclude="number")
    return frame.assign(**{name: texts[name].map(guard) for name in texts}).rename(columns=guard)
