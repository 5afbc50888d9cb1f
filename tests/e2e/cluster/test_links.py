"""Whole jobs over several lanes, and hosts with one family of addresses."""

import contextlib
import json
import socket
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
from harness import Cluster, assert_close, castor, free_ports, refusal, save_mlp, spawn, wait_until
from hosts import Namespace

SIZES = (8, 2048, 2)
INPUT = np.random.default_rng(0).normal(size=(300, SIZES[0])).astype(np.float32)
JOB = ["run", "model", "x.npy", "-o", "out", "--stats", "stats.json"]
# Where the label of a caller's first frame lies. Only a bulk lane starts with a heartbeat.
FIRST_LABEL, HEARTBEAT = 158, 1


class Relay:
    """Stands before one daemon. `fault` strikes the next bulk lane on which that sends data."""

    def __init__(self, port, target):
        self.server = socket.create_server(("127.0.0.1", port))
        self.target = target
        self.fault = None
        self.lane_bytes = []
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                caller, _ = self.server.accept()
                threading.Thread(target=self.carry, args=[caller], daemon=True).start()

    def carry(self, caller):
        address = ("127.0.0.1", self.target)
        with caller, contextlib.suppress(OSError), socket.create_connection(address) as daemon:
            start = bytearray()
            replies = threading.Thread(target=self.reply, args=[daemon, caller, start])
            replies.start()
            with contextlib.suppress(OSError):
                while piece := caller.recv(1 << 18):
                    start += piece[: max(0, FIRST_LABEL + 1 - len(start))]
                    daemon.sendall(piece)
            with contextlib.suppress(OSError):
                daemon.shutdown(socket.SHUT_WR)
            replies.join()

    def reply(self, daemon, caller, start):
        count = [0]
        self.lane_bytes.append(count)
        with contextlib.suppress(OSError):
            while piece := bytearray(daemon.recv(1 << 18)):
                if start[FIRST_LABEL:] == bytes([HEARTBEAT]):
                    count[0] += len(piece)
                if count[0] and len(piece) > 4096 and self.fault:
                    fault, self.fault = self.fault, None
                    if fault == "cut":
                        break
                    piece[2000] ^= 1
                caller.sendall(piece)
        with contextlib.suppress(OSError):
            caller.shutdown(socket.SHUT_RDWR)

    def busy_lanes(self):
        return sum(count > 1 << 17 for (count,) in self.lane_bytes)

    def close(self):
        self.server.shutdown(socket.SHUT_RDWR)
        self.server.close()


@pytest.fixture
def model():
    np.save("x.npy", INPUT)
    return save_mlp("model.onnx", SIZES)


@contextlib.contextmanager
def relayed_cluster(lanes):
    """With so many lanes for each role, and a relay before the dealer."""
    with Cluster("cluster") as cluster:
        (hidden,) = free_ports(1)
        with contextlib.closing(Relay(cluster.ports["dealer"], hidden)) as relay:
            for role, count in zip(cluster.roles, lanes, strict=True):
                listen = ["--listen", f"127.0.0.1:{hidden}"] if role == "dealer" else []
                cluster.launch(role, "--lanes", count, *listen)
            cluster.start()
            cluster.castor("model", "put", "model", "model.onnx")
            yield cluster, relay


def expect_right(model):
    assert_close(np.load("out/y.npy"), model(INPUT))
    stats = json.loads(Path("stats.json").read_text())
    predicted = json.loads(castor("inspect", "model.onnx", "x.npy", "--json").stdout)["cost"]
    for key in "rounds", "party_bytes", "dealer_bytes":
        assert stats[key] == predicted[key]


def run_until(cluster, condition):
    """Lanes open beside a job, so a quick job may not wait for them. Returns the last."""
    for _ in range(10):
        done = cluster.castor(*JOB, status=None)
        if done.returncode or condition():
            break
    assert condition(), done.stderr
    return done


