"""scikit-learn pipelines on two organisations' tables, against onnxruntime on the joined one."""

from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from harness import assert_close
from joint.users import by_id, started_cluster
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

COLUMNS = {"bank": ["income", "job"], "telco": ["minutes", "city"]}


def people(count):
    random = np.random.default_rng(3)
    frame = pd.DataFrame(
        {
            "income": random.lognormal(10, 0.5, count).round().astype(np.float32),
            "job": random.choice(["clerk", "nurse", "cook"], count).astype(object),
            "minutes": random.uniform(0, 900, count).round().astype(np.float32),
            "city": random.choice(["Köln", "Łódź", "Oslo"], count).astype(object),
        },
        index=pd.Index([f"{i:07}" for i in range(count)], name="customer"),
    )
    late = (frame.minutes / 300 + (frame.city == "Oslo") > frame.income / 15000) ^ (
        frame.job == "cook"
    )
    frame.loc[random.random(count) < 0.1, "minutes"] = np.nan
    return frame, np.where(late, "late", "good")


def check(classifier, rows, *flags, seconds=120):
    """Two files of so many rows, with 60% in common, in different orders and dialects."""
    frame, labels = people(rows * 7 // 5)
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["income", "minutes"]),
        (OneHotEncoder(sparse_output=False), ["job", "city"]),
    )
    pipeline = make_pipeline(steps, classifier).fit(frame[:2000], labels[:2000])
    model = to_onnx(pipeline, frame[:1]).SerializeToString()
    Path("model.onnx").write_bytes(model)
    bank, telco = (
        frame[:rows].sample(frac=1, random_state=1),
        frame[-rows:].sample(frac=1, random_state=2),
    )
    bank[COLUMNS["bank"]].to_csv("bank.csv")
    telco[COLUMNS["telco"]].to_csv(
        "telco.csv", sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n"
    )
    joined = bank[bank.index.isin(telco.index)]
    feed = {name: joined[[name]].to_numpy() for name in joined}
    label, scores = onnxruntime.InferenceSession(model).run(None, feed)
    scores = pd.DataFrame(scores).to_numpy()

    policy = [f"--from={','.join(names)}={user}" for user, names in COLUMNS.items()]
    policy.append("--to=output_label,output_probability=bank")
    with started_cluster("cluster") as cluster:
        cluster.castor("model", "put", "m", "model.onnx", *policy, *flags)
        got, nothing = [user.end(seconds=seconds) for user in by_id(cluster, "m")]
    assert not nothing.outputs
    assert not got.stats["doubtful"]
    assert got.outputs["id"].tolist() == joined.index.tolist()
    assert_close(got.outputs["output_probability"], scores)
    clear = abs(scores[:, 0] - 0.5) > 0.002
    assert (got.outputs["output_label"] == label)[clear].all()
    return got, scores


@pytest.mark.parametrize(
    ("classifier", "flags"),
    [
        (LogisticRegression(), []),
        (LogisticRegression(), ["--calibrate", "samples.csv"]),
        (GradientBoostingClassifier(n_estimators=8, random_state=0), []),
    ],
    ids=["linear", "calibrated", "trees"],
)
def test_text_columns_and_missing_values_on_either_side(classifier, flags):
    people(200)[0].to_csv("samples.csv")
    check(classifier, 100, *flags)


@pytest.mark.parametrize("text", [False, True], ids=["numbers", "text"])
def test_a_wide_input_is_split_into_ranges_of_columns(text):
    random = np.random.default_rng(4)
    x = random.lognormal(0, 4, (200, 5)).astype(np.float32)
    labels = (x[:, 1] > x[:, 3]) ^ (x[:, 4] > 1)
    if text:
        x = np.array(["low", "mid", "höch"], object)[np.digitize(x, [0.3, 3])]
    else:
        x[random.random(x.shape) < 0.1] = np.nan
    first = OneHotEncoder(sparse_output=False) if text else SimpleImputer()
    forest = GradientBoostingClassifier(n_estimators=8, random_state=0)
    model = to_onnx(make_pipeline(first, forest).fit(x, labels * 1), x[:1]).SerializeToString()
    Path("model.onnx").write_bytes(model)
    frame = pd.DataFrame(x, columns=list("abcde")).rename_axis("customer")
    Path("columns.txt").write_text("\n".join(frame.columns))
    frame[:40][["e", "b", "a"]].to_csv("bank.csv")
    frame[:9:-1][-60:][["c", "d"]].to_csv("telco.csv")
    policy = ["--from=X[:2],X[4]=bank", "--from=X[2:4]=telco", "--to=output_probability=bank"]
    with started_cluster("cluster") as cluster:
        cluster.castor("model", "put", "m", "model.onnx", "--columns=columns.txt", *policy)
        got, _ = [user.end() for user in by_id(cluster, "m")]
    scores = onnxruntime.InferenceSession(model).run(["output_probability"], {"X": x[10:40]})[0]
    assert_close(got.outputs["output_probability"], pd.DataFrame(scores).to_numpy())
