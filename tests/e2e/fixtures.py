"""Fixtures for tests of the castor program, which $CASTOR names. The helpers are in harness.py."""

import pytest
from harness import Cluster


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    """Each test runs in an empty folder, and never reaches the user's own cluster or GPU."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("CASTOR_CLUSTER", raising=False)
    monkeypatch.delenv("CASTOR_KEY", raising=False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture
def cluster(tmp_path):
    """Two parties and a dealer, running on loopback."""
    with Cluster(tmp_path / "cluster") as running:
        running.start()
        yield running
