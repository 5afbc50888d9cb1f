"""Joint jobs whose outputs have a row for each customer."""

import json
from pathlib import Path

import numpy as np
from harness import assert_close, node, port, save_model
from users import (
    SPLIT,
    User,
    by_id,
    customers,
    end_all,
    put_graph,
    put_score,
    score,
    started_cluster,
    write_table,
)


def test_the_recipient_gets_the_common_rows_in_its_own_order_and_the_other_nothing(cluster):
    ids, rows = customers(50, 70, 30)
    put_score(cluster, "risk")
    bank, telco = end_all(by_id(cluster, "risk", "--slice-rows", 7, "--format", "csv"))
    assert bank.outputs["id"].tolist() == ids.tolist()
    assert_close(bank.outputs["score"], score(rows))
    assert [line.split(",")[0].lstrip("'") for line in bank.printed.splitlines()] == [
        "customer",
        *ids,
    ]
    assert (telco.outputs, telco.printed) == ({}, "")
    assert "matched" not in telco.errors
    assert bank.stats["slices"] == 18
    assert not bank.stats["doubtful"]


def test_ids_are_compared_as_text(cluster):
    ours, theirs = (
        ["007", "7", "Zoë", "a,b", "名前", "1000 "],
        ["名前", "1000", "07", "a,b", "Zoë", "7"],
    )
    left, right = np.arange(12).reshape(6, 2) / 8, np.arange(18).reshape(6, 3) / 8
    write_table("bank.csv", ours, left)
    write_table("telco.csv", theirs, right, delimiter="\t")
    put_score(cluster, "risk", *SPLIT, "--to", "score=telco,auditor")
    auditor = User(cluster, "auditor", "risk")
    bank, telco, auditor = end_all([*by_id(cluster, "risk"), auditor])
    assert "row 6 begins or ends with a space" in bank.errors
    expected = score(np.hstack([left[[4, 3, 2, 1]], right[[0, 3, 4, 5]]]))
    assert telco.outputs["id"].tolist() == ["名前", "a,b", "Zoë", "7"]
    assert_close(telco.outputs["score"], expected)
    assert set(auditor.outputs) == {"score"}
    assert_close(np.sort(auditor.outputs["score"], 0), np.sort(expected, 0))


def test_the_traffic_is_the_same_with_no_id_in_common_and_with_all(cluster):
    put_score(cluster, "risk")
    seen = []
    for common in (0, 20):
        customers(20, 20, common)
        users = end_all(by_id(cluster, "risk"))
        assert users[0].outputs["score"].shape == (common, 1)
        assert users[0].outputs["id"].shape == (common,)
        keys = ["rounds", "party_bytes", "dealer_bytes", "match_bytes", "slices"]
        seen.append([[user.stats[key] for key in keys] for user in users])
    assert seen[0] == seen[1]
    assert users[0].stats["match_bytes"] == 20 * (160 + 96) + 5 * 16


def test_three_providers_by_position_on_three_parties():
    random = np.random.default_rng(2)
    x, extra = random.normal(size=(9, 5)).astype(np.float32), random.integers(0, 9, (9, 1))
    nodes = [node("Cast", ["extra"], ["more"], to=1), node("Mul", ["X", "more"], ["scaled"])]
    inputs = [port("X", ["n", 5]), port("extra", ["n", 1], np.int64)]
    outputs = [port(name, ["n", 5]) for name in ("scaled", "positive", "unseen")]
    nodes += [node("Relu", ["X"], ["positive"]), node("Neg", ["X"], ["unseen"])]
    save_model("model.onnx", nodes, inputs, outputs)
    np.save("bank.npy", x[:, 1:4])
    write_table("telco.csv", None, x[:, [0, 4]])
    Path("shop.csv").write_text(
        "id,extra\n" + "".join(f"{i},{n}\n" for i, (n,) in enumerate(extra))
    )
    with started_cluster("three", parties=3) as cluster:
        policy = ["--from=X[1:4]=bank", "--from=X[0],X[4:]=telco", "--from=extra=shop"]
        policy += ["--to=scaled,positive=shop", "--to=positive=bank"]
        cluster.castor("model", "put", "m", "model.onnx", *policy)
        files = {"shop": "shop.csv", "telco": "X=telco.csv", "bank": "bank.npy"}
        users = [User(cluster, name, "m", file, "--slice-rows", 5) for name, file in files.items()]
        shop, telco, bank = end_all(users)
        refused = User(cluster, "shop", "m", "shop.csv", "--id=id")
        assert "more than two providers cannot be matched by id" in refused.end(2).errors
    assert [set(user.outputs) for user in (shop, telco, bank)] == [
        {"scaled", "positive"},
        set(),
        {"positive"},
    ]
    assert_close(shop.outputs["scaled"], x * extra)
    assert_close(bank.outputs["positive"], np.maximum(x, 0))


