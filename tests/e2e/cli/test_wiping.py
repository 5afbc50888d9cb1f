"""When castor exits, its memory holds no output in any form that the output took."""

import os
import subprocess

import numpy as np
import pytest
from harness import CASTOR, node, port, save_model

# Twice HALF is exact in every type, and there are enough rows to fill a buffer.
ROWS = 300
HALF = 6172.8125
PRESENT = b"a string that stays in the environment"


def forms(number):
    return [
        f"{number:.4f}".encode()[:8],
        np.float64(number).tobytes(),
        np.float32([number] * 2).tobytes(),
    ]


def run_and_search(arguments, needles):
    """Returns the standard output, and the needles that are left in memory."""
    inverted = " ".join(bytes(~byte & 0xFF for byte in each).hex() for each in [PRESENT, *needles])
    environment = {**os.environ, "SEARCH_FOR": inverted, "PRESENT": PRESENT.decode()}
    command = [f"{CASTOR}-searching", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, env=environment, timeout=120)
    assert done.returncode == 0, done.stderr
    control, *found = done.stderr.rpartition(b"\n")[2].decode()
    assert control == "1"
    return done.stdout, [each for each, bit in zip(needles, found, strict=True) if bit == "1"]


@pytest.fixture
def doubling():
    shape = ["batch", 2]
    np.save("x.npy", np.full((ROWS, 2), HALF, np.float32))
    return save_model(
        "m.onnx", [node("Add", ["x", "x"], ["y"])], [port("x", shape)], [port("y", shape)]
    )


@pytest.mark.parametrize(
    "flags",
    [["-o", "out"], ["--format", "csv"], ["--format", "json"], ["--top", 1, "--format", "json"]],
    ids=lambda flags: " ".join(map(str, flags)),
)
def test_a_local_run(doubling, flags):
    shown, left = run_and_search(["run", doubling, "x.npy", *flags], forms(2 * HALF))
    assert b"12345.625" in shown and left == []


def test_a_run_on_a_cluster(doubling, cluster):
    cluster.castor("model", "put", "m", doubling)
    shown, left = run_and_search(["run", "m", "x.npy", "--top", 2, *cluster.flags], forms(2 * HALF))
    assert b"12345.625" in shown and left == []


def test_a_check(doubling):
    shown, left = run_and_search(["check", doubling, "x.npy", "--json"], forms(2 * HALF))
    assert b"12345.625" in shown and left == []
