"""Installing the package as a user does, outside the checkout."""

import json
import os
import subprocess
import sys

import numpy as np
from harness import ROOT

DEMO = ROOT / "docs/demo"
CLASSIFY = """
import sys, castor_mpc as castor, numpy as np
with castor.InferenceSession(sys.argv[1]) as session:
    (scores,) = session.run(None, {session.get_inputs()[0].name: np.load(sys.argv[2])})
print(scores.argmax(1).tolist())
"""


def output_of(*command):
    plain = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=plain, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def the_wheel():
    [wheel] = (ROOT / "build").glob("castor_mpc-*.whl")
    return wheel


def install(folder, requirement):
    output_of(sys.executable, "-m", "venv", "--without-pip", folder)
    output_of(
        sys.executable,
        "-m",
        "pip",
        "--python",
        folder / "bin/python",
        "install",
        "--no-compile",
        requirement,
    )


def assert_works(programs, demo=DEMO, prefix=()):
    """`programs` is the environment's bin folder."""
    assert "cpu" in output_of(*prefix, programs / "castor", "devices")
    script = ["-c", CLASSIFY, demo / "model.onnx", demo / "images.npy"]
    classes = np.array((DEMO / "classes.txt").read_text().splitlines())
    found = json.loads(output_of(*prefix, programs / "python", *script))
    assert classes[found].tolist() == (DEMO / "truth.txt").read_text().splitlines()
