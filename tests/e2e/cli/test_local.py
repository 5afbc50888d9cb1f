"""A local run: its processes, its costs, and that it leaves nothing behind."""

import contextlib
import itertools
import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import assert_close, castor, infer, save_mlp, wait_until
from jobs import ROWS, background, endless_operands, finish


def process_file(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def state_and_parent(pid):
    return process_file(pid, "stat").rpartition(")")[2].split()[:2]


def daemons_of(client):
    """By name, as in "party 1"."""
    found = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        if state_and_parent(pid)[1:] != [str(client.pid)]:
            continue
        words = process_file(pid, "cmdline").split("\0")
        if "--local" in words:
            found[" ".join([words[1], *words[3:]]).strip()] = int(pid)
    return found


def is_alive(pid):
    return state_and_parent(pid)[:1] not in ([], ["Z"])


def is_busy(pid):
    """Whether its threads have slept as often as only a job's rounds make them."""
    sleeps = 0
    for task in Path(f"/proc/{pid}/task").iterdir():
        for line in process_file(pid, f"task/{task.name}/status").splitlines():
            if line.startswith("voluntary_ctxt_switches"):
                sleeps += int(line.split()[1])
    return sleeps > 1000


@contextlib.contextmanager
def endless_run():
    """Yields the client and its daemons in mid-job, and then checks that nothing is left."""
    save_mlp("model.onnx")
    arguments = ["run", "model.onnx", *endless_operands(), "--no-check"]
    environment = os.environ | dict.fromkeys(["TMPDIR", "HOME"], os.getcwd())
    with background(*arguments, env=environment, start_new_session=True) as client:
        wait_until(lambda: len(daemons_of(client)) == 3)
        daemons = daemons_of(client)
        wait_until(lambda: is_busy(daemons["party 1"]))
        yield client, daemons
        wait_until(lambda: not any(map(is_alive, daemons.values())), 10)
    assert sorted(os.listdir()) == ["many.npy", "model.onnx"]


@pytest.mark.parametrize("name", ["party 0", "party 1", "dealer"])
def test_a_daemon_that_dies_is_named(name):
    with endless_run() as (client, daemons):
        os.kill(daemons[name], signal.SIGKILL)
        status, said = finish(client, 5)
        assert status == 1
        assert [each for each in daemons if each in said] == [name]


def test_the_daemons_die_with_a_client_that_is_killed():
    with endless_run() as (client, _):
        client.kill()


def test_ctrl_c_on_a_terminal_blames_no_daemon():
    with endless_run() as (client, _):
        os.killpg(client.pid, signal.SIGINT)
        status, said = finish(client, 10)
        assert status == -signal.SIGINT and "party" not in said and "dealer" not in said


@pytest.mark.parametrize("parties", [2, 3, 8])
def test_stats(parties):
    function = save_mlp("model.onnx")
    outputs, stats = infer("model.onnx", {"x": ROWS}, "--parties", parties, "--device", "cpu")
    assert_close(outputs["y"], function(ROWS))
    assert stats["devices"] == ["cpu"] * parties
    assert len(stats["party_bytes"]) == parties and min(stats["party_bytes"]) > ROWS.size * 8
    for key in "seconds", "setup_seconds", "rounds", "dealer_bytes", "peak_device_bytes":
        assert stats[key] > 0


def test_slices_add_up_their_costs_and_take_the_memory_of_one():
    function = save_mlp("model.onnx")
    rows = np.random.default_rng(2).normal(0, 1, (10000, 4)).astype(np.float32)
    _, one = infer("model.onnx", {"x": rows[:1000]})
    outputs, ten = infer("model.onnx", {"x": rows}, "--slice-rows", 1000)
    assert_close(outputs["y"], function(rows))
    assert ten["peak_device_bytes"] == one["peak_device_bytes"]
    for key in "slices", "rounds", "dealer_bytes":
        assert ten[key] == 10 * one[key]


def test_the_profile_and_the_trace_cover_every_node_and_role():
    save_mlp("model.onnx")
    np.save("rows.npy", np.tile(ROWS, (400, 1)))
    table = castor("run", "model.onnx", "rows.npy", "-o", "out", "--profile", "--trace", "t").stderr
    for row in "hidden", "gate", "head", "party 0", "party 1", "dealer":
        (line,) = [each for each in table.splitlines() if each.startswith(row)]
        total, *phases = map(float, line.split()[-6:])
        assert total > 0 and sum(phases) == pytest.approx(total, abs=0.04)

    events = json.loads(Path("t").read_text())["traceEvents"]
    roles = {each["pid"]: each["args"]["name"] for each in events if each["ph"] == "M"}
    assert list(roles.values()) == ["party 0", "party 1", "dealer"]
    for pid, role in roles.items():
        spans = [each for each in events if each["ph"] == "X" and each["pid"] == pid]
        assert {span["args"]["node"] for span in spans} >= {"hidden", "gate", "head"}
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(spans))
        phases = ["compute", "prg", "encryption"] + ["waiting_for_peers"] * (role != "dealer")
        for phase in phases:
            assert sum(span["args"][phase] for span in spans) > 0, (role, phase)
