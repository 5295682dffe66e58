"""No way of installing may take a torch that cannot work with numpy 2."""

import re
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).parents[1]
ROUTES = ["pyproject.toml", "recipe/meta.yaml", "docs/install.md"]
ROUTES += [f"environment-files/{path.name}" for path in ROOT.glob("environment-files/*.yml")]
LAST_ON_PYPI_FOR_INTEL_MACS = "2.2.2"


@pytest.mark.parametrize("route", sorted(ROUTES))
def test_the_last_torch_for_intel_macs_is_barred(route):
    text = (ROOT / route).read_text(encoding="utf-8")
    floors = re.findall(r"torch(?:-[cg]pu)? ?(>=[\d.]*\d)", text)
    assert floors and not any(LAST_ON_PYPI_FOR_INTEL_MACS in SpecifierSet(f) for f in floors)
