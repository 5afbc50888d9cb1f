"""The tests of this folder can run the program that is built on the CUDA test double."""

import harness
import pytest


@pytest.fixture
def on_the_double(monkeypatch, tmp_path):
    monkeypatch.setattr(harness, "CASTOR", harness.CASTOR + "-double")
    monkeypatch.setenv("CUDA_DOUBLE_COUNTS", str(tmp_path))
