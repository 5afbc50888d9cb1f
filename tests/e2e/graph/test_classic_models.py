"""The operators of ai.onnx.ml, as skl2onnx writes them, held to NumPy."""

import itertools
import json

import numpy as np
import pytest
from bundle import ML, Bundle, Const, ints
from harness import assert_close, castor, infer, node, port, refusal, save_model
from test_operators import sigmoid, softmax

SIZES = np.float32([1e-3, 0.1, 1, 1e3, 1e6])
NAMES = np.array(["setosa", "", "größer"])
TESTS = {
    "BRANCH_LEQ": np.less_equal,
    "BRANCH_LT": np.less,
    "BRANCH_GTE": np.greater_equal,
    "BRANCH_GT": np.greater,
}


def raw_features(b, rows=20):
    return (1 + b.normal(rows, len(SIZES)) / 10) * SIZES


@pytest.mark.parametrize("flags", [(), ("--frac-bits", 14), ("--public-weights",)])
def test_features_of_every_size_keep_their_precision(flags):
    b = Bundle()
    x = raw_features(b)
    mean, deviation = x.mean(0), x.std(0)
    standard = (x - mean) / deviation
    b.expect("Scaler", [x], standard, domain=ML, offset=mean, scale=1 / deviation)
    b.expect("Mul", [x, Const(1 / SIZES)], x / SIZES)
    b.expect("Div", [*b.apply("Sub", [x, Const(mean)]), Const(deviation)], standard)
    weights = b.normal(2, len(SIZES)) / SIZES
    how = {"coefficients": weights.ravel(), "intercepts": [1.0, -2.0], "targets": 2}
    b.expect("LinearRegressor", [x], x @ weights.T + [1, -2], domain=ML, **how)
    b.check(*flags, margin=1e-4)


def test_linear_classifiers():
    b = Bundle()
    x, weights, intercepts = b.normal(20, 4), b.normal(3, 4), b.normal(3) - 15
    raw = x.astype(float) @ weights.T + intercepts
    how = {"domain": ML, "coefficients": weights.ravel(), "intercepts": intercepts}
    numbers, best = np.array([7, -2, 100000]), raw.argmax(1)
    b.expect("LinearClassifier", [x], numbers[best], raw, classlabels_ints=numbers, **how)
    one = {
        "domain": ML,
        "coefficients": weights[0],
        "intercepts": [0.0],
        "classlabels_ints": [3, 5],
    }
    both = (x @ weights[:1].T) * [-1, 1]
    b.expect(
        "LinearClassifier",
        [x],
        3 + 2 * both.argmax(1),
        sigmoid(both),
        post_transform="LOGISTIC",
        **one,
    )
    how["classlabels_strings"] = NAMES.tolist()
    b.expect("LinearClassifier", [x], NAMES[best], softmax(raw, 1), post_transform="SOFTMAX", **how)
    _, tiny = b.apply("LinearClassifier", [x], 2, post_transform="LOGISTIC", **how)
    (shares,) = b.apply("Normalizer", [tiny], domain=ML, norm="L1")
    ratios = sigmoid(raw) / sigmoid(raw).sum(1, keepdims=True)
    b.expect("ZipMap", [shares], ratios, domain=ML, classlabels_strings=NAMES.tolist())
    b.check()


def test_preparing_features():
    b = Bundle()
    x, codes = raw_features(b, 6), np.array([[3], [9], [-1], [4]])
    norms = {"MAX": x.max(1), "L1": np.abs(x).sum(1), "L2": np.linalg.norm(x, axis=1)}
    for name, norm in norms.items():
        b.expect("Normalizer", [x], x / norm[:, None], domain=ML, norm=name)
    b.expect("Binarizer", [x], (x > x[0, 0]) * 1.0, domain=ML, threshold=float(x[0, 0]))
    b.expect("ArrayFeatureExtractor", [x, ints(2, 0)], x[:, [2, 0]], domain=ML)
    b.expect("ArrayFeatureExtractor", [ints(5, 6), np.array([1, 1, 0])], [[6, 6, 5]], domain=ML)
    how = {"domain": ML, "imputed_value_floats": [2.5]}
    filled = np.where(codes == 9, 2.5, codes)
    b.expect("Imputer", [codes * 1.0], filled, replaced_value_float=9.0, **how)
    b.expect("Imputer", [codes * 1.0], codes * 1.0, replaced_value_float=np.nan, **how)
    b.expect(
        "OneHotEncoder", [codes], (codes[..., None] == [9, 3]) * 1.0, domain=ML, cats_int64s=[9, 3]
    )
    how = {"domain": ML, "keys_int64s": [9, 3]}
    b.expect("LabelEncoder", [codes], [[20], [10], [-1], [-1]], values_int64s=[10, 20], **how)
    texts = {"values_strings": ["nine", "three"], "default_string": "?"}
    b.expect("LabelEncoder", [codes[:, 0]], ["three", "nine", "?", "?"], **texts, **how)
    joined = np.hstack([codes, 0 * codes, x[:4, :3]])
    b.expect("FeatureVectorizer", [codes, x[:4]], joined, domain=ML, inputdimensions=[2, 3])
    b.check()


