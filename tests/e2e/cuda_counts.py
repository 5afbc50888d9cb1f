"""What a job asks of a GPU, as the CUDA test double counts it.

    CASTOR=build/castor-double python3 tests/e2e/cuda_counts.py MODEL.onnx INPUT...

prints the counts of two parties and a dealer, on a double of an H100's size. With `-o DIR` among
the inputs, it also writes the job's outputs. The counts do not depend on any value, so
CUDA_DOUBLE_FAULT=idle gives the same ones much sooner, with no right output.
"""

import json
import os
import struct
import sys
import tempfile
from pathlib import Path

from harness import Cluster, wait_until

# As in double_counts, of tests/cuda_double/double.h.
FIELDS = (
    "kernels",
    "blas_calls",
    "memsets",
    "copies",
    "bytes_to_device",
    "bytes_to_host",
    "waits",
    "allocations",
    "pinned_allocations",
    "held_bytes",
    "unwiped_frees",
)
JOB_SECONDS = 3600


def read_counts(pid):
    """The counts of a process that was started with CUDA_DOUBLE_COUNTS set."""
    data = Path(os.environ["CUDA_DOUBLE_COUNTS"], str(pid)).read_bytes()
    return dict(zip(FIELDS, struct.unpack(f"{len(FIELDS)}Q", data), strict=True))


def final_counts(cluster):
    """Each daemon's counts, once it has cleared up: the client has its answer before that."""

    def idle():
        daemons = json.loads(cluster.castor("status", "--json").stdout)["daemons"]
        return not any(each["running_jobs"] for each in daemons)

    wait_until(idle, JOB_SECONDS)
    return {role: read_counts(daemon.pid) for role, daemon in cluster.daemons.items()}


def run_job(cluster, inputs):
    """An idle double's values raise the range alarm, which the client reads after the job."""
    done = cluster.castor("run", "counted", *inputs, status=None, timeout=JOB_SECONDS)
    idle = os.environ.get("CUDA_DOUBLE_FAULT") == "idle"
    assert done.returncode == 0 or (idle and "left its range" in done.stderr), done.stderr


def count_job(cluster, model, *inputs):
    """Each daemon's counts for a model's second job, which finds the weights on the device."""
    cluster.castor("model", "put", "counted", model, timeout=JOB_SECONDS)
    run_job(cluster, inputs)
    before = final_counts(cluster)
    run_job(cluster, inputs)
    return {
        role: {field: after[field] - before[role][field] for field in FIELDS}
        for role, after in final_counts(cluster).items()
    }


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(CUDA_DOUBLE_COUNTS=folder, CUDA_DOUBLE_SIZE="h100")
        with Cluster(Path(folder, "cluster")) as cluster:
            cluster.start("--device", "cuda")
            counts = count_job(cluster, *sys.argv[1:])
    print(f"{'':20}" + "".join(f"{role:>15}" for role in counts))
    for field in FIELDS:
        print(f"{field:20}" + "".join(f"{each[field]:15,}" for each in counts.values()))


if __name__ == "__main__":
    main()
