"""The examples of the manual, on small models."""

import subprocess
import sys

import numpy as np
from decoder_model import WORDS, save_decoder
from harness import ROOT, node, port, save_model
from PIL import ExifTags, Image
from tokenizers import Tokenizer, models, pre_tokenizers

DEMO = ROOT / "docs/demo"


def example(name, *arguments, typed=""):
    command = [sys.executable, "-B", ROOT / "docs/examples" / name, *arguments]
    done = subprocess.run(command, input=typed, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()


def save_tokenizer(words):
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, words[0]))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save("tokenizer.json")


def test_a_photograph_taken_sideways_is_classified():
    pixels = np.load(DEMO / "images.npy")[0, 0]
    photo = Image.fromarray(pixels).resize((280, 280)).rotate(90)
    orientation = Image.Exif()
    orientation[ExifTags.Base.Orientation] = 6
    photo.convert("RGB").save("photo.jpg", exif=orientation)
    lines = example("classify.py", DEMO / "model.onnx", "photo.jpg", DEMO / "classes.txt")
    assert lines[0].split(maxsplit=1)[1] == (DEMO / "truth.txt").read_text().splitlines()[0]


def test_a_query_finds_the_document_that_shares_its_meaning(tmp_path):
    meanings = {"?": 0, "beaver": 1, "rodent": 1, "loan": 2, "credit": 2, "fever": 3}
    save_tokenizer(list(meanings))
    save_model(
        "m.onnx",
        [node("Gather", ["table", "input_ids"], ["states"])],
        [port("input_ids", ["batch", "length"], np.int64)],
        [port("states", ["batch", "length", 4])],
        {"table": np.eye(4, dtype=np.float32)[list(meanings.values())] * 0.7},
    )
    (tmp_path / "documents.txt").write_text("a beaver\nthe loan\nhigh fever\n")
    lines = example("search.py", "m.onnx", "tokenizer.json", "documents.txt", typed="credit\n")
    assert lines[0] == " 0.71  the loan"


def test_a_chat_answers_a_line_in_the_tokenizers_words():
    words = ["?", "<|im_end|>", *(f"w{i}" for i in range(2, WORDS))]
    save_tokenizer(words)
    lines = example("chat.py", save_decoder("m.onnx"), "tokenizer.json", typed="w7 w9\n")
    assert len(lines) == 1
    assert 0 < len(lines[0].split()) <= 48
    assert set(lines[0].split()) <= set(words)
