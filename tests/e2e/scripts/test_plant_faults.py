"""The planted faults take minutes to run, so this only keeps them in step with the sources."""

import runpy

import pytest
from harness import ROOT

FAULTS = runpy.run_path(str(ROOT / "scripts/plant_faults.py"))["FAULTS"]


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_each_fault_has_one_place_in_the_sources(fault):
    assert (ROOT / fault.file).read_text().count(fault.sound) == 1
