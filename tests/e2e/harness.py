"""Building ONNX models, running castor, and keeping a cluster on loopback."""

import ctypes
import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

ROOT = Path(__file__).resolve().parents[2]
CASTOR = str(Path(os.environ.get("CASTOR", ROOT / "build/castor")).resolve())
MARGIN = 0.002
PR_SET_PDEATHSIG = 1
RESERVED = []

node = helper.make_node


def port(name, shape, dtype=np.float32):
    """An input or output. A string in `shape` is a free size, and None leaves the rank open."""
    code = onnx.TensorProto.STRING
    if dtype is not str:
        code = numpy_helper.from_array(np.zeros(0, dtype)).data_type
    return helper.make_tensor_value_info(name, code, shape)


def tensor(name, value):
    """An initializer, from an array or from a TensorProto of a type that NumPy lacks."""
    if not isinstance(value, onnx.TensorProto):
        return numpy_helper.from_array(np.asarray(value), name)
    named = onnx.TensorProto(name=name)
    named.MergeFrom(value)
    return named


def save_model(path, nodes, inputs, outputs, weights=None, opset=17):
    """Write a model of `node`s, `port`s and a dict of weights, and return its path."""
    tensors = [tensor(name, value) for name, value in (weights or {}).items()]
    ml_opset = 5 if any(each.op_type == "TreeEnsemble" for each in nodes) else 3
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", ml_opset)]
    opsets.append(helper.make_opsetid("com.microsoft", 1))
    graph = helper.make_graph(nodes, "test", inputs, outputs, tensors)
    onnx.save(helper.make_model(graph, opset_imports=opsets), str(path))
    return Path(path)


def save_mlp(path, sizes=(4, 8, 3), seed=0):
    """Write a network from `x` to `y` with a free batch. Returns the same function in NumPy."""
    random = np.random.default_rng(seed)
    first = random.normal(0, sizes[0] ** -0.5, sizes[:2]).astype(np.float32)
    second = random.normal(0, sizes[1] ** -0.5, sizes[1:]).astype(np.float32)
    save_model(
        path,
        [
            node("MatMul", ["x", "first"], ["sums"], name="hidden"),
            node("Relu", ["sums"], ["active"], name="gate"),
            node("MatMul", ["active", "second"], ["y"], name="head"),
        ],
        [port("x", ["batch", sizes[0]])],
        [port("y", ["batch", sizes[2]])],
        {"first": first, "second": second},
    )
    return lambda x: np.maximum(np.asarray(x, np.float64) @ first, 0) @ second


def assert_close(got, expected):
    """The accuracy that castor promises."""
    expected = np.asarray(expected)
    assert np.shape(got) == expected.shape
    margin = MARGIN * max(1.0, np.abs(expected).max(initial=0))
    np.testing.assert_allclose(got, expected, rtol=0, atol=margin)


def castor(*arguments, status=0, timeout=120, **options):
    """Run castor to its end, and check its exit status unless that is None."""
    command = [CASTOR, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)
    assert status is None or done.returncode == status, f"{done.returncode}: {done.stderr}"
    return done


def refusal(*arguments, **options):
    """The one line with which castor exits 2."""
    lines = castor(*arguments, status=2, **options).stderr.splitlines()
    assert len(lines) == 1, lines
    return lines[0]


def spawn(*arguments, prefix=(), **options):
    """Start castor in the background. It is killed if the tests die."""
    prctl = ctypes.CDLL(None).prctl
    return subprocess.Popen(
        [*prefix, CASTOR, *map(str, arguments)],
        text=True,
        preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
        **options,
    )


def infer(model, inputs, *flags):
    """Run a model on a dict of arrays. Returns a dict of its outputs, and its --stats."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        operands = []
        for number, (key, array) in enumerate(inputs.items()):
            np.save(folder / f"{number}.npy", array)
            operands.append(f"{key}={folder}/{number}.npy")
        castor("run", model, *operands, "-o", folder / "out", "--stats", folder / "stats", *flags)
        outputs = {file.stem: np.load(file) for file in (folder / "out").iterdir()}
        return outputs, json.loads((folder / "stats").read_text())


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.02)


def free_ports(count):
    """Each stays bound for a while. A daemon can listen there, but no other test is given it."""
    sockets = [socket.socket() for _ in range(count)]
    for each in sockets:
        each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        each.bind(("127.0.0.1", 0))
    RESERVED.extend(sockets)
    while len(RESERVED) > 64:
        RESERVED.pop(0).close()
    return [each.getsockname()[1] for each in sockets]


class Cluster:
    """The files of `castor init`, and the daemons "party0", "party1", ... and "dealer". Those of
    further replicas are "party0@1" and so on."""

    def __init__(self, folder, parties=2, replicas=1):
        self.folder = Path(folder)
        self.file = self.folder / "cluster.ini"
        first = [f"party{i}" for i in range(parties)] + ["dealer"]
        self.roles = first + [f"{role}@{k}" for k in range(1, replicas) for role in first]
        self.ports = dict(zip(self.roles, free_ports(len(self.roles)), strict=True))
        self.daemons = {}
        self.flags = self.flags_of("admin")
        hosts = [f"127.0.0.1:{port}" for port in self.ports.values()]
        lists = {role: ",".join(hosts[i :: len(first)]) for i, role in enumerate(first)}
        castor("init", self.folder, *(f"--{self.kind(r)}={lists[r]}" for r in first))

    @staticmethod
    def kind(role):
        return "dealer" if role.startswith("dealer") else "party"

    def flags_of(self, name):
        return ["--cluster", self.file, "--key", self.folder / f"{name}.key"]

    def launch(self, role, *flags, **options):
        """Start one daemon, without waiting for it."""
        name, _, replica = role.partition("@")
        arguments = [*self.flags_of(name), "--state", self.folder / name, *flags]
        arguments += ["--replica", replica] if replica else []
        with open(self.folder / f"{role}.log", "a") as log:
            self.daemons[role] = spawn(self.kind(role), *arguments, stderr=log, **options)

    def start(self, *flags):
        """Start each daemon that is not running, and wait until all are well."""
        for role in self.roles:
            if role not in self.daemons:
                self.launch(role, *flags)
        wait_until(self.is_well)

    def restart(self, role):
        """Start one daemon again, and wait only until it listens."""
        before = self.log(role).count("is listening")
        self.launch(role)
        wait_until(lambda: self.log(role).count("is listening") > before)

    def is_well(self):
        for role, daemon in self.daemons.items():
            assert daemon.poll() is None, self.log(role)
        return self.castor("status", status=None).returncode == 0

    def stop(self, role, how=signal.SIGTERM):
        """Returns the daemon's exit status."""
        daemon = self.daemons[role]
        # In this order, since a SIGCONT while it exits can hang the leak checker.
        daemon.send_signal(signal.SIGCONT)
        daemon.send_signal(how)
        daemon.wait(60)
        return self.daemons.pop(role).returncode

    def log(self, role):
        return (self.folder / f"{role}.log").read_text()

    def castor(self, *arguments, **options):
        """Run a command as the admin."""
        return castor(*arguments, *self.flags, **options)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        """A clean exit shows that the daemons drain, and that the sanitizers found nothing."""
        try:
            for role in [] if failure else list(self.daemons):
                assert self.stop(role) == 0, self.log(role)
        finally:
            for role in list(self.daemons):
                self.stop(role, signal.SIGKILL)
