"""Stored models across restarts, damage and full disks. tests/unit/store has the crashes."""

import json
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import Cluster, node, port, save_mlp, save_model, wait_until
from jobs import ROWS, assert_runs, problems, put


def files_of(cluster):
    return {
        role: sorted(f.name for f in (cluster.folder / role).iterdir()) for role in cluster.roles
    }


def await_files(cluster, *names):
    wait_until(lambda: files_of(cluster) == {role: list(names) for role in cluster.roles})


def failure(cluster, *arguments):
    return cluster.castor(*arguments, status=1).stderr


def test_models_outlive_kill_9_and_leave_no_trace_when_removed(cluster):
    put(cluster, "secret", seed=1)
    expected = {
        "secret": put(cluster, "secret", seed=2),
        "public": put(cluster, "public", "--public-weights", seed=3),
    }
    for role in cluster.roles:
        cluster.stop(role, signal.SIGKILL)
    cluster.start()
    for name, rows in expected.items():
        assert_runs(cluster.flags, name, rows)
    cluster.castor("model", "rm", "public")
    await_files(cluster, "secret.model")
    assert "no model named public" in cluster.castor("run", "public", "rows.npy", status=2).stderr


def test_nothing_changes_while_a_daemon_is_down(cluster):
    expected = put(cluster, "m")
    save_mlp("other.onnx", seed=1)
    cluster.stop("dealer")
    assert "dealer" in failure(cluster, "model", "put", "m", "other.onnx")
    assert "dealer" in failure(cluster, "model", "rm", "m")
    cluster.start()
    assert_runs(cluster.flags, "m", expected)
    await_files(cluster, "m.model")


@pytest.mark.parametrize(
    ("role", "name", "place"),
    [("party0", "party 0", 20), ("party1", "party 1", -40), ("dealer", "dealer", -40)],
)
def test_a_damaged_file_is_named_and_harms_no_other(cluster, role, name, place):
    put(cluster, "bad")
    expected = put(cluster, "good", seed=1)
    cluster.stop(role)
    file = cluster.folder / role / "bad.model"
    contents = bytearray(file.read_bytes())
    contents[place] ^= 1
    file.write_bytes(contents)
    cluster.restart(role)
    found = problems(cluster)
    assert list(found) == [name] and "damaged the file of model bad" in found[name]
    assert f"{name}: the file of model bad is damaged" in failure(cluster, "run", "bad", "rows.npy")
    assert_runs(cluster.flags, "good", expected)
    assert_runs(cluster.flags, "bad", put(cluster, "bad", seed=2))
    await_files(cluster, "bad.model", "good.model")
    assert cluster.is_well()


def test_a_daemon_that_has_lost_its_store_says_so(cluster):
    put(cluster, "m")
    cluster.stop("party1")
    shutil.rmtree(cluster.folder / "party1")
    cluster.restart("party1")
    found = problems(cluster)
    assert list(found) == ["party 1"] and "party 1 lacks" in found["party 1"]
    assert "party 1: it has lost its part of model m" in failure(cluster, "run", "m", "rows.npy")
    assert_runs(cluster.flags, "m", put(cluster, "m"))


@pytest.mark.parametrize(("role", "name"), [("party0", "party 0"), ("dealer", "dealer")])
def test_status_names_a_store_that_is_older_than_the_others(cluster, role, name):
    def restore():
        cluster.stop(role)
        shutil.rmtree(cluster.folder / role)
        shutil.copytree("backup", cluster.folder / role)
        cluster.restart(role)
        found = problems(cluster)
        assert list(found) == [name]
        return found[name]

    put(cluster, "m")
    shutil.copytree(cluster.folder / role, "backup")
    put(cluster, "m", seed=1)
    assert "lacks the current upload of model m" in restore()
    put(cluster, "m", seed=2)
    assert cluster.is_well()
    cluster.castor("model", "rm", "m")
    assert "has an upload of model m that" in restore()


def test_status_sees_what_happens_to_the_store_of_a_running_daemon(cluster):
    put(cluster, "m")
    assert cluster.is_well()
    file = cluster.folder / "party1/m.model"
    whole = file.read_bytes()
    file.write_bytes(whole[:-40] + bytes([whole[-40] ^ 1]) + whole[-39:])
    assert "a checksum is wrong" in problems(cluster)["party 1"]
    file.write_bytes(whole)
    assert cluster.is_well()
    file.unlink()
    assert "lost or damaged the file of model m" in problems(cluster)["party 1"]
    file.parent.rmdir()
    assert "party 1: its store is lost" in problems(cluster)["party 1"]


def test_an_upload_that_does_not_fit_leaves_the_old_one(cluster):
    expected = put(cluster, "m")
    resource.prlimit(cluster.daemons["party1"].pid, resource.RLIMIT_FSIZE, (100000, 100000))
    save_mlp("large.onnx", (4, 10000, 3))
    assert "party 1: the model store cannot take" in failure(
        cluster, "model", "put", "m", "large.onnx"
    )
    assert_runs(cluster.flags, "m", expected)
    await_files(cluster, "m.model")


def test_a_store_of_format_version_1_still_runs(tmp_path):
    """The files were written by castor 0.1.0, and must never be made again."""
    fixture = Path(__file__).parents[1] / "store-v1"
    with Cluster(tmp_path / "cluster") as cluster:
        for role in cluster.roles:
            shutil.copytree(fixture / role, cluster.folder / role)
        cluster.start()
        models = json.loads(cluster.castor("model", "list", "--json").stdout)["models"]
        assert [(m["name"], m["public_weights"]) for m in models] == [
            ("public", True),
            ("secret", False),
        ]
        weights = np.arange(12).reshape(4, 3) / 4 - 1
        for model in models:
            assert_runs(cluster.flags, model["name"], np.maximum(ROWS @ weights + [1, -1, 0.5], 0))


def test_equal_weights_are_stored_under_unrelated_masks(cluster):
    """A mask that served twice, in two weights or within one, would repeat a word of the file."""
    size = 400
    layers = [node("MatMul", [a, f"w{a}"], [b]) for a, b in ("xa", "ab", "by")]
    weights = {f"w{a}": np.full((size, size), 0.37, np.float32) for a in "xab"}
    for number, weight in enumerate(weights.values()):
        weight[0, 0] = number
    ports = [port("x", ["n", size])], [port("y", ["n", size])]
    cluster.castor("model", "put", "same", save_model("same.onnx", layers, *ports, weights))
    stored = (cluster.folder / "party1" / "same.model").read_bytes()
    words = np.frombuffer(stored[-3 * size * size * 8 :], np.uint64)
    assert len(np.unique(words)) == len(words)
