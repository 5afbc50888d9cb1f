"""Time castor, its first release, CrypTen and SPU on the same files, and write
comparison.md and comparison.png."""

import argparse
import dataclasses
import importlib.metadata
import json
import statistics
import sys
import tempfile
from pathlib import Path

import report
import workloads
from case import Case
from systems import Castor, Outcome, run_peer

LARGE_BATCH, MANY_PARTIES = 10, 8


def scaling_table(castor: Castor, case: Case, usual: Outcome) -> str:
    """ResNet-18 against its floor, with a larger batch and with more parties."""
    parts = castor.floor(case)
    floor = sum(parts.values())
    batch = castor.run(Case(workloads.write(case.folder, "resnet18", LARGE_BATCH))).seconds
    few = max(usual.stats["party_bytes"])
    many = max(Castor(castor.program, 1).run(case, MANY_PARTIES).stats["party_bytes"])
    terms = " + ".join(f"{name} {seconds:.3f}" for name, seconds in parts.items())
    rows = [
        ["ResNet-18", "Measured", "Ratio"],
        [f"floor ({terms}), and time over it", f"{floor:.3f} s", f"{usual.seconds / floor:.2f}"],
        [f"{LARGE_BATCH} images, over one", f"{batch:.2f} s", f"{batch / usual.seconds:.2f}"],
        [
            f"sent by each of {MANY_PARTIES} parties, over each of 2",
            f"{report.megabytes(many)} MB",
            f"{many / few:.2f}",
        ],
    ]
    return report.markdown(rows)


def in_turns(releases: list[Castor], name: str, case: Case, repeats: int) -> list[Outcome]:
    """The releases take turns, so that a busy machine slows them alike."""

    def once(release: Castor) -> Outcome:
        whole = Castor(release.program, 1).run(case)
        if name not in workloads.OPERATIONS:
            return whole
        return dataclasses.replace(whole, seconds=release.on_shares(name))

    turns = [[once(release) for release in releases] for _ in range(repeats)]
    return [
        Outcome(
            statistics.median(run.seconds for run in runs),
            max(run.error for run in runs),
            runs[0].stats | {"seconds": statistics.median(run.stats["seconds"] for run in runs)},
        )
        for runs in zip(*turns, strict=True)
    ]


def overheads_table(releases: list[Castor], large: Case) -> str:
    """What a run costs beside its job, and what a small job costs."""
    small = Case(workloads.write(large.folder, workloads.ONE_ROW))
    cpu, set_up = zip(*(release.cpu_seconds(large) for release in releases), strict=True)
    jobs = [release.jobs_a_second(small) for release in releases]
    figures = [
        ("BERT-base on one host: seconds of set-up", set_up, set_up[1] / set_up[0]),
        ("CPU seconds of the whole command", cpu, cpu[1] / cpu[0]),
        ("one-row jobs a second, of a logistic regression", jobs, jobs[0] / jobs[1]),
    ]
    rows = [[what, *(f"{x:.3g}" for x in pair), f"{ratio:.1f}"] for what, pair, ratio in figures]
    return report.markdown([["Overhead", "castor", report.FIRST, "Ratio"], *rows])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(workloads.NAMES)}")
    parser.add_argument("--castor", type=Path, required=True, help="the program")
    parser.add_argument("--first", type=Path, required=True, help="the first release's program")
    parser.add_argument("--no-peers", action="store_true", help="leave out CrypTen and SPU")
    parser.add_argument("--spu-python", type=Path, required=True, help="a Python that has SPU")
    parser.add_argument("--output", type=Path, default=Path("build/bench"), help="a folder")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(workloads.NAMES):
        parser.error(f"unknown workloads: {', '.join(sorted(unknown))}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    arguments.output.mkdir(parents=True, exist_ok=True)
    castor = Castor(arguments.castor.absolute(), arguments.repeats)
    releases = [castor, Castor(arguments.first.absolute(), arguments.repeats)]
    peers = {
        "CrypTen": (Path(sys.executable), "run_crypten.py"),
        "SPU": (arguments.spu_python.absolute(), "run_spu.py"),
    }
    results: report.Results = {}
    scaling = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in dict.fromkeys(arguments.names or workloads.NAMES):
            print(f"timing {name}", file=sys.stderr)
            case = Case(workloads.write(Path(scratch), name))
            ours, first = in_turns(releases, name, case, arguments.repeats)
            if name == "resnet18":
                scaling.append(scaling_table(castor, case, ours))
            if name == "bert_base":
                scaling.append(overheads_table(releases, case))
            wanted = name in workloads.WITH_PEERS and not arguments.no_peers
            results[name] = {"castor": ours, report.FIRST: first} | {
                system: run_peer(*how, case, arguments.repeats) if wanted else None
                for system, how in peers.items()
            }

    cpu = json.loads(castor.call("devices", "--json"))["devices"][0]["description"]
    torch = importlib.metadata.version("torch")
    method = f"{cpu}; PyTorch {torch}; medians of {arguments.repeats} runs.\n"
    text = "\n".join([method, report.times_table(results), report.costs_table(results), *scaling])
    (arguments.output / "comparison.md").write_text(text)
    report.plot(arguments.output / "comparison.png", results)
    print(text, end="")


if __name__ == "__main__":
    main()
