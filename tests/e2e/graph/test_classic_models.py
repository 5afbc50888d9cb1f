"""The operators of ai.onnx.ml, as skl2onnx writes them, held to NumPy."""

import itertools

import numpy as np
import pytest
from bundle import ML, Bundle, Const, ints
from harness import assert_close, infer, node, port, save_model
from test_operators import sigmoid, softmax

SIZES = np.float32([1e-3, 0.1, 1, 1e3, 1e6])
NAMES = np.array(["setosa", "", "größer"])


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


def test_a_float64_product_of_raw_features():
    random = np.random.default_rng(0)
    x, weights = random.normal(size=(9, 5)) * SIZES, random.normal(size=(5, 1)) / SIZES[:, None]
    ports = [port("x", ["rows", 5], np.float64)], [port("y", None, np.float64)]
    model = save_model("model.onnx", [node("MatMul", ["x", "w"], ["y"])], *ports, {"w": weights})
    assert_close(infer(model, {"x": x})[0]["y"], x @ weights)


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
