#!/usr/bin/python3
"""Run the suites named, several at a time, and end with a line of totals.

A suite is a Criterion program or a file of pytest's, and a folder stands for its files.
`make test` builds the programs and calls this with $CASTOR set.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

TIME_LIMIT = "1200"
PYTEST = [
    sys.executable,
    "-B",
    "-m",
    "pytest",
    "-q",
    "-rfEs",
    "--tb=short",
    "-p",
    "no:cacheprovider",
]


@dataclass
class Report:
    suite: Path
    counts: Counter[str]
    text: str


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    return "passed" if case.find("skipped") is None else "skipped"


def summary(counts: Counter[str]) -> str:
    return f"{counts['passed']} passed, {counts['failed']} failed"


def command_of(suite: Path, report: Path) -> list[str]:
    if suite.suffix == ".py":
        return [*PYTEST, str(suite), f"--junitxml={report}"]
    # One test at a time, since Criterion loses time limits when it runs several.
    return [str(suite), "-j1", f"--xml={report}"]


def run_suite(suite: Path) -> Report:
    """Its own output is kept only if some test failed or was skipped."""
    began = time.monotonic()
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        report, log = Path(folder, "report.xml"), Path(folder, "log")
        command = ["timeout", "--foreground", TIME_LIMIT, *command_of(suite, report)]
        with log.open("w") as out:
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=out)
        _, how, used = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(how)
        text = log.read_text(errors="replace")
        try:
            counts.update(map(outcome, ElementTree.parse(report).iter("testcase")))
        except (OSError, ElementTree.ParseError):
            text += "It wrote no readable report.\n"
    # A leak or a crash of the runner fails the program and none of its tests.
    if (process.returncode or not counts) and not counts["failed"]:
        text += f"It failed with status {process.returncode}.\n"
        counts["failed"] = 1
    times = f"{time.monotonic() - began:.0f} s ({used.ru_utime + used.ru_stime:.0f} s of CPU)"
    shown = text if counts["failed"] or counts["skipped"] else ""
    return Report(suite, counts, f"{shown}--- {suite}: {summary(counts)} in {times}")


def main() -> int:
    named = [Path(argument) for argument in sys.argv[1:]]
    suites = [s for p in named for s in (sorted(p.rglob("test_*.py")) if p.is_dir() else [p])]
    # More than there are cores, since the tests of faults mostly wait.
    default = min(len(os.sched_getaffinity(0)) + 1, 8)
    pool = ThreadPoolExecutor(int(os.environ.get("TEST_JOBS", default)))
    reports = []
    try:
        for finished in as_completed([pool.submit(run_suite, s) for s in dict.fromkeys(suites)]):
            reports.append(finished.result())
            print(reports[-1].text, flush=True)
    finally:
        pool.shutdown(cancel_futures=True)

    totals: Counter[str] = sum((report.counts for report in reports), Counter())
    print()
    if totals["skipped"]:
        print(f"{totals['skipped']} skipped, for the reasons above")
    if totals["failed"]:
        print("failures in:", ", ".join(str(r.suite) for r in reports if r.counts["failed"]))
    print(summary(totals))
    return int(totals["failed"] > 0 or not totals)


if __name__ == "__main__":
    sys.exit(main())
