"""Many jobs on one cluster: the queue, memory, cancelling, draining and the log."""

import contextlib
import json
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from harness import Cluster, assert_close, castor, infer, save_mlp, wait_until
from jobs import ROWS, assert_runs, await_load, background, endless_job, finish, put, status


@pytest.fixture
def narrow(tmp_path):
    """A cluster that runs one job at a time, and lets one more wait."""
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.launch("party0", "--jobs", 1, "--queue", 1)
        cluster.start()
        yield cluster


def short_job(cluster, name):
    return background("run", name, "rows.npy", "-o", "out", *cluster.flags)


def test_concurrent_clients_get_their_own_answers(tmp_path):
    """Each daemon has another limit, which would deadlock queues that were not in one order."""
    with Cluster(tmp_path / "cluster", parties=3) as cluster:
        for role, jobs in zip(cluster.roles, (4, 2, 1, 3), strict=True):
            cluster.launch(role, "--jobs", jobs)
        cluster.start()
        functions = [save_mlp(f"{seed}.onnx", seed=seed) for seed in range(2)]
        for seed in range(2):
            cluster.castor("model", "put", f"m{seed}", f"{seed}.onnx")

        def run(number):
            rows = ROWS[: 1 + number % 5] + number
            outputs, _ = infer(f"m{number % 2}", {"x": rows}, *cluster.flags)
            assert_close(outputs["y"], functions[number % 2](rows))

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(run, range(16)))


def test_a_full_queue_refuses_and_a_queued_job_keeps_its_model(narrow):
    old = put(narrow, "m")
    with endless_job(narrow, "m") as blocker, short_job(narrow, "m") as waiting:
        await_load(narrow, running=1, queued=1)
        assert (
            "party 0: its queue is full" in narrow.castor("run", "m", "rows.npy", status=1).stderr
        )
        new = put(narrow, "m", seed=1)
        blocker.kill()
        assert finish(waiting)[0] == 0
    assert_close(np.load("out/y.npy"), old)
    assert_runs(narrow.flags, "m", new)
    wait_until(lambda: not list(narrow.folder.glob("*/*.pending")))


def test_ctrl_c_cancels_everywhere_whether_queued_or_running(narrow):
    expected = put(narrow, "m")
    with endless_job(narrow, "m") as running, short_job(narrow, "m") as waiting:
        await_load(narrow, running=1, queued=1)
        for client, left in (waiting, 1), (running, 0):
            client.send_signal(signal.SIGINT)
            assert finish(client)[0] == -signal.SIGINT
            await_load(narrow, running=left)
    for role in narrow.roles:
        assert len(re.findall(r"job .* cancelled\n", narrow.log(role))) == 2
    assert not Path("never").exists() and not Path("out").exists()
    assert_runs(narrow.flags, "m", expected)


def test_sigterm_refuses_new_work_and_finishes_the_rest(narrow):
    expected = put(narrow, "m")
    with endless_job(narrow, "m") as blocker, short_job(narrow, "m") as waiting:
        await_load(narrow, running=1, queued=1)
        for daemon in narrow.daemons.values():
            daemon.terminate()
        wait_until(lambda: all("draining" in narrow.log(role) for role in narrow.roles))
        assert all("shutting down" in each["problem"] for each in status(narrow, 1))
        assert "shutting down" in narrow.castor("run", "m", "rows.npy", status=1).stderr
        assert "shutting down" in narrow.castor("model", "rm", "m", status=1).stderr
        blocker.kill()
        assert finish(waiting)[0] == 0
    assert_close(np.load("out/y.npy"), expected)
    assert [narrow.daemons.pop(role).wait(60) for role in narrow.roles] == [0, 0, 0]


@pytest.mark.parametrize(("role", "name"), [("party1", "party 1"), ("dealer", "dealer")])
def test_the_daemon_with_too_little_memory_is_named(tmp_path, role, name):
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.launch(role, "--memory", "8M")
        cluster.start()
        expected = put(cluster, "small")
        save_mlp("large.onnx", (4, 200000, 3))
        cluster.castor("model", "put", "large", "large.onnx")
        said = cluster.castor("run", "large", "rows.npy", status=1).stderr
        assert re.search(f"{name}: the work needs .* the budget is 8.0 MB", said)
        assert_runs(cluster.flags, "small", expected)


def test_slices_leave_room_for_a_model_that_takes_most_of_the_budget(tmp_path):
    function = save_mlp("wide.onnx", (600, 1000, 3))
    x = np.random.default_rng(0).normal(size=(150, 600)).astype(np.float32)
    one_row = json.loads(castor("inspect", "wide.onnx", "--json").stdout)["cost"]
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.launch("party1", "--jobs", 1, "--memory", int(1.3 * one_row["peak_device_bytes"]))
        cluster.start()
        cluster.castor("model", "put", "wide", "wide.onnx")
        assert_close(infer("wide", {"x": x}, *cluster.flags)[0]["y"], function(x))


def test_each_job_is_one_line_of_the_log_with_nothing_secret(cluster):
    put(cluster, "m")
    _, stats = infer("m", {"x": np.full((1, 4), 1234.5)}, *cluster.flags)
    np.save("huge.npy", np.full((1, 4), 98765432.0))
    cluster.castor("run", "m", "huge.npy", status=2)
    cluster.castor("run", "absent", "rows.npy", status=2)
    await_load(cluster, running=0)
    upload = json.loads(cluster.castor("model", "list", "--json").stdout)["models"][0]["upload"]
    for role in cluster.roles:
        listening, stored, *lines = cluster.log(role).splitlines()
        assert "is listening" in listening and stored.endswith("put model=m user=admin ok")
        user, rows = (
            (r"admin address=127.0.0.1:\d+", 1) if role != "dealer" else ("- address=-", "-")
        )
        costs = r"waited=\S+ ran=\S+ rounds=\d+ sent=\d+"
        expected = [
            f"job {stats['job']} model=m user={user} upload={upload} rows={rows} {costs} ok"
        ]
        if role != "dealer":
            refused = "refused: the client's inputs do not suit the model"
            expected.append(rf"job \w+ model=m user={user} upload=\S+ rows=0 {costs} {refused}")
        if role == "party0":
            expected.append("describe model=absent user=admin failed: there is no model .*")
        assert len(lines) == len(expected)
        for pattern in expected:
            assert any(re.fullmatch(rf"\S+ {pattern}", line) for line in lines), lines


def test_daemons_dump_no_core(cluster):
    for daemon in cluster.daemons.values():
        limits = Path(f"/proc/{daemon.pid}/limits").read_text()
        assert re.search(r"Max core file size +0 +0 ", limits)


def test_kept_connections_serve_many_clients_through_reloads(cluster):
    """`castor bench` repeats a job over the same connections, and checks each answer."""
    arguments = ["bench", "relu:10", "mul:10", "--repeats", 8, *cluster.flags]
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(background(*arguments)) for _ in range(3)]
        for role in cluster.roles:
            ended = cluster.log(role).count(" ok\n")
            wait_until(
                lambda role=role, ended=ended: (
                    cluster.log(role).count(" ok\n") > ended + 2
                    or all(client.poll() is not None for client in clients)
                )
            )
            cluster.daemons[role].send_signal(signal.SIGHUP)
        assert [finish(client) for client in clients] == [(0, "")] * len(clients)
    await_load(cluster, running=0)
    ids = re.findall(r" job (\w{12}) .* ok\n", cluster.log("dealer"))
    assert len(set(ids)) == len(ids) >= 3 * 2 * 8
