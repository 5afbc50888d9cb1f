"""Random pipelines, fitted to random tables, run on a cluster and compared with onnxruntime.

    random_pipelines.py [COUNT [FIRST_SEED]]

A pipeline is right, warned, refused or wrong in silence, and the program fails if any is the last.
Seeds that no converter exports, or that onnxruntime gives no finite answer for, are passed over.
"""

import json
import shutil
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import conftest  # noqa: F401
import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import skl2onnx
import xgboost
from harness import Cluster
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from random_graphs import OUTCOMES, is_close, save_inputs
from skl2onnx.common.data_types import FloatTensorType
from skl2onnx.common.shape_calculator import (
    calculate_linear_classifier_output_shapes as classifier_shapes,
)
from sklearn import ensemble, linear_model, naive_bayes, neural_network, preprocessing, svm, tree
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

FITTED_ROWS, SCORED_ROWS = 600, 120
WORDS = np.array(
    ["Lima", "lima", "New York", "größer", "7", "a,b", "Oslo", "東京", "x", "y"], object
)


def regressor_shapes(operator):
    operator.outputs[0].type = FloatTensorType([None, 1])


for kind, convert in (
    (lightgbm.LGBMClassifier, convert_lightgbm),
    (lightgbm.LGBMRegressor, convert_lightgbm),
    (xgboost.XGBClassifier, convert_xgboost),
    (xgboost.XGBRegressor, convert_xgboost),
):
    shapes = classifier_shapes if is_classifier(kind()) else regressor_shapes
    options = {"nocl": [True, False], "zipmap": [True, False], "split": None}
    skl2onnx.update_registered_converter(kind, kind.__name__, shapes, convert, options=options)

NUMBERS = {
    "measure": lambda r, n: r.normal(size=n),
    "trace": lambda r, n: r.normal(size=n) * 10 ** r.uniform(-12, -3),
    "amount": lambda r, n: np.round(r.lognormal(r.uniform(5, 16), 1, n), 2),
    "time": lambda r, n: r.integers(1_600_000_000, 1_700_000_000, n),
    "sparse": lambda r, n: r.normal(size=n) * (r.random(n) < 0.4),
    "count": lambda r, n: r.poisson(4, n),
}
SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.MaxAbsScaler,
    lambda: preprocessing.MinMaxScaler(clip=True),
)
# Each is a classifier, a regressor and their settings. These take NaN.
BOOSTERS = (
    (lightgbm.LGBMClassifier, lightgbm.LGBMRegressor, {"n_estimators": 6, "verbose": -1}),
    (xgboost.XGBClassifier, xgboost.XGBRegressor, {"n_estimators": 5, "max_depth": 9}),
    (
        ensemble.HistGradientBoostingClassifier,
        ensemble.HistGradientBoostingRegressor,
        {"max_iter": 6},
    ),
    (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor, {"n_estimators": 6}),
    (tree.DecisionTreeClassifier, tree.DecisionTreeRegressor, {}),
)
FORESTS = (
    (ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor, {"n_estimators": 4}),
    (ensemble.GradientBoostingClassifier, ensemble.GradientBoostingRegressor, {"n_estimators": 6}),
    (ensemble.AdaBoostClassifier, ensemble.BaggingRegressor, {"n_estimators": 4}),
)
SMOOTH = (
    (linear_model.LogisticRegression, linear_model.Ridge, {}),
    (svm.LinearSVC, svm.LinearSVR, {}),
    (svm.SVC, svm.SVR, {}),
    (naive_bayes.GaussianNB, linear_model.BayesianRidge, {}),
    (neural_network.MLPClassifier, neural_network.MLPRegressor, {"max_iter": 10}),
)


