"""Sums and means over the rows of a joint job."""

import json

import numpy as np
import pytest
from harness import assert_close, node, port, save_model
from users import SPLIT, WEIGHTS, User, by_id, customers, end_all, put_graph, score, write_table

ROWS = {"axes": np.array([0])}


def test_totals_count_only_the_matched_rows_and_do_not_show_which(cluster):
    nodes = [
        node("MatMul", ["X", "w"], ["sum"]),
        node("Sigmoid", ["sum"], ["score"]),  # which is a half on filler
        node("ReduceSum", ["score", "axes"], ["total"], keepdims=0),
        node("ReduceMean", ["X"], ["means"], axes=[0]),
        node("ReduceSumSquare", ["X"], ["squares"], keepdims=0),
    ]
    outputs = {"total": [1], "means": [1, 5], "squares": []}
    policy = [*SPLIT, "--to=total,means=bank", "--to=squares=telco"]
    put_graph(cluster, "totals", nodes, outputs, *policy, weights={"w": WEIGHTS, **ROWS})
    _, rows = customers(40, 30, 17)
    bank, telco = end_all(by_id(cluster, "totals", "--slice-rows", 8))
    assert (set(bank.outputs), set(telco.outputs)) == ({"total", "means"}, {"squares"})
    assert_close(bank.outputs["total"], score(rows).sum(0))
    assert_close(bank.outputs["means"], rows.mean(0, keepdims=True))
    assert_close(telco.outputs["squares"], (rows**2).sum())

    customers(5, 5, 0)
    bank, _ = end_all(by_id(cluster, "totals"))
    assert not bank.outputs["total"].any()
    assert not bank.outputs["means"].any()


def test_a_calibrated_model_counts_and_adds_far_more_rows_than_its_samples(cluster):
    nodes = [
        node("Greater", ["X", "limit"], ["over"]),
        node("Cast", ["over"], ["ones"], to=7),
        node("ReduceSum", ["ones", "axes"], ["count"]),
        node("ReduceSum", ["X", "axes"], ["sum"]),
        node("ReduceMean", ["X"], ["mean"], axes=[0]),
    ]
    outputs = [port("count", [1, 5], np.int64), port("sum", [1, 5]), port("mean", [1, 5])]
    save_model(
        "model.onnx", nodes, [port("X", ["n", 5])], outputs, {"limit": np.float32(1.70005), **ROWS}
    )
    _, rows = customers(400, 400, 390)
    np.save("samples.npy", rows[:1])
    policy = [*SPLIT, "--to=count,sum,mean=bank"]
    cluster.castor("model", "put", "m", "model.onnx", "--calibrate", "samples.npy", *policy)
    bank, _ = end_all(by_id(cluster, "m"))
    assert bank.outputs["count"].tolist() == [(rows > 1.70005).sum(0).tolist()]
    assert_close(bank.outputs["sum"], rows.sum(0, keepdims=True))
    assert_close(bank.outputs["mean"], rows.mean(0, keepdims=True))


def test_a_total_may_be_far_larger_than_other_values(cluster):
    nodes = [node("Mul", ["X", "X"], ["squares"]), node("ReduceSum", ["squares"], ["kept"])]
    nodes.append(node("Squeeze", ["kept"], ["spend"]))
    policy = ["--from=X[0]=bank", "--from=X[1]=telco", "--to=spend=telco", "--strict"]
    put_graph(cluster, "spend", nodes, {"spend": []}, *policy, width=2)
    values = np.random.default_rng(0).uniform(70, 90, (500, 2))
    np.save("bank.npy", values[:, :1])
    np.save("telco.npy", values[:, 1:])
    users = [
        User(cluster, name, "spend", f"{name}.npy", "--slice-rows", 170)
        for name in ("bank", "telco")
    ]
    assert_close(end_all(users)[1].outputs["spend"], (values**2).sum())


def test_totals_may_feed_rows_and_be_divided_by_the_number_of_rows(cluster):
    nodes = [
        node("ReduceMean", ["X"], ["mean"], axes=[0]),
        node("Sub", ["X", "mean"], ["centred"]),
        node("ReduceSumSquare", ["centred"], ["squares"], axes=[0], keepdims=0),
        node("Shape", ["X"], ["rows"], end=1),
        node("Cast", ["rows"], ["count"], to=1),
        node("Div", ["squares", "count"], ["variance"]),
    ]
    outputs = {"variance": [5], "centred": ["n", 5], "count": [1]}
    put_graph(cluster, "spread", nodes, outputs, *SPLIT, "--to=variance,centred,count=bank")
    ids, rows = customers(20, 25, 12)
    bank, _ = end_all(by_id(cluster, "spread", "--slice-rows", 16, "--format=csv"))
    assert bank.outputs["id"].tolist() == ids.tolist()
    assert_close(bank.outputs["centred"], rows - rows.mean(0))
    assert_close(bank.outputs["variance"], rows.var(0))
    assert bank.outputs["count"].tolist() == [12]
    cells = [line.split(",") for line in bank.printed.splitlines()[1:]]
    assert [(row[0], float(row[-1])) for row in cells] == [("'" + each, 12) for each in ids]


@pytest.mark.parametrize(
    ("mixing", "shape"),
    [
        (node("ReduceMax", ["X"], ["y"], axes=[0]), [1, 5]),
        (node("CumSum", ["X", "axes"], ["y"]), ["n", 5]),
    ],
    ids=lambda each: getattr(each, "op_type", ""),
)
def test_other_ways_of_mixing_rows_are_refused_by_id(cluster, mixing, shape):
    put_graph(cluster, "mixed", [mixing], {"y": shape}, *SPLIT, "--to=y=bank", weights=ROWS)
    shown = json.loads(cluster.castor("model", "show", "mixed", "--json").stdout)
    assert not shown["joint"]["matching"]["by_id"]
    customers(3, 3, 2)
    for user in end_all(by_id(cluster, "mixed"), 2):
        assert "cannot be matched by id" in user.errors
        assert mixing.op_type in user.errors


def test_by_position_they_run_on_all_the_rows(cluster):
    nodes = [node("ReduceMax", ["X"], ["y"], axes=[0])]
    put_graph(cluster, "most", nodes, {"y": [1, 5]}, *SPLIT, "--to=y=bank")
    values = np.random.default_rng(0).uniform(-9, -1, (7, 5))
    files = (
        write_table("bank.csv", None, values[:, :2]),
        write_table("telco.csv", None, values[:, 2:]),
    )
    bank, _ = end_all([User(cluster, file[:-4], "most", file, "--slice-rows", 2) for file in files])
    assert_close(bank.outputs["y"], values.max(0, keepdims=True))
