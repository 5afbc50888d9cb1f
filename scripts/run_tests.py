#!/usr/bin/python3
"""Run the unit test programs named, then tests/e2e, and end with a line of totals.

`make test` builds them and calls this with $CASTOR set.
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

TIME_LIMIT = "1200"


def outcome(case: ElementTree.Element) -> str:
    if case.find("failure") is not None or case.find("error") is not None:
        return "failed"
    return "passed" if case.find("skipped") is None else "skipped"


def run_suite(name: str, command: list[str], report_flag: str) -> Counter[str]:
    """Run a command that writes a JUnit report, and count its tests."""
    print(f"--- {name}", flush=True)
    began = time.monotonic()
    counts: Counter[str] = Counter()
    with tempfile.NamedTemporaryFile() as report:
        limited = ["timeout", "--foreground", TIME_LIMIT, *command, report_flag + report.name]
        status = subprocess.run(limited, check=False).returncode
        try:
            counts.update(map(outcome, ElementTree.parse(report.name).iter("testcase")))
        except ElementTree.ParseError:
            print(f"{name} wrote no readable report")
    # A leak or a crash of the runner fails the program and none of its tests.
    if (status or not counts) and not counts["failed"]:
        print(f"{name} failed with status {status}")
        counts["failed"] = 1
    print(f"--- {name}: {summary(counts)} in {time.monotonic() - began:.0f} s", flush=True)
    return counts


def summary(counts: Counter[str]) -> str:
    return f"{counts['passed']} passed, {counts['failed']} failed"


def main() -> int:
    # One test at a time, since Criterion loses time limits when it runs several.
    results = {Path(p).name: run_suite(Path(p).name, [p, "-j1"], "--xml=") for p in sys.argv[1:]}
    pytest = [sys.executable, "-B", "-m", "pytest", "-q", "-rfEs", "-p", "no:cacheprovider"]
    tests = ["--continue-on-collection-errors", "--durations=5", "tests/e2e"]
    results["e2e"] = run_suite("e2e", [*pytest, *tests], "--junitxml=")

    totals: Counter[str] = sum(results.values(), Counter())
    print()
    if totals["skipped"]:
        print(f"{totals['skipped']} skipped, for the reasons above")
    if totals["failed"]:
        print("failures in:", ", ".join(name for name in results if results[name]["failed"]))
    print(summary(totals))
    return int(totals["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
