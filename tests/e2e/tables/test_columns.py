"""Text, missing values and large amounts on their way into a model, held to NumPy."""

import json
from pathlib import Path

import numpy as np
import pytest
from graph.bundle import ML, Bundle, Const, ints
from graph.public_view import inspect
from harness import assert_close, castor, node, port, refusal, save_model

WORDS = np.array([["Oslo", "NA"], ["東京", ""], ["oslo", "Oslo"], ["Oslo ", "São Paulo"]])
CITIES = ["São Paulo", "Oslo", "東京"]
NAN = np.nan
AMOUNTS = np.float32([[1.7e9, 0.05, NAN], [1.71e9, NAN, -4e7], [NAN, 0.0501, 2e8], [1.69e9, 0, 0]])
FILLS = np.float32([1.705e9, 0.049, 6e6])
FILLED = np.where(np.isnan(AMOUNTS), FILLS, AMOUNTS)
IMPUTER = {"domain": ML, "imputed_value_floats": FILLS, "replaced_value_float": NAN}


def test_text_is_encoded_wherever_it_has_been_moved():
    b = Bundle(opset=19)
    words = b.name_of(WORDS)
    b.expect(
        "OneHotEncoder", [words], (WORDS[..., None] == CITIES) * 1.0, domain=ML, cats_strings=CITIES
    )
    (gap,) = b.apply(
        "LabelEncoder", [words], domain=ML, keys_strings=[""], values_int64s=[1], default_int64=0
    )
    (gap,) = b.apply("Cast", [gap], to=9)
    (filled,) = b.apply("Where", [gap, Const(np.array(["東京"], object)), words])
    (codes,) = b.apply("Cast", [np.array([[7], [-12], [5_000_000_001], [0]])], to=8)
    (joined,) = b.apply("Concat", [filled, codes], axis=1)
    (picked,) = b.apply("ArrayFeatureExtractor", [joined, ints(2, 1)], domain=ML)
    keys = {"domain": ML, "keys_strings": ["東京", "-12", "5000000001", "Oslo", "東京"]}
    found = [[-1, -1], [2, 1], [3, 4], [-1, -1]]
    b.expect("LabelEncoder", [picked], found, values_int64s=[1, 2, 3, 4, 5], **keys)
    names = np.array(["?", "a", "bé", "c", "d"])[np.maximum(found, 0)]
    texts = {"values_strings": ["a", "bé", "c", "d", "e"], "default_string": "?"}
    b.expect("LabelEncoder", [picked], names, **texts, **keys)
    b.expect("Equal", [words, Const(np.array("Oslo", object))], WORDS == "Oslo")
    b.expect("Shape", [joined], [4, 3])
    b.check()


def test_categories_that_are_numbers_are_exact_at_any_size():
    b = Bundle()
    codes, known = np.array([[2**53 - 1], [2**53 - 2], [0], [-3]]), [-3, 2**53 - 1, 0]
    b.expect(
        "OneHotEncoder", [codes], (codes[..., None] == known) * 1.0, domain=ML, cats_int64s=known
    )
    how = {"domain": ML, "keys_floats": [0.0, 1.7e9, 0.049, 1e-30], "values_int64s": [1, 2, 3, 4]}
    b.expect("LabelEncoder", [AMOUNTS], [[2, -1, -1], [-1] * 3, [-1] * 3, [-1, 1, 1]], **how)
    filled = b.apply("Imputer", [AMOUNTS], **IMPUTER)
    b.expect("LabelEncoder", filled, [[2, -1, -1], [-1, 3, -1], [-1] * 3, [-1, 1, 1]], **how)
    b.check()


