"""Whole jobs on the CUDA backend, through the program that is built on its test double."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from cuda_counts import count_job, final_counts
from decoder_model import assert_greedy, generate, prompt_of, save_decoder
from forests import Forest, hard_floats
from harness import Cluster, assert_close, castor, infer, node, port, save_mlp, save_model
from sided_model import save_tied

random = np.random.default_rng(5)
pytestmark = pytest.mark.usefixtures("on_the_double")


def weights(*shape):
    return random.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)


def save_cnn(path):
    """Large enough for the double's tensor cores. Returns the same function in NumPy."""
    filters, head = weights(16, 3, 3, 3), weights(10, 16 * 7 * 7)
    nodes = [
        node("Conv", ["x", "filters"], ["features"]),
        node("Relu", ["features"], ["active"]),
        node("MaxPool", ["active"], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]),
        node("Flatten", ["pooled"], ["flat"]),
        node("Gemm", ["flat", "head"], ["y"], transB=1),
    ]
    ports = [port("x", [20, 3, 16, 16])], [port("y", [20, 10])]
    save_model(path, nodes, *ports, {"filters": filters, "head": head})

    def expected(x):
        patches = np.lib.stride_tricks.sliding_window_view(x, (3, 3), axis=(2, 3))
        active = np.maximum(np.einsum("nchwij,fcij->nfhw", patches, filters), 0)
        return active.reshape(20, 16, 7, 2, 7, 2).max(axis=(3, 5)).reshape(20, -1) @ head.T

    return expected


@pytest.mark.parametrize(("devices", "rows"), [("cuda:0,cpu,cuda:1", 1), ("cpu,cuda:0,cpu", 9)])
def test_sided_weights_on_a_gpu(devices, rows):
    inputs, expected = save_tied("model.onnx", rows)
    outputs, _ = infer("model.onnx", inputs, "--parties", 2, "--device", devices)
    assert_close(outputs["y"], expected)


def test_a_forest_on_a_gpu():
    random = np.random.default_rng(0)
    x = hard_floats(random, 10, 20, missing=0.1)
    forest = Forest(random, x, 2, 140, missing=True)
    nodes = [node("TreeEnsembleRegressor", ["x"], ["y"], **forest.attributes())]
    save_model("model.onnx", nodes, [port("x", x.shape)], [port("y", None)])
    outputs, _ = infer("model.onnx", {"x": x}, "--parties", 2, "--device", "cuda:0,cpu,cuda:0")
    assert_close(outputs["y"], forest.sums)


@pytest.mark.parametrize(
    "devices",
    [
        "cpu,cuda:0,cpu",
        "cuda:1,cpu,cuda:0",
        "cpu,cpu,cuda:0",
        "cuda:0,cpu,cuda:1,cuda:0",
    ],
)
def test_devices_mix_in_one_job(devices):
    """The last device is the dealer's."""
    *parties, dealer = devices.split(",")
    expected = save_cnn("cnn.onnx")
    x = random.normal(size=(20, 3, 16, 16)).astype(np.float32)
    outputs, stats = infer("cnn.onnx", {"x": x}, "--parties", len(parties), "--device", devices)
    assert_close(outputs["y"], expected(x))
    assert (stats["devices"], stats["dealer_device"]) == (parties, dealer)


@pytest.mark.parametrize("devices", ["cpu,cuda,cuda", "cuda,cpu,cpu"])
def test_functions_and_secret_indices(devices):
    table = weights(50, 24) * 5
    nodes = [
        node("Gather", ["table", "tokens"], ["embedded"]),
        node("LayerNormalization", ["embedded", "gain"], ["normal"]),
        node("Tanh", ["normal"], ["bounded"]),
        node("Transpose", ["normal"], ["keys"]),
        node("MatMul", ["bounded", "keys"], ["scores"]),
        node("Softmax", ["scores"], ["y"]),
    ]
    ports = [port("tokens", [9], np.int64)], [port("y", [9, 9])]
    save_model("m.onnx", nodes, *ports, {"table": table, "gain": np.full(24, 0.3, np.float32)})
    tokens = random.integers(0, 50, 9)
    outputs, _ = infer("m.onnx", {"tokens": tokens}, "--device", devices)

    centred = table[tokens] - table[tokens].mean(axis=1, keepdims=True)
    normal = 0.3 * centred / np.sqrt(centred.var(axis=1, keepdims=True) + 1e-5)
    powers = np.exp(np.tanh(normal) @ normal.T)
    assert_close(outputs["y"], powers / powers.sum(axis=1, keepdims=True))


def save_layers(path, depth):
    nodes = []
    for i in range(depth):
        nodes.append(node("MatMul", [f"x{i}", f"w{i}"], [f"sums{i}"]))
        nodes.append(node("Relu", [f"sums{i}"], [f"x{i + 1}"]))
    ports = [port("x0", [32, 64])], [port(f"x{depth}", [32, 64])]
    return save_model(path, nodes, *ports, {f"w{i}": weights(64, 64) for i in range(depth)})


