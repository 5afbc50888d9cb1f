"""Threads, signals, forks and the interpreter's end."""

import os
import pty
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import castor_mpc as castor
import numpy as np
import pytest
from harness import assert_close, node, port, save_mlp, save_model, wait_until

PRELUDE = """
import os, sys, threading, time
import castor_mpc as castor, numpy as np
def say(*words):
    print(*words, flush=True)
feed = {"x": np.ones((1, 4))}
"""
# Its job cannot end while a party is stopped, and waits for a line before it starts.
WAITING_JOB = """
session = castor.connect("cluster/cluster.ini", "cluster/admin.key").session("m")
session.run(None, feed)
say("ready"), input()
"""


@pytest.fixture(autouse=True)
def expected(_in_own_folder):
    return save_mlp("m.onnx")


@contextmanager
def script(text, **options):
    command = [
        "timeout",
        "--foreground",
        "60",
        sys.executable,
        "-B",
        "-c",
        PRELUDE + "say(os.getpid())\n" + text,
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1, **options
    ) as child:
        child.interpreter = int(child.stdout.readline())
        yield child


@contextmanager
def stopped(cluster):
    cluster.daemons["party1"].send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, cluster.daemons["party1"].pid, os.WSTOPPED | os.WNOWAIT)
        yield
    finally:
        cluster.daemons["party1"].send_signal(signal.SIGCONT)


def children_of(process):
    files = Path(f"/proc/{process}/task").glob("*/children")
    return {int(child) for file in files for child in file.read_text().split()}


