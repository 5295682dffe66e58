"""Running the commands of a page of the manual, as they are written there."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

QIIME = Path(sys.executable).with_name("qiime")


def code(page, language, heading=""):
    """The page's blocks in that language, under the headings that start so."""
    text = (Path(__file__).parents[1] / "docs" / page).read_text(encoding="utf-8")
    text = "".join(part for part in text.split("\n## ") if part.startswith(heading))
    blocks = re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
    assert blocks, f"{page} has no {language} under {heading!r}"
    return "\n".join(blocks)


def run_commands(commands, folder):
    if not QIIME.exists():
        pytest.skip("q2cli is not installed")
    path = f"{QIIME.parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(
        ["bash", "-ec", commands], cwd=folder, env=os.environ | {"PATH": path}, check=True
    )
