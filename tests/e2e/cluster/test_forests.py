"""Forests on a cluster of daemons."""

import shutil
from pathlib import Path

import numpy as np
from forests import MODES, Forest, hard_floats
from harness import Cluster, assert_close, node, port, save_model


def test_a_stored_forest_scores_a_batch_in_slices(cluster):
    random = np.random.default_rng(0)
    x = hard_floats(random, 50, 20, missing=0.1)
    forests = {
        name: Forest(random, x, 3, splits, modes=MODES, missing=True)
        for name, splits in (("small", 12), ("deep", 400))
    }
    nodes = [
        node("TreeEnsembleRegressor", ["x"], [name], **forest.attributes())
        for name, forest in forests.items()
    ]
    model = save_model("m.onnx", nodes, [port("x", ["n", 20])], [port(y, None) for y in forests])
    np.save("x.npy", x)
    cluster.castor("model", "put", "forests", model)
    cluster.castor("run", "forests", "x.npy", "-o", "out", "--slice-rows", 16)
    for name, forest in forests.items():
        assert_close(np.load(f"out/{name}.npy"), forest.sums)


def test_a_forest_that_the_first_version_stored_still_runs(tmp_path):
    """The files were written by castor 0.1.0, and must never be made again. Both outputs come from
    one tree, whose leaf k takes the values above k - 1 and up to k, and scores k - 2.5."""
    with Cluster(tmp_path / "cluster") as cluster:
        for role in cluster.roles:
            shutil.copytree(Path(__file__).parents[1] / "forest-v1" / role, cluster.folder / role)
        cluster.start()
        np.save("x.npy", np.float32([[9, -1], [9, 1], [9, 1.5], [9, 4], [9, 4.5]]))
        cluster.castor("run", "forest", "x.npy", "-o", "out")
    assert_close(np.load("out/y.npy"), [[-2.5], [-1.5], [-0.5], [1.5], [2.5]])
    assert np.load("out/label.npy").tolist() == [7, 7, 7, 9, 9]