def test_roles_with_different_settings_run_a_job_at_the_predicted_cost(model, monkeypatch):
    monkeypatch.setenv("CASTOR_LANES", "2")
    with relayed_cluster([3, 2, 4]) as (cluster, relay):
        assert run_until(cluster, lambda: relay.busy_lanes() >= 2).returncode == 0
        expect_right(model)


def test_one_lane_at_either_end_means_one_connection(model):
    with relayed_cluster([4, 4, 1]) as (cluster, relay):
        cluster.castor(*JOB)
        expect_right(model)
        assert relay.busy_lanes() == 0


def test_a_lane_that_is_cut_or_changed_fails_the_job_and_the_next_works(model):
    with relayed_cluster([2, 2, 2]) as (cluster, relay):
        for relay.fault, words in ("cut", "has gone"), ("flip", "dealer sent a frame that was"):
            done = run_until(cluster, lambda: relay.fault is None)
            assert done.returncode == 1
            assert words in done.stderr
            assert not Path("out/y.npy").exists()
        cluster.castor(*JOB)
        expect_right(model)


def test_a_local_run_opens_the_lanes_that_it_is_given(model):
    def connections(*flags):
        with lone_host() as host:
            run_on(host, "run", "model.onnx", *JOB[2:], *flags)
            expect_right(model)
            rows = Path(f"/proc/{host.holder.pid}/net/snmp").read_text().splitlines()
            names, counts = [row.split() for row in rows if row.startswith("Tcp:")]
            return int(counts[names.index("PassiveOpens")])

    assert connections("--lanes", 3) >= connections("--lanes", 1) + 3
    assert "--lanes" in refusal("run", "model.onnx", "x.npy", "--lanes", 17)


@contextlib.contextmanager
def lone_host(*commands):
    """A network namespace with no link to any other."""
    with contextlib.ExitStack() as made:
        try:
            host = Namespace("unshare", "--map-root-user", "--net", "--mount")
            made.callback(host.close)
            host.shell("ip link set lo up", *commands)
        except OSError as problem:
            pytest.skip(f"such a network namespace cannot be made here: {problem}")
        yield host


def run_on(host, *arguments, status=0):
    command = spawn(*arguments, prefix=host.prefix, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    _, errors = command.communicate(timeout=120)
    assert status in (None, command.returncode), errors
    return command.returncode, errors


ONLY_IPV4 = ["ip address add 192.0.2.1/32 dev lo"]
ONLY_IPV6 = ["ip address add 2001:db8::1/128 dev lo nodad"]


@pytest.mark.parametrize(
    "commands", [ONLY_IPV4, ONLY_IPV6, [*ONLY_IPV6, "ip address del 127.0.0.1/8 dev lo"]]
)
def test_a_local_run_needs_only_one_family(commands):
    np.save("x.npy", INPUT[:2])
    model = save_mlp("model.onnx", (SIZES[0], 4, 2))
    with lone_host(*commands) as host:
        run_on(host, "run", "model.onnx", "x.npy", "-o", "out")
        run_on(host, "bench", "loopback:100", "--repeats", 1)
    assert_close(np.load("out/y.npy"), model(INPUT[:2]))


@pytest.mark.parametrize(("commands", "wildcard"), [(ONLY_IPV4, "[::]"), (ONLY_IPV6, "0.0.0.0")])
def test_a_daemon_listens_on_the_wildcard_of_the_other_family(commands, wildcard):
    with lone_host(*commands) as host, Cluster("cluster") as cluster:
        for role, port in cluster.ports.items():
            cluster.launch(role, "--listen", f"{wildcard}:{port}", prefix=host.prefix)
        wait_until(lambda: run_on(host, "status", *cluster.flags, status=None)[0] == 0)


def test_an_address_of_a_family_that_cannot_be_used_is_explained():
    with lone_host(*ONLY_IPV4) as host, Cluster("cluster") as cluster:
        flags = [*cluster.flags_of("dealer"), "--state", "state", "--listen", "[::1]:7700"]
        assert "have only IPv4" in run_on(host, "dealer", *flags, status=1)[1]
