"""The C examples and the training demo, as separate processes beside the dealer daemon."""

import os
import re
import signal
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from building import BUILD
from harness import CASTOR, ROOT, Cluster, assert_close, node, port, refusal, save_mlp, save_model


def run(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120)


def as_parties(*arguments):
    return run(sys.executable, ROOT / "scripts/run_parties.py", "--castor", CASTOR, *arguments)


@pytest.mark.parametrize("parties", [2, 3])
def test_statistics(parties):
    done = as_parties("--parties", parties, BUILD / "examples/statistics")
    assert done.returncode == 0, done.stderr
    salaries = [[41.5 + me, 38, 52.25 + 10 * me, 47] for me in range(parties)]
    lines = sorted(re.findall(r"party (\d): mean (.*), variance (.*)", done.stdout))
    expected = [[me, np.mean(salaries), np.var(salaries, ddof=1)] for me in range(parties)]
    np.testing.assert_allclose(np.array(lines, float), expected, atol=0.006)


def test_training():
    done = as_parties(BUILD / "examples/training")
    assert (done.returncode, done.stdout) == (0, "y = 2.00 a -3.00 b +0.50\n"), done.stderr


def test_client(cluster):
    plain = save_mlp("model.onnx")
    x = np.linspace(-1, 1, 8, dtype=np.float32).reshape(2, 4)
    np.save("x.npy", x)
    client = [BUILD / "examples/client", cluster.file, cluster.folder / "admin.key", "model.onnx"]
    done = run(*client, "x.npy")
    assert done.returncode == 0, done.stderr
    assert_close(np.array(done.stdout.split(), float), plain(x).ravel())
    done = run(*client, "missing.npy")
    assert done.returncode == 1 and "missing.npy" in done.stderr


def save_images(part, count):
    """Noise, in which the class lights up one row of the left half or of the right."""
    random = np.random.default_rng(count)
    labels = random.integers(0, 10, count).astype(np.uint8)
    images = random.integers(0, 20, (count, 14, 2, 2, 14)).astype(np.uint8)
    images[np.arange(count), labels, :, labels % 2] = 255
    Path(f"{part}-images-idx3-ubyte").write_bytes(
        struct.pack(">4I", 0x803, count, 28, 28) + images.tobytes()
    )
    Path(f"{part}-labels-idx1-ubyte").write_bytes(
        struct.pack(">2I", 0x801, count) + labels.tobytes()
    )


def test_the_demo_trains_in_place():
    save_images("train", 1500)
    save_images("t10k", 200)
    done = as_parties(BUILD / "train-demo", ".")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "address: 0\n" in done.stdout and "first step: 0\n" in done.stdout
    assert "test accuracy: 100.0%\n" in done.stdout


def test_the_demo_names_a_missing_file():
    done = as_parties(BUILD / "train-demo", "nowhere")
    assert done.returncode == 1 and "nowhere/train-images" in done.stderr


def test_a_killed_party_is_named_and_the_dealer_goes_on():
    save_images("train", 100)
    os.mkfifo("t10k-images-idx3-ubyte")
    with Cluster("cluster") as cluster:
        cluster.launch("dealer")

        def start(party, *command):
            names = {"CASTOR_CLUSTER": cluster.file, "CASTOR_KEY": f"cluster/party{party}.key"}
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            return subprocess.Popen(command, env=os.environ | names, **pipes)

        # Party 1 stops at the pipe once it has joined, while party 0 waits for it in a call.
        survivor, victim = (
            start(0, BUILD / "examples/training"),
            start(1, BUILD / "train-demo", "."),
        )
        with open("t10k-images-idx3-ubyte", "wb"):
            victim.send_signal(signal.SIGKILL)
            victim.communicate()
        assert "party 1" in survivor.communicate(timeout=30)[1] and survivor.returncode == 1
        for party in [start(party, BUILD / "examples/statistics") for party in range(2)]:
            assert "mean" in party.communicate(timeout=60)[0] and party.returncode == 0


def test_a_gru_over_a_sensors_readings(cluster):
    random = np.random.default_rng(2)
    shapes = {"w": (1, 24, 3), "r": (1, 24, 8), "head": (8, 1)}
    weights = {n: random.normal(0, 0.6, shape).astype(np.float32) for n, shape in shapes.items()}
    nodes = [
        node("GRU", ["x", "w", "r", "", "", "h"], ["", "next_h"], hidden_size=8),
        node("MatMul", ["next_h", "head"], ["score"]),
    ]
    inputs = [port("x", [1, 1, 3]), port("h", [1, 1, 8])]
    outputs = [port("score", [1, 1, 1]), port("next_h", [1, 1, 8])]
    save_model("gru.onnx", nodes, inputs, outputs, weights)
    cluster.castor("model", "put", "pump", "gru.onnx", "--keep", "next_h=h")

    readings, h, expected = random.normal(0, 1, (12, 3)), np.zeros(8), []
    w, r = (weights[name].reshape(3, 8, -1) for name in "wr")
    for x in readings:
        update, reset = 1 / (1 + np.exp(-w[:2] @ x - r[:2] @ h))
        h = update * h + (1 - update) * np.tanh(w[2] @ x + r[2] @ (reset * h))
        expected.append(h @ weights["head"][:, 0])
    np.savetxt("readings.csv", readings, delimiter=",")
    key = cluster.folder / "admin.key"
    done = run(BUILD / "examples/sensor", cluster.file, key, "pump", "readings.csv")
    assert done.returncode == 0, done.stderr
    assert_close(np.array(done.stdout.split(), float), expected)

    np.save("x.npy", np.zeros((1, 1, 3)))
    np.save("h.npy", np.zeros((1, 1, 8)))
    assert "only in a stream" in refusal("run", "pump", "x.npy", "h.npy", *cluster.flags)
