"""A joint job whose daemons compute on the CUDA test double."""

import numpy as np
import pytest
from harness import assert_close, node
from joint.users import SPLIT, WEIGHTS, by_id, customers, end_all, put_graph, started_cluster


@pytest.mark.usefixtures("on_the_double")
def test_rows_and_totals_are_matched_by_id_on_the_device():
    ids, rows = customers(9, 12, 5)
    nodes = [node("MatMul", ["X", "w"], ["y"]), node("ReduceMean", ["y"], ["mean"])]
    outputs, policy = {"y": ["n", 1], "mean": [1, 1]}, [*SPLIT, "--to=y=bank", "--to=mean=telco"]
    with started_cluster("cluster", "--device", "cuda") as cluster:
        put_graph(cluster, "m", nodes, outputs, *policy, weights={"w": WEIGHTS})
        bank, telco = end_all(by_id(cluster, "m", "--slice-rows", 11))
    assert bank.stats["devices"] == ["cuda:0", "cuda:0"]
    assert bank.outputs["id"].tolist() == ids.tolist()
    assert_close(bank.outputs["y"], rows @ WEIGHTS)
    assert_close(telco.outputs["mean"], np.mean(rows @ WEIGHTS, keepdims=True))
