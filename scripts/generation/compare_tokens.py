"""Compare castor's greedy tokens, and their cost, with onnxruntime's. `make chat-bench` runs this.

    compare_tokens.py FOLDER -- CASTOR generate MODEL [FLAG...]

FOLDER is what `optimum-cli export onnx --task text-generation-with-past` wrote. Exits 1 if a token
differs where the best logit leads by more than castor's margin.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from transformers import AutoTokenizer

TOKENS = 64
MARGIN = 0.002
PROMPTS = [
    "What is the capital of France?",
    "Explain why the sky is blue in two sentences.",
    "Write a short poem about the sea.",
    "Give me three tips for sleeping better at night, and say why each one works.",
    "def fibonacci(n):",
]


def in_the_clear(session: Any, ids: NDArray[np.int64]) -> tuple[NDArray[np.float32], float]:
    """The logits of each greedy step, and the median seconds of those after the first."""
    caches = [port for port in session.get_inputs() if port.name.startswith("past_key_values.")]
    past = {p.name: np.zeros((1, p.shape[1], 0, p.shape[3]), np.float32) for p in caches}
    outputs = ["logits", *(name.replace("past_key_values", "present") for name in past)]
    seen, rows, seconds = 0, [], []
    for _ in range(TOKENS):
        total = seen + ids.shape[1]
        feeds = {"input_ids": ids, "attention_mask": np.ones((1, total), np.int64)}
        feeds["position_ids"] = np.arange(seen, total)[None]
        started = time.perf_counter()
        logits, *present = session.run(outputs, feeds | past)
        seconds.append(time.perf_counter() - started)
        rows.append(logits[0, -1])
        ids, past, seen = logits[:, -1:].argmax(-1), dict(zip(past, present, strict=True)), total
    return np.array(rows), float(np.median(seconds[1:]))


def on_shares(command: list[str], ids: NDArray[np.int64]) -> tuple[NDArray[np.int64], Any]:
    with tempfile.TemporaryDirectory() as scratch:
        np.save(f"{scratch}/prompt.npy", ids)
        rest = [f"{scratch}/prompt.npy", f"--max-tokens={TOKENS}", f"--stats={scratch}/stats", "-q"]
        printed = subprocess.run(command + rest, stdout=subprocess.PIPE, check=True).stdout
        return np.array(printed.split(), np.int64), json.loads(Path(scratch, "stats").read_text())


def verdict(tokens: NDArray[np.int64], logits: NDArray[np.float32]) -> tuple[bool, str]:
    for place, (token, row) in enumerate(zip(tokens, logits, strict=True)):
        if token != row.argmax():
            tie = bool(row.max() - row[token] <= MARGIN * max(1, np.abs(row).max()))
            return tie, f"{'a tie' if tie else 'WRONG'} at token {place}"
    return True, f"all {len(tokens)} equal"


def main() -> int:
    parser = argparse.ArgumentParser(description="Compare castor generate with onnxruntime.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("command", nargs="+")
    given = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(given.folder)
    session = onnxruntime.InferenceSession(given.folder / "model.onnx")
    all_right = True
    for text in PROMPTS:
        ids = tokenizer.encode(text)
        if tokenizer.chat_template:
            turns = [{"role": "user", "content": text}]
            ids = tokenizer.apply_chat_template(turns, add_generation_prompt=True)
        logits, clear = in_the_clear(session, np.array([ids]))
        tokens, stats = on_shares(given.command, np.array([ids]))
        right, words = verdict(tokens, logits)
        all_right &= right
        first, *later = stats["token_seconds"]
        print(
            f"{len(ids)} ids in {first:.2f} s; {words}; a token takes {np.median(later):.3f} s "
            f"against {clear:.3f} s, {stats['token_rounds'][-1]} rounds and "
            f"{stats['token_party_bytes'][-1] / 1e6:.1f} MB; "
            f"a party holds {stats['peak_device_bytes'] / 1e9:.2f} GB",
            flush=True,
        )
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