@pytest.mark.parametrize("flags", [(), ("--calibrate",), ("--frac-bits", 14)])
def test_large_and_missing_cells_are_scaled_summed_and_binned(flags):
    b = Bundle()
    x, mean, deviation = b.name_of(AMOUNTS), FILLED.mean(0), FILLED.std(0)
    (filled,) = b.apply("Imputer", [x], **IMPUTER)
    standard = (FILLED - mean) / deviation
    scaler = {"domain": ML, "offset": mean, "scale": 1 / deviation}
    b.expect("Scaler", [filled], standard, **scaler)
    late = {**IMPUTER, "imputed_value_floats": [9.0]}
    b.expect(
        "Imputer",
        b.apply("Scaler", [x], **scaler),
        np.where(np.isnan(AMOUNTS), 9, standard),
        **late,
    )
    times = np.array([[1_700_000_000_000], [1_720_000_000_000], [0], [-(2**50)]])
    b.expect("Scaler", [times], (times - 1.7e12) * 1e-14, domain=ML, offset=[1.7e12], scale=[1e-14])
    constant = np.full((4, 1), 1.7e9, np.float32)
    b.expect("Scaler", [constant], 0 * constant, domain=ML, offset=[1.7e9], scale=[1.0])
    (computed,) = b.apply("Tanh", [standard])
    (mixed,) = b.apply("Concat", [computed, *b.apply("Scaler", [filled], **scaler)], axis=1)
    weights = b.normal(2, 6)
    sums = np.hstack([np.tanh(standard), standard]) @ weights.T + [1, -2]
    how = {"coefficients": weights.ravel(), "intercepts": [1.0, -2.0], "targets": 2}
    b.expect("LinearRegressor", [mixed], sums, domain=ML, **how)
    edges = np.stack([FILLED[0], np.nextafter(FILLED[0], np.float32(np.inf)), FILLS], 1)
    (column,) = b.apply("Unsqueeze", [filled, ints(2)])
    b.expect("Less", [column, Const(edges)], FILLED[..., None] < edges)
    (falling,) = b.apply("Sub", [Const(FILLS), filled])
    b.expect("GreaterOrEqual", [falling, Const(0 * FILLS)], FILLS - FILLED >= 0)
    b.expect("Binarizer", [filled], (FILLED > 1.7e9) * 1.0, domain=ML, threshold=1.7e9)
    assert not b.check(*flags, margin=2e-4)["doubtful"]


def test_dividing_by_a_linear_models_score_raises_no_doubt():
    b = Bundle()
    x = np.float32([[1, 2], [3, 0.5]])
    scores = b.apply("LinearRegressor", [x], domain=ML, coefficients=[0.3, 0.1])
    b.expect("Reciprocal", scores, 1 / (x @ [[0.3], [0.1]]))
    assert not b.check()["doubtful"]


