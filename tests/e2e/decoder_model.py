"""A small decoder in the form that Hugging Face exports, and `castor generate` on it."""

import json
from pathlib import Path

import numpy as np
from harness import MARGIN, castor, node, port, save_model

WORDS, WIDTH, POSITIONS = 130, 32, 160
HEADS, GROUPS, DEPTH = 4, 2, 8
CACHES = ("key", "value")


def draw_weights():
    random = np.random.default_rng(3)
    sizes = {"q": HEADS * DEPTH, "key": GROUPS * DEPTH, "value": GROUPS * DEPTH, "out": WIDTH}
    drawn = {name: random.normal(0, 0.25, (WIDTH, size)) for name, size in sizes.items()}
    drawn["words"] = random.normal(0, 0.7, (WORDS, WIDTH))
    drawn["places"] = random.normal(0, 0.7, (POSITIONS, WIDTH))
    return {name: x.astype(np.float32) for name, x in drawn.items()}


WEIGHTS = draw_weights()


def heads_of(name):
    return [
        node("MatMul", ["x", name], [f"{name}.flat"]),
        node("Reshape", [f"{name}.flat", "split"], [f"{name}.split"]),
        node("Transpose", [f"{name}.split"], [f"{name}.new"], perm=[0, 2, 1, 3]),
    ]


def cache_of(name, past, present):
    return [
        *heads_of(name),
        node("Concat", [past, f"{name}.new"], [f"{name}.longer"], axis=-2),
        node("Cast", [f"{name}.longer"], [present], to=1),
        node("Unsqueeze", [present, "two"], [f"{name}.group"]),
        node("Expand", [f"{name}.group", "repeats"], [f"{name}.repeated"]),
        node("Reshape", [f"{name}.repeated", "all_heads"], [f"{name}.all"]),
    ]


def causal_mask(mask):
    return [
        node("Shape", ["key.all"], ["key.shape"]),
        node("Shape", ["q.new"], ["q.shape"]),
        node("Gather", ["key.shape", "rows_axis"], ["total"]),
        node("Gather", ["q.shape", "rows_axis"], ["length"]),
        node("Sub", ["total", "length"], ["before"]),
        node("Range", ["start", "total", "step"], ["columns"]),
        node("Range", ["before", "total", "step"], ["row_list"]),
        node("Unsqueeze", ["row_list", "one"], ["rows"]),
        node("LessOrEqual", ["columns", "rows"], ["earlier"]),
        node("Cast", [mask], ["real"], to=9),
        node("Unsqueeze", ["real", "one_two"], ["real_keys"]),
        node("And", ["earlier", "real_keys"], ["seen"]),
        node("Where", ["seen", "nothing", "lowest"], ["mask"]),
    ]


def stand_ins(past):
    """A mask and positions that follow from shapes alone."""
    return [
        node("Shape", ["attention_mask"], ["mask.shape"]),
        node("Expand", ["step", "mask.shape"], ["all_real"]),
        node("Shape", [past], ["past.shape"]),
        node("Gather", ["past.shape", "rows_axis"], ["first_place"]),
        node("Gather", ["mask.shape", "step"], ["last_place"]),
        node("Range", ["first_place", "last_place", "step"], ["counted"]),
    ]


