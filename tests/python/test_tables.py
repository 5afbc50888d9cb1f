"""scikit-learn's pipelines on a cluster with default flags, from a CSV file, beside onnxruntime.

LOAN_ROWS=10000 scores more rows, and `-s` then shows what each job cost.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from harness import CASTOR, MARGIN, ROOT, Cluster, assert_close
from lightgbm import LGBMClassifier
from loans import export, loans, preparation, reference, register
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from sklearn import preprocessing
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

ROWS = int(os.environ.get("LOAN_ROWS", "60"))
TREES = 100 if "LOAN_ROWS" in os.environ else 5
register(LGBMClassifier, convert_lightgbm)
register(XGBClassifier, convert_xgboost)


@pytest.fixture(scope="module")
def daemons(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("tables") / "cluster") as running:
        running.start()
        yield running


def score(daemons, table):
    """The file has an id, and its columns in another order than the model's."""
    ids = [f"L-{i:05}" for i in range(len(table))]
    table.iloc[:, ::-1].assign(loan=ids).to_csv("loans.csv", index=False)
    daemons.castor("model", "put", "loans", "model.onnx")
    flags = ["--id", "loan", "-o", "out", "--stats", "stats.json"]
    daemons.castor("run", "loans", "loans.csv", *flags, timeout=900)
    stats = json.loads(Path("stats.json").read_text())
    print({key: stats[key] for key in ("seconds", "party_bytes", "dealer_bytes", "slices")})
    assert not stats["doubtful"]
    assert np.load("out/id.npy").tolist() == ids
    expected = reference(table)
    scores = expected.get("output_probability")
    for name, values in expected.items():
        found = np.load(f"out/{name}.npy")
        if values.dtype.kind == "f":
            assert_close(found, values)
            continue
        second, best = np.sort(scores[found != values], 1)[:, -2:].T
        print(len(best), "labels differ")
        assert np.all(best - second <= MARGIN)


FIVE = {
    "logistic": LogisticRegression(max_iter=500),
    "forest": RandomForestClassifier(TREES, max_depth=8, random_state=0),
    "histogram": HistGradientBoostingClassifier(max_iter=TREES),
    "xgboost": XGBClassifier(n_estimators=TREES, n_jobs=1),
    "lightgbm": LGBMClassifier(n_estimators=TREES, n_jobs=1, verbose=-1),
}


@pytest.mark.parametrize("name", FIVE)
def test_twenty_mixed_columns(daemons, name):
    table, worth = loans(20 * TREES + 200, 0)
    labels = (worth > 0) * 1 if name == "xgboost" else np.where(worth > 0, "grant", "refuse")
    export(make_pipeline(preparation(), FIVE[name]).fit(table, labels), table)
    score(daemons, loans(ROWS, 1)[0])


def scaled(model):
    return make_pipeline(SimpleImputer(), preprocessing.StandardScaler(), model)


def ahead(*steps):
    return make_pipeline(*steps, LogisticRegression())


AMOUNTS = ["age", "income", "rate", "opened"]
CODES = preprocessing.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
OTHERS = {
    "svc": (scaled(SVC(probability=True, random_state=0)), AMOUNTS, 2),
    "svc of three": (scaled(SVC(probability=True, random_state=0)), AMOUNTS, 3),
    "neighbours": (scaled(KNeighborsClassifier()), AMOUNTS, 3),
    "process": (scaled(GaussianProcessRegressor(alpha=0.5, optimizer=None)), AMOUNTS, 0),
    "bayes": (make_pipeline(SimpleImputer(), GaussianNB()), ["income", "assets", "opened"], 3),
    "yeo-johnson": (
        ahead(SimpleImputer(), preprocessing.PowerTransformer()),
        ["income", "balance"],
        2,
    ),
    "box-cox": (ahead(preprocessing.PowerTransformer("box-cox")), ["age", "assets"], 2),
    "bins": (
        ahead(SimpleImputer(), preprocessing.KBinsDiscretizer(encode="onehot-dense")),
        AMOUNTS,
        2,
    ),
    "targets": (ahead(preprocessing.TargetEncoder()), ["city", "branch"], 2),
    "raw": (make_pipeline(LinearRegression()), ["age", "assets", "opened"], 0),
    "codes": (
        make_pipeline(CODES, SimpleImputer(), DecisionTreeRegressor(max_depth=3)),
        ["grade"],
        0,
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", OTHERS)
def test_other_estimators(daemons, name):
    pipeline, columns, classes = OTHERS[name]
    table, worth = loans(120, 0)
    targets = np.digitize(worth, [-0.5, 0.5][: classes - 1]) if classes else worth
    every = make_column_transformer(("passthrough", columns))
    first = make_column_transformer((pipeline[0], columns))
    steps = [first, *pipeline[1:]] if len(pipeline) > 1 else [every, *pipeline]
    export(make_pipeline(*steps).fit(table[columns], targets), table[columns])
    new = loans(ROWS, 1)[0][columns]
    score(daemons, new.replace("E", "unheard of"))


def test_the_guide(tmp_path):
    guide = (ROOT / "docs/tables.md").read_text().split("\n## ")[1]
    (program,) = re.findall(r"```python\n(.*?)```", guide, re.S)
    commands = "".join(re.findall(r"```sh\n(.*?)```", guide, re.S))
    table, worth = loans(300, 0)
    table.assign(repaid=np.where(worth > 0, "yes", "no")).to_csv("history.csv", index=False)
    new = loans(20, 1)[0].assign(customer=[f"C-{i}" for i in range(20)])
    new.to_csv("applicants.csv", index=False, sep=";", decimal=",", encoding="utf-16")
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
    with Cluster(tmp_path / "cluster") as cluster:
        cluster.start()
        path = f"{Path(CASTOR).parent}:{os.environ['PATH']}"
        environment = {**os.environ, "PATH": path}
        subprocess.run(["sh", "-ec", commands], check=True, timeout=120, env=environment)
    expected = reference(new, "credit.onnx")
    for name in ("local.csv", "scores.csv"):
        found = pd.read_csv(name)
        assert found.customer.tolist() == new.customer.tolist()
        assert found.output_label.tolist() == expected["output_label"].tolist()
        assert_close(found.iloc[:, 2:].to_numpy(), expected["output_probability"])
