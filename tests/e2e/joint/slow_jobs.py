"""Joint jobs that take too long for `make test`. `make test-joint` runs them."""

import csv
import json

import numpy as np
import pytest
from harness import Cluster, assert_close, node, refusal
from random_graphs import ROWS, graphs, is_close, save_inputs
from users import User, add_clients, by_id, end_all, put_graph, write_table


def write_provider(name, rows, stranger):
    with open(f"{name}.csv", "w", newline="") as file:
        matched = [[number, *row] for number, row in enumerate(rows.tolist())]
        others = [[f"{name} {i}", *(stranger * factor)] for i, factor in enumerate([0, -30, 30])]
        header = ["customer", *(f"c{i}" for i in range(rows.shape[1]))]
        csv.writer(file).writerows([header, *others, *matched])


def compare(cluster, folder, graph, calibrated):
    """By id, beside wild rows that are not matched, it must end as it does for a lone client.
    Returns whether it ran."""
    graph.save("model.onnx")
    files = save_inputs(folder, graph.inputs)
    put = ["model", "put", "m", "model.onnx", *(["--calibrate", *files] if calibrated else [])]
    if cluster.castor(*put, status=None).returncode:
        return False
    if cluster.castor("run", "m", *files, "--stats", "stats", status=None).returncode:
        return False
    alone = json.loads((folder / "stats").read_text())
    cluster.castor(*put, "--from=a=bank", "--from=b=telco", f"--to={graph.output.name}=bank")
    for name, rows in zip(("bank", "telco"), graph.inputs.values(), strict=True):
        write_provider(name, rows, np.clip(rows[0], -1e5, 1e5))
    bank, _ = [user.end() for user in by_id(cluster, "m", "--slice-rows", ROWS + 1)]
    if not alone["doubtful"]:
        assert not bank.stats["doubtful"]
        assert is_close(bank.outputs[graph.output.name], graph.expected(graph.inputs))
    return True


@pytest.mark.parametrize("calibrated", [False, True])
def test_unmatched_rows_change_neither_the_answer_nor_the_verdict(cluster, tmp_path, calibrated):
    assert sum(compare(cluster, tmp_path, graph, calibrated) for _, graph in graphs(120)) >= 60


def test_eight_providers_meet_at_the_first_replica_that_is_well():
    names, x = [f"clinic{i}" for i in range(9)], np.arange(27.0).reshape(3, 9)
    policy = [*(f"--from=X[{i}]={name}" for i, name in enumerate(names[:8])), "--to=y=clinic8"]
    with Cluster("pair", replicas=2) as cluster:
        add_clients(cluster, names)
        cluster.start()
        nodes = [node("Neg", ["X"], ["y"])]
        put_graph(cluster, "m", nodes, {"y": ["n", 9]}, *policy, "--from=X[8]=clinic7", width=9)
        nine = ["model", "put", "m", "model.onnx", *policy, "--from=X[8]=clinic8", *cluster.flags]
        assert "at most 8 providers" in refusal(*nine)
        assert cluster.stop("dealer") == 0
        files = [write_table(f"{i}.csv", None, x[:, i : i + 1 + i // 7]) for i in range(8)]
        users = [User(cluster, name, "m", file) for name, file in zip(names, files, strict=False)]
        recipient = end_all([User(cluster, "clinic8", "m"), *users])[0]
    assert recipient.stats["replica"] == 1
    assert_close(recipient.outputs["y"], -x)
