"""Time models over slow links, beside what their rounds and bytes alone predict.

    slow_links.py NAME MODEL.onnx INPUT.npy [NAME MODEL.onnx INPUT.npy]...

Runs the first row of each input with two parties, and prints a table. Every connection passes
through a relay on loopback that paces and delays it, in each direction.
"""

import argparse
import contextlib
import json
import queue
import socket
import statistics
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from harness import Cluster, free_ports, wait_until

PIECE_BYTES = 1 << 18


def in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


class Relay:
    """A `round_trip` and `rate` set on it hold for all that it carries from then on."""

    def __init__(self):
        self.round_trip, self.rate = 0.0, float("inf")

    def forward(self, port, target):
        in_background(self.accept, socket.create_server(("127.0.0.1", port)), target)

    def accept(self, door, target):
        while True:
            caller, _ = door.accept()
            try:
                ends = caller, socket.create_connection(("127.0.0.1", target))
            except ConnectionRefusedError:
                caller.close()
                continue
            for source, sink in ends, ends[::-1]:
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                in_flight = queue.SimpleQueue()
                in_background(self.depart, source, in_flight)
                in_background(self.arrive, sink, in_flight)

    def depart(self, source, in_flight):
        free_at = 0.0
        with contextlib.suppress(OSError):
            while piece := source.recv(PIECE_BYTES):
                free_at = max(free_at, time.monotonic()) + len(piece) / self.rate
                in_flight.put((free_at + self.round_trip / 2, piece))
        in_flight.put((time.monotonic() + self.round_trip / 2, b""))

    @staticmethod
    def arrive(sink, in_flight):
        with contextlib.suppress(OSError):
            while True:
                due, piece = in_flight.get()
                if (wait := due - time.monotonic()) > 0:
                    time.sleep(wait)
                if not piece:
                    return sink.shutdown(socket.SHUT_WR)
                sink.sendall(piece)


def measure(cluster, name, repeats):
    """The stats of a job, with the median of its times."""
    stats, runs = cluster.folder / "stats.json", []
    for _ in range(repeats + 1):  # the first loads the weights
        cluster.castor("run", name, cluster.folder / f"{name}.npy", "--stats", stats)
        runs.append(json.loads(stats.read_text()))
    return {**runs[0], "seconds": statistics.median(run["seconds"] for run in runs[1:])}


def predict(stats, relay):
    """A round is one crossing. The dealer streams meanwhile, on a link to each party."""
    rounds = stats["rounds"] * relay.round_trip / 2 + max(stats["party_bytes"]) / relay.rate
    return max(rounds, stats["dealer_bytes"] / len(stats["party_bytes"]) / relay.rate)


def print_row(cluster, relay, name, options):
    relay.round_trip, relay.rate = 0.0, float("inf")
    stats = measure(cluster, name, options.repeats)
    cells = [name, stats["rounds"], f"{max(stats['party_bytes']) / 1e6:.3g} MB"]
    cells += [f"{stats['dealer_bytes'] / 1e6:.3g} MB", f"{stats['seconds']:.3g} s"]
    for milliseconds in options.round_trips:
        relay.round_trip, relay.rate = milliseconds / 1000, options.gigabits * 1e9 / 8
        stats = measure(cluster, name, options.repeats)
        cells.append(f"{stats['seconds']:.3g} s ({predict(stats, relay):.3g} s)")
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", metavar="NAME MODEL INPUT")
    parser.add_argument("--round-trips", type=float, nargs="+", default=[1, 40], metavar="MS")
    parser.add_argument("--gigabits", type=float, default=1)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    if len(options.cases) % 3:
        parser.error("each case is a name, a model and an input")
    relay = Relay()
    headings = ["Model", "Rounds", "From each party", "From the dealer", "No delay or limit"]
    headings += [f"{ms:g} ms (predicted)" for ms in options.round_trips]
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        for role in cluster.roles:
            (hidden,) = free_ports(1)
            relay.forward(cluster.ports[role], hidden)
            cluster.launch(role, "--listen", f"127.0.0.1:{hidden}")
        wait_until(cluster.is_well)
        print("|", " | ".join(headings), "|\n|" + " --- |" * len(headings))
        for name, model, data in zip(*[iter(options.cases)] * 3, strict=True):
            np.save(cluster.folder / f"{name}.npy", np.load(data)[:1])
            cluster.castor("model", "put", name, model)
            print_row(cluster, relay, name, options)


if __name__ == "__main__":
    main()
