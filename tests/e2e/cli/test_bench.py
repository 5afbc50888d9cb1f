"""castor bench and castor devices. No test here judges a time."""

import json
import os
import subprocess

import pytest
from harness import CASTOR, castor, refusal

ON_SHARES = ["mul:70", "relu:70", "sigmoid:70", "exp:70", "reciprocal:70", "softmax:2"]
ON_SHARES += ["matmul:9", "conv:4", "maxpool:5"]
ON_A_DEVICE = ["prg:40000", "set_:100", "replace:100", "upload:100", "download:100"]
ON_THE_HOST = ["aead:40000", "loopback:40000", "link:2"]


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def names(operations):
    return [operation.split(":")[0] for operation in operations]


def on_double(*arguments, **variables):
    command = [f"{CASTOR}-double", *arguments]
    environment = os.environ | variables
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)


def test_operations_on_shares_report_their_cost():
    rows = lines(castor("bench", *ON_SHARES, "--parties", 3, "--repeats", 2, "--json"))
    assert [row["op"] for row in rows] == names(ON_SHARES)
    for row in rows:
        assert (row["device"], row["parties"], len(row["party_bytes"])) == ("cpu", 3, 3)
        assert 0 < row["fastest_seconds"] <= row["seconds"] <= row["slowest_seconds"]
        assert min(row["rounds"], row["dealer_bytes"], *row["party_bytes"]) > 0
        assert 0 < row["max_error"] < 0.002
        assert (row["share_of_peak"] is not None) == (row["op"] in ("matmul", "conv"))
    assert rows[-1]["shape"] == [1, 64, 5, 5]


def test_one_table_compares_every_device():
    done = on_double("bench", *ON_A_DEVICE, *ON_THE_HOST, "relu:70", "--repeats", "1")
    assert done.returncode == 0, done.stderr
    heading, *rows = [line.split() for line in done.stdout.splitlines()]
    assert heading[:5] == ["operation", "shape", "device", "median", "spread"]
    everywhere = names([*ON_A_DEVICE, "relu"])
    expected = [(name, device) for name in everywhere for device in ("cpu", "cuda:0", "cuda:1")]
    expected += [(name, "cpu") for name in names(ON_THE_HOST)]
    assert sorted((row[0], row[2]) for row in rows) == sorted(expected)


def test_throughput_is_the_work_over_the_time():
    (row,) = lines(castor("bench", "ring_gemm:33", "--repeats", 1, "--json"))
    assert row["throughput"] * row["seconds"] == pytest.approx(33**3)
    assert row["unit"] == "multiply-adds"


def test_a_link_is_timed_with_the_lanes_asked_for():
    rows = lines(castor("bench", "link:1", "link:4", "--repeats", 1, "--json"))
    assert [(row["op"], row["shape"], row["unit"]) for row in rows] == [
        ("link", [1], "bytes"),
        ("link", [4], "bytes"),
    ]
    assert "from 1 to 16" in refusal("bench", "link:17")


def test_a_cluster_is_left_as_it_was(cluster):
    (row,) = lines(cluster.castor("bench", "mul:70", "--repeats", 1, "--json"))
    assert (row["device"], row["parties"]) == ("cpu", 2)
    assert "bench" not in cluster.castor("model", "list").stdout
    assert "this host" in refusal("bench", "prg", *cluster.flags)
    assert "this host" in refusal("bench", "--parties", 3, *cluster.flags)
    stranger = cluster.folder / "stranger.key"
    castor("keygen", stranger)
    assert not castor("bench", "mul:70", *cluster.flags_of("stranger"), status=1).stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["relu", "rel"], "unknown operation 'rel'"),
        (["relu:0"], "from 1 to"),
        (["relu:"], "from 1 to"),
        (["relu:1e6"], "from 1 to"),
        (["matmul:" + "9" * 30], "from 1 to 4096"),
        (["matmul512:3"], "takes no size"),
        (["--parties", 9], "--parties"),
        (["--device", "cpu,tpu"], "unknown device 'tpu'"),
    ],
)
def test_a_bad_call_is_refused_before_any_work(arguments, words):
    assert words in refusal("bench", *arguments)


def test_a_missing_gpu_is_listed_with_the_reason():
    cpu, gpu = lines(castor("devices", "--json"))[0]["devices"]
    assert (cpu["name"], cpu["available"], gpu["available"]) == ("cpu", True, False)
    assert gpu["problem"] in castor("devices").stdout
    assert gpu["problem"] in castor("bench", "--device", "cuda", status=1).stderr


def test_a_wrong_gpu_is_listed_and_never_timed():
    devices = lines(on_double("devices", "--json", CUDA_DOUBLE_FAULT="wrong-kernel"))[0]["devices"]
    assert [each["available"] for each in devices] == [True, False, False]
    done = on_double("bench", "set_:9", "--json", CUDA_DOUBLE_FAULT="wrong-kernel")
    assert [row["device"] for row in lines(done)] == ["cpu"]
    assert "left out" in done.stderr
