"""Runs one case on one system."""

import json
import os
import re
import resource
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from case import Case


@dataclass(frozen=True)
class Outcome:
    seconds: float  # the median
    error: float
    stats: dict[str, Any] = field(default_factory=dict)  # castor's --stats


class Castor:
    def __init__(self, program: Path, repeats: int) -> None:
        self.program, self.repeats = program, repeats

    def call(self, *arguments: object) -> str:
        command = [str(self.program), *map(str, arguments), "--quiet"]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def run(self, case: Case, parties: int = 2) -> Outcome:
        """Each repeat is a whole `castor run`, with new daemons."""
        stats, output = case.folder / "stats.json", case.folder / "castor"
        options = ["--device", "cpu", "--parties", parties, "--stats", stats, "-o", output]
        runs, error = [], 0.0
        for _ in range(self.repeats):
            self.call("run", case.model, *case.inputs, "--no-check", *options)
            runs.append(json.loads(stats.read_text()))
            error = max(error, case.error(np.load(output / "output.npy")))
        seconds = statistics.median(run["seconds"] for run in runs)
        return Outcome(seconds, error, runs[0] | {"seconds": seconds})

    def cpu_seconds(self, case: Case) -> tuple[float, float]:
        """Of all processes in a `castor run` that checks, and its `setup_seconds`."""
        stats, before = case.folder / "stats.json", resource.getrusage(resource.RUSAGE_CHILDREN)
        self.call("run", case.model, *case.inputs, "--device", "cpu", "--stats", stats)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        spent = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        return spent, json.loads(stats.read_text())["setup_seconds"]

    def jobs_a_second(self, case: Case) -> float:
        """Through the client library, over kept connections if it has them."""
        command = [self.program.with_name("jobs-bench"), self.program, case.model]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        return float(re.findall(r"(\d+) jobs a second", printed)[0])

    def on_shares(self, operation: str) -> float:
        """Seconds on the peers' clock, which leaves out sharing the inputs and opening."""
        options = ["--device", "cpu", "--repeats", self.repeats, "--json"]
        return float(json.loads(self.call("bench", operation, *options))["seconds"])

    def floor(self, case: Case) -> dict[str, float]:
        """Seconds of each kind of work that the plan must do, spread evenly over the cores."""
        cost = json.loads(self.call("inspect", case.model, "--json"))["cost"]
        sent = sum(cost["party_bytes"]) + cost["dealer_bytes"]
        work = {"ring_gemm": cost["multiply_adds"], "prg": cost["prg_bytes"]}
        work |= {"aead": sent, "loopback": sent}
        lines = self.call("bench", *work, "--device", "cpu", "--json").splitlines()
        cores = len(os.sched_getaffinity(0))
        return {
            rate["op"]: work[rate["op"]]
            / (rate["throughput"] * rate["seconds"])
            * rate["cpu_seconds"]
            / cores
            for rate in map(json.loads, lines)
        }


def run_peer(python: Path, script: str, case: Case, repeats: int) -> Outcome | None:
    """Gives None, having shown why, if the peer cannot run the case."""
    command = [python, Path(__file__).with_name(script), case.folder, str(repeats)]
    peer = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, cwd=case.folder, check=False
    )
    if peer.returncode:
        print(*peer.stderr.splitlines()[-10:], sep="\n", file=sys.stderr)
        return None
    result = json.loads((case.folder / "result.json").read_text())
    return Outcome(statistics.median(result["seconds"]), result["error"])
