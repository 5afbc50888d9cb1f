"""Stored models and jobs on a Cluster, for the tests of the daemons."""

import contextlib
import http.client
import json
import signal
import subprocess

import numpy as np
from harness import assert_close, castor, infer, save_mlp, spawn, wait_until

ROWS = np.random.default_rng(1).normal(0, 2, (5, 4)).astype(np.float32)


def put(cluster, name, *flags, seed=0):
    """Store a small network, and return what it makes of ROWS."""
    function = save_mlp("model.onnx", seed=seed)
    cluster.castor("model", "put", name, "model.onnx", *flags)
    np.save("rows.npy", ROWS)
    return function(ROWS)


def assert_runs(flags, name, expected):
    assert_close(infer(name, {"x": ROWS}, *flags)[0]["y"], expected)


def reload(cluster, text, logged="reloaded"):
    before = {role: cluster.log(role).count(logged) for role in cluster.daemons}
    cluster.file.write_text(text)
    for daemon in cluster.daemons.values():
        daemon.send_signal(signal.SIGHUP)
    wait_until(lambda: all(cluster.log(r).count(logged) > before[r] for r in cluster.daemons))


def add_user(cluster, name, roles="client"):
    key = castor("keygen", cluster.folder / f"{name}.key").stdout.strip()
    section = f"\n[user.{name}]\npublic_key = {key}\nroles = {roles}\n"
    reload(cluster, cluster.file.read_text() + section)
    return cluster.flags_of(name)


def denial(*arguments):
    done = castor(*arguments, status=1)
    return done.stderr + done.stdout


def jobs_of(flags):
    return json.loads(castor("jobs", "--json", *flags).stdout)["jobs"]


def fetch(port, path):
    """The status and the text of a daemon's page."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as link:
        link.request("GET", path)
        answer = link.getresponse()
        return answer.status, answer.read().decode()


def samples(metrics):
    lines = (line.rpartition(" ") for line in metrics.splitlines() if line[0] != "#")
    return {name: float(value) for name, _, value in lines}


def status(cluster, status=0):
    return json.loads(cluster.castor("status", "--json", status=status).stdout)["daemons"]


def problems(cluster):
    return {each["name"]: each["problem"] for each in status(cluster, 1) if not each["ok"]}


def await_load(cluster, running, queued=0):
    """Wait until every daemon has just these jobs."""

    def loads():
        daemons = status(cluster, None)
        return {(each.get("running_jobs"), each.get("queued_jobs")) for each in daemons}

    wait_until(lambda: loads() == {(running, queued)})


@contextlib.contextmanager
def background(*arguments, **options):
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with spawn(*arguments, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def endless_operands():
    """Those of a run that takes minutes, though each of its steps is quick."""
    np.save("many.npy", np.ones((1000000, 4), np.int8))
    return ["many.npy", "--slice-rows", 1, "-o", "never"]


@contextlib.contextmanager
def endless_job(cluster, name):
    with background("run", name, *endless_operands(), *cluster.flags) as client:
        await_load(cluster, running=1)
        yield client


def finish(process, seconds=60):
    """The exit status and the standard error."""
    complaints = process.communicate(timeout=seconds)[1]
    return process.returncode, complaints
