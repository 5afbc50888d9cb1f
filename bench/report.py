"""The comparison as Markdown and as a plot."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib.figure
from systems import Outcome

Results = dict[str, dict[str, Outcome | None]]  # by workload, then by system
FIRST = "0.1.0"
COLOURS = {"castor": "#0072b2", FIRST: "#56b4e9", "CrypTen": "#e69f00", "SPU": "#999999"}


def markdown(rows: Sequence[Sequence[str]]) -> str:
    ruled = [rows[0], ["---"] + ["--:"] * (len(rows[0]) - 1), *rows[1:]]
    return "".join(f"| {' | '.join(row)} |\n" for row in ruled)


def megabytes(count: int) -> str:
    return f"{count / 1e6:.1f}"


def times_table(results: Results) -> str:
    rows = [["Workload", "Whole job, s", "castor, s"]]
    rows[0] += [title for other in list(COLOURS)[1:] for title in (f"{other}, s", "Ratio")]
    for name, systems in results.items():
        ours, *peers = systems.values()
        assert ours
        rows.append([name, f"{ours.stats['seconds']:.3f}", f"{ours.seconds:.3f}"])
        for peer in peers:
            rows[-1] += (
                [f"{peer.seconds:.3f}", f"{peer.seconds / ours.seconds:.3g}"]
                if peer
                else ["not run", ""]
            )
    return markdown(rows)


def costs_table(results: Results) -> str:
    rows = [["Workload", "Rounds", "MB from a party", "MB from the dealer"]]
    rows[0] += [f"Error of {system}" for system in COLOURS]
    for name, systems in results.items():
        assert systems["castor"]
        stats = systems["castor"].stats
        sent = [megabytes(max(stats["party_bytes"])), megabytes(stats["dealer_bytes"])]
        errors = [f"{each.error:.1e}" if each else "" for each in systems.values()]
        rows.append([name, str(stats["rounds"]), *sent, *errors])
    return markdown(rows)


def plot(path: Path, results: Results) -> None:
    figure = matplotlib.figure.Figure(figsize=(7, 1.2 + 0.3 * len(results)), layout="constrained")
    axes = figure.subplots()
    for system, colour in COLOURS.items():
        points = [
            (outcome.seconds, row)
            for row, systems in enumerate(results.values())
            if (outcome := systems[system])
        ]
        axes.plot([x for x, _ in points], [y for _, y in points], "o", color=colour, label=system)
    axes.set(xscale="log", xlabel="seconds, two parties (less is better)")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(results)), list(results))
    axes.invert_yaxis()
    axes.grid(color="#e5e5e5")
    figure.legend(loc="outside upper center", ncols=len(COLOURS), frameon=False)
    figure.savefig(path, dpi=110)
