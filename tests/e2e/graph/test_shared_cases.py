"""ONNX's own operator tests and the trained models, where they lie beside the repository.

A case is a folder with model.onnx, <input>.npy and expected/<output>.npy.
"""

import numpy as np
import onnx
import pytest
from bundle import agree
from harness import MARGIN, ROOT, infer, refusal
from onnx import helper

SHARED = ROOT.parent / "shared"
CASES_IN_A_RUN = 60
ROWS_OF_A_MODEL = 4
# ONNX expects one answer here, and onnxruntime and PyTorch give another.
DISPUTED = SHARED / "onnx-conformance/resize_downsample_scales_linear_align_corners"


def cases_in(folder):
    return sorted(model.parent for model in (SHARED / folder).glob("*/model.onnx"))


def arrays_in(folder):
    return {file.stem: np.load(file) for file in folder.glob("*.npy") if file.stem != "labels"}


def operator_groups():
    """Cases of the same opsets, which can stand side by side in one model."""
    by_opsets = {}
    for case in sorted(set(cases_in("onnx-conformance")) - {DISPUTED}):
        opsets = onnx.load(str(case / "model.onnx")).opset_import
        by_opsets.setdefault(tuple((o.domain, o.version) for o in opsets), []).append(case)
    return [
        pytest.param(cases[first : first + CASES_IN_A_RUN], id=cases[first].name)
        for cases in by_opsets.values()
        for first in range(0, len(cases), CASES_IN_A_RUN)
    ]


def append_graph(whole, part, prefix):
    for item in (*part.input, *part.output, *part.initializer):
        item.name = prefix + item.name
    for each in part.node:
        for names in (each.input, each.output):
            names[:] = [name and prefix + name for name in names]
    for field in ("node", "input", "output", "initializer"):
        getattr(whole, field).extend(getattr(part, field))


def assert_all_agree(found, expected):
    assert expected
    assert [name for name in expected if not agree(found[name], expected[name], MARGIN)] == []


@pytest.mark.parametrize("cases", operator_groups())
def test_operator_cases(cases):
    whole, inputs, expected = helper.make_graph([], "cases", [], []), {}, {}
    for case in cases:
        model, prefix = onnx.load(str(case / "model.onnx")), case.name + "."
        append_graph(whole, model.graph, prefix)
        inputs |= {prefix + name: x for name, x in arrays_in(case).items()}
        expected |= {prefix + name: y for name, y in arrays_in(case / "expected").items()}
    onnx.save(helper.make_model(whole, opset_imports=model.opset_import), "model.onnx")
    assert_all_agree(infer("model.onnx", inputs)[0], expected)


@pytest.mark.skipif(not DISPUTED.exists(), reason="the cases are not at hand")
def test_the_disputed_case_is_refused():
    assert "align_corners" in refusal("run", DISPUTED / "model.onnx", DISPUTED / "X.npy")


@pytest.mark.parametrize("case", [pytest.param(case, id=case.name) for case in cases_in("models")])
def test_trained_models(case):
    inputs = {name: x[:ROWS_OF_A_MODEL] for name, x in arrays_in(case).items()}
    expected = {name: y[:ROWS_OF_A_MODEL] for name, y in arrays_in(case / "expected").items()}
    assert_all_agree(infer(case / "model.onnx", inputs)[0], expected)


@pytest.mark.skipif(not cases_in("faults/spec"), reason="the cases are not at hand")
def test_corners_of_the_specification_on_a_cluster(cluster):
    for case in cases_in("faults/spec"):
        cluster.castor("model", "put", case.name, case / "model.onnx")
        found, _ = infer(case.name, arrays_in(case), *cluster.flags)
        assert_all_agree(found, arrays_in(case / "expected"))
