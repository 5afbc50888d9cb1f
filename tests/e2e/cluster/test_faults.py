"""Hosts that die, freeze or lose their network, in the middle of uploads and jobs."""

import contextlib
import json
import random
import re
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from harness import MARGIN, assert_close, save_mlp, wait_until
from hosts import HOSTS, HostedCluster

SIZES = (64, 1024, 4)
INPUT = np.random.default_rng(0).normal(size=(12, SIZES[0])).astype(np.float32)
JOB = ["run", "model", "x.npy", "-o", "out", "--slice-rows", 4]
KILLS = 3


@pytest.fixture
def hosted(tmp_path):
    np.save("x.npy", INPUT)
    with HostedCluster(tmp_path / "cluster") as cluster:
        cluster.start()
        yield cluster


def spoken(host):
    return host.replace("party", "party ")


def take_output():
    output = np.load("out/y.npy")
    shutil.rmtree("out")
    return output


def run_job(cluster):
    cluster.castor(*JOB)
    return take_output()


def is_idle(cluster):
    status = json.loads(cluster.castor("status", "--json", status=None).stdout)
    return status["ok"] and not any(d["running_jobs"] + d["queued_jobs"] for d in status["daemons"])


def begin_talking(cluster, arguments, enough=1000):
    """Start a command, and return once it has called the daemons."""
    host = cluster.hosts["client"]
    before = host.sent_bytes()
    command = cluster.begin(*arguments)
    while host.sent_bytes() < before + enough and command.poll() is None:
        time.sleep(0.0002)
    return command


def moments(cluster, arguments, seed):
    """Run a command in peace, and draw times within such a run: one from each part of it."""
    command = begin_talking(cluster, arguments)
    began = time.monotonic()
    _, errors = command.communicate(timeout=120)
    assert command.returncode == 0, errors
    part = (time.monotonic() - began) / KILLS
    draw = random.Random(seed)
    return [part * (number + draw.random()) for number in range(KILLS)]


def kill_during(cluster, arguments, victim, moment):
    """Returns whether the command succeeded all the same. The victim is back afterwards."""
    command = begin_talking(cluster, arguments)
    time.sleep(moment)
    if victim == "client":
        command.kill()
    else:
        cluster.stop(victim, signal.SIGKILL)
    _, errors = command.communicate(timeout=5)
    if command.returncode and victim != "client":
        assert command.returncode == 1, errors
        assert re.search(f"{spoken(victim)} (has gone|at .* is unreachable)", errors), errors
    cluster.start()
    wait_until(lambda: is_idle(cluster), 5)
    return command.returncode == 0


@pytest.mark.parametrize("victim", HOSTS)
def test_a_kill_during_a_job_is_blamed_on_the_victim_and_the_next_job_works(hosted, victim):
    expected = save_mlp("model.onnx", SIZES)(INPUT)
    hosted.castor("model", "put", "model", "model.onnx")
    points = moments(hosted, JOB, f"job {victim}")
    assert_close(take_output(), expected)
    survivals = 0
    for moment in [0, *points]:
        if kill_during(hosted, JOB, victim, moment):
            survivals += 1
            assert_close(take_output(), expected)
        elif Path("out/y.npy").exists():
            assert victim == "client", "a failed run wrote its output"
            assert_close(take_output(), expected)
    assert survivals <= KILLS, "no kill came in time"
    assert_close(run_job(hosted), expected)


@pytest.mark.parametrize("victim", HOSTS)
def test_a_kill_during_an_upload_leaves_the_old_model_or_the_new(hosted, victim):
    put = ["model", "put", "model", "model.onnx"]
    stored = save_mlp("model.onnx", SIZES)(INPUT)
    for seed, moment in enumerate(moments(hosted, put, f"upload {victim}"), start=1):
        offered = save_mlp("model.onnx", SIZES, seed)(INPUT)
        succeeded = kill_during(hosted, put, victim, moment)
        output = run_job(hosted)
        if succeeded or np.allclose(output, offered, atol=10 * MARGIN):
            stored = offered
        assert_close(output, stored)
    latest = save_mlp("model.onnx", SIZES, KILLS + 1)(INPUT)
    hosted.castor(*put)
    assert_close(run_job(hosted), latest)


def freeze(cluster, role):
    cluster.daemons[role].send_signal(signal.SIGSTOP)


# Each with what the client must then say.
SILENCES = [
    (lambda cluster: freeze(cluster, "dealer"), "dealer is frozen or cut off"),
    (lambda cluster: cluster.cut_off("party1"), "party 1 is frozen or cut off"),
    (lambda cluster: cluster.separate("party0", "party1"), "party [01] is frozen or cut off"),
    (lambda cluster: cluster.cut_off("client"), "client is cut off"),
]


def test_a_frozen_or_cut_off_host_fails_the_job_within_30_s(tmp_path):
    """Each fault has a cluster of its own, so that their waits overlap."""
    expected = save_mlp("model.onnx", SIZES)(INPUT)
    np.save("x.npy", INPUT)
    np.save("long.npy", np.tile(INPUT, (2000, 1)))
    with contextlib.ExitStack() as stack:
        cases = []
        for number, (fault, words) in enumerate(SILENCES):
            cluster = stack.enter_context(HostedCluster(tmp_path / str(number)))
            cluster.start()
            cluster.castor("model", "put", "model", "model.onnx")
            job = begin_talking(cluster, ["run", "model", "long.npy", "--slice-rows", 1], 20000)
            fault(cluster)
            cases.append((cluster, job, words, time.monotonic() + 30))
        for _, job, words, deadline in cases:
            _, errors = job.communicate(timeout=deadline - time.monotonic())
            assert job.returncode == 1, errors
            assert re.search(words, errors), errors
        for cluster, *_ in cases:
            cluster.heal()
            cluster.daemons["dealer"].send_signal(signal.SIGCONT)
        for cluster, *_ in cases:
            wait_until(lambda cluster=cluster: is_idle(cluster))
            assert_close(run_job(cluster), expected)
