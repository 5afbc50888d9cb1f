"""Several users of one cluster: their limits, and joint jobs."""

import math
from concurrent.futures import ThreadPoolExecutor

import castor_mpc as castor
import numpy as np
import pandas as pd
import pytest
from harness import assert_close, node, port, save_mlp, save_model
from joint.users import started_cluster
from tables import applicants, error_of, save_credit


@pytest.fixture(scope="module")
def users(tmp_path_factory):
    with started_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        names = "admin", "bank", "telco"
        connected = [castor.connect(cluster.file, cluster.folder / f"{n}.key") for n in names]
        yield connected
        for each in connected:
            each.close()


def test_an_owner_limits_who_runs_a_model_and_how_much(users):
    admin, bank, telco = users
    save_mlp("m.onnx")
    admin.put("limited", "m.onnx", allow=["bank"], quota=3)
    [stored] = [each for each in admin.list() if each.name == "limited"]
    assert (stored.allow, stored.quota) == (["bank"], 3)
    with pytest.raises(castor.DeniedError):
        telco.session("limited")
    with pytest.raises(castor.Error, match="quota"):
        bank.session("limited").run(None, {"x": np.ones((4, 4))})
    with pytest.raises(castor.InvalidError, match="allow"):
        admin.set("limited", allow=[])
    admin.set("limited", allow="*", quota=math.inf)
    assert telco.session("limited").run(None, {"x": np.ones((4, 4))})[0].shape == (4, 3)


def test_two_tables_are_matched_by_id_and_only_the_recipient_gets_scores(users):
    admin, bank, telco = users
    policy = {"providers": {"income": "bank", "debt": "telco"}, "recipients": {"scores": ["bank"]}}
    admin.put("credit", save_credit(), **policy)
    everyone = applicants(9).assign(customer=range(100, 109)).set_axis(list("abcdefghi"))
    debts = everyone[["customer", "debt"]][:2:-1].astype({"customer": str})
    meeting = {"job": "may", "id": "customer", "upload": telco.show("credit")["upload"]}
    with ThreadPoolExecutor() as threads:
        other = threads.submit(telco.run_joint, "credit", debts, **meeting)
        own = bank.run_joint("credit", everyone[["income", "customer"]][:7], **meeting)
    assert error_of(own.frame, everyone[3:7]) < 1e-3
    assert own.rows.tolist() == [3, 4, 5, 6]
    assert own.stats["match_bytes"] > 0
    assert (other.result().outputs, other.result().frame) == ({}, None)
    with pytest.raises(castor.InvalidError, match="floats"):
        bank.run_joint("credit", everyone.astype({"customer": float}), **meeting)


def test_arrays_are_matched_by_position_for_a_user_who_gives_nothing(users):
    admin, bank, telco = users
    inputs = [port(name, ["n", 1]) for name in "ab"]
    model = save_model("m.onnx", [node("Sub", ["a", "b"], ["y"])], inputs, [port("y", ["n", 1])])
    admin.put("gap", model, providers={"a": "bank", "b": "telco"}, recipients={"y": "admin"})
    with ThreadPoolExecutor() as threads:
        others = [
            threads.submit(user.run_joint, "gap", feed, job="june")
            for user, feed in [(bank, {"a": [[5], [7]]}), (telco, {"b": [[1], [9]]})]
        ]
        assert_close(admin.run_joint("gap", job="june").outputs["y"], np.array([[4], [-2]]))
    assert [each.result().outputs for each in others] == [{}, {}]
    with pytest.raises(castor.InvalidError, match="no input"):
        admin.run_joint("gap", pd.DataFrame({"a": [1]}), job="june")
