"""Tree ensembles, held to NumPy. Trees of over 128 leaves are walked in stages."""

import json

import numpy as np
import pytest
from bundle import ML, Bundle, Const, ints
from forests import MODES, ORDERS, Forest, hard_floats
from harness import assert_close, castor, infer, node, port, refusal, save_model
from test_classic_models import NAMES, raw_features
from test_operators import sigmoid, softmax

REGRESSOR, CLASSIFIER = "TreeEnsembleRegressor", "TreeEnsembleClassifier"


class Chains(Forest):
    def share(self, splits):
        return splits * int(self.random.integers(2))


def save(forest, shape=None, op=REGRESSOR, **changes):
    how = (forest.attributes() if op == REGRESSOR else forest.ensemble()) | changes
    ports = [port("x", shape, forest.x.dtype)], [port("y", None, forest.x.dtype)]
    return save_model("model.onnx", [node(op, ["x"], ["y"], **how)], *ports)


@pytest.mark.parametrize("flags", [(), ("--parties", 3, "--frac-bits", 12), ("--public-weights",)])
def test_every_float32_falls_on_its_side(flags):
    b = Bundle()
    x = hard_floats(b.random, 40, 20, missing=0.1)
    name = b.name_of(x)
    for trees, splits in ((1, 0), (1, 1), (4, 5), (3, 30), (2, 300)):
        forest = Forest(b.random, x, trees, splits, 2, MODES, missing=True)
        how = {"base_values": [1.0, 2.0], "aggregate_function": "AVERAGE"}
        b.expect(REGRESSOR, [name], forest.sums / trees + [1, 2], **how, **forest.attributes())
    forest = Forest(b.random, x, 5, 9, 3, missing=True)
    how = {"classlabels_strings": NAMES.tolist(), "post_transform": "SOFTMAX"}
    results = NAMES[forest.sums.argmax(1)], softmax(forest.sums, 1)
    b.expect(CLASSIFIER, [name], *results, **how, **forest.attributes("class"))
    assert not b.check(*flags)["doubtful"]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("splits", [12, 200])
def test_the_ensemble_of_opset_5(dtype, splits):
    random = np.random.default_rng(splits)
    x = hard_floats(random, 40, 3, dtype, missing=0.1)
    forest = Forest(random, x, 3, splits, modes=MODES, missing=True)
    model = save(forest, ["n", 3], "TreeEnsemble", post_transform=2)
    assert_close(infer(model, {"x": x})[0]["y"], sigmoid(forest.each[..., 0].T))


@pytest.mark.parametrize("parties", [2, 3])
def test_trees_of_every_size(parties):
    """Each size has its own widths of counts and indices, some of which just fill their bytes."""
    b = Bundle()
    x = hard_floats(b.random, 30, 3)
    name = b.name_of(x)
    for splits in (2, 7, 8, 15, 16, 31, 32, 63, 64, 100, 130, 200, 260, 520, 1100):
        forest = Forest(b.random, x, 1, splits, modes=MODES if splits > 100 else ORDERS)
        b.expect(REGRESSOR, [name], forest.sums, **forest.attributes())
    b.check("--parties", parties)


def test_the_least_and_the_greatest_score():
    b = Bundle()
    x = b.normal(10, 3)
    forest = Forest(b.random, x, 5, 4, 2)
    for name, result in ("MIN", forest.each.min(0)), ("MAX", forest.each.max(0)):
        how = forest.attributes() | {"n_targets": 3, "base_values": [0.0, 0.0, 7.0]}
        b.expect(REGRESSOR, [x], np.c_[result, [7] * 10], aggregate_function=name, **how)
    b.check()


def test_many_features_and_the_greatest_depth():
    b = Bundle()
    x = b.normal(6, 2100)
    for forest in Forest(b.random, x, 2, 140), Chains(b.random, x[:, :2], 1, 150):
        b.expect(REGRESSOR, [forest.x], forest.sums, **forest.attributes())
    b.check()
    chain = {"treeids": [0] * 515, "nodeids": range(515), "featureids": [0] * 515}
    chain |= {"modes": ["BRANCH_LT"] * 513 + ["LEAF"] * 2, "values": [0.0] * 515}
    chain |= {"truenodeids": [514] * 515, "falsenodeids": range(1, 516)}
    save(Forest(b.random, x, 1, 1), **{f"nodes_{name}": list(v) for name, v in chain.items()})
    assert "more than 512 deep" in refusal("inspect", "model.onnx")


