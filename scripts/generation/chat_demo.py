"""Ask SmolLM2-135M-Instruct a question privately. `make chat-demo` runs this.

    chat_demo.py CASTOR FOLDER QUESTION

The model is exported into FOLDER, unless it is there already.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from transformers import AutoTokenizer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
MOST_TOKENS = 96


def export(folder: Path) -> None:
    print(f"Fetching {MODEL} and exporting it to {folder}", flush=True)
    exporter = [Path(sys.executable).with_name("optimum-cli"), "export", "onnx"]
    options = ["--model", MODEL, "--task", "text-generation-with-past"]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        command = [*map(str, exporter), *options, f"{scratch}/model"]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            sys.exit(done.stdout + done.stderr)
        Path(scratch, "model").replace(folder)


def answer(castor: Path, folder: Path, question: str) -> int:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    turns = [{"role": "user", "content": question}]
    prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True)
    print("\nTwo parties and a dealer now answer. None of them sees a word or a weight.")
    print(f"\n> {question}\n", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        np.save(f"{scratch}/prompt.npy", prompt)
        command = [str(castor), "generate", str(folder / "model.onnx"), f"{scratch}/prompt.npy"]
        command += [
            "--calibrate",
            f"--max-tokens={MOST_TOKENS}",
            f"--stop={tokenizer.eos_token_id}",
        ]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as client:
            ids, shown = [], ""
            for line in client.stdout or []:
                ids.append(int(line))
                # A token may end halfway through a character.
                text = tokenizer.decode(ids, skip_special_tokens=True).rstrip("\ufffd")
                last = ids[-1] == tokenizer.eos_token_id or len(ids) == MOST_TOKENS
                print(text[len(shown) :], end="\n\n" if last else "", flush=True)
                shown = text
    return client.returncode


def main() -> int:
    parser = argparse.ArgumentParser(description="Ask a language model a question privately.")
    parser.add_argument("castor", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("question")
    given = parser.parse_args()
    if not (given.folder / "model.onnx").exists():
        export(given.folder)
    return answer(given.castor, given.folder, given.question)


if __name__ == "__main__":
    sys.exit(main())
