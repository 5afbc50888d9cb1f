"""A credit model with one input for each column, tables for it, and Dask's workers."""

import numpy as np
import pandas as pd
from distributed import Client
from harness import node, port, save_model

WEIGHTS = np.array([[0.5, -1], [0.25, 2]], np.float32)


def save_credit(path="credit.onnx"):
    nodes = [
        node("Concat", ["income", "debt"], ["both"], axis=1),
        node("MatMul", ["both", "w"], ["scores"]),
        node("ArgMax", ["scores"], ["label"], axis=1, keepdims=0),
    ]
    inputs = [port("income", ["n", 1]), port("debt", ["n", 1])]
    outputs = [port("label", ["n"], np.int64), port("scores", ["n", 2])]
    return save_model(path, nodes, inputs, outputs, {"w": WEIGHTS})


def applicants(rows, seed=0):
    """The columns are not in the model's order, and one is not the model's at all."""
    random = np.random.default_rng(seed)
    columns = {"debt": random.uniform(0, 9, rows), "name": "Zoë"}
    return pd.DataFrame(columns | {"income": random.integers(0, 99, rows)})


def scores_of(frame):
    return frame[["income", "debt"]].to_numpy(float) @ WEIGHTS


def error_of(scored, frame):
    assert scored.index.equals(frame.index)
    return np.abs(scored[["scores[0]", "scores[1]"]].to_numpy() - scores_of(frame)).max(initial=0)


def dask_client(threads):
    """Two worker processes, all on loopback."""
    places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    return Client(n_workers=2, threads_per_worker=threads, **places)