@pytest.mark.parametrize("splits", [12, 200])
def test_scalers_and_imputers_round_as_float32_does(splits):
    b = Bundle()
    x = raw_features(b) * np.float32([1e-9, 1, 1, 1, 1700])
    x = np.vstack([x, np.nextafter(x, np.float32(0))])
    offset, scale, fill = x[0], np.float32([1, -1, 1, -1, 1]) / x.std(0), x[1].copy()
    x[2:][b.random.random(x[2:].shape) < 0.2] = np.nan
    name, how = b.name_of(x), {"imputed_value_floats": fill, "replaced_value_float": np.nan}
    filled = b.apply("Imputer", [name], domain=ML, **how)
    scaled = b.apply("Scaler", filled, domain=ML, offset=offset, scale=scale)
    picked = b.apply("ArrayFeatureExtractor", [*filled, ints(4, 1)], domain=ML)
    divided = b.apply("Div", [*picked, Const(np.float32([3, -7]))])
    joined = b.apply("Concat", [*divided, *scaled], axis=1)
    x = np.where(np.isnan(x), fill, x)
    x = np.hstack([x[:, [4, 1]] / np.float32([3, -7]), (x - offset) * scale])
    forest = Forest(b.random, x, 4, splits, modes=MODES)
    b.expect(REGRESSOR, joined, forest.sums, **forest.attributes())
    b.check()


@pytest.mark.parametrize("splits", [12, 200])
def test_encoded_and_computed_features_beside_given_ones(splits):
    b = Bundle()
    x, codes = hard_floats(b.random, 30, 2, missing=0.2), b.random.integers(4, size=(30, 1))
    times, y = b.random.integers(2**40, size=(30, 1)), np.round(b.normal(30, 2) * 4) / 4
    ones = b.apply("OneHotEncoder", [codes], domain=ML, cats_int64s=[2, 0, 1])
    parts = [b.name_of(x), *b.apply("Reshape", [*ones, ints(-1, 3)])]
    parts += b.apply("Cast", [times], to=1)
    features = np.hstack([x, codes == [2, 0, 1], times]).astype(np.float32)
    for more, columns in ([], y[:, :0]), (b.apply("Abs", [y]), np.abs(y)):
        forest = Forest(b.random, np.c_[features, columns], 3, splits, 1, MODES, missing=True)
        joined = b.apply("Concat", parts + more, axis=1)
        b.expect(REGRESSOR, joined, forest.sums, **forest.attributes())
    b.check()


def test_a_missing_value_is_refused_unless_the_trees_place_it():
    random = np.random.default_rng(0)
    x = hard_floats(random, 10, 3, missing=0.2)
    np.save("x.npy", x)
    assert "is NaN" in refusal("run", save(Forest(random, x, 2, 5), ["n", 3]), "x.npy")


def test_an_input_of_undeclared_shape():
    random = np.random.default_rng(0)
    x = hard_floats(random, 10, 3, missing=0.2)
    forest = Forest(random, x, 2, 20, missing=True)
    model = save(forest)
    assert_close(infer(model, {"x": np.hstack([x, x])})[0]["y"], forest.sums)
    assert_close(infer(model, {"x": x[0]})[0]["y"], forest.sums[:1])
    assert infer(model, {"x": x[:0]})[0]["y"].shape == (0, 1)
    np.save("x.npy", x[:, :2])
    assert "feature that does not exist" in refusal("run", model, "x.npy")


def test_a_regressor_predicts_large_amounts():
    random = np.random.default_rng(0)
    x = hard_floats(random, 20, 3)
    forest = Forest(random, x, 4, 9)
    weights = np.array(forest.attributes()["target_weights"])
    found, stats = infer(save(forest, ["n", 3], target_weights=weights * 2**33), {"x": x})
    np.testing.assert_allclose(found["y"], forest.sums * 2**33, rtol=1e-6)
    assert not stats["doubtful"]
    model = save(forest, ["n", 3], target_weights=weights * 2**40)
    np.save("x.npy", x)
    assert "--calibrate" in refusal("run", model, "x.npy")
    assert_close(infer(model, {"x": x}, "--calibrate")[0]["y"], forest.sums * 2**40)