class Forest:
    """Lopsided random trees whose thresholds are values of x, so that there are many ties."""

    def __init__(self, random, x, trees, splits, columns):
        self.random, self.x, self.columns = random, x, columns
        self.nodes, self.votes = [], []
        self.sums = np.zeros((len(x), columns))
        for tree in range(trees):
            self.grow(tree, itertools.count(1), 0, splits, np.ones(len(x), bool))

    def grow(self, tree, ids, own, splits, rows):
        if splits == 0:
            weights = self.random.normal(0, 1, self.columns).astype(np.float32)
            self.nodes.append((tree, own, "LEAF", 0, 0.0, 0, 0))
            self.votes += [(tree, own, i, float(weight)) for i, weight in enumerate(weights)]
            self.sums[rows] += weights
            return
        feature, mode = int(self.random.integers(self.x.shape[1])), self.random.choice(list(TESTS))
        threshold = self.random.choice(self.x[rows if rows.any() else ~rows, feature])
        holds, yes, no = TESTS[mode](self.x[:, feature], threshold), next(ids), next(ids)
        self.nodes.append((tree, own, str(mode), feature, float(threshold), yes, no))
        first = self.share(splits - 1)
        self.grow(tree, ids, yes, first, rows & holds)
        self.grow(tree, ids, no, splits - 1 - first, rows & ~holds)

    def share(self, splits):
        return int(self.random.integers(splits + 1))

    def attributes(self, prefix):
        names = "treeids nodeids modes featureids values truenodeids falsenodeids"
        keys = [f"nodes_{name}" for name in names.split()]
        keys += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
        lists = [*zip(*self.nodes, strict=True), *zip(*self.votes, strict=True)]
        return {"domain": ML, **dict(zip(keys, lists, strict=True))}


@pytest.mark.parametrize("flags", [(), ("--parties", 3, "--frac-bits", 12), ("--public-weights",)])
def test_forests_are_exact_at_their_thresholds(flags):
    b = Bundle()
    x = raw_features(b) * b.random.choice(np.float32([-1, 1]), (20, 1))
    x = np.vstack([x, np.nextafter(x, np.float32(0))])
    for trees, splits in ((1, 0), (1, 1), (4, 5), (3, 40)):
        forest = Forest(b.random, x, trees, splits, 2)
        how = {"n_targets": 2, "base_values": [1.0, 2.0], "aggregate_function": "AVERAGE"}
        result = forest.sums / trees + [1, 2]
        b.expect("TreeEnsembleRegressor", [x], result, **how, **forest.attributes("target"))
    forest = Forest(b.random, x, 5, 9, 3)
    how = {"classlabels_strings": NAMES.tolist(), "post_transform": "SOFTMAX"}
    results = NAMES[forest.sums.argmax(1)], softmax(forest.sums, 1)
    b.expect("TreeEnsembleClassifier", [x], *results, **how, **forest.attributes("class"))
    b.check(*flags)


def test_a_forest_over_many_features():
    b = Bundle()
    x = b.normal(10, 300)
    forest = Forest(b.random, x, 4, 30, 1)
    b.expect("TreeEnsembleRegressor", [x], forest.sums, n_targets=1, **forest.attributes("target"))
    b.check()


@pytest.mark.parametrize(("trees", "winner"), [(10, 0), (50, 1), (100, 0)])
def test_a_split_vote_falls_as_float32_sums_do(trees, winner):
    b = Bundle()
    x = b.normal(1, 1)
    how = Forest(b.random, x, trees, 0, 1).attributes("class")
    how["class_weights"] = [tree % 2 / trees for tree in range(trees)]
    b.expect(
        "TreeEnsembleClassifier", [x], [winner], [[0.5, 0.5]], classlabels_int64s=[0, 1], **how
    )
    b.check()


def test_a_float64_product_of_raw_features():
    random = np.random.default_rng(0)
    x, weights = random.normal(size=(9, 5)) * SIZES, random.normal(size=(5, 1)) / SIZES[:, None]
    ports = [port("x", ["rows", 5], np.float64)], [port("y", None, np.float64)]
    model = save_model("model.onnx", [node("MatMul", ["x", "w"], ["y"])], *ports, {"w": weights})
    assert_close(infer(model, {"x": x})[0]["y"], x @ weights)


