"""These tests need packages from PyPI. They share the helpers and fixtures of tests/e2e."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "e2e"))

from fixtures import _in_own_folder, cluster  # noqa: F401