@pytest.mark.parametrize(("trees", "winner"), [(10, 0), (50, 1), (100, 0)])
def test_a_split_vote_falls_as_float32_sums_do(trees, winner):
    b = Bundle()
    x = b.normal(1, 1)
    how = Forest(b.random, x, trees, 0).attributes("class")
    how["class_weights"] = [tree % 2 / trees for tree in range(trees)]
    b.expect(CLASSIFIER, [x], [winner], [[0.5, 0.5]], classlabels_int64s=[0, 1], **how)
    b.check()


def test_one_column_of_votes_stands_for_two_classes():
    b = Bundle()
    x = b.normal(30, 3)
    forest = Forest(b.random, x, 3, 4)
    how, score = {"classlabels_int64s": [4, 8], **forest.attributes("class")}, forest.sums + 0.25
    results = np.where(score[:, 0] > 0, 8, 4), sigmoid(np.hstack([-score, score]))
    b.expect(CLASSIFIER, [x], *results, base_values=[0.25], post_transform="LOGISTIC", **how)
    how["class_weights"] = [weight / 20 + 1 / 6 for weight in how["class_weights"]]
    share = forest.sums / 20 + 0.5
    results = np.where(share[:, 0] > 0.5, 8, 4), np.hstack([1 - share, share])
    b.expect(CLASSIFIER, [x], *results, **how)
    b.check()


@pytest.mark.parametrize(
    ("kinds", "splits", "shown", "line"),
    [
        ((Forest, Chains), 30, (32, 30, 31, []), "depth: secret"),
        ((Chains, Chains), 140, (160, 4, 5, [1] * 68), "below those: up to 1 1 1"),
    ],
)
def test_forests_of_one_size_look_alike(kinds, splits, shown, line):
    """Of small trees, not even the depth shows."""
    reports = []
    for seed, kind in enumerate(kinds):
        random = np.random.default_rng(seed)
        x = random.normal(0, 10.0**seed, (9, 3)).astype(np.float32)
        model = save(kind(random, x, 3, splits, missing=True), ["n", 3])
        reports.append(json.loads(castor("inspect", model, "--json").stdout))
    assert reports[0]["cost"]["rounds"] > 0
    assert reports[0] == reports[1]
    keys = "trees", "leaves", "top_tests", "top_branches", "stage_nodes"
    assert reports[0]["nodes"][-1]["forest"] == dict(zip(keys, (3, *shown), strict=True))
    assert line in castor("inspect", model).stdout


@pytest.mark.parametrize(
    ("op", "attribute", "numbers", "cause"),
    [
        (REGRESSOR, "nodes_truenodeids", [0, 0, 0], "back to the root"),
        (REGRESSOR, "nodes_truenodeids", [7, 0, 0], "leads to no node"),
        (REGRESSOR, "nodes_nodeids", [0, 1], "one number for each node"),
        (REGRESSOR, "nodes_nodeids", [1, 0, 1], "have one id"),
        (REGRESSOR, "nodes_modes", ["BRANCH_NEAR", "LEAF", "LEAF"], "BRANCH_NEAR"),
        (REGRESSOR, "nodes_featureids", [-1, 0, 0], "feature that does not exist"),
        (REGRESSOR, "nodes_featureids", [3, 0, 0], "feature that does not exist"),
        (REGRESSOR, "target_ids", [0, 1], "column that does not exist"),
        (REGRESSOR, "target_nodeids", [1, 9], "node that does not exist"),
        ("TreeEnsemble", "tree_roots", [1], "node that does not exist"),
        ("TreeEnsemble", "nodes_truenodeids", [2], "leads to no node"),
        ("TreeEnsemble", "nodes_trueleafs", [0], "back to the root"),
        ("TreeEnsemble", "nodes_modes", [6], "membership_values"),
        ("TreeEnsemble", "post_transform", 4, "PROBIT"),
    ],
)
def test_a_broken_forest_is_refused(op, attribute, numbers, cause):
    random = np.random.default_rng(0)
    forest = Forest(random, hard_floats(random, 4, 3), 1, 1)
    np.save("x.npy", forest.x)
    assert cause in refusal("run", save(forest, ["n", 3], op, **{attribute: numbers}), "x.npy")
