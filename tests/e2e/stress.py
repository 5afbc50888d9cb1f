"""Bursts of clients, and a user who floods and stalls. `make SANITIZE=1 stress` runs this."""

import argparse
import contextlib
import os
import re
import signal
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import Cluster, assert_close, infer, save_mlp, wait_until
from jobs import ROWS, add_user, background, finish, jobs_of, put, reload

USERS = 4
FLOOD = 12


def burst(parties, clients):
    """Each client reads its input from a pipe, so all ask for their jobs at the same moment."""
    with Cluster(f"burst{parties}", parties) as cluster, contextlib.ExitStack() as stack:
        users = [add_user(cluster, f"user{number}") for number in range(USERS)]
        cluster.start()
        expected = put(cluster, "m")
        pipes, started = [], []
        for number in range(clients):
            pipes.append(cluster.folder / f"rows{number}.npy")
            os.mkfifo(pipes[-1])
            flags = ["-o", cluster.folder / f"out{number}", *users[number % USERS]]
            started.append(stack.enter_context(background("run", "m", pipes[-1], *flags)))
        writers = [open_when_read(*each) for each in zip(pipes, started, strict=True)]
        for writer in writers:
            os.write(writer, Path("rows.npy").read_bytes())
            os.close(writer)
        served = 0
        for number, client in enumerate(started):
            code, complaint = finish(client, seconds=900)
            assert code == 0 or (code == 1 and "queue is full" in complaint), complaint
            if code == 0:
                assert_close(np.load(cluster.folder / f"out{number}/y.npy"), expected)
                served += 1
        assert served > 0
    print(f"{parties} parties, {clients} clients: {served} right, the rest told of a full queue")


def open_when_read(pipe, client):
    opened = []

    def is_open():
        assert client.poll() is None, finish(client)
        with contextlib.suppress(OSError):
            opened.append(os.open(pipe, os.O_WRONLY | os.O_NONBLOCK))
        return opened

    wait_until(is_open, seconds=300)
    return opened[0]


def one_row_seconds(cluster):
    stats = infer("m", {"x": ROWS[:1]}, *cluster.flags)[1]
    return stats["setup_seconds"] + stats["seconds"]


def flood():
    """The flooder's first jobs stall, one for each place, and its others compute."""
    with Cluster("flood") as cluster, contextlib.ExitStack() as stack:
        without_greedy = cluster.file.read_text()
        greedy = add_user(cluster, "greedy")
        cluster.start()
        put(cluster, "m")
        save_mlp("wide.onnx", (4, 256, 3))
        cluster.castor("model", "put", "wide", "wide.onnx")
        np.save("many.npy", np.ones((1000000, 4), np.int8))
        run = ["run", "wide", "many.npy", "--slice-rows", 250, "-o", "never", *greedy]
        alone = max(one_row_seconds(cluster) for _ in range(5))

        def computing():
            return sum(job["state"] == "running" for job in jobs_of(greedy))

        stalled = [stack.enter_context(background(*run)) for _ in range(4)]
        wait_until(lambda: computing() == 4, seconds=300)
        for client in stalled:
            client.send_signal(signal.SIGSTOP)
        others = [stack.enter_context(background(*run)) for _ in range(FLOOD - 4)]
        times = [one_row_seconds(cluster) for _ in range(10)]
        wait_until(lambda: len(jobs_of(greedy)) >= len(others), seconds=300)
        times += [one_row_seconds(cluster) for _ in range(10)]

        began = time.monotonic()
        reload(cluster, without_greedy)
        ended = [finish(client) for client in others]
        revoked = time.monotonic() - began
        assert all(code == 1 and "revoked" in said for code, said in ended), ended
        wait_until(lambda: cluster.log("party0").count("model=wide user=greedy") == FLOOD)
        lines = re.findall(r"user=greedy .* rows=(\d+) \S+ ran=([\d.]+)s", cluster.log("party0"))
        slices = [float(ran) * 250 / int(rows) for rows, ran in lines if int(rows) > 2500]
    print(f"one row: {alone:.3f} s alone, and at most {max(times):.3f} s beside {FLOOD} large jobs")
    print(f"a slice of theirs: {min(slices):.3f} s; they ended {revoked:.2f} s after a revocation")
    assert max(times) < min(slices) + 1 and revoked < 5


def main():
    parts = {"clients": lambda: burst(2, 200), "parties": lambda: burst(8, 100), "flood": flood}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in [only] if only else parts:
            parts[name]()


if __name__ == "__main__":
    main()
