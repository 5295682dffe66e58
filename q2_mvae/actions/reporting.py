"""How a pipeline returns a report: only a visualizer may make one, so the page goes through one."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qiime2

from q2_mvae.types.formats import MVAEReportDirFmt
from q2_mvae.types.semantic import MVAEReport


def make_report(ctx: Any, write: Callable[[Path], None]) -> qiime2.Visualization:
    folder = MVAEReportDirFmt()
    write(Path(str(folder)))
    (report,) = ctx.get_action("mvae", "_show_report")(ctx.make_artifact(MVAEReport, folder))
    return report


def _show_report(output_dir: str, page: MVAEReportDirFmt) -> None:
    for path in Path(str(page)).iterdir():
        shutil.copyfile(path, Path(output_dir, path.name))