def save_decoder(
    path,
    past="past_key_values.0.",
    present="present.0.",
    mask="attention_mask",
    positions="position_ids",
):
    """One layer, with grouped heads, learnt positions and a head that is a copy of the table."""
    nodes = [
        *stand_ins(past + "key"),
        node("Gather", ["words", "input_ids"], ["word"]),
        node("Gather", ["places", positions], ["place"]),
        node("Add", ["word", "place"], ["x"]),
        *heads_of("q"),
        *(each for name in CACHES for each in cache_of(name, past + name, present + name)),
        *causal_mask(mask),
        node("Transpose", ["key.all"], ["keys"], perm=[0, 1, 3, 2]),
        node("Mul", ["q.new", "root"], ["q.scaled"]),
        node("Mul", ["keys", "root"], ["keys.scaled"]),
        node("MatMul", ["q.scaled", "keys.scaled"], ["scores"]),
        node("Add", ["scores", "mask"], ["masked"]),
        node("Softmax", ["masked"], ["shares"], axis=-1),
        node("MatMul", ["shares", "value.all"], ["mixed"]),
        node("Transpose", ["mixed"], ["turned"], perm=[0, 2, 1, 3]),
        node("Reshape", ["turned", "joined"], ["attended"]),
        node("MatMul", ["attended", "out"], ["hidden"]),
        node("MatMul", ["hidden", "head"], ["logits"]),
    ]
    integers = {"split": [0, 0, -1, DEPTH], "all_heads": [0, HEADS, -1, DEPTH]}
    integers |= {"joined": [0, 0, -1], "repeats": [1, 1, HEADS // GROUPS, 1, 1]}
    integers |= {"one": [1], "two": [2], "one_two": [1, 2], "rows_axis": 2, "start": 0, "step": 1}
    floats = {"root": DEPTH**-0.25, "nothing": 0, "lowest": np.finfo(np.float32).min}
    constants = {name: np.int64(x) for name, x in integers.items()}
    constants |= {name: np.float32(x) for name, x in floats.items()}
    lengths = {"input_ids": "length", "attention_mask": "total", "position_ids": "length"}
    inputs = [port(name, ["batch", size], np.int64) for name, size in lengths.items()]
    inputs += [port(past + name, ["batch", GROUPS, "past", DEPTH]) for name in CACHES]
    outputs = [port("logits", ["batch", "length", WORDS])]
    outputs += [port(present + name, ["batch", GROUPS, "total", DEPTH]) for name in CACHES]
    weights = WEIGHTS | constants | {"head": WEIGHTS["words"].T}
    return save_model(path, nodes, inputs, outputs, weights)


def logits_of(ids):
    """At every position of a matrix of ids, with no cache."""
    prompts, length = ids.shape
    x = WEIGHTS["words"][ids].astype(np.float64) + WEIGHTS["places"][:length]
    q, k, v = ((x @ WEIGHTS[n]).reshape(prompts, length, -1, DEPTH) for n in ("q", *CACHES))
    k, v = (np.repeat(each, HEADS // GROUPS, axis=2) for each in (k, v))
    terms = np.tril(np.exp(np.einsum("bihd,bjhd->bhij", q, k) / DEPTH**0.5))
    mixed = np.einsum("bhij,bjhd->bihd", terms / terms.sum(-1, keepdims=True), v)
    return mixed.reshape(prompts, length, -1) @ WEIGHTS["out"] @ WEIGHTS["words"].T


def logits_behind(prompt, tokens):
    return logits_of(np.hstack([prompt, tokens[:, :-1]]))[:, prompt.shape[1] - 1 :]


def assert_greedy(prompt, tokens):
    """Each token is the best, or ties with it within the margin."""
    logits = logits_behind(prompt, tokens)
    chosen = np.take_along_axis(logits, tokens[..., None], -1)[..., 0]
    assert (logits.max(-1) - chosen).max() <= MARGIN * np.abs(logits).max()


def prompt_of(prompts, length):
    return np.random.default_rng(length).integers(0, WORDS, (prompts, length))


def generate(model, prompt, count, *flags):
    """The new tokens, and the --stats."""
    np.save("prompt.npy", prompt)
    files = ["-o", "out", "--stats", "stats"]
    printed = castor("generate", model, "prompt.npy", "--max-tokens", count, *files, *flags).stdout
    tokens = np.load("out/tokens.npy")
    assert tokens.dtype == np.int64
    assert [list(map(int, line.split())) for line in printed.splitlines()] == tokens.T.tolist()
    return tokens, json.loads(Path("stats").read_text())
