#!/usr/bin/python3
"""Run a program as every party of a throwaway cluster on this host, beside a real dealer.

Each copy finds its cluster file and key in CASTOR_CLUSTER and CASTOR_KEY.
"""

import argparse
import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

BUILT = Path(__file__).resolve().parents[1] / "build/castor"
GRACE_SECONDS = 3


def reserve_address(stack: contextlib.ExitStack) -> str:
    """It stays bound. A party can listen there, but the system gives it to no one else."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return f"127.0.0.1:{holder.getsockname()[1]}"


@contextlib.contextmanager
def running(command: Sequence[str], key: Path, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    names = {"CASTOR_CLUSTER": str(key.with_name("cluster.ini")), "CASTOR_KEY": str(key)}
    with subprocess.Popen(command, env=os.environ | names, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(parties: list[subprocess.Popen[bytes]], dealer: subprocess.Popen[bytes]) -> int:
    """After one process has failed, the others get a moment to say why."""
    deadline = float("inf")
    while None in [party.poll() for party in parties] and time.monotonic() < deadline:
        if dealer.poll() is not None or any(party.returncode for party in parties):
            deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
        time.sleep(0.02)
    return 0 if all(party.returncode == 0 for party in parties) else 1


def run(folder: Path, castor: str, count: int, command: list[str]) -> int:
    log = folder / "dealer.log"
    with contextlib.ExitStack() as stack:
        roles = ["party"] * count + ["dealer"]
        flags = [f"--{role}={reserve_address(stack)}" for role in roles]
        subprocess.run([castor, "init", folder, *flags], check=True, capture_output=True)
        serve = [castor, "dealer", "--state", str(folder / "state")]
        errors = stack.enter_context(log.open("w"))
        dealer = stack.enter_context(running(serve, folder / "dealer.key", stderr=errors))
        keys = [folder / f"party{party}.key" for party in range(count)]
        status = wait_for([stack.enter_context(running(command, key)) for key in keys], dealer)
        if dealer.poll() is not None:
            print(log.read_text(), end="", file=sys.stderr)
        return status


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parties", type=int, default=2, choices=range(2, 9))
    parser.add_argument("--castor", default=os.environ.get("CASTOR", str(BUILT)))
    parser.add_argument("program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with tempfile.TemporaryDirectory() as name:
            return run(Path(name), given.castor, given.parties, [given.program, *given.arguments])
    except (OSError, subprocess.CalledProcessError) as problem:
        parser.exit(2, f"{parser.prog}: {problem}\n")
    except KeyboardInterrupt:
        return 1


if __name__ == "__main__":
    sys.exit(main())
