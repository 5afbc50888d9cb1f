"""Random graphs by id, beside wild rows that are not matched, end as they do for a lone client."""

import csv
import json

import numpy as np
import pytest
from random_graphs import ROWS, graphs, is_close, save_inputs
from users import by_id


def write_provider(name, rows, stranger):
    with open(f"{name}.csv", "w", newline="") as file:
        matched = [[number, *row] for number, row in enumerate(rows.tolist())]
        others = [[f"{name} {i}", *(stranger * factor)] for i, factor in enumerate([0, -30, 30])]
        header = ["customer", *(f"c{i}" for i in range(rows.shape[1]))]
        csv.writer(file).writerows([header, *others, *matched])


def compare(cluster, folder, graph, calibrated):
    """Returns whether the model ran."""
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
    assert sum(compare(cluster, tmp_path, graph, calibrated) for _, graph in graphs(4)) >= 2
