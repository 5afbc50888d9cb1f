"""What `castor generate` gives, and what it refuses."""

import json
from pathlib import Path

import numpy as np
import pytest
from decoder_model import (
    POSITIONS,
    WEIGHTS,
    WORDS,
    assert_greedy,
    generate,
    logits_behind,
    prompt_of,
    save_decoder,
)
from harness import ROOT, castor, refusal, save_mlp

CASES = sorted((ROOT.parent / "shared/generation").glob("*/model.onnx"))


@pytest.fixture
def stored(cluster):
    cluster.castor("model", "put", "lm", save_decoder("model.onnx"))
    return cluster.flags


@pytest.mark.parametrize("model", CASES, ids=lambda model: model.parent.name)
def test_exported_decoders_give_the_tokens_of_onnxruntime(model):
    tokens, stats = generate(model, np.load(model.parent / "prompt.npy"), 24)
    np.testing.assert_array_equal(tokens, np.load(model.parent / "expected/tokens.npy"))
    assert stats["token_party_bytes"][-1] <= 1.5 * stats["token_party_bytes"][1]


def test_several_prompts_with_three_parties_and_a_window_that_grows():
    prompt = prompt_of(2, 62)
    tokens, stats = generate(save_decoder("model.onnx"), prompt, 70, "--parties", 3, "--profile")
    assert_greedy(prompt, tokens)
    assert len(np.unique(tokens)) > 10 and not stats["doubtful"]
    assert len(stats["token_seconds"]) == 70 and sum(stats["token_rounds"]) == stats["rounds"]
    sizes = stats["token_party_bytes"]
    assert sum(sizes) == max(stats["party_bytes"]) and sizes[1] < sizes[-1] < 2 * sizes[1]


@pytest.mark.parametrize("stand_in", [{"mask": "all_real"}, {"positions": "counted"}], ids=str)
def test_a_decoder_that_ignores_its_mask_or_its_positions_gets_no_padding(stand_in):
    prompt = prompt_of(2, 3)
    assert_greedy(prompt, generate(save_decoder("model.onnx", **stand_in), prompt, 6)[0])


def test_a_calibrated_decoder_with_other_names_and_a_prompt_in_two_pieces(cluster):
    model, prompt = save_decoder("model.onnx", "old_", "new_"), prompt_of(1, 131)
    np.save("sample.npy", prompt_of(2, 20))
    keep = ["--keep", "new_key=old_key", "--keep=new_value=old_value"]
    cluster.castor("model", "put", "lm", model, *keep, "--calibrate", "sample.npy")
    tokens, stats = generate("lm", prompt, 5, *cluster.flags)
    assert_greedy(prompt, tokens)
    assert stats["slices"] == 6
    listing = json.loads(cluster.castor("model", "list", "--json").stdout)["models"]
    assert listing[0]["parameters"] < sum(x.size for x in WEIGHTS.values()) + 10


def test_stops_and_sampling(stored):
    prompt = prompt_of(2, 3)
    greedy = generate("lm", prompt, 8, *stored)[0]
    stops = [greedy[0, 1], greedy[1, 3]]
    ends = [min(i for i, token in enumerate(row) if token in stops) for row in greedy]
    expected = [
        row[np.minimum(range(max(ends) + 1), end)] for row, end in zip(greedy, ends, strict=True)
    ]
    stopped = generate("lm", prompt, 8, *(f"--stop={each}" for each in stops), *stored)[0]
    np.testing.assert_array_equal(stopped, expected)

    def drawn(*flags):
        return generate("lm", prompt, 8, "--temperature", 50, *flags, *stored)[0]

    first, again, other = (drawn("--top-k", 3, "--seed", seed) for seed in (0, 0, 1))
    assert (first == again).all() and (first != other).any()
    logits = logits_behind(prompt, first)
    ranks = (logits > np.take_along_axis(logits, first[..., None], -1)).sum(-1)
    assert set(ranks.flat) == {0, 1, 2}
    np.testing.assert_array_equal(drawn("--top-p", 0.001), greedy)


def test_prompts_as_text_and_tokens_as_json(stored):
    prompt, found = np.array([[5, 17, 99]]), []
    for text in "5,17,99\n", "5\n17\n99\n", "5 17 99":
        Path("prompt.txt").write_text(text)
        done = castor("generate", "lm", "prompt.txt", "--max-tokens=2", "--format=json", *stored)
        found.append(json.loads(done.stdout)["tokens"])
    assert_greedy(prompt, np.array(found[0]))
    assert found == found[:1] * 3


def test_refusals(stored):
    def refused(prompt, *flags, model="lm"):
        np.save("prompt.npy", prompt)
        return refusal("generate", model, "prompt.npy", *flags, *(stored if model == "lm" else []))

    assert "--max-tokens" in refused([1])
    assert "--top-p takes" in refused([1], "--max-tokens=1", "--top-p=0")
    assert "--temperature takes" in refused([1], "--max-tokens=1", "--temperature=nan")
    for bad in WORDS, -1:
        assert "[0, 1] is outside the vocabulary" in refused([1, bad], "--max-tokens=1")
    assert "empty" in refused(np.zeros((1, 0), np.int64), "--max-tokens=1")
    for model in "lm", "model.onnx":
        message = refused([1] * (POSITIONS + 1), "--max-tokens=1", model=model)
        assert f"the longest context is {POSITIONS}" in message
    assert f"allows {POSITIONS - 1} new tokens" in refused([1, 2], f"--max-tokens={2**31 - 1}")
    save_mlp("plain.onnx")
    assert "no key/value cache" in refused([1], "--max-tokens=1", model="plain.onnx")
    for keep, words in ("y", "OUTPUT=INPUT"), ("z=x", "no output 'z'"), ("y=z", "no input 'z'"):
        assert words in refused([1], "--max-tokens=1", "--keep", keep, model="plain.onnx")