def test_a_forest_behind_a_scaler_rounds_as_float32_does():
    b = Bundle()
    x = raw_features(b)
    x = np.vstack([x, np.nextafter(x, np.float32(0))])
    offset, scale = x[0], np.float32([1, -1, 1, -1, 1]) / x.std(0)
    scaled = b.apply("Scaler", [x], domain=ML, offset=offset, scale=scale)
    forest = Forest(b.random, (x - offset) * scale, 6, 12, 1)
    b.expect(
        "TreeEnsembleRegressor", scaled, forest.sums, n_targets=1, **forest.attributes("target")
    )
    b.check()


def test_one_column_of_votes_stands_for_two_classes():
    b = Bundle()
    x = b.normal(30, 3)
    forest = Forest(b.random, x, 3, 4, 1)
    how, score = {"classlabels_int64s": [4, 8], **forest.attributes("class")}, forest.sums + 0.25
    results = np.where(score[:, 0] > 0, 8, 4), sigmoid(np.hstack([-score, score]))
    b.expect(
        "TreeEnsembleClassifier",
        [x],
        *results,
        base_values=[0.25],
        post_transform="LOGISTIC",
        **how,
    )
    how["class_weights"] = [weight / 20 + 1 / 6 for weight in how["class_weights"]]
    share = forest.sums / 20 + 0.5
    results = np.where(share[:, 0] > 0.5, 8, 4), np.hstack([1 - share, share])
    b.expect("TreeEnsembleClassifier", [x], *results, **how)
    b.check()


def test_forests_of_one_size_and_depth_look_alike():
    class Chains(Forest):
        def share(self, splits):
            return splits * int(self.random.integers(2))

    reports = []
    for seed in (1, 2):
        b = Bundle(seed=seed)
        x = b.normal(4, 3)
        forest = Chains(b.random, x, 3, 8, 2)
        how = {"classlabels_int64s": [seed, 9], **forest.attributes("class")}
        b.expect("TreeEnsembleClassifier", [x], [0], forest.sums, **how)
        reports.append(json.loads(castor("inspect", b.save(), "--json").stdout))
    assert reports[0]["cost"]["rounds"] > 0
    assert reports[0] == reports[1]


@pytest.mark.parametrize(
    ("attribute", "numbers", "cause"),
    [
        ("nodes_truenodeids", [0, 0, 0], "back to the root"),
        ("nodes_truenodeids", [7, 0, 0], "leads to no node"),
        ("nodes_nodeids", [0, 1], "one number for each node"),
        ("nodes_modes", ["BRANCH_EQ", "LEAF", "LEAF"], "BRANCH_EQ"),
        ("nodes_featureids", [-1, 0, 0], "feature that does not exist"),
        ("nodes_featureids", [3, 0, 0], "feature that does not exist"),
        ("target_ids", [0, 1], "column that does not exist"),
    ],
)
def test_a_broken_forest_is_refused(attribute, numbers, cause):
    b = Bundle()
    x = b.normal(4, 3)
    how = Forest(b.random, x, 1, 1, 1).attributes("target") | {attribute: numbers}
    b.expect("TreeEnsembleRegressor", [x], x, n_targets=1, **how)
    np.save("x.npy", x)
    assert cause in refusal("run", b.save(), "x.npy")


def test_support_vector_machines():
    b = Bundle()
    x, vectors, duals, rho = b.normal(15, 4), b.normal(6, 4), b.normal(2, 6), b.normal(3)
    kernels = {
        "LINEAR": x @ vectors.T,
        "POLY": (0.3 * x @ vectors.T + 0.5) ** 3,
        "SIGMOID": np.tanh(0.3 * x @ vectors.T + 0.5),
        "RBF": np.exp(-0.3 * ((x[:, None] - vectors) ** 2).sum(-1)),
    }
    for name, kernel in kernels.items():
        how = {"domain": ML, "kernel_type": name, "kernel_params": [0.3, 0.5, 3.0]}
        how["support_vectors"] = vectors.ravel()
        result = kernel @ duals[:1].T + rho[0]
        b.expect(
            "SVMRegressor", [x], result, coefficients=duals[0], rho=rho[:1], n_supports=6, **how
        )
        parts = (kernel[:, None] * duals).reshape(15, 2, 3, 2).sum(-1)
        scores, votes = np.zeros((15, 3)), np.zeros((15, 3))
        for pair, (i, j) in enumerate(itertools.combinations(range(3), 2)):
            scores[:, pair] = parts[:, j - 1, i] + parts[:, i, j] + rho[pair]
            votes[range(15), np.where(scores[:, pair] > 0, i, j)] += 1
        how |= {"coefficients": duals.ravel(), "rho": rho, "vectors_per_class": [2, 2, 2]}
        b.expect("SVMClassifier", [x], votes.argmax(1), scores, classlabels_ints=[0, 1, 2], **how)
    b.check()
