"""Installs that take minutes: `make test-installs`."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from harness import ROOT
from installing import DEMO, assert_works, install, output_of, the_wheel


def test_pip_builds_it_from_a_git_url(tmp_path):
    install(tmp_path / "venv", f"git+{ROOT.as_uri()}")
    assert_works(tmp_path / "venv/bin")


@pytest.mark.skipif(os.geteuid() != 0, reason="a Debian root is made as root")
def test_the_wheel_runs_on_a_debian_that_has_only_python(tmp_path):
    root = tmp_path / "root"
    sources = [file for file in Path("/etc/apt").glob("sources.list*") if file.is_file()]
    sources += Path("/etc/apt/sources.list.d").glob("debian*")
    packages = "--include=python3-venv,libstdc++6"  # NumPy's own wheel needs the second
    output_of("mmdebstrap", "--variant=essential", packages, "", root, *sources)
    assert not list(root.rglob("libnng*")) + list(root.rglob("libsodium*"))
    shutil.copytree(DEMO, root / "demo")
    output_of(sys.executable, "-m", "pip", "download", "--dest", root / "wheels", the_wheel())
    inside = ["unshare", "--mount", "--pid", "--fork", f"--root={root}", "--mount-proc"]
    output_of(*inside, "python3", "-m", "venv", "/venv")
    output_of(
        *inside, "/venv/bin/pip", "install", "--no-index", "--find-links=/wheels", "castor-mpc"
    )
    assert_works(Path("/venv/bin"), Path("/demo"), inside)
