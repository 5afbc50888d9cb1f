"""Two replicas of every role, which share their keys and their stores."""

import json
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import (
    Cluster,
    assert_close,
    castor,
    infer,
    node,
    port,
    refusal,
    save_mlp,
    save_model,
    wait_until,
)
from jobs import ROWS, assert_runs, background, endless_operands, finish, problems, put, status

BATCH = np.random.default_rng(2).normal(0, 2, (23, 4)).astype(np.float32)


@pytest.fixture
def pair(tmp_path):
    with Cluster(tmp_path / "cluster", replicas=2) as cluster:
        cluster.start()
        yield cluster


def on(cluster, replica):
    return [*cluster.flags, "--replica", replica]


def replica_that_runs(cluster, expected):
    outputs, stats = infer("m", {"x": ROWS}, *cluster.flags)
    assert_close(outputs["y"], expected)
    return stats["replica"]


def await_jobs(cluster, *counts):
    """Wait until party 0 of each replica has so many."""

    def loads():
        leaders = [each for each in status(cluster, None) if each["name"] == "party 0"]
        return [each["running_jobs"] + each["queued_jobs"] for each in leaders]

    wait_until(lambda: loads() == list(counts))


def spread_run(cluster, name, batch):
    """A replica that is slow to answer is passed over, which a loaded machine may bring about."""
    for _ in range(5):
        outputs, stats = infer(name, {"x": batch}, *cluster.flags, "--slice-rows", 5)
        if len(stats["parts"]) > 1:
            break
    return outputs["y"], stats


def test_the_second_replica_follows_every_change_and_makes_none(pair):
    assert [(each["replica"], each["name"]) for each in status(pair)] == [
        (replica, name) for replica in (0, 1) for name in ("party 0", "party 1", "dealer")
    ]
    for seed in range(2):
        assert_runs(on(pair, 1), "m", put(pair, "m", seed=seed))
    half_made = pair.folder / "party0" / f"{'0' * 32}.part"
    undecided = half_made.with_suffix(".pending")
    half_made.touch()
    undecided.touch()
    pair.stop("party0@1")
    pair.start()
    assert half_made.exists() and undecided.exists()

    assert_runs(on(pair, 1), "m", put(pair, "m", seed=2))
    held = status(pair)[3]["memory_bytes"]
    pair.castor("model", "rm", "m")
    assert "no model named m" in refusal("run", "m", "rows.npy", *on(pair, 1))
    wait_until(lambda: status(pair)[3]["memory_bytes"] < held)
    assert "there is no replica 2" in refusal("run", "m", "rows.npy", *on(pair, 2))


def test_a_job_goes_to_the_less_busy_replica(pair):
    expected = put(pair, "m")
    for busy in range(2):
        with background("run", "m", *endless_operands(), *on(pair, busy)):
            await_jobs(pair, 1 - busy, busy)
            wait_until(lambda idle=1 - busy: replica_that_runs(pair, expected) == idle)


def test_a_killed_daemon_fails_only_the_jobs_in_flight_there(pair):
    expected = put(pair, "m")
    flags = [*endless_operands(), "--quiet"]
    with (
        background("run", "m", *flags, *on(pair, 0)) as doomed,
        background("run", "m", *flags, *on(pair, 1)) as spared,
    ):
        await_jobs(pair, 1, 1)
        pair.stop("party1", signal.SIGKILL)
        code, complaint = finish(doomed)
        assert code == 1 and "party 1" in complaint
        assert [replica_that_runs(pair, expected) for _ in range(3)] == [1, 1, 1]
        assert spared.poll() is None
    assert problems(pair)["party 1"].startswith("replica 0: party 1 at ")

    save_mlp("other.onnx", seed=1)
    assert "party 1" in pair.castor("model", "put", "m", "other.onnx", status=1).stderr
    assert_runs(pair.flags, "m", expected)
    pair.stop("dealer@1", signal.SIGKILL)
    complaint = pair.castor("run", "m", "rows.npy", status=1).stderr
    assert re.search("replica 0: .*party 1", complaint)
    assert re.search("replica 1: .*dealer", complaint)
    pair.restart("party1")
    expected = put(pair, "m", seed=1)
    pair.start()
    assert_runs(on(pair, 1), "m", expected)


