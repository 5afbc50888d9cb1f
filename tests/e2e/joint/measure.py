"""Match and score two tables of each number of rows given, with 60% of their ids in common."""

import ctypes
import ctypes.util
import os
import resource
import sys
import tempfile
import time

from harness import assert_close
from users import by_id, customers, put_score, score, started_cluster

SODIUM = ctypes.CDLL(ctypes.util.find_library("sodium"))


def cpu_seconds_of(function, *arguments, calls=4000):
    began = time.process_time()
    for _ in range(calls):
        function(*arguments)
    return (time.process_time() - began) / calls


def group_seconds_per_row():
    """For one row of each table: nine powers, and three points from hashes."""
    point, power = ctypes.create_string_buffer(32), ctypes.create_string_buffer(32)
    hashing = cpu_seconds_of(SODIUM.crypto_core_ristretto255_from_hash, point, os.urandom(64))
    raising = cpu_seconds_of(SODIUM.crypto_scalarmult_ristretto255, power, os.urandom(32), point)
    return 9 * raising + 3 * hashing


def ended_children_seconds():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(cluster, count):
    ids, rows = customers(count, count, count * 3 // 5)
    before, rate = ended_children_seconds(), group_seconds_per_row()
    bank, telco = [user.end(seconds=None) for user in by_id(cluster, "risk")]
    used = ended_children_seconds() - before
    floor = count * (rate + group_seconds_per_row()) / 2
    assert bank.outputs["id"].tolist() == ids.tolist()
    assert_close(bank.outputs["score"], score(rows))
    assert not telco.outputs
    cores, stats = len(os.sched_getaffinity(0)), bank.stats
    print(
        f"{count} rows each: matched in {stats['match_seconds']:.1f} s, "
        f"where the group operations take {floor / cores:.1f} s on {cores} cores\n"
        f"  both providers' CPU time, for all that they do: {used:.1f} s, "
        f"{used / floor:.2f} times that of the group operations\n"
        f"  {stats['match_bytes'] / count:.0f} bytes for a row of each table\n"
        f"  scored in {stats['seconds']:.2f} s and {stats['slices']} slices",
        flush=True,
    )


if __name__ == "__main__":
    assert SODIUM.sodium_init() >= 0
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        with started_cluster("cluster") as running:
            put_score(running, "risk")
            for size in sys.argv[1:] or ["100000"]:
                measure(running, int(size))
