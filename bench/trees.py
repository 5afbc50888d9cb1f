"""Time forests with this build and with another, such as version 0.1.0, in turns.

make trees-bench OTHER=PATH/castor
"""

import json
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxmltools
import onnxruntime
import skl2onnx
from lightgbm import LGBMClassifier
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from xgboost import XGBClassifier

FEATURES, FITTED_ROWS, FOREST_ROWS, TURNS = 20, 12_000, 10_000, 3


def models(x: Any, y: Any) -> list[tuple[str, Any, int]]:
    """Each has its library's default settings, and comes with the rows of a job."""
    types = [("X", FloatTensorType([None, FEATURES]))]
    light = LGBMClassifier(verbose=-1, n_jobs=1).fit(x, y)
    boosted = XGBClassifier(n_jobs=1).fit(x, y)
    forest = RandomForestClassifier(300, random_state=0).fit(x[:FOREST_ROWS], y[:FOREST_ROWS])
    return [
        ("LightGBM", onnxmltools.convert_lightgbm(light, initial_types=types, zipmap=False), 1000),
        ("XGBoost", onnxmltools.convert_xgboost(boosted, initial_types=types), 1000),
        ("random forest", skl2onnx.to_onnx(forest, x[:1], options={"zipmap": False}), 50),
    ]


def processor_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def run(castor: str, folder: Path, labels: Any) -> dict[str, float]:
    """Processor time is that of all roles, and includes reading and putting the model."""
    before = processor_seconds()
    flags = ["-o", "out", "--stats", "stats.json", "--no-check", "--quiet"]
    command = [castor, "run", "model.onnx", "x.npy", *flags]
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    stats = json.loads((folder / "stats.json").read_text())
    return {
        "job s": stats["seconds"],
        "processor s": processor_seconds() - before,
        "party kB/row": max(stats["party_bytes"]) / len(labels) / 1e3,
        "dealer kB/row": stats["dealer_bytes"] / len(labels) / 1e3,
        "party MB": stats["peak_device_bytes"] / 1e6,
        "rounds/slice": stats["rounds"] / stats["slices"],
        "wrong labels": int((np.load(folder / "out" / "label.npy") != labels).sum()),
    }


def main(programs: list[str]) -> None:
    x, y = make_classification(FITTED_ROWS, FEATURES, n_informative=12, flip_y=0.1, random_state=0)
    x = x.astype(np.float32)
    onnxruntime.set_default_logger_severity(3)
    for name, model, rows in models(x, y):
        with tempfile.TemporaryDirectory() as place:
            folder = Path(place)
            (folder / "model.onnx").write_bytes(model.SerializeToString())
            np.save(folder / "x.npy", x[:rows])
            session = onnxruntime.InferenceSession(folder / "model.onnx")
            labels = session.run(["label"], {"X": x[:rows]})[0]
            turns = [[run(each, folder, labels) for each in programs] for _ in range(TURNS)]
        print(f"{name}, {rows} rows")
        for program, runs in zip(programs, zip(*turns, strict=True), strict=True):
            medians = (f"{np.median([each[key] for each in runs]):.4g} {key}" for key in runs[0])
            print(f"  {program}: " + ", ".join(medians), flush=True)


if __name__ == "__main__":
    main([str(Path(each).resolve()) for each in sys.argv[1:]])