def test_a_frozen_replica_is_passed_over(pair):
    expected = put(pair, "m")
    pair.daemons["dealer"].send_signal(signal.SIGSTOP)
    assert replica_that_runs(pair, expected) == 1
    assert "job " not in pair.log("party0")


def test_roles_of_different_replicas_do_not_mesh(pair):
    put(pair, "m")
    ours, theirs = (f"127.0.0.1:{pair.ports[role]}" for role in ("dealer", "dealer@1"))
    right = pair.file.read_text()
    assert right.startswith("version = 2\n")
    pair.stop("party0")
    pair.file.write_text(right.replace(f"{ours}, {theirs}", f"{theirs}, {ours}"))
    pair.restart("party0")
    pair.file.write_text(right)
    complaint = castor("run", "m", "rows.npy", *on(pair, 0), status=1).stderr
    assert "dealer: it is of replica 1, but the caller has its address for replica 0" in complaint
    assert list(problems(pair)) == ["party 0"]


def test_a_large_batch_is_spread_and_its_costs_add_up(pair):
    function = save_mlp("m.onnx")
    pair.castor("model", "put", "m", "m.onnx")
    outputs, stats = spread_run(pair, "m", BATCH)
    assert_close(outputs, function(BATCH))
    assert sorted(part["replica"] for part in stats["parts"]) == [0, 1]
    alone = infer("m", {"x": BATCH}, *on(pair, 0), "--slice-rows", 5)[1]
    assert len(alone["parts"]) == 1
    for key in ["slices", "rounds", "party_bytes", "dealer_bytes"]:
        assert stats[key] == alone[key], key

    ends = [port("x", ["n", 4])], [port("y", ["n", 4])]
    across = [node("ReduceMean", ["x"], ["mean"], axes=[0]), node("Sub", ["x", "mean"], ["y"])]
    pair.castor("model", "put", "centre", save_model("centre.onnx", across, *ends))
    outputs, stats = infer("centre", {"x": BATCH}, *pair.flags, "--slice-rows", 5)
    assert_close(outputs["y"], BATCH - BATCH.mean(0))
    assert len(stats["parts"]) == 1


def test_an_alarm_in_one_part_is_hidden_from_the_other(pair):
    ends = [port("x", ["n", 1])], [port("y", ["n", 1])]
    fourth = [node("Mul", ["x", "x"], ["square"]), node("Mul", ["square", "square"], ["y"])]
    pair.castor("model", "put", "m", save_model("m.onnx", fourth, *ends))
    for place in (0, -1):
        batch = np.ones((200, 1), np.float32)
        batch[place] = 3000
        np.save("x.npy", batch)
        assert "a value in the model" in refusal(
            "run", "m", "x.npy", "--slice-rows", 5, "--strict", *pair.flags
        )
    await_jobs(pair, 0, 0)
    lines = [line for role in pair.roles for line in pair.log(role).splitlines() if " job " in line]
    assert lines and all(line.endswith(" ok") for line in lines)


def test_a_spread_batch_fails_whole_with_any_part(pair):
    put(pair, "m")
    with background("run", "m", *endless_operands(), *pair.flags) as client:
        await_jobs(pair, 1, 1)
        wait_until(lambda: all(each["memory_bytes"] for each in status(pair)))
        client.send_signal(signal.SIGINT)
        assert finish(client)[0] == -signal.SIGINT
    await_jobs(pair, 0, 0)
    assert not Path("never").exists()


def test_no_run_mixes_two_uploads(pair):
    functions = [save_mlp(f"{seed}.onnx", seed=seed) for seed in range(2)]
    pair.castor("model", "put", "m", "0.onnx")
    stop = threading.Event()

    def replace():
        while not stop.is_set():
            for seed in range(2):
                pair.castor("model", "put", "m", f"{seed}.onnx")

    with ThreadPoolExecutor() as pool:
        owner = pool.submit(replace)
        try:
            for _ in range(6):
                got = spread_run(pair, "m", BATCH)[0]
                assert min(np.abs(got - each(BATCH)).max() for each in functions) < 0.01
                assert json.loads(pair.castor("status", "--json").stdout)["ok"]
        finally:
            stop.set()
        owner.result()