class RandomPipeline:
    def __init__(self, seed):
        self.random = r = np.random.default_rng(seed)
        self.family = self.pick([BOOSTERS, BOOSTERS, FORESTS, SMOOTH])
        self.wide = r.random() < 0.4  # one input of floats, and not one for each column
        self.dtype = np.float64 if r.random() < 0.15 else np.float32
        self.table, self.steps, self.codes = pd.DataFrame(), [], []
        self.signal = r.normal(size=FITTED_ROWS + SCORED_ROWS)
        for number in range(r.integers(2, 9)):
            self.pick([self.add_number] * 3 + [self.add_category])(number)
        self.name = f"{'wide' if self.wide else 'named'} {self.dtype.__name__}"

    def pick(self, items):
        return items[self.random.integers(len(items))]

    def add(self, number, values, steps):
        self.table[f"c{number}"] = values
        which = [number if self.wide else f"c{number}"]
        self.steps.append((make_pipeline(*steps) if steps else "passthrough", which))

    def add_number(self, number):
        r, steps = self.random, []
        values = self.pick(list(NUMBERS.values()))(r, len(self.signal)).astype(self.dtype)
        self.signal += np.sin(3 * values / values.std())
        if r.random() < 0.4 and self.dtype == np.float32:  # onnxruntime imputes no doubles
            values[r.random(len(values)) < 0.1] = np.nan
            if self.family is not BOOSTERS or r.random() < 0.5:
                strategy = self.pick(["mean", "median", "most_frequent"])
                steps.append(SimpleImputer(strategy=strategy))
        if self.family is SMOOTH:
            steps.append(self.pick(SCALERS[:2])())
        elif r.random() < 0.5:
            steps.append(self.pick(SCALERS)())
        self.add(number, values, steps)

    def add_category(self, number):
        r = self.random
        codes = r.integers(r.integers(3, len(WORDS)), size=len(self.signal))
        self.signal += r.normal(size=len(WORDS))[codes]
        codes[-5:] = len(WORDS) - 1  # which the fit has not seen
        if self.wide:
            self.codes.append(number)
            self.add(number, codes.astype(self.dtype), [])
            return
        unknown = self.pick([-1, np.nan] if self.family is BOOSTERS else [-1])
        encoders = [
            preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
            preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=unknown),
        ]
        values = WORDS[codes] if r.random() < 0.7 else codes * 7
        self.add(number, pd.Series(values, dtype=values.dtype), [self.pick(encoders)])

    def fit(self, seed):
        r = self.random
        classifier, regressor, settings = self.pick(self.family)
        classes = self.pick([0, 2, 2, 3])
        model = (classifier if classes else regressor)(**settings)
        known = {"random_state": seed, "n_jobs": 1}
        model.set_params(**{key: known[key] for key in known.keys() & model.get_params()})
        y = self.signal * self.pick([1, 1e3, 1e7] if self.family is not SMOOTH else [1])
        if classes:
            y = np.searchsorted(np.quantile(y, np.arange(1, classes) / classes), y)
            if r.random() < 0.3 and classifier is not xgboost.XGBClassifier:
                y = WORDS[y].astype(str)
        middle = [PCA(2)] if self.family is SMOOTH and r.random() < 0.3 else []
        pipeline = make_pipeline(make_column_transformer(*self.steps), *middle, model)
        rows = self.table.to_numpy() if self.wide else self.table
        how = {}
        if self.codes and isinstance(model, lightgbm.LGBMModel):
            model.set_params(min_data_per_group=5)
            how[f"{pipeline.steps[-1][0]}__categorical_feature"] = self.codes
        pipeline.fit(rows[:FITTED_ROWS], y[:FITTED_ROWS], **how)
        self.name = f"{type(model).__name__}, {self.name}"
        maps = is_classifier(model) and classifier is not svm.LinearSVC
        options = {type(model): {"zipmap": False}} if maps else None
        opsets = {"": 17, "ai.onnx.ml": 3}
        exported = skl2onnx.to_onnx(pipeline, rows[:1], options=options, target_opset=opsets)
        if self.family is not SMOOTH:  # trees give float32, whatever the converter declares
            exported.graph.output[-1].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
        return exported

    def inputs(self, names):
        """Half of the rows were fitted to, so their values lie on thresholds."""
        rows = self.table[-2 * SCORED_ROWS :]
        if self.wide:
            return {names[0]: rows.to_numpy()}
        columns = {name: rows[[name]].to_numpy() for name in names}
        return {name: x.astype(str) if x.dtype == object else x for name, x in columns.items()}


