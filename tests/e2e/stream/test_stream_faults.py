"""Streams beside other jobs, quotas, cancellation and roles that die."""

import contextlib
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from decoder_model import assert_greedy, prompt_of, save_decoder
from harness import Cluster, castor, spawn
from jobs import add_user, assert_runs, await_load, jobs_of, put, status

PROMPT = prompt_of(1, 4)


@contextlib.contextmanager
def paused_generation(flags):
    """Its client has printed a token, and has been stopped. It has many more to draw."""
    np.save("prompt.npy", PROMPT)
    arguments = ["generate", "lm", "prompt.npy", "--max-tokens", 150, "-o", "never", *flags]
    with spawn(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as client:
        try:
            client.first_line = client.stdout.readline()
            client.send_signal(signal.SIGSTOP)
            yield client
        finally:
            client.kill()


def failure_of(client):
    """Its message, once the tokens that it printed are found to be right."""
    client.send_signal(signal.SIGCONT)
    printed = client.first_line + client.stdout.read()
    assert client.wait(60) == 1 and not Path("never").exists()
    assert_greedy(PROMPT, np.array([printed.split()], int))
    return client.stderr.read()


def memory(cluster):
    return [each["memory_bytes"] for each in status(cluster)]


@pytest.mark.parametrize("role", ["party1", "dealer"])
def test_the_tokens_stand_when_a_daemon_dies(cluster, role):
    cluster.castor("model", "put", "lm", save_decoder("lm.onnx"))
    with paused_generation(cluster.flags) as client:
        cluster.stop(role, signal.SIGKILL)
        assert role.replace("1", " 1") in failure_of(client)
    cluster.start()
    await_load(cluster, running=0)


def test_a_waiting_stream_holds_memory_but_no_place_until_it_is_ended():
    with Cluster("cluster") as cluster:
        cluster.start("--jobs", 1)
        ann = add_user(cluster, "ann")
        cluster.castor("model", "put", "lm", save_decoder("lm.onnx"))
        expected = put(cluster, "m")
        with paused_generation(ann) as client:
            assert_runs(cluster.flags, "m", expected)
            await_load(cluster, running=1)
            held = memory(cluster)
            castor("cancel", jobs_of(ann)[0]["id"], *ann)
            assert "cancelled" in failure_of(client)
        with paused_generation(ann):
            pass
        await_load(cluster, running=0)
        assert all(np.less(memory(cluster), held))


def test_each_step_counts_a_row_for_each_prompt(cluster):
    cluster.castor("model", "put", "lm", save_decoder("lm.onnx"), "--quota", 7)
    ann = add_user(cluster, "ann")
    np.save("prompts.npy", prompt_of(2, 4))
    done = castor("generate", "lm", "prompts.npy", "--max-tokens=9", *ann, status=1)
    assert "quota" in done.stderr and len(done.stdout.splitlines()) == 3
