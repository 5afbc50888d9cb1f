"""A few of the pipelines of `make random-pipelines`."""

import numpy as np
from random_pipelines import SMOOTH, export, is_right, pipelines, try_pipeline


def test_random_pipelines_give_onnxruntimes_answers(cluster, tmp_path):
    """Only a model that computes with its columns may meet the end of a range."""
    for seed, exported in pipelines(16):
        outcome, said = try_pipeline(cluster, tmp_path, exported)
        allowed = ("right", "warned", "refused") if exported[0].family is SMOOTH else ("right",)
        assert outcome in allowed, (seed, exported[0].name, said)


def test_one_wrong_label_or_score_is_noticed():
    pipeline, _, _, expected = export(9)
    label, scores = expected
    assert is_right(pipeline, expected, expected)
    first = np.arange(len(expected[label])) == 0
    assert not is_right(pipeline, expected | {label: expected[label] + first}, expected)
    changed = expected[scores] + first[:, None] / 100
    assert not is_right(pipeline, expected | {scores: changed}, expected)