def test_no_step_allocates_and_all_memory_is_wiped():
    np.save("x.npy", weights(32, 64))
    with Cluster("cluster") as cluster:
        cluster.start("--device", "cuda")
        shallow = count_job(cluster, save_layers("shallow.onnx", 1), "x.npy")
        deep = count_job(cluster, save_layers("deep.onnx", 8), "x.npy")
        totals = final_counts(cluster)
    for role in cluster.roles:
        assert deep[role]["blas_calls"] == 8 * shallow[role]["blas_calls"] > 0
        assert deep[role]["allocations"] == shallow[role]["allocations"]
        assert deep[role]["pinned_allocations"] == shallow[role]["pinned_allocations"]
        assert deep[role]["held_bytes"] == 0
        assert totals[role]["unwiped_frees"] == 0


def test_a_party_waits_once_a_round_and_the_dealer_runs_ahead():
    np.save("x.npy", weights(32, 64))
    with Cluster("cluster") as cluster:
        cluster.start("--device", "cuda")
        shallow = count_job(cluster, save_layers("shallow.onnx", 1), "x.npy", "--stats", "1.json")
        deep = count_job(cluster, save_layers("deep.onnx", 12), "x.npy", "--stats", "2.json")
    few, many = (json.loads(Path(name).read_text())["rounds"] for name in ("1.json", "2.json"))
    for party in ("party0", "party1"):
        assert deep[party]["waits"] - shallow[party]["waits"] == many - few
    assert deep["dealer"]["waits"] < deep["dealer"]["copies"] / 4


def test_an_idle_double_counts_what_a_working_one_does(monkeypatch):
    np.save("x.npy", weights(1100, 4))
    save_mlp("m.onnx", sizes=(4, 64, 16))
    counts = []
    for fault in "", "idle":
        monkeypatch.setenv("CUDA_DOUBLE_FAULT", fault)
        with Cluster(f"cluster-{fault}") as cluster:
            cluster.start("--device", "cuda")
            counts.append(count_job(cluster, "m.onnx", "x.npy"))
    assert counts[0] == counts[1]
    assert counts[0]["dealer"]["blas_calls"] > 0


@pytest.mark.parametrize("pace", ["", "quick"])
def test_streams_that_pass_through_the_rings_many_times(monkeypatch, pace):
    """Four parties also sum an opening in slices."""
    monkeypatch.setenv("CUDA_DOUBLE_PACE", pace)
    x = random.normal(size=70001).astype(np.float32)
    save_model("m.onnx", [node("Relu", ["x"], ["y"])], [port("x", x.shape)], [port("y", x.shape)])
    devices = "cuda,cuda,cuda" if pace else "cuda,cpu,cpu,cpu,cuda"
    outputs, stats = infer("m.onnx", {"x": x}, "--parties", devices.count(","), "--device", devices)
    assert_close(outputs["y"], np.maximum(x, 0))
    assert stats["dealer_bytes"] > 2 * 4 * (128 << 10)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("no-driver", "no NVIDIA driver"), ("wrong-kernel", "differ from the CPU's")],
)
def test_a_bad_gpu_is_refused_and_auto_passes_over_it(monkeypatch, fault, reason):
    monkeypatch.setenv("CUDA_DOUBLE_FAULT", fault)
    expected = save_mlp("m.onnx")
    x = weights(2, 4)
    np.save("x.npy", x)
    failed = castor("run", "m.onnx", "x.npy", "-o", "out", "--device", "cpu,cuda", status=None)
    assert failed.returncode != 0
    assert reason in failed.stderr
    assert not os.path.exists("out")

    outputs, stats = infer("m.onnx", {"x": x})
    assert_close(outputs["y"], expected(x))
    assert stats["devices"] == ["cpu", "cpu"]


def test_devices_says_when_tensor_cores_are_not_used(monkeypatch):
    monkeypatch.setenv("CUDA_DOUBLE_FAULT", "no-blas")
    listed = json.dumps(json.loads(castor("devices", "--json").stdout))
    assert "plain kernels: cannot load libcublasLt" in listed


def test_a_stream_allocates_nothing_for_further_steps_and_wipes_its_state():
    prompt = prompt_of(1, 3)
    with Cluster("cluster") as cluster:
        cluster.start("--device", "cuda")
        cluster.castor("model", "put", "lm", save_decoder("model.onnx"))
        counts = []
        for tokens in 2, 2, 6:
            assert_greedy(prompt, generate("lm", prompt, tokens, *cluster.flags)[0])
            counts.append(final_counts(cluster))
    for role in cluster.roles:
        warm, short, long = (each[role] for each in counts)
        for field in "allocations", "pinned_allocations":
            assert long[field] - short[field] == short[field] - warm[field]
        assert long["kernels"] - short["kernels"] > 2 * (short["kernels"] - warm["kernels"])
        assert long["held_bytes"] == warm["held_bytes"] and long["unwiped_frees"] == 0
