"""Owning and running models on a cluster of daemons, from Python."""

import base64
import json
import pickle
import warnings

import castor_mpc as castor
import numpy as np
import pytest
from harness import assert_close, node, port, save_mlp, save_model

ROWS = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32)


@pytest.fixture
def admin(cluster):
    with castor.connect(cluster.file, cluster.folder / "admin.key") as connected:
        yield connected


def test_a_model_is_put_listed_inspected_run_and_removed(admin):
    expected = save_mlp("m.onnx")
    admin.put("risk", "m.onnx", output_bits=12)
    [stored] = admin.list()
    assert (stored.name, stored.owner, stored.problem) == ("risk", "admin", None)
    session = admin.session("risk")
    [scores] = session.run(None, {"x": ROWS})
    assert_close(scores, expected(ROWS))
    assert (scores * 2**12 % 1 == 0).all()
    assert admin.inspect("risk", {"x": ROWS.shape})["cost"]["rounds"] == session.stats["rounds"]
    admin.remove("risk")
    assert admin.list() == []
    with pytest.raises(castor.InvalidError, match="risk"):
        session.run(None, {"x": ROWS})


def test_the_statistics_are_those_of_the_command(cluster, admin):
    save_mlp("m.onnx")
    np.save("x.npy", ROWS)
    admin.put("risk", "m.onnx")
    cluster.castor("run", "risk", "x.npy", "--stats", "stats.json")
    session = admin.session("risk")
    session.run(None, {"x": ROWS})
    with open("stats.json") as file:
        assert session.stats.keys() == json.load(file).keys()


def test_a_doubt_warns_strict_refuses_and_calibration_mends(admin):
    weight = np.full((4, 4), 100.5, np.float32)
    steps = [node("MatMul", ["x", "w"], ["sums"]), node("Relu", ["sums"], ["y"])]
    save_model("m.onnx", steps, [port("x", ["n", 4])], [port("y", ["n", 4])], {"w": weight})
    large = np.abs(ROWS) * 1000
    admin.put("m", "m.onnx")
    with pytest.warns(castor.RangeWarning, match="calibrate") as caught:
        admin.session("m").run(None, {"x": large})
    assert caught[0].filename == __file__
    with pytest.raises(castor.InvalidError, match="refused"):
        admin.session("m", strict=True).run(None, {"x": large})
    for samples in (large, {"x": large}, [{"x": large[:2]}, {"x": large[2:]}]):
        admin.put("m", "m.onnx", calibrate=samples)
        with warnings.catch_warnings(action="error"):
            assert_close(admin.session("m").run(None, {"x": large})[0], large @ weight)


def test_a_session_follows_a_replaced_model_by_name_and_never_by_position(admin):
    def put(names):
        inputs = [port(name, [1]) for name in names]
        admin.put(
            "m", save_model("m.onnx", [node("Sub", ["a", "b"], ["y"])], inputs, [port("y", [1])])
        )

    put("ab")
    session = admin.session("m")
    assert session.run(None, {"a": [5], "b": [2]})[0] == 3
    put("ba")
    assert session.run(None, {"a": [5], "b": [2]})[0] == 3


def test_a_pickled_session_has_paths_and_no_key(cluster, tmp_path, monkeypatch):
    expected = save_mlp("m.onnx")
    with castor.connect("cluster/cluster.ini", "cluster/admin.key") as connected:
        connected.put("risk", "m.onnx")
        pickled = pickle.dumps(connected.session("risk", slice_rows=2))
    secret = (cluster.folder / "admin.key").read_text().split()[-1]
    assert secret.encode() not in pickled
    assert base64.b64decode(secret) not in pickled
    monkeypatch.chdir(tmp_path.parent)
    session = pickle.loads(pickled)
    assert_close(session.run(None, {"x": ROWS})[0], expected(ROWS))
    assert session.stats["slices"] == 3
    with (
        castor.InferenceSession(tmp_path / "m.onnx") as local,
        pytest.raises(castor.Error, match="pickled"),
    ):
        pickle.dumps(local)


def test_failures_have_classes_of_their_own(cluster, admin):
    save_mlp("m.onnx")
    admin.put("risk", "m.onnx")
    session = admin.session("risk")
    with pytest.raises(castor.Error, match=r"absent\.key"):
        castor.connect(cluster.file, "absent.key")
    with pytest.raises(castor.DeniedError):
        castor.connect(cluster.file, cluster.folder / "dealer.key").list()
    cluster.stop("party1")
    with pytest.raises(castor.NetworkError, match="party 1"):
        session.run(None, {"x": ROWS})
    cluster.start()
    assert session.run(None, {"x": ROWS})[0].shape == (5, 3)