def has_ended(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except OSError:
        return True


def test_threads_share_a_session_and_each_has_its_own_statistics(expected):
    def work(seed):
        rows = np.random.default_rng(seed).normal(size=(1 + seed % 5, 4))
        assert_close(session.run(None, {"x": rows})[0], expected(rows))
        return session.stats["slices"]

    with castor.LocalCluster() as cluster, ThreadPoolExecutor(6) as pool:
        cluster.put("m", "m.onnx")
        session = cluster.session("m", slice_rows=1)
        assert list(pool.map(work, range(30))) == [1 + seed % 5 for seed in range(30)]


def test_python_goes_on_during_a_job_and_closing_cancels_it(cluster):
    cluster.castor("model", "put", "m", "m.onnx")
    connected = castor.connect(cluster.file, cluster.folder / "admin.key")
    session = connected.session("m")
    with stopped(cluster), ThreadPoolExecutor(1) as pool:
        job = pool.submit(session.run, None, {"x": np.ones((1, 4))})
        wait_until(lambda: connected._clients._busy)
        threading.Event().wait(0.1)
        assert not job.done()
        connected.close()
        assert isinstance(job.exception(), castor.CancelledError)


def test_a_bar_shows_in_a_terminal_and_ctrl_c_ends_only_the_job(cluster):
    cluster.castor("model", "put", "m", "m.onnx")
    terminal, other_end = pty.openpty()
    text = f"""{WAITING_JOB}
try:
    session.run(None, feed)
except KeyboardInterrupt:
    while session._cluster._clients._busy:
        time.sleep(0.01)
    say("interrupted"), input()
say(session.run(None, feed)[0].shape)
"""
    with script(text, stderr=other_end) as child:
        os.close(other_end)
        assert child.stdout.readline() == "ready\n"
        with stopped(cluster):
            child.stdin.write("\n")
            assert b"castor: waiting for the cluster" in os.read(terminal, 1000)
            os.kill(child.interpreter, signal.SIGINT)
            assert child.stdout.readline() == "interrupted\n"
        assert child.communicate("\n")[0] == "(1, 3)\n"
    os.close(terminal)
    assert child.returncode == 0


def test_the_interpreter_can_end_while_a_thread_is_in_a_job(cluster):
    cluster.castor("model", "put", "m", "m.onnx")
    text = f"""{WAITING_JOB}
threading.Thread(target=session.run, args=(None, feed), daemon=True).start()
time.sleep(0.2)
"""
    with script(text, stderr=subprocess.DEVNULL) as child:
        assert child.stdout.readline() == "ready\n"
        with stopped(cluster):
            child.communicate("\n")
    assert child.returncode == 0


def test_a_stopped_party_holds_up_neither_ctrl_c_nor_the_end_while_streams_close(cluster):
    inputs = [port("before", [2]), port("x", [2])]
    nodes = [node("Add", ["x", "before"], ["after"]), node("Neg", ["after"], ["y"])]
    save_model("sum.onnx", nodes, inputs, [port("after", [2]), port("y", [2])])
    terminal, other_end = pty.openpty()
    text = """
admin = castor.connect("cluster/cluster.ini", "cluster/admin.key")
admin.put("sum", "sum.onnx", keep={"after": "before"})
streams = [admin.session("sum").stream() for _ in range(2)]
assert all(stream.step({"x": [1, 2]}) for stream in streams)
say("ready"), input()
sys.stderr = open(int(os.environ["TERMINAL"]), "w")
try:
    streams[0].close()
except KeyboardInterrupt:
    say("interrupted")
"""
    names = {**os.environ, "TERMINAL": str(other_end)}
    with script(text, env=names, pass_fds=[other_end]) as child:
        os.close(other_end)
        assert child.stdout.readline() == "ready\n"
        with stopped(cluster):
            child.stdin.write("\n")
            assert b"castor: waiting for the cluster" in os.read(terminal, 1000)
            os.kill(child.interpreter, signal.SIGINT)
            assert child.communicate()[0] == "interrupted\n"
    os.close(terminal)
    assert child.returncode == 0


def test_the_library_stays_loaded_for_its_threads_when_python_closes_it():
    text = """
castor._library.ffi.dlclose(castor._library.lib)
say("libcastor" in open("/proc/self/maps").read())
"""
    with script(text) as child:
        assert child.stdout.read() == "True\n"


def test_local_daemons_end_with_their_session():
    before = children_of(os.getpid())
    session = castor.InferenceSession("m.onnx")
    daemons = children_of(os.getpid()) - before
    assert len(daemons) == 3
    del session
    wait_until(lambda: all(map(has_ended, daemons)))


def test_local_daemons_end_with_a_killed_interpreter_whose_fork_lives_on():
    text = """
session = castor.InferenceSession("m.onnx")
fork = os.fork()
if fork:
    say(fork)
sys.stdin.read()
"""
    with script(text, stderr=subprocess.DEVNULL) as child:
        fork = int(child.stdout.readline())
        daemons = children_of(child.interpreter) - {fork}
        assert len(daemons) == 3
        os.kill(child.interpreter, signal.SIGKILL)
        wait_until(lambda: all(map(has_ended, daemons)))
        assert not has_ended(fork)


def test_a_fork_works_or_is_told_why_not_and_leaves_its_parent_alone():
    text = """
def in_a_fork(work):
    if os.fork() == 0:
        try:
            say(work()[0].shape)
        except castor.Error as error:
            say("fork" in str(error))
        sys.exit()
    assert os.wait()[1] == 0

in_a_fork(lambda: castor.InferenceSession("m.onnx").run(None, feed))
session = castor.InferenceSession("m.onnx")
in_a_fork(lambda: session.run(None, feed))
in_a_fork(lambda: castor.InferenceSession("m.onnx").run(None, feed))
say(session.run(None, feed)[0].shape)
"""
    with script(text) as child:
        assert child.stdout.read().splitlines() == ["(1, 3)", "True", "True", "(1, 3)"]
    assert child.returncode == 0


def test_a_process_with_a_key_leaves_no_core_dump():
    text = """
import resource
most = resource.getrlimit(resource.RLIMIT_CORE)[1]
resource.setrlimit(resource.RLIMIT_CORE, (most, most))
castor.LocalCluster()
say(resource.getrlimit(resource.RLIMIT_CORE)[0])
"""
    with script(text) as child:
        assert child.stdout.read() == "0\n"