def test_a_look_up_at_several_secret_places_keeps_the_rows_apart(cluster):
    """As in a model of nearest neighbours."""
    nodes = [
        node("TopK", ["X", "two"], ["best", "places"]),
        node("ArrayFeatureExtractor", ["table", "places"], ["flat"], domain="ai.onnx.ml"),
        node("Reshape", ["flat", "pairs"], ["y"]),
    ]
    table = np.array([5, 1, 4, 2, 3], np.float32)
    weights = {"two": np.array([2]), "table": table, "pairs": np.array([-1, 2])}
    put_graph(cluster, "near", nodes, {"y": ["n", 2]}, *SPLIT, "--to=y=bank", weights=weights)
    _, rows = customers(6, 7, 4)
    bank, _ = end_all(by_id(cluster, "near", "--slice-rows", 5))
    assert_close(bank.outputs["y"], table[np.argsort(-rows)[:, :2]])


def test_by_position_a_model_may_mix_rows_or_compare_two_lists(cluster):
    a, b = np.arange(6.0).reshape(3, 2) / 4, np.arange(8.0).reshape(4, 2) / 4
    nodes = [node("Gemm", ["a", "b"], ["y"], transB=1)]
    inputs = [port("a", ["n", 2]), port("b", ["m", 2])]
    save_model("model.onnx", nodes, inputs, [port("y", ["n", "m"])])
    cluster.castor(
        "model", "put", "m", "model.onnx", "--from=a=bank", "--from=b=telco", "--to=y=bank"
    )
    np.save("bank.npy", a)
    np.save("telco.npy", b)
    bank, _ = end_all([User(cluster, name, "m", f"{name}.npy") for name in ("bank", "telco")])
    assert_close(bank.outputs["y"], a @ b.T)


def put_ratio(cluster, *flags):
    """Filler rows would divide by zero."""
    nodes = [node("Split", ["X"], ["a", "b"], axis=1), node("Div", ["a", "b"], ["ratio"])]
    nodes.append(node("Mul", ["ratio", "ratio"], ["y"]))
    policy = ["--from=X[0]=bank", "--from=X[1]=telco", "--to=y=bank", *flags]
    put_graph(cluster, "ratio", nodes, {"y": ["n", 1]}, *policy, width=2)


def test_only_matched_rows_can_raise_the_range_alarm(cluster):
    put_ratio(cluster, "--strict")
    write_table("bank.csv", "abcd", [3, 1e6, 1, 2])
    write_table("telco.csv", "ecaf", [0, 4, 2, 1e-6])
    # With 4 slices and 2 matched rows, some slices have none.
    bank, _ = end_all(by_id(cluster, "ratio", "--slice-rows", 2))
    assert_close(bank.outputs["y"], [[2.25], [0.0625]])

    write_table("telco.csv", "ecab", [0, 4, 2, 1e-6])
    bank, telco = by_id(cluster, "ratio", "--slice-rows", 2)
    assert "a value in the model" in bank.end(2).errors
    assert "range" not in telco.end().errors


def test_a_calibrated_model_takes_large_values_and_refuses_unlike_ones(cluster):
    samples = write_table("samples.csv", None, [[3e7, 2e3], [1e6, 1e3]])
    put_ratio(cluster, samples, "--calibrate")
    write_table("bank.csv", "abc", [2e7, 5e6, 1])
    write_table("telco.csv", "dba", [1, 1e3, 4e3])
    bank, _ = end_all(by_id(cluster, "ratio"))
    assert_close(bank.outputs["y"], [[2.5e7], [2.5e7]])

    write_table("bank.csv", "adc", [2e7, 5e6, 1])
    bank, telco = by_id(cluster, "ratio")
    assert "unlike the samples" in bank.end(2).errors
    telco.end()


def test_show_gives_the_policy_and_the_upload(cluster):
    put_score(cluster, "risk")
    shown = json.loads(cluster.castor("model", "show", "risk", "--json").stdout)
    listed = json.loads(cluster.castor("model", "list", "--json").stdout)["models"]
    assert shown["upload"] == next(each["upload"] for each in listed if each["name"] == "risk")
    assert shown["inputs"][0]["from"] == [
        {"user": "bank", "range": [0, 2]},
        {"user": "telco", "range": [2, 5]},
    ]
    assert (shown["outputs"][0]["to"], shown["outputs"][0]["has_rows"]) == (["bank"], True)
    assert shown["joint"]["matching"] == {"by_id": True, "learns_count": "bank"}
    text = cluster.castor("model", "show", "risk").stdout
    for part in (shown["upload"], "X[2:5]", shown["joint"]["users"]["telco"], "bank learns"):
        assert part in text
