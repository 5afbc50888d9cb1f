"""Have many clients run jobs on one cluster, and check that its daemons do not grow.

`make soak` runs this. Between batches of jobs it waits for the daemons to fall idle, and prints
their memory, threads and descriptors. Some jobs are `castor run`, on new connections and under a
quota. The others are `castor bench`, which keeps its connections and also checks every answer.
"""

import argparse
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from harness import Cluster, assert_close, castor, free_ports, infer, save_mlp
from jobs import fetch, samples

BATCHES = 10
SIZES = {"small": (4, 8, 3), "wide": (64, 512, 10)}
# The allocator keeps a varying amount of freed memory.
MEMORY_SLACK = 1.15


def add_clients(cluster, count):
    with cluster.file.open("a") as file:
        for number in range(count):
            key = castor("keygen", cluster.folder / f"client{number}.key").stdout.strip()
            file.write(f"\n[user.client{number}]\npublic_key = {key}\nroles = owner, client\n")


def run_jobs(cluster, models, client, numbers, kept):
    flags = cluster.flags_of(f"client{client}")
    castor("bench", "relu:10", "--repeats", kept, *flags, timeout=1800)
    for number in numbers:
        random = np.random.default_rng(number)
        name = random.choice(list(models))
        x = random.normal(size=(random.integers(1, 33), SIZES[name][0])).astype(np.float32)
        outputs, _ = infer(name, {"x": x}, *flags)
        assert_close(outputs["y"], models[name](x))


def usage(daemon):
    """Resident MB, threads and descriptors."""
    folder = Path(f"/proc/{daemon.pid}")
    status = dict(line.split(":", 1) for line in (folder / "status").read_text().splitlines())
    resident = int(status["VmRSS"].split()[0]) * 1024 / 1e6
    return resident, int(status["Threads"]), len(list((folder / "fd").iterdir()))


def jobs_done(cluster):
    return int(samples(fetch(cluster.pages[0], "/metrics")[1])['castor_jobs_total{result="ok"}'])


def soak(cluster, clients, jobs, fresh):
    """Returns each daemon's usage after each batch."""
    models = {n: save_mlp(cluster.folder / f"{n}.onnx", sizes) for n, sizes in SIZES.items()}
    for name in models:
        cluster.castor("model", "put", name, cluster.folder / f"{name}.onnx", "--quota", 10**9)
    history = []
    kept = -(-(jobs - fresh) // (BATCHES * clients))
    print("   jobs", *(f"{role + ' MB':>12} threads files" for role in cluster.roles))
    for batch in np.array_split(np.arange(fresh), BATCHES):
        with ThreadPoolExecutor(clients) as pool:
            work = [
                pool.submit(run_jobs, cluster, models, client, batch[client::clients], kept)
                for client in range(clients)
            ]
            # Replaced while jobs use it.
            cluster.castor("model", "put", "wide", cluster.folder / "wide.onnx")
            for each in work:
                each.result()
        time.sleep(3)
        history.append([usage(cluster.daemons[role]) for role in cluster.roles])
        print(
            f"{jobs_done(cluster):7}",
            *("{:12.1f} {:7} {:5}".format(*u) for u in history[-1]),
            flush=True,
        )
    return np.array(history)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--jobs", type=int, default=100000)
    parser.add_argument("--fresh", type=int, default=2000, help="of them, on new connections")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        add_clients(cluster, options.clients)
        cluster.pages = free_ports(len(cluster.roles))
        for role, port in zip(cluster.roles, cluster.pages, strict=True):
            cluster.launch(role, "--metrics", f"127.0.0.1:{port}")
        cluster.start()
        history = soak(cluster, options.clients, options.jobs, options.fresh)
        done = jobs_done(cluster)
        assert done >= options.jobs
    allowed = history[: BATCHES // 3].max(axis=0) * [MEMORY_SLACK, 1, 1]
    if (history[-1] > allowed).any():
        sys.exit("A daemon has grown since the first batches.")
    print(f"All {done} jobs were right, and no daemon has grown.")


if __name__ == "__main__":
    main()
