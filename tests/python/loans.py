"""A made-up table of loans with 20 mixed columns, and pipelines that are fitted to it."""

import numpy as np
import onnxruntime
import pandas as pd
from skl2onnx import to_onnx, update_registered_converter
from skl2onnx.common import data_types
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, OrdinalEncoder, StandardScaler

CITIES = ["Oslo", "São Paulo", "New York", "東京", "Accra", "Lima, Perú", 'The "Hague"']


def loans(rows, seed):
    """The table, and how good each loan is."""
    random = np.random.default_rng(seed)

    def gaps(values):
        return np.where(random.random(rows) < 0.15, np.nan, values)

    table = pd.DataFrame(
        {
            "age": random.integers(18, 90, rows) * 1.0,
            "income": gaps(random.lognormal(11, 1, rows).round()),
            "assets": random.lognormal(14, 1, rows).round(),
            "debt": gaps(random.lognormal(10, 1, rows).round(2)),
            "rate": random.normal(0.05, 0.01, rows),
            "use": gaps(random.random(rows)),
            "balance": random.normal(0, 3e6, rows).round(2),
            "opened": random.uniform(1.6e9, 1.7e9, rows).round(),
            "score": random.integers(300, 850, rows) * 1.0,
            "term": random.choice([12.0, 36, 60], rows),
            "seen_ms": random.integers(1_700_000_000_000, 1_730_000_000_000, rows),
            "late": random.poisson(1, rows),
            "children": random.integers(0, 5, rows),
            "branch": random.choice([7, 94105, 5_000_000_001, 5_000_000_002], rows),
            "owner": random.random(rows) < 0.4,
            "city": random.choice(CITIES, rows),
            "country": random.choice(["NO", "NA", "BR", "JP"], rows),
            "job": random.choice(["", "nurse", "clerk", "pilot"], rows),
            "grade": random.choice(list("ABCDE"), rows),
            "purpose": random.choice(["car", "house", "=1+1", "007"], rows),
        }
    )
    table.loc[:6, "income"] = [5e6, 7e6, 9e6, 1.2e7, 2e7, 4.5e7, 1.2e8]
    table = table.astype(dict.fromkeys(table.columns[:10], np.float32))
    worth = (
        (table.score - 575) / 150
        + np.log(table.income.fillna(2e4) / 6e4)
        + (table.opened - 1.65e9) / 4e7
        + (table.seen_ms - 1.715e12) / 2e10
        + (table.city == "東京")
        - (table.job == "")
        + (table.branch == 5_000_000_002)
        - (table.grade > "C")
        + random.normal(0, 1, rows)
    )
    return table, worth.to_numpy(float)


def preparation():
    words = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    jobs = SimpleImputer(missing_values="", strategy="constant", fill_value="none")
    amounts = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    return ColumnTransformer(
        [
            ("amounts", amounts, ["age", "income", "assets", "debt", "use", "balance", "opened"]),
            ("scores", MinMaxScaler(), ["score", "term"]),
            ("counts", StandardScaler(), ["seen_ms", "late"]),
            ("codes", words, ["children", "branch"]),
            ("words", words, ["city", "country", "purpose"]),
            ("jobs", make_pipeline(jobs, words), ["job"]),
            ("grades", OrdinalEncoder(), ["grade"]),
            ("rate", "passthrough", ["rate"]),
            ("owner", "passthrough", ["owner"]),
        ]
    )


def register(model, converter):
    options = {"nocl": [True, False], "zipmap": [True, False, "columns"]}
    shapes = calculate_linear_classifier_output_shapes
    update_registered_converter(model, model.__name__, shapes, converter, options=options)


def export(pipeline, table, path="model.onnx"):
    """With one input for each column."""
    kinds = {
        "f": data_types.FloatTensorType,
        "i": data_types.Int64TensorType,
        "b": data_types.BooleanTensorType,
    }
    types = [
        (name, kinds.get(column.dtype.kind, data_types.StringTensorType)([None, 1]))
        for name, column in table.items()
    ]
    model = to_onnx(pipeline, initial_types=types, target_opset={"": 18, "ai.onnx.ml": 3})
    with open(path, "wb") as file:
        file.write(model.SerializeToString())


def reference(table, path="model.onnx"):
    """onnxruntime's outputs by name, with a list of maps as a matrix."""
    session = onnxruntime.InferenceSession(path)
    outputs = session.run(None, {x.name: table[[x.name]].to_numpy() for x in session.get_inputs()})
    return {
        port.name: np.array([list(row.values()) for row in y]) if isinstance(y, list) else y
        for port, y in zip(session.get_outputs(), outputs, strict=True)
    }
