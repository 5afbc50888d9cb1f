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
from harness import CASTOR, ROOT, Cluster, assert_close, save_mlp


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
