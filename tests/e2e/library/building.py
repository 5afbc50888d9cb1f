"""Running compilers and make beside the build that is under test."""

import os
import subprocess
from pathlib import Path

from harness import CASTOR, ROOT

BUILD = Path(CASTOR).parent
SANITIZED = BUILD.name == "sanitize"
SANITIZERS = ["-fsanitize=address,undefined"] * SANITIZED


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def make(*arguments):
    settings = [f"BUILD={os.path.relpath(BUILD, ROOT)}", f"SANITIZE={'1' * SANITIZED}"]
    return output_of("make", "-s", "-C", ROOT, *settings, *arguments)
