"""What a run prints and writes, for people and for scripts."""

import contextlib
import csv
import io
import json
import os
import pty
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import CASTOR, ROOT, castor, node, port, refusal, save_model, spawn

SCORES = [[0.5, 2.25, -1.0], [3.0, 0.0, 1.5]]
RUN = ["run", "m.onnx", "x.npy"]


def save_scores(scores):
    """A model whose output `y` is exactly `scores`."""
    shape = ["batch", len(scores[0])]
    save_model("m.onnx", [node("Neg", ["x"], ["y"])], [port("x", shape)], [port("y", shape)])
    np.save("x.npy", -np.array(scores))


@pytest.fixture(autouse=True)
def _a_classifier(_in_own_folder):
    save_scores(SCORES)


def printed_csv(*flags):
    return list(csv.reader(io.StringIO(castor(*RUN, "--format", "csv", *flags).stdout)))


def test_a_table_with_the_cost_on_standard_error():
    done = castor(*RUN)
    assert done.stdout.splitlines() == [
        "sample    y[0]     [1]      [2]",
        "     0  0.5000  2.2500  -1.0000",
        "     1  3.0000  0.0000   1.5000",
    ]
    (cost,) = done.stderr.splitlines()
    assert cost.startswith("2 parties on cpu: ")


def test_a_large_table_says_what_it_leaves_out_and_csv_has_all():
    save_scores(np.ones((40, 30)))
    assert "--format csv gives every column" in castor(*RUN).stdout
    assert "more in the output files" in castor(*RUN, "-o", "out").stdout
    assert np.shape(printed_csv("-o", "out")) == (41, 30)


def test_csv_and_json():
    assert printed_csv() == [["y[0]", "y[1]", "y[2]"], ["0.5", "2.25", "-1"], ["3", "0", "1.5"]]
    assert json.loads(castor(*RUN, "--format", "json").stdout) == {"outputs": {"y": SCORES}}


def test_the_best_classes_with_their_labels():
    Path("labels.txt").write_bytes("\ufeffcat\r\nsea lion\r\nmüsli\r\n\r\n".encode())
    flags = ["--top", 2, "--labels", "labels.txt"]
    assert castor(*RUN, *flags).stdout.splitlines() == [
        "sample  rank  class  label      score",
        "     0     1      1  sea lion  2.2500",
        "     0     2      0  cat       0.5000",
        "     1     1      0  cat       3.0000",
        "     1     2      2  müsli     1.5000",
    ]
    assert json.loads(castor(*RUN, *flags, "--format", "json").stdout)["top"][1] == [
        {"class": 0, "label": "cat", "score": 3.0},
        {"class": 2, "label": "müsli", "score": 1.5},
    ]


def test_labels_stay_text_in_a_spreadsheet():
    altered = ["=1+1", "+44", "-x", "@home", "007", "1/2", "1e5", "MARCH1", "3 Jan", "TRUE"]
    plain = ["cat", 'a "b", c', "a;b", "7", "T-shirt/top", "marmot", "May fly"]
    save_scores([-np.arange(len(altered + plain))])
    Path("labels.txt").write_text("\n".join(altered + plain))
    rows = printed_csv("--top", 99, "--labels", "labels.txt")
    assert [row[3] for row in rows[1:]] == ["'" + label for label in altered] + plain


def test_labels_must_match_the_classes():
    Path("labels.txt").write_text("cat\ndog\n")
    assert "has 2 labels, but output 'y' has 3 classes" in refusal(*RUN, "--labels", "labels.txt")


def test_files_have_the_declared_types_and_safe_names():
    nodes = [node("ArgMax", ["x"], ["../best"], axis=1, keepdims=0), node("Neg", ["x"], ["y:0"])]
    outputs = [port("../best", ["batch"], np.int64), port("y:0", ["batch", 3], np.float64)]
    save_model("m.onnx", nodes, [port("x", ["batch", 3], np.float64)], outputs)
    castor(*RUN, "-o", "new/out", "--stats", "stats.json")
    files = {file.name: np.load(file) for file in Path("new/out").iterdir()}
    assert {name: (array.dtype, array.tolist()) for name, array in files.items()} == {
        ".._best.npy": (np.int64, [2, 1]),
        "y_0.npy": (np.float64, SCORES),
    }
    stats = json.loads(Path("stats.json").read_text())
    assert stats["devices"] == ["cpu", "cpu"]
    assert len(stats["party_bytes"]) == 2
    for key in ["seconds", "setup_seconds", "rounds", "dealer_bytes", "peak_device_bytes"]:
        assert stats[key] > 0, key


def test_a_failed_write_to_standard_output_is_an_error():
    with open("/dev/full", "w") as full:
        running = spawn(*RUN, stdout=full, stderr=subprocess.PIPE)
    assert "cannot write to standard output" in running.communicate(timeout=120)[1]
    assert running.returncode == 1


def on_a_terminal(*flags):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    running = spawn(*RUN, *flags, stdout=theirs, stderr=theirs, env=environment)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while part := terminal.read(4096):
            shown += part
    assert running.wait(120) == 0
    return shown.decode()


def test_progress_and_bold_are_for_terminals():
    shown = on_a_terminal()
    assert "starting the parties" in shown
    assert "\033[1msample" in shown
    assert "parties" not in on_a_terminal("--quiet")

    piped = castor(*RUN)
    assert "\033" not in piped.stdout + piped.stderr
    assert "starting" not in piped.stderr
    quiet = castor(*RUN, "-q")
    assert (quiet.stdout, quiet.stderr) == (piped.stdout, "")


def test_the_demo():
    done = subprocess.run([ROOT / "scripts/demo", CASTOR], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Ankle boot") == 2
    assert "10 of 10 are right" in done.stdout
