"""Jobs on a GPU whose cuBLASLt refuses or is wrong, and on one that breaks."""

import json
import signal
import subprocess

import numpy as np
import pytest
from harness import (
    ROOT,
    Cluster,
    assert_close,
    castor,
    infer,
    node,
    port,
    save_mlp,
    save_model,
    spawn,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("on_the_double")
random = np.random.default_rng(11)

TRAINED = ROOT.parent / "shared/models"
REMEDIES = {
    "unbatched-blas": "refuses products of 3 x [64, 48] by [48, 72], so they run unbatched",
    "narrow-blas": "refuses products of 3 x [64, 48] by [48, 72], so they run in narrower tiles",
    "corrupt-blas": "is wrong on products of 3 x [64, 48] by [48, 72], so they run on the plain",
    "old-blas": "cuBLASLt 12.9.1 is not of version 13, so all products run on the plain kernel",
}


def save_batched_product():
    weight = random.normal(0, 0.2, (3, 48, 72)).astype(np.float32)
    x = random.normal(size=(3, 64, 48)).astype(np.float32)
    nodes = [node("MatMul", ["x", "weight"], ["sums"]), node("Relu", ["sums"], ["y"])]
    save_model("m.onnx", nodes, [port("x", x.shape)], [port("y", [3, 64, 72])], {"weight": weight})
    np.save("x.npy", x)
    return np.maximum(x @ weight, 0)


@pytest.mark.parametrize("fault", REMEDIES)
def test_a_fallback_is_right_and_is_logged_once_and_shown_in_each_profile(monkeypatch, fault):
    monkeypatch.setenv("CUDA_DOUBLE_FAULT", fault)
    expected = save_batched_product()
    with Cluster("cluster") as cluster:
        cluster.start("--device", "cuda")
        cluster.castor("model", "put", "m", "m.onnx")
        for flags in [], ["--profile"]:
            shown = cluster.castor("run", "m", "x.npy", "-o", "out", *flags).stderr
            assert_close(np.load("out/y.npy"), expected)
            assert shown.count(REMEDIES[fault]) == 3 * len(flags)
        assert "dealer on cuda:0: cuBLASLt" in shown
        assert [cluster.log(role).count(REMEDIES[fault]) for role in cluster.roles] == [1, 1, 1]


def test_bench_says_which_products_fell_back(monkeypatch):
    monkeypatch.setenv("CUDA_DOUBLE_FAULT", "corrupt-blas")
    operations = ["ring_gemm:48", "ring_gemm:64", "matmul:64"]
    done = castor("bench", *operations, "--device", "cuda", "--repeats", 1, "--json")
    spared, *fallen = (json.loads(line)["fallback"] for line in done.stdout.splitlines())
    assert spared is None
    for operation, text in zip(operations[1:], fallen, strict=True):
        assert "is wrong on products of 1 x [64, 64] by [64, 64]" in text
        assert f"{operation} on cuda:0: {text}" in done.stderr


@pytest.mark.parametrize("fault", ["", "unbatched-blas", "narrow-blas", "corrupt-blas"])
@pytest.mark.parametrize(
    "case", [*TRAINED.glob("fashion_lenet"), *TRAINED.glob("bert_mini")], ids=lambda case: case.name
)
def test_trained_models(monkeypatch, case, fault):
    """Two samples each, with one party on the double."""
    monkeypatch.setenv("CUDA_DOUBLE_FAULT", fault)
    inputs = {file.stem: np.load(file)[:2] for file in case.glob("*.npy") if file.stem != "labels"}
    outputs, _ = infer(case / "model.onnx", inputs, "--parties", 2, "--device", "cpu,cuda,cpu")
    assert outputs
    for name, found in outputs.items():
        assert_close(found, np.load(case / f"expected/{name}.npy")[:2])


def stall_a_job(cluster, role):
    """A job of many slices, whose client has stopped: it waits, and does not use the device."""

    def running():
        health = json.loads(cluster.castor("status", "--json").stdout)
        return health["daemons"][cluster.roles.index(role)]["running_jobs"]

    wait_until(lambda: running() == 0)
    flags = ["--slice-rows", 1, "-o", "never", *cluster.flags]
    client = spawn("run", "m", "large.npy", *flags, stderr=subprocess.DEVNULL)
    wait_until(running)
    client.send_signal(signal.SIGSTOP)
    return client


@pytest.mark.parametrize("victim", ["party1", "dealer"])
def test_a_broken_device_fails_the_job_and_status_and_ends_its_daemon(monkeypatch, victim):
    cause = "an illegal memory access was encountered"
    expected = save_mlp("m.onnx", sizes=(4, 64, 3))
    np.save("small.npy", np.ones((2, 4), np.float32))
    np.save("large.npy", np.ones((2000, 4), np.float32))
    with Cluster("cluster") as cluster:
        with monkeypatch.context() as faulty:
            faulty.setenv("CUDA_DOUBLE_FAULT", "illegal-address")
            cluster.launch(victim, "--device", "cuda")
        cluster.start("--device", "cpu")
        cluster.castor("model", "put", "m", "m.onnx")
        cluster.castor("run", "m", "small.npy")
        stalled = stall_a_job(cluster, victim)

        failed = cluster.castor("run", "m", "large.npy", "-o", "out", status=1).stderr
        assert f"{victim.replace('1', ' 1')}: cuda:0 failed while" in failed
        assert cause in failed
        status = cluster.castor("status", status=1)
        gone = "is unreachable" in status.stdout + status.stderr  # on a very slow machine
        assert gone or cause in status.stdout + status.stderr
        assert cluster.daemons.pop(victim).wait(60) == 1
        stalled.kill()
        stalled.wait()
        log = cluster.log(victim).splitlines()
        assert cause in log[-1]
        assert [cause in line for line in log if " job " in line][-2:] == [True, True]

        cluster.start("--device", "cuda")
        cluster.castor("run", "m", "small.npy", "-o", "out")
        assert_close(np.load("out/y.npy"), expected(np.ones((2, 4))))


def test_the_workspace_counts_against_the_budget_once():
    workspace = (8 << 20) + (512 << 10) + 4 * (128 << 10)
    save_mlp("m.onnx")
    np.save("x.npy", np.ones((2, 4), np.float32))
    with Cluster("cluster") as cluster:
        cluster.launch("party0", "--device", "cuda", "--memory", "9M")
        assert cluster.daemons.pop("party0").wait(60) == 2
        assert "the workspace on cuda:0 takes 9.4 MB" in cluster.log("party0")
        cluster.start("--device", "cuda", "--memory", "20M")
        health = json.loads(cluster.castor("status", "--json").stdout)
        assert [each["memory_bytes"] for each in health["daemons"]] == [workspace] * 3
