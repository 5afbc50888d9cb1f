"""People's files, as NumPy, ONNX, pandas and spreadsheets write them."""

import json
import os
import resource
from pathlib import Path

import numpy as np
import pytest
from harness import assert_close, castor, node, port, refusal, save_mlp, save_model
from onnx import numpy_helper

X = np.array([[1.5, -2, 3, 0.25], [4, 0.125, 1200, -7], [0, 9, -0.5, 6]])
HEADER = "age,mass,dose,score"
ROWS = ["1.5,-2,3,0.25", "4,0.125,1200,-7", "0,9,-0.5,6"]


def lines(*rows, end="\n"):
    return "".join(row + end for row in rows)


def quoted(row):
    return ",".join(f'"{cell}"' for cell in row.split(","))


SHEETS = {
    "bare.csv": lines(*ROWS),
    "header.csv": lines(HEADER, *ROWS),
    "mark.csv": "\ufeff" + lines(*ROWS),
    "windows.csv": "\ufeff" + lines(HEADER, *ROWS, end="\r\n"),
    "quotes.csv": lines(*map(quoted, [HEADER, *ROWS])),
    "german.csv": lines(HEADER, *ROWS).replace(",", ";").replace(".", ","),
    "title.csv": lines("Patients of ward 3,,,", ",,,", HEADER, *ROWS),
    "blanks.csv": lines("", HEADER, ROWS[0], "", ",,,", *ROWS[1:], "", ""),
    "UPPER.CSV": lines(HEADER, *ROWS),
    "pandas.csv": lines("," + HEADER, *(f"{i},{row}" for i, row in enumerate(ROWS))),
    "tabs.tsv": lines(HEADER, *ROWS).replace(",", "\t"),
    "odd = name.csv": lines(*ROWS).rstrip(),
}


def read_through_a_job(files, shape):
    """Give each file to an input of its own, and return what the parties were given."""
    names = range(len(files))
    save_model(
        "echo.onnx",
        [node("Neg", [f"x{i}"], [f"y{i}"]) for i in names],
        [port(f"x{i}", shape) for i in names],
        [port(f"y{i}", shape) for i in names],
    )
    done = castor("run", "echo.onnx", *files, "--format", "json")
    outputs = json.loads(done.stdout)["outputs"]
    return {file: -np.array(outputs[f"y{i}"]) for i, file in enumerate(files)}, done.stderr


def test_every_export_of_a_sheet_gives_the_same_answer():
    for name, text in SHEETS.items():
        Path(name).write_bytes(text.encode())
    arrays, notes = read_through_a_job(list(SHEETS), ["batch", 4])
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, X, err_msg=name)
    assert "title.csv: read as [3, 4]; skipped 1 title row, 1 header row" in notes
    assert "pandas.csv: read as [3, 4]; skipped 1 header row, 1 unnamed column" in notes
    assert "bare.csv" not in notes


def test_arrays_of_every_type_and_order():
    x = np.arange(24).reshape(2, 3, 4)
    for code in ["f2", "f4", "f8", "g", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]:
        np.save(f"little-{code}.npy", x.astype("<" + code))
        np.save(f"big-fortran-{code}.npy", np.asfortranarray(x.astype(">" + code)))
    with open("third-version.NPY", "wb") as file:
        np.lib.format.write_array(file, x, version=(3, 0))
    tensor = numpy_helper.from_array(x.astype(np.float32))
    Path("tensor.pb").write_bytes(tensor.SerializeToString())
    arrays, _ = read_through_a_job(os.listdir(), ["batch", 3, 4])
    assert len(arrays) == 26
    for name, array in arrays.items():
        np.testing.assert_array_equal(array, x, err_msg=name)


def test_one_sample_needs_no_batch_axis():
    np.save("one.npy", X[0])
    Path("row.csv").write_text(lines(HEADER, ROWS[0]))
    Path("column.csv").write_text(lines(*ROWS[0].split(",")))
    arrays, _ = read_through_a_job(os.listdir(), ["batch", 4])
    for name, array in arrays.items():
        assert array.tolist() == X[:1].tolist(), name


def test_a_table_may_come_through_a_pipe():
    expected = save_mlp("m.onnx")
    castor("run", "m.onnx", "/dev/stdin", "-o", "out", input=SHEETS["header.csv"])
    assert_close(np.load("out/y.npy"), expected(X))


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        ([HEADER, ROWS[0], "4,,1200,-7"], "row 3, column 2: the cell is empty"),
        ([HEADER, ROWS[0], "4,5,high,-7"], "row 3, column 3: expected a number, found 'high'"),
        (["1.5,low,3,0.25", *ROWS], "row 1, column 2: expected a number, found 'low'"),
        ([HEADER, ROWS[0], "4,5,6", ROWS[2]], "row 3, column 4: the row is short"),
        ([HEADER, *ROWS, "Total,7,1202.5,-0.75"], "row 5, column 1: expected a number"),
        ([",".join(map(str, column)) for column in X.T], "transposed"),
    ],
)
def test_a_broken_sheet_is_refused_by_file_row_and_column(rows, reason):
    save_mlp("m.onnx")
    Path("broken.csv").write_text(lines(*rows))
    message = refusal("run", "m.onnx", "broken.csv", "-o", "out")
    assert "broken.csv" in message
    assert reason in message
    assert not os.path.exists("out")


def children_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@pytest.mark.parametrize(
    ("shape", "size", "reason"),
    [
        ((1 << 26, 4), 1000, "cut off"),
        ((1 << 40, 4), 1000, "over the limit of 268435456 elements"),
        ((1 << 62, 1 << 62), 1000, "over the limit"),
        ((1 << 26, 4), 5 << 30, "limit"),
    ],
)
def test_a_file_that_claims_too_much_is_refused_at_once(shape, size, reason):
    save_mlp("m.onnx")
    with open("large.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.truncate(size)
    before = children_cpu_seconds()
    assert reason in refusal("run", "m.onnx", "large.npy")
    assert children_cpu_seconds() - before < 1


@pytest.fixture
def _difference():
    ports = [port("input.1", [2]), port("b/0", [2])], [port("y", [2])]
    save_model("m.onnx", [node("Sub", ["input.1", "b/0"], ["y"])], *ports)
    np.save("first.npy", [5.0, 7.0])
    np.save("second.npy", [1.0, 2.0])


@pytest.mark.usefixtures("_difference")
@pytest.mark.parametrize(
    "operands",
    [
        ["first.npy", "second.npy"],
        ["b/0=second.npy", "input.1=first.npy"],
        ["b_0=second.npy", "first.npy"],
    ],
)
def test_inputs_go_by_order_or_by_name(operands):
    castor("run", "m.onnx", *operands, "-o", "out")
    assert_close(np.load("out/y.npy"), [4, 5])


@pytest.mark.usefixtures("_difference")
@pytest.mark.parametrize(
    ("operands", "reason"),
    [
        (["first.npy"], "input 'b/0' is missing; the model takes 'input.1' (float32 [2]), 'b/0'"),
        (["first.npy"] * 3, "one input too many"),
        (["a=first.npy", "second.npy"], "there is no input 'a'"),
        (["b/0=first.npy", "b/0=second.npy"], "given twice"),
        (["first.npy", "absent.npy"], "absent.npy: No such file"),
    ],
)
def test_inputs_that_do_not_match_are_refused(operands, reason):
    assert reason in refusal("run", "m.onnx", *operands)