def export(seed):
    """The pipeline, its ONNX bytes, its inputs and onnxruntime's outputs; or None."""
    pipeline = RandomPipeline(seed)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        with warnings.catch_warnings(action="ignore"):
            model = pipeline.fit(seed).SerializeToString()
        session = onnxruntime.InferenceSession(model, options)
        inputs = pipeline.inputs([each.name for each in session.get_inputs()])
        outputs = session.run(None, inputs)
    except Exception:  # the converters and onnxruntime refuse with every kind
        return None
    if not np.isfinite(outputs[-1]).all():
        return None
    names = [each.name for each in session.get_outputs()]
    return pipeline, model, inputs, dict(zip(names, outputs, strict=True))


def pipelines(count, first_seed=0):
    """Yields seeds and what `export` gives."""
    for seed in range(first_seed, first_seed + 2 * count + 10):
        if exported := export(seed):
            yield seed, exported
            count -= 1
        if count == 0:
            return
    raise AssertionError("most of the pipelines could not be exported")


def labels_agree(got, expected, scores, margin):
    """A label may differ only where the scores that decide it come within the margin."""
    ordered = np.sort(scores, 1)
    gaps = np.minimum(ordered[:, -1] - ordered[:, -2], np.abs(scores).min(1) + (scores >= 0).all())
    return ((got == expected) | (gaps < margin)).all()


def is_right(pipeline, got, expected):
    *labels, scores = expected
    if got[scores].shape != expected[scores].shape or not is_close(got[scores], expected[scores]):
        return False
    margin = 4e-3 if pipeline.family is SMOOTH else 1e-6
    return all(labels_agree(got[y], expected[y], expected[scores], margin) for y in labels)


def try_pipeline(cluster, folder, exported):
    """One of OUTCOMES, and what castor said."""
    pipeline, model, inputs, expected = exported
    (folder / "model.onnx").write_bytes(model)
    shutil.rmtree(folder / "out", ignore_errors=True)
    done = cluster.castor("model", "put", "random", folder / "model.onnx", status=None)
    if done.returncode == 0:
        flags = ["-o", folder / "out", "--stats", folder / "stats.json"]
        done = cluster.castor("run", "random", *save_inputs(folder, inputs), *flags, status=None)
    assert done.returncode in (0, 2), done.stderr
    if done.returncode:
        return "refused", done.stderr
    if json.loads((folder / "stats.json").read_text())["doubtful"]:
        return "warned", done.stderr
    got = {name: np.load(folder / "out" / f"{name}.npy") for name in expected}
    return "right" if is_right(pipeline, got, expected) else "wrong in silence", ""


def main(count=500, first_seed=0):
    counts = Counter()
    with tempfile.TemporaryDirectory() as name, Cluster(Path(name) / "cluster") as cluster:
        cluster.start()
        for done, (seed, exported) in enumerate(pipelines(count, first_seed), 1):
            outcome, said = try_pipeline(cluster, Path(name), exported)
            counts[outcome] += 1
            if outcome != "right":
                print(f"seed {seed}, {exported[0].name}: {outcome}:", said.strip(), flush=True)
            if done % 100 == 0 or done == count:
                found = ", ".join(f"{counts[each]} {each}" for each in OUTCOMES)
                print(f"After {done} pipelines, of {seed + 1 - first_seed} seeds: {found}")
    return counts[OUTCOMES[-1]] > 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