def test_an_imputer_behind_a_limit_still_fills_what_a_tree_reads():
    b = Bundle()
    (limited,) = b.apply("Clip", [np.float32([[NAN], [1], [9]]), Const(0.0), Const(5.0)])
    filled = b.apply("Imputer", [limited], **{**IMPUTER, "imputed_value_floats": [4.0]})
    stump = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [0, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [2.0, 0, 0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "nodes_missing_value_tracks_true": [1, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [1, 2],
        "target_ids": [0, 0],
        "target_weights": [10.0, 20],
    }
    b.expect("TreeEnsembleRegressor", filled, [[20.0], [10], [20]], domain=ML, n_targets=1, **stump)
    b.check()


def save_credit(cities=CITIES, zeros=1, fill=5e4, scale=1e-5):
    """y is the scaled income, plus the age, plus 10 times one more than the city's place."""
    nodes = [
        node(
            "Imputer",
            ["income"],
            ["filled"],
            domain=ML,
            imputed_value_floats=[fill],
            replaced_value_float=NAN,
        ),
        node("Scaler", ["filled"], ["scaled"], domain=ML, offset=[0.0], scale=[scale]),
        node("OneHotEncoder", ["home_city"], ["hot"], domain=ML, cats_strings=cities, zeros=zeros),
        node("Flatten", ["hot"], ["flat"]),
        node("Concat", ["scaled", "age", "flat"], ["all"], axis=1),
        node("LinearRegressor", ["all"], ["y"], domain=ML, coefficients=[1.0, 1, 10, 20, 30]),
    ]
    inputs = [port("age", ["n", 1]), port("income", ["n", 1]), port("home_city", ["n", 1], str)]
    save_model("model.onnx", nodes, inputs, [port("y", ["n", 1])])


SHEET = (
    "Home City,note,ID,INCOME,age\nOslo,a,007,12000000,30\nSão Paulo,,b 2,NA,41.5\nLima,c,3,,18\n"
)
SCORES = [[170], [52], [18.5]]


def test_a_stored_model_takes_a_table_as_people_save_it(cluster):
    save_credit()
    cluster.castor("model", "put", "credit", "model.onnx")
    files = {
        "plain.csv": SHEET.encode(),
        "EXCEL.CSV": SHEET.replace(",", ";")
        .replace(".", ",")
        .replace("\n", "\r\n")
        .encode("cp1252"),
        "unicode.txt": SHEET.replace(",", "\t").encode("utf-16"),
        "mac.csv": ("Loans\r\r" + SHEET.replace("\n", "\r").replace("NA", "null")).encode(),
        "padded.csv": SHEET.replace(",", " | ").encode("utf-8-sig"),
    }
    for name, content in files.items():
        Path(name).write_bytes(content)
        done = cluster.castor("run", "credit", name, "--id", "id", "-o", "out")
        assert "1 unused column ('note')" in done.stderr
        assert_close(np.load("out/y.npy"), SCORES)
        assert np.load("out/id.npy").tolist() == ["007", "b 2", "3"]
    for old, new, reason in [
        ("41.5", "", "row 3, column 5: the cell is empty"),
        ("age", "years", "there is no column 'age'"),
        ("note", "income ", "expected a number"),
        ("note", "Income", "rename one"),
        ("12000000", "1e15", "left its range"),
        ("12000000", "1e30", "out of range"),
    ]:
        Path("bad.csv").write_text(SHEET.replace(old, new))
        assert reason in refusal("run", "credit", "bad.csv", "--quiet", *cluster.flags)
    save_credit(zeros=0)
    cluster.castor("model", "put", "strict", "model.onnx")
    assert "a category that the model refuses" in refusal(
        "run", "strict", "plain.csv", "--quiet", *cluster.flags
    )
    assert "a category that it does not know" in refusal(
        "run", "model.onnx", "plain.csv", "--quiet"
    )


@pytest.mark.parametrize(
    ("cities", "places"),
    [(["NA", "", "x"], [1, 2, 2]), (["x", "nan", "y"], [2, 2, 2]), (["NA", "x", "y"], [1, 0, 0])],
)
def test_missing_text_is_first_looked_up_as_it_is(cities, places):
    save_credit(cities)
    Path("t.csv").write_text("age,income,home_city\n0,0,NA\n0,0,\n0,0,NULL\n")
    found = json.loads(castor("run", "model.onnx", "t.csv", "--format", "json").stdout)
    assert_close(found["outputs"]["y"], 10 * np.array(places)[:, None])


def test_a_category_that_is_listed_twice_is_refused():
    save_credit(["Oslo", "Lima", "Oslo"])
    assert "a category is listed twice" in refusal("inspect", "model.onnx")


def test_a_model_that_was_fitted_to_a_padded_file_keeps_its_spaces():
    nodes = [
        node("LabelEncoder", ["_job"], ["y"], domain=ML, keys_strings=[" cook"], values_int64s=[4])
    ]
    save_model("model.onnx", nodes, [port("_job", ["n", 1], str)], [port("y", ["n", 1], np.int64)])
    Path("t.csv").write_text("age, job\n30, cook\n")
    assert castor("run", "model.onnx", "t.csv", "--format", "csv").stdout.split()[-1] == "4"


def test_a_wide_input_goes_by_its_stored_names_or_says_that_it_has_none(cluster):
    nodes = [node("Neg", ["x"], ["y"])]
    save_model("model.onnx", nodes, [port("x", ["n", 2])], [port("y", ["n", 2])])
    Path("names.txt").write_text("age \r\nmass\r\n", newline="")
    np.savetxt("t.txt", [[1, 2]], header="mass age")
    cluster.castor("model", "put", "named", "model.onnx", "--columns", "names.txt")
    cluster.castor("model", "put", "bare", "model.onnx")
    assert cluster.castor("run", "named", "t.txt", "--format", "csv").stdout.split()[-1] == "-2,-1"
    done = cluster.castor("run", "bare", "t.txt", "--format", "csv")
    assert done.stdout.split()[-1] == "-1,-2"
    assert "columns are taken by position" in done.stderr


def test_the_public_graph_shows_no_category_and_no_fitted_number():
    save_credit()
    first = inspect("--all")
    save_credit(["", "a much longer name", "NA"], fill=-3.0, scale=-1e5)
    assert inspect("--all") == first
    assert "Oslo" not in json.dumps(first)


def test_a_result_that_wraps_around_to_zero_fails_the_job():
    """2^24 is 2^64 in the result's words."""
    nodes = [node("Scaler", ["x"], ["y"], domain=ML, offset=[0.0], scale=[0.125])]
    save_model("model.onnx", nodes, [port("x", ["n", 1])], [port("y", ["n", 1])])
    for cell in (2.0**27, -(2.0**50)):
        np.save("x.npy", np.float32([[1], [cell]]))
        assert "left its range" in refusal("run", "model.onnx", "x.npy", "--no-check")
    assert "too far" in refusal("run", "model.onnx", "x.npy")


def test_text_is_never_given_back_or_computed_with():
    np.save("x.npy", WORDS)
    for kind, how in [("Transpose", {}), ("Cast", {"to": 1})]:
        nodes = [node(kind, ["x"], ["y"], **how)]
        save_model("model.onnx", nodes, [port("x", [4, 2], str)], [port("y", None)])
        assert "input 'x' is text" in refusal("run", "model.onnx", "x.npy")
